"""Gives every method the same tuning budget on each task, and records each study in results/tuning.jsonl.

It skips the studies that are recorded. The rules with `tuned: true` in conf/presets must then set what each chose.
"""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from dabexp.cli.allocator import tune_memory

RECORD = Path(__file__).resolve().parents[1] / "results/tuning.jsonl"
BUDGET = ["trials=16", "task.max_prompts=8", "task.samples=2", "metrics.precision=auto"]
TASKS = {
    "sentiment": ["task.prompt_set=tuning_varied", "task.target=negative"],
    "keywords": ["task.prompt_set=tuning_varied"],
    "detoxification": ["task.prompt_set=leading_tuning"],
}


def recorded() -> set[tuple[str, str]]:
    lines = RECORD.read_text("utf-8").splitlines() if RECORD.exists() else []
    return {(study["task"], study["method"]) for study in map(json.loads, lines)}


def main() -> None:
    tune_memory()
    from dabexp.cli.tune import tune_method
    from dabexp.errors import UnsupportedError
    from dabexp.experiment.config.compose import SPACE, config_loader
    from dabexp.presets import shipped

    tunable = [name for name, stated in shipped("method").items() if SPACE in stated]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--methods", nargs="+", choices=tunable, default=tunable)
    arguments = parser.parse_args()
    for task, method in ((task, method) for task in arguments.tasks for method in arguments.methods):
        if (task, method) in recorded():
            continue
        words = [f"task={task}", f"method={method}", *TASKS[task], *BUDGET]
        words += ["min_distinct_2=0"] * (method == "beam")  # it has no noise, so every trial would fail alike
        try:
            with config_loader() as loader:
                study = tune_method(loader, "tune", words)
        except UnsupportedError as error:
            print(f"Skipping {method} on {task}: {error}")
            continue
        with RECORD.open("a", encoding="utf-8") as record:
            print(json.dumps({"task": task, "method": method, "words": words} | asdict(study)), file=record)


if __name__ == "__main__":
    main()

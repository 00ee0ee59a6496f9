"""Times whole DAB steps beside transformers' `generate`. docs/performance.md defines each figure.

The workload is the paper's: 15 prompts x 20 chains x 20 tokens, positive sentiment, weight 1.
Each side lives in a process of its own, so that memory is told apart, and they take turns.
"""

import argparse
import json
import multiprocessing
import statistics
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, replace
from typing import Any

import torch
import transformers
from timing import AUTHORS_ROWS, dab_step_seconds, generate_rate

from dabexp.checkpoints import Checkpoint
from dabexp.cli.allocator import tune_memory
from dabexp.config.composing import configure
from dabexp.engine import Cost, hardware
from dabexp.engine.loading import load_config, load_tokenizer, quiet_loading
from dabexp.errors import UserError
from dabexp.metrics.base import compute
from dabexp.runner.generating import build_engine, generate_batches, peak_memory, units_at_once
from dabexp.runner.planning import Job, classifiers, plan
from dabexp.runner.scoring import texts_of

METHODS = ("dab", "bolt", "cold", "mucola", "lm_steer")

_side: Any = None  # in a child process, what it times


class EngineSide:
    def __init__(self, job: Job) -> None:
        tune_memory()
        self.job, self.engine = job, build_engine(job)
        self.constraint = job.constraint.build(self.engine, ())
        units, samples = job.units[: units_at_once(job, self.engine, job.units)], job.config.task.samples
        self.chains = self.engine.batch([c for u in units for c in self.engine.chains(u.prompt, samples, 0, *u.key)])
        self.steps = dab_step_seconds(self.engine, job.method, self.constraint, self.chains)
        next(self.steps)  # the unbiased step is the warm-up

    def measure(self) -> dict[str, Any]:
        self.engine.cost = Cost()
        timing = {"seconds": next(self.steps), "rows": len(self.chains)}
        return timing | asdict(self.engine.cost) | peak_memory(self.job.device)


class GenerateSide:
    def __init__(self, job: Job) -> None:
        self.job, self.models = job, {}
        self.tokenizer = load_tokenizer(job.vocabulary.checkpoint)
        self.prompts = [unit.prompt for unit in job.units for _ in range(AUTHORS_ROWS)]

    def measure(self, rows: int, precision: str) -> float:
        """Tokens a second. With 20 rows they are one prompt's chains, which is how the authors run."""
        if precision not in self.models:
            checkpoint = self.job.vocabulary.checkpoint
            with quiet_loading(checkpoint.name):
                self.models[precision] = transformers.AutoModelForCausalLM.from_pretrained(
                    **checkpoint.loader_arguments, dtype=hardware.DTYPES[precision]
                ).to(self.job.device)
            generate_rate(self.models[precision], self.tokenizer, self.prompts[:AUTHORS_ROWS], 2)
        return generate_rate(self.models[precision], self.tokenizer, self.prompts[:rows], self.job.decoding.length)


def start(side: type, overrides: Sequence[str]) -> None:
    global _side
    _side = side(plan(configure(overrides)))


def measure(*arguments: Any) -> Any:
    return _side.measure(*arguments)


def child(side: type, overrides: Sequence[str]) -> ProcessPoolExecutor:
    process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    process.submit(start, side, overrides).result()
    return process


def multiplied_weights(auto_class: Any, checkpoint: Checkpoint) -> int:
    """All that a token is multiplied by: the head counts, and embedding tables do not."""
    with torch.device("meta"):
        model = auto_class.from_config(load_config(checkpoint))
    linear = torch.nn.Linear | transformers.pytorch_utils.Conv1D
    return sum(module.weight.numel() for module in model.modules() if isinstance(module, linear))


def compare(overrides: Sequence[str], repeats: int) -> dict[str, Any]:
    job = plan(configure(overrides))
    steps, authors, same_batch = [], [], []
    with child(EngineSide, overrides) as engine, child(GenerateSide, overrides) as plain:
        for turn in range(repeats):
            steps.append(engine.submit(measure).result())
            authors.append(plain.submit(measure, AUTHORS_ROWS, "fp32").result())
            same_batch.append(plain.submit(measure, steps[-1]["rows"], job.precision).result())
            rates = f"generate {authors[-1]:.1f} and {same_batch[-1]:.1f} tokens/s"
            print(f"turn {turn + 1}: DAB step {steps[-1]['seconds']:.1f} s; {rates}", file=sys.stderr)
    tokens = steps[0]["rows"] * job.decoding.length
    rate = statistics.median(tokens / step["seconds"] for step in steps)
    weights = multiplied_weights(transformers.AutoModelForCausalLM, job.vocabulary.checkpoint)
    weights += 2 * multiplied_weights(transformers.AutoModelForSequenceClassification, classifiers(job.constraint)[0])
    operations = statistics.median(2 * weights * step["lm_tokens"] / step["seconds"] for step in steps)
    return {
        "model": job.vocabulary.checkpoint.name,
        "device": hardware.describe(job.device),
        "precision": job.precision,
        "batch_size": steps[0]["rows"],
        "tokens_per_second": rate,
        "share_of_tokens_computed": statistics.median(step["lm_tokens"] / tokens for step in steps),
        "generate_tokens_per_second": statistics.median(authors),
        "speedup_vs_generate": rate / statistics.median(authors),
        "speedup_same_batch": rate / statistics.median(same_batch),
        "fraction_of_matmul_peak": operations / hardware.matmul_rate(job.device, hardware.DTYPES[job.precision]),
        "peak_rss_gb": steps[-1]["peak_rss_gb"],
    }


def whole_run(overrides: Sequence[str]) -> dict[str, float]:
    tune_memory()
    job = plan(configure(overrides))
    batches = list(generate_batches(job, job.units))
    seconds = sum(batch["cost"]["seconds"] for batch in batches)
    steps = [sample["steps"] for batch in batches for sample in batch["samples"]]
    return {
        "seconds": seconds,
        "seconds_per_sample": seconds / len(steps),
        "steps_per_sample": statistics.fmean(steps),
        "peak_rss_gb": batches[-1]["machine"]["peak_rss_gb"],
    }


def in_new_process(overrides: Sequence[str]) -> dict[str, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(whole_run, overrides).result()


def growth(overrides: Sequence[str]) -> dict[str, float]:
    """Time and memory at ten times the prompts, and at ten times the length, over two DAB steps.

    The batch is fixed: `auto` would enlarge it with the prompts, which would hide what a longer run accumulates.
    """
    base = [*overrides, "method.steps=2", "batch_size=40"]
    base += ["task.prompt_set=extended", "task.max_prompts=10", "task.samples=4"]
    small, figures = in_new_process(base), {}
    for name, change in (("prompts", "task.max_prompts=100"), ("length", "task.length=200")):
        large = in_new_process([*base, change])
        figures |= {f"{key}_at_10x_{name}": large[key] / small[key] for key in ("seconds", "peak_rss_gb")}
    return figures


def scoring_growth(device: str) -> dict[str, float]:
    """Seconds for the default metrics on 100 and on 1,000 samples of one prompt, with the judges already loaded."""
    tune_memory()
    words = [f"device={device}", "method=sample", "prompt=The book", "task.samples=1000", "task.length=5"]
    job = plan(configure(words))
    rows = [row for batch in generate_batches(job, job.units) for row in batch["samples"]]
    texts, seconds = texts_of(rows, job.units), {}
    # The judges remember their texts, so each turn puts another prompt before them. The first is the warm-up.
    for size, prompt in ((2, "A book"), (100, "This book"), (1000, "The book")):
        started = time.perf_counter()
        for metric in job.metrics:
            compute(metric, [replace(text, prompt=prompt) for text in texts[:size]])
        seconds[size] = time.perf_counter() - started
    return {
        "seconds_scoring_100": seconds[100],
        "seconds_scoring_1000": seconds[1000],
        "scoring_at_10x_samples": seconds[1000] / seconds[100],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="gpt2_large", help="a config name, a Hub id or a folder")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--repeats", type=int, default=3, help="consecutive biased steps to time")
    parser.add_argument("--methods", nargs="*", help=f"also time whole runs of these (default: {' '.join(METHODS)})")
    parser.add_argument("--prompts", type=int, default=1, help="for --methods")
    parser.add_argument("--samples", type=int, default=20, help="for --methods: of each prompt")
    parser.add_argument("--growth", action="store_true", help="also measure ten times the prompts, and the length")
    parser.add_argument("--scoring", action="store_true", help="also time the scoring of ten times the samples")
    parser.add_argument("--json", action="store_true", help="print one line of JSON")
    arguments = parser.parse_args()
    model = (
        f"model.name='{arguments.model}'" if "/" in arguments.model else f"model={arguments.model.replace('-', '_')}"
    )
    overrides = [
        model,
        f"precision={arguments.precision}",
        f"device={arguments.device}",
        "metrics=none",
        "task.samples=20",
        "task.classifier=bundled:sentiment",  # the paper's two classes, at which no chain stops early
    ]
    try:
        # The paper's logit scale is gibberish on other models, which would make their chains unlike any real run.
        overrides += ["profile=paper"] if configure(overrides).model.name.endswith("gpt2-large") else []
        figures = compare([*overrides, "method.weight=1"], arguments.repeats) if arguments.repeats else {}
        size = f"task.max_prompts={arguments.prompts}", f"task.samples={arguments.samples}"
        for method in [] if arguments.methods is None else arguments.methods or METHODS:
            run = in_new_process([*overrides, f"method={method}", *size])
            figures |= {f"{key}_{method}": run[key] for key in ("seconds_per_sample", "steps_per_sample")}
        figures |= growth(overrides) if arguments.growth else {}
        figures |= scoring_growth(arguments.device) if arguments.scoring else {}
    except UserError as error:
        sys.exit(str(error))
    figures = {name: round(value, 3) if isinstance(value, float) else value for name, value in figures.items()}
    print(json.dumps(figures) if arguments.json else "\n".join(f"{name:32}{value}" for name, value in figures.items()))


if __name__ == "__main__":
    main()

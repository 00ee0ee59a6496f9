"""The command line's jobs, for a notebook or a script."""

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Result:
    folder: Path
    generations: "pd.DataFrame"  # one row for each sample, as in generations.jsonl
    scores: "pd.DataFrame"  # the same rows, as in scores.jsonl
    metrics: "pd.DataFrame"  # one row for each metric and judge, as in metrics.json


def run(*overrides: str, config_dir: str | None = None, **options: Any) -> Result:
    """Generates and scores one run, or finds it done, as `dabexp` does.

    `overrides` are as on the command line. `options` are Python values, so they need no quoting. A string
    chooses from a config group, and a dict sets keys within one:

        dabexp.run("method.steps=5", model="smollm2", task={"target": "negative"})
    """
    return _run(overrides, options, config_dir)


def generate(
    prompts: str | os.PathLike[str] | Iterable[Any], *overrides: str, config_dir: str | None = None, **options: Any
) -> list[list[str]]:
    """Each prompt's continuations. It takes the settings of `run`, scores nothing, and leaves no files."""
    from dabexp.tasks.units import given_prompts

    texts = given_prompts(prompts)
    with tempfile.TemporaryDirectory() as scratch:
        options = options | {"metrics": "none", "results_dir": scratch, "task.prompts": texts}
        generations = _run(overrides, options, config_dir).generations
    return [list(samples) for _, samples in generations.groupby("prompt_index")["continuation"]]


def report(results_dir: str | os.PathLike[str] = "results", **settings: Any) -> Path:
    """Rebuilds the tables, plots and page, and returns the page's path. `settings` are those of `dabexp report`."""
    from dabexp.experiment.config.compose import typed
    from dabexp.experiment.config.reports import ReportConfig
    from dabexp.reports.build import build_report

    return build_report(typed(ReportConfig, {"results_dir": os.fspath(results_dir), **settings}))[0]


def _run(overrides: Sequence[str], options: Mapping[str, Any], config_dir: str | None) -> Result:
    import pandas as pd

    from dabexp.console import miss_line, misses, say, warn
    from dabexp.errors import require
    from dabexp.experiment.config.compose import configure
    from dabexp.experiment.job import plan, warnings
    from dabexp.experiment.logger import tracked
    from dabexp.experiment.run import run_job

    config = configure(overrides, options, config_dir)
    require(not config.dry_run, "dry_run belongs to the command line.")
    job = plan(config)
    for warning in warnings(job):
        warn(warning)
    folder = tracked(config, lambda: run_job(job))
    if misses(rows := folder.generations()):
        say(miss_line(rows, [job.settings["constraint"]], hasattr(job.method, "steps")))
    return Result(folder.path, *map(pd.DataFrame, (rows, folder.scores(), folder.metrics())))

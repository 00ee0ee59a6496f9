"""`dabexp tune`: composes the search, and writes its preset."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from dabexp import files
from dabexp.console import out, visible
from dabexp.experiment.config.compose import PRESETS, SPACE, checked, compose
from dabexp.experiment.config.resolvers import facts_of
from dabexp.experiment.config.schema import TuneConfig
from dabexp.experiment.config.text import literal
from dabexp.experiment.tune import Study, tune
from dabexp.reports.tables import Cell, Table
from dabexp.reports.terminal import print_table


def tune_method(loader: Any, root: str, overrides: Sequence[str]) -> Study:
    composed = compose(loader, root, overrides)
    config = checked(composed, TuneConfig)
    declared: Any = OmegaConf.to_container(composed.method.get(SPACE) or OmegaConf.create())
    space = declared.get("all", {}) | declared.get(facts_of(composed).goal, {})
    typed = {entry.partition("=")[0] for entry in overrides}
    space = {key: bounds for key, bounds in space.items() if f"method.{key}" not in typed}
    targets = [] if "task.target" in typed else config.task.targets or []
    variants = [checked(compose(loader, root, [*overrides, f"task.target={target}"]), TuneConfig) for target in targets]
    study = tune(variants or [config], space)
    method, name = config.method["name"], config.name or f"{config.method['name']}_{config.task.name}"
    fixed = {key: config.method[key] for key in config.method if f"method.{key}" in typed}
    preset = {"method": {"name": method} | fixed | study.chosen}
    path = Path(config.results_dir, PRESETS, f"{name}.yaml").expanduser()
    files.replace(path, "# @package _global_\n" + OmegaConf.to_yaml(literal(preset)))
    print_table(_table(f"Tuning {method} on {config.task.name}", study))
    advice = f"Use it with: task={config.task.name} method={method} preset={name}"
    out.print(visible(f"Written to {path}. {advice}"), soft_wrap=True)
    return study


def _table(title: str, study: Study) -> Table:
    named = [(str(number), outcome) for number, outcome in enumerate(study.trials, start=1)]
    rows = [
        [
            Cell(name),
            *(Cell(str(value), bold=outcome.settings == study.chosen) for value in outcome.settings.values()),
            Cell(f"{outcome.usable:.3f}"),
            Cell(f"{outcome.distinct_2:.3f}"),
        ]
        for name, outcome in [*named, *(("rematch", outcome) for outcome in study.rematch)]
    ]
    note = "Objective: the constraint's own probability times sound. Bold: the settings chosen."
    return Table(title, ["Trial", *study.chosen, "Objective", "Distinct-2"], rows, 1 + len(study.chosen), [note])

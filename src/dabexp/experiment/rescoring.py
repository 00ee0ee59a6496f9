"""`dabexp score ID`: scores a stored run from its folder alone. It imports neither its method nor its user's code."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from torch import Tensor

from dabexp.constraints import Constraint
from dabexp.constraints.base import Combination
from dabexp.engine import Drafts
from dabexp.engine.hardware import pick_device
from dabexp.errors import UserError
from dabexp.experiment.config.schema import CommonConfig
from dabexp.experiment.job import constraint_spec
from dabexp.experiment.metrics import choose_metrics
from dabexp.experiment.ratings import keywords_of
from dabexp.experiment.score import score
from dabexp.experiment.store.folder import Row, RunFolder
from dabexp.tasks import TaskConfig, Unit
from dabexp.tasks.units import load_units
from dabexp.words import tidy_keywords

_READ_BY_METRICS = ("classifier", "described", "keywords")  # the kinds of constraint whose settings a metric reads


class _Recorded(Constraint):
    """Stands for the other parts of a run's constraint. Metrics need only `satisfied`, which each text has stored."""

    kind = "recorded"

    def score(self, drafts: Drafts) -> Tensor:
        raise NotImplementedError("A stored run is not generated again.")

    def satisfied(self, drafts: Drafts) -> Tensor:
        raise NotImplementedError("A stored run is not generated again.")


def score_stored(folder: RunFolder, config: CommonConfig) -> RunFolder:
    """Adds the scores that the run lacks. `config` has the run's task, model and constraint, and the metrics wanted."""
    settings = folder.info()["settings"]
    units = _units(folder.generations(), settings["task"], config.task)
    constraint = _constraint(config.constraint, settings.get("constraint"))
    metrics = choose_metrics(config, constraint, units, pick_device(config.device))
    score(folder, units, metrics, constraint.checkpoints())
    return folder


def _units(rows: list[Row], task_settings: Row, task: TaskConfig) -> list[Unit]:
    """From the stored texts. Only the prompts' file has references and a suite's rows, so those runs read it too."""
    units = {(row["prompt_index"], row["topic"]): _unit(row, task_settings) for row in rows}
    if task.suite or any("keywords" in row or "missed" in row for row in rows):
        with suppress(UserError):  # without that file, the metrics that need it do not apply
            read = {unit.key: unit for unit in load_units(task, wants_keywords=any("keywords" in row for row in rows))}
            if all(key in read and _same_request(read[key], unit) for key, unit in units.items()):
                return [read[key] for key in units]
    return list(units.values())


def _same_request(first: Unit, second: Unit) -> bool:
    return (first.prompt, first.keywords) == (second.prompt, second.keywords)


def _unit(row: Row, task_settings: Row) -> Unit:
    keywords = keywords_of(row, task_settings)
    return Unit(
        row["prompt_index"],
        row["topic"],
        row["prompt"],
        keywords=tidy_keywords(keywords) if keywords else (),
        where=f"prompt {row['prompt_index'] + 1}",
        history=tuple((message["role"], message["content"]) for message in row.get("messages", [])[:-1]),
        is_conversation="messages" in row,
        has_own_keywords="keywords" in row,
        rules=json.dumps(row["rules"]) if "rules" in row else "",
    )


def _constraint(configured: Mapping[str, Any], identity: Mapping[str, Any] | None) -> Constraint:
    """`configured` is from config.yaml. `identity` is from run.json, and also holds the rules that the task added."""
    rebuilt = [
        constraint_spec(dict(part))
        for part in _leaves(configured)
        if part.get("kind") in _READ_BY_METRICS and str(part.get("_target_")).startswith("dabexp.")
    ]
    has_other_parts = len(rebuilt) < len(list(_leaves(identity or configured)))
    return Combination.of([*rebuilt, _Recorded()] if has_other_parts else rebuilt)


def _leaves(constraint: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    if isinstance(parts := constraint.get("parts"), Mapping):
        for part in parts.values():
            yield from _leaves(part)
    else:
        yield constraint

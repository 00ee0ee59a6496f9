"""Picks runs by id, by a report's `where` and by status, and counts those that an action cannot serve."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from dabexp.console import say, warn
from dabexp.errors import UserError, require
from dabexp.experiment.config.runs import RunsConfig
from dabexp.experiment.store.condition import FINISHED, FoundRun, find_all
from dabexp.experiment.store.folder import Row, tables_of
from dabexp.reports.phrases import counted
from dabexp.reports.runs import StoredRun, select

_MOST_NAMED = 5


def choose(results_dir: Path, config: RunsConfig, place: str) -> list[FoundRun]:
    """`place` is the folder as the user named it. A status that no run has is no mistake, and picks none."""
    runs = find_all(results_dir)
    require(runs, f"There are no runs in {place}. A results folder holds them as runs/TASK/METHOD/ID.")
    if config.ids:
        runs = list(dict.fromkeys(_named(runs, word) for word in config.ids))
    if config.where not in (None, {}):
        runs = _matching(runs, config.where)
    return [run for run in runs if not config.statuses or run.condition.status in config.statuses]


def settings_of(run: FoundRun) -> Row:
    """By dotted key, as `where` takes them."""
    return _unchecked(run, run.info).flat if run.info else {}


def varying(settings: Sequence[Row]) -> list[str]:
    """The keys on which they do not all agree."""
    keys = dict.fromkeys(key for stated in settings for key in stated)
    return [key for key in keys if any(stated.get(key) != settings[0].get(key) for stated in settings)]


def _named(runs: Sequence[FoundRun], word: str) -> FoundRun:
    path = Path(word).expanduser().absolute()
    fitting = [run for run in runs if word == run.path.name or path == run.path.absolute()]
    fitting = fitting or [run for run in runs if run.path.name.startswith(word)]
    require(fitting, f"No run has an id that starts with {word}. dabexp runs lists them.")
    some = ", ".join("/".join(run.path.parts[-3:]) for run in fitting[:_MOST_NAMED])
    require(len(fitting) == 1, f"{word} fits {len(fitting)} runs, such as {some}. Give more of the id, or the folder.")
    return fitting[0]


def _matching(runs: Sequence[FoundRun], where: Any) -> list[FoundRun]:
    if unknown := [run.path.name for run in runs if not run.info]:
        warn(f"where passes over runs whose run.json cannot be read: {', '.join(unknown)}.")
    chosen = {run.folder.path for run in select([_unchecked(run, run.info) for run in runs if run.info], where)}
    return [run for run in runs if run.path in chosen]


def _unchecked(run: FoundRun, info: Row) -> StoredRun:
    """All that `where` needs is in run.json, so it also finds a run whose other files are damaged."""
    return StoredRun(run.folder, info, {}, tables_of(info))


Outcome = TypeVar("Outcome")


def for_each(runs: Sequence[FoundRun], action: Callable[[FoundRun], Outcome]) -> list[Outcome]:
    """The outcomes of those that were not skipped."""
    outcomes = []
    for run in runs:
        try:
            outcomes.append(action(run))
        except (UserError, PermissionError) as error:
            say(f"Skipped {run.path.name}: {error}", "yellow")
    return outcomes


def require_finished(run: FoundRun) -> None:
    require(run.condition.status in FINISHED, str(run.condition))


def with_texts(run: FoundRun) -> FoundRun:
    require_finished(run)
    require(run.folder.generations_file.exists(), "it holds no texts")
    return run


def require_none_skipped(runs: Sequence[FoundRun], outcomes: Sequence[object]) -> None:
    require(len(outcomes) == len(runs), f"Skipped {len(runs) - len(outcomes)} of {counted(len(runs), 'run')}.")

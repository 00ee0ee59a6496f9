"""From a sweep to each of its jobs' overrides."""

import shlex
from collections.abc import Sequence
from typing import Any

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.overrides_parser import OverridesParser

from dabexp.config.composing import compose
from dabexp.config.explaining import explained
from dabexp.errors import UserError, require


def expand(loader: Any, root: str, typed: Sequence[str]) -> list[list[str]]:
    """An experiment's own sweep comes first, and the command line can replace its keys."""
    master = compose(loader, root, typed, sweep=True)
    swept = [f"{key}={values}" for key, values in (master.hydra.sweeper.get("params") or {}).items()]
    jobs: dict[frozenset[str], list[str]] = {}
    for line in master.get("grids") or [""]:
        grid = _words(line)
        with explained():
            parsed = OverridesParser.create(loader).parse_overrides([*swept, *grid, *typed])
            crossed = BasicSweeper.split_arguments(parsed, None)[0]
        # A grid's keys belong to its methods, so a typed method picks among the grids.
        own = _methods(grid)
        jobs |= {frozenset(job): job for job in crossed if not own or _methods(job) <= own}
    require(jobs, f"No grid of this experiment has method={','.join(sorted(_methods(typed)))}. --cfg lists them.")
    return list(jobs.values())


def _words(line: str) -> list[str]:
    try:
        return shlex.split(line)
    except ValueError as error:
        raise UserError(f"grids: {error} in: {line}") from None


def _methods(overrides: Sequence[str]) -> set[str]:
    named = [entry.removeprefix("method=") for entry in overrides if entry.startswith("method=")]
    return set(named[-1].split(",")) if named else set()

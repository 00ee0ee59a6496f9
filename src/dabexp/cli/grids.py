"""From a sweep to each of its jobs' overrides."""

import itertools
import math
import shlex
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig, OmegaConf

from dabexp.console import say
from dabexp.errors import UserError, require
from dabexp.experiment.config.compose import compose, target_of
from dabexp.experiment.config.messages import explained
from dabexp.experiment.config.schema import MAX_JOBS
from dabexp.experiment.config.text import as_typed

_TOO_MANY = f"A sweep takes at most {MAX_JOBS:,} jobs. Split it."


def master_config(loader: Any, root: str, typed: Sequence[str]) -> DictConfig:
    """What a sweep's jobs share. The keys of one job's method or constraint may be unknown to it."""
    shared = [entry for entry in typed if not entry.lstrip("+~").startswith(("method.", "constraint.", "preset="))]
    return compose(loader, root, shared, sweep=True)


def parse(loader: Any, overrides: Sequence[str]) -> list[Any]:
    with explained():
        return OverridesParser.create(loader).parse_overrides(list(map(as_typed, overrides)))


def expand(loader: Any, root: str, typed: Sequence[str]) -> list[list[str]]:
    """The overrides of each job. Each experiment brings its own sweep."""
    chosen = [entry for entry in typed if _key(entry) == "experiment"]
    others = [entry for entry in typed if entry not in chosen]
    experiments = _crossed(parse(loader, chosen))
    sweeps = [[*experiment, *others] for experiment in experiments] if len(experiments) > 1 else [typed]
    jobs = [job for sweep in sweeps for job in _jobs_of(loader, root, sweep)]
    require(len(jobs) <= MAX_JOBS, _TOO_MANY)
    return list({frozenset(job): job for job in _with_keys_that_apply(loader, root, jobs)}.values())


def _jobs_of(loader: Any, root: str, typed: Sequence[str]) -> list[list[str]]:
    """An experiment's own sweep comes first, and the command line can replace its keys."""
    master = master_config(loader, root, typed)
    swept = [f"{key}={values}" for key, values in (master.hydra.sweeper.get("params") or {}).items()]
    jobs = []
    for line in master.get("grids") or [""]:
        grid = _words(line)
        # A grid's keys belong to its methods, so a typed method picks among the grids.
        methods = _methods(grid)
        jobs += [
            job for job in _crossed(parse(loader, [*swept, *grid, *typed])) if not methods or _methods(job) <= methods
        ]
        require(len(jobs) <= MAX_JOBS, _TOO_MANY)
    require(jobs, f"No grid of this experiment has method={','.join(sorted(_methods(typed)))}. --cfg lists them.")
    return _with_same_prompts(loader, root, jobs) if OmegaConf.select(master, "task.cue") == "auto" else jobs


def _with_same_prompts(loader: Any, root: str, jobs: list[list[str]]) -> list[list[str]]:
    """Some methods add a cue by default. Beside others none does, so that all read the same prompt."""
    methods = {method for job in jobs for method in _methods(job)}
    if len(methods) < 2 or len({_cued(loader, root, method) for method in methods} - {None}) < 2:
        return jobs
    return [job if "task.cue" in map(_key, job) else [*job, "task.cue=null"] for job in jobs]


def _cued(loader: Any, root: str, method: str) -> str | None:
    """Its `Method.cued`. None for one that cannot be found, whose own job will say why."""
    from dabexp.methods import Method

    try:
        return target_of(compose(loader, root, [f"method={method}"]).method, Method, "method").cued
    except UserError:
        return None


def _crossed(overrides: Sequence[Any]) -> list[list[str]]:
    choices = {}
    for override in overrides:
        key = override.get_key_element()
        if override.is_sweep_override():
            require(override.is_discrete_sweep(), f"{key} is an interval, which needs hydra/sweeper=optuna.")
            values = list(itertools.islice(override.sweep_string_iterator(), MAX_JOBS + 1))
        else:
            values = [override.get_value_element_as_str()]
        choices[key] = [f"{key}={value}" for value in values]
    require(math.prod(map(len, choices.values())) <= MAX_JOBS, _TOO_MANY)
    return [list(job) for job in itertools.product(*choices.values())]


def _with_keys_that_apply(loader: Any, root: str, jobs: list[list[str]]) -> list[list[str]]:
    """A key that only some of the methods have applies to those. One that none has is left in, to be refused."""

    @cache
    def keys_of(method: str) -> set[str]:
        try:
            return {f"method.{key}" for key in OmegaConf.select(compose(loader, root, [f"method={method}"]), "method")}
        except UserError:  # its own job will say why
            return set()

    methods = sorted({method for job in jobs for method in _methods(job)})
    owners = defaultdict(list)
    for key in {_key(entry) for job in jobs for entry in job if entry.startswith("method.")} if methods[1:] else []:
        owners[key] = [method for method in methods if key in keys_of(method)]

    def applies(entry: str, job: list[str]) -> bool:
        return not owners[_key(entry)] or _methods(job) <= set(owners[_key(entry)])

    kept = [[entry for entry in job if applies(entry, job)] for job in jobs]
    for key in sorted({_key(entry) for job in jobs for entry in job if not applies(entry, job)}):
        say(f"{key} applies only to {', '.join(owners[key])}: the other methods have no such key.")
    return kept


def _key(entry: str) -> str:
    return ".".join(entry.partition("=")[0].split(".")[:2])


def _words(line: str) -> list[str]:
    try:
        return shlex.split(line)
    except ValueError as error:
        raise UserError(f"grids: {error} in: {line}") from None


def _methods(overrides: Sequence[str]) -> set[str]:
    named = [entry.removeprefix("method=") for entry in overrides if entry.startswith("method=")]
    return set(named[-1].split(",")) if named else set()

"""The command that makes a row again.

It follows from the run's config.yaml, and from the scores that the run got later. It states all of the method's
settings, since presets change.
"""

import json
import re
import shlex
from collections.abc import Iterator
from functools import cache
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dabexp.experiment.config.compose import compose, config_loader
from dabexp.experiment.store.folder import Row
from dabexp.metrics.kind import STATED
from dabexp.presets import ruled, shipped
from dabexp.reports.comparison import Entry, Group, bucketed
from dabexp.reports.phrases import listed
from dabexp.reports.runs import StoredRun

_DECISIVE = ("input", "label", "task", "model", "profile", "constraint", "decoding", "prompt", "precision", "metrics")
_WORD = re.compile(r"(?!(?:null|true|false|inf|nan)$)[a-z_][\w./:@+-]*", re.ASCII | re.IGNORECASE)
_KEY = re.compile(r"[a-z_$][\w$-]*", re.ASCII | re.IGNORECASE)


class _UntypableError(Exception):
    """The settings need a file of the user's, cannot be put on a command line, or may hold a secret."""


def command(entry: Entry, table: str) -> str | None:
    """None if its config.yaml is lost."""
    runs = entry.runs
    if not all(run.config.keys() >= {"task", "model", "constraint"} for run in runs):
        return None
    config = runs[0].config
    start = ["dabexp"] if "method" in config else ["dabexp", "score"]
    joined = [f"table={_typed(table)}"] if table != config["task"]["name"] else []
    try:
        words = list(_overrides(config, _later_metrics(runs[0]), entry.flat.get("method.version", 1)))
    except _UntypableError:
        return "\n".join(shlex.join(line) for run in runs for line in _from_its_config(start, run))
    seeds = ",".join(str(run.config.get("seed", 0)) for run in runs)
    return shlex.join([*start, *["-m"] * (len(runs) > 1), *words, *[f"seed={seeds}"] * (seeds != "0"), *joined])


def _from_its_config(start: list[str], run: StoredRun) -> Iterator[list[str]]:
    folder = f"{run.config['results_dir']}/{'/'.join(run.folder.path.parts[-4:])}"
    yield [*start, "--config-dir", folder, "--config-name", "config"]
    if later := _later_metrics(run):
        yield ["dabexp", "score", folder, f"metrics.names={_typed(later)}"]


def needs(group: Group, entry: Entry) -> Iterator[str]:
    """What a row takes beside its command, in sentences."""
    run = entry.runs[0]
    task, judges = run.config.get("task", {}), run.config.get("metrics", {})
    inputs = [task.get("prompts"), task.get("rules"), run.config.get("input")]
    inputs.append(judges.get("bertscore", {}).get("references"))
    if named := [name for name in inputs if isinstance(name, str)]:
        yield f"It reads {listed(named)}, which this page does not hold."
    scored = [column for column in group.columns if entry.known(column)]
    for judged in bucketed([column for column in scored if not column.rated], lambda column: column.name).values():
        others = [column.judge for column in judged if column.judge and repr(column.judge) not in repr(run.config)]
        if others and len(others) < len(judged):
            yield f"For “{judged[0].kind.title}” under {listed(others)}, run dabexp score with that judge."
    if rated := [f"“{group.headings[column]}”" for column in scored if column.rated]:
        yield (
            f"It does not make {listed(rated)}. That needs a blind reading, which dabexp runs export and "
            "dabexp runs rate take out and bring back."
        )


def _later_metrics(run: StoredRun) -> list[str]:
    """The shipped metrics of a run that `dabexp score` added to those that its config names."""
    asked = run.config.get("metrics", {})
    if asked.get("names") is None:  # all that apply
        return []
    scored = {entry["name"]: entry for entry in run.metrics.values() if "raters" not in entry}
    return [name for name in scored if name in STATED and name not in [*asked["names"], *asked.get("add", [])]]


def _overrides(config: Row, later_metrics: list[str], version: int | str) -> Iterator[str]:
    task, method = config["task"]["name"], config.get("method", {})
    shape = _shape(config["constraint"])
    constraint = next((name for name, file in shipped("constraint").items() if _shape(file) == shape), None)
    is_ours = not method or shipped("method").get(method["name"], {}).get("_target_") == method["_target_"]
    if not (task in shipped("task") and constraint and is_ours) or config["model"].get("url"):
        raise _UntypableError
    yield f"task={task}"
    if method:
        yield f"method={method['name']}"
    choices = ["run" if method else "score", f"task={task}"]
    choices += [f"method={method['name']}"] if "recipe" in method else []  # no other method's file states a setting
    if _shape(_defaults(*choices)["constraint"]) != shape:
        choices.append(f"constraint={constraint}")
        yield choices[-1]
    stored = {key: config[key] for key in _DECISIVE if key in config}
    if later_metrics:
        asked = stored["metrics"]
        # A run with metrics=none names no judge, so `dabexp score` took the default ones.
        stored["metrics"] = (asked if asked["names"] else {}) | {"names": [*asked["names"], *later_metrics]}
    if method:
        newer = dict.fromkeys(sorted(ruled(method["name"]) - method.keys()))  # they were off in the run
        if newer and version != 1:  # they may belong to a later version, with which the others do not go
            raise _UntypableError
        stored["method"] = {key: value for key, value in (method | newer).items() if key not in ("_target_", "name")}
    for key, value in _changes(stored, _defaults(*choices), OmegaConf.create(config)):
        yield f"{key}={_typed(value)}"


def _shape(constraint: Row) -> tuple[Any, ...]:
    """Of a stored constraint, or of a file of conf/constraint: its class, and its parts' names and classes."""
    if "defaults" not in constraint:
        return constraint.get("_target_"), {name: _shape(part) for name, part in constraint.get("parts", {}).items()}
    parts = (entry.split("@parts.") for entry in constraint["defaults"] if "@" in entry)
    return constraint["_target_"], {name: _shape(shipped("constraint")[file]) for file, name in parts}


@cache
def _defaults(root: str, *choices: str) -> Any:
    """With their interpolations still in them. A sweep's config loads no method's class, and so no torch."""
    with config_loader() as loader:
        return OmegaConf.to_container(compose(loader, root, choices, sweep=True))


def _changes(stored: Row, defaults: Row, config: Any, node: str = "") -> Iterator[tuple[str, Any]]:
    """Each stored value that is not what its default would give, among the run's other settings."""
    for key, value in stored.items():
        default = defaults.get(key, ...)
        if isinstance(value, dict) and isinstance(default, dict):
            yield from _changes(value, default, config, f"{node}{key}.")
        elif value != (_resolved(default, config, node + key) if "${" in str(default) else default):
            yield node + key, value


def _resolved(default: Any, config: Any, key: str) -> Any:
    stored = OmegaConf.select(config, key)
    try:
        OmegaConf.update(config, key, default, merge=False)
        return OmegaConf.select(config, key)
    except OmegaConfBaseException:  # it asks for a setting that is newer than the run
        return ...
    finally:
        OmegaConf.update(config, key, stored, merge=False)


def _typed(value: Any) -> str:
    """In Hydra's grammar."""
    if isinstance(value, list):
        return f"[{','.join(map(_typed, value))}]"
    if isinstance(value, dict):
        if "_target_" in value or not all(isinstance(key, str) and _KEY.fullmatch(key) for key in value):
            raise _UntypableError
        return "{" + ",".join(f"{key}:{_typed(entry)}" for key, entry in value.items()) + "}"
    if not isinstance(value, str):
        return json.dumps(value)
    return value if _WORD.fullmatch(value) else '"' + re.sub(r'(\\*)("|\Z)', _escaped, value) + '"'


def _escaped(match: re.Match[str]) -> str:
    """Backslashes count double only before a quote."""
    return 2 * match[1] + '\\"' * bool(match[2])

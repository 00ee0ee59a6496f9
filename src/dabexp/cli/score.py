"""`dabexp score ID…`: finds the stored runs, and works out which metrics each is to get."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from dabexp.cli.runs.selection import choose, with_texts
from dabexp.errors import UserError, require
from dabexp.experiment.config.compose import compose, typed
from dabexp.experiment.config.messages import explained
from dabexp.experiment.config.runs import RunsConfig
from dabexp.experiment.config.schema import CommonConfig
from dabexp.experiment.config.text import restored
from dabexp.experiment.store.condition import FoundRun
from dabexp.experiment.store.folder import Row, RunFolder
from dabexp.metrics.kind import STATED

_OF_THE_COMMAND = ("results_dir", "device", "report")  # with `metrics`, all that may be typed beside an id


def stored_runs(
    loader: Any, root: str, ids: Sequence[str], overrides: Sequence[str]
) -> list[tuple[RunFolder, CommonConfig]]:
    """Each run, with the settings under which to score it. All are checked before any is scored."""
    keys = [entry.partition("=")[0].lstrip("+~") for entry in overrides]
    for key in keys:
        require(
            key.partition(".")[0] in ("metrics", *_OF_THE_COMMAND),
            f"Beside a run's id, dabexp score takes only metrics, {', '.join(_OF_THE_COMMAND)}. Drop {key}=.",
        )
    results_dir = compose(loader, root, overrides).results_dir
    found = []
    for run in choose(Path(results_dir).expanduser(), RunsConfig(ids=list(ids)), results_dir):
        stored = _stored_config(run)
        model = {key: stored["model"][key] for key in ("name", "chat")}
        described = {"task": stored["task"], "model": model, "profile": stored["profile"]}
        today = compose(loader, root, overrides, values=described)  # its judges are those for the run's task
        with explained():
            metrics: Any = restored(OmegaConf.to_container(today.metrics, resolve=True))
        if "metrics" not in keys and stored["metrics"]["names"] != []:  # a run with metrics=none has no judges
            metrics = _with_typed(_without_users_code(stored["metrics"]), metrics, keys)
        values = described | {"constraint": stored["constraint"], "metrics": metrics}
        found.append((run.folder, typed(CommonConfig, values | {key: today[key] for key in _OF_THE_COMMAND})))
    return found


def _stored_config(run: FoundRun) -> Row:
    try:
        if run.condition.status != "damaged":  # damaged scores are made again
            with_texts(run)
        require(run.folder.generations(), "it holds no texts")
        require(run.folder.has_its_config(), "its config.yaml is missing or changed")
    except UserError as error:
        raise UserError(f"{run.path.name} cannot be scored: {error}") from None
    return restored(OmegaConf.to_container(OmegaConf.load(run.folder.config_file), resolve=True))


def _without_users_code(metrics: Row) -> Row:
    """A user's metric is measured only if this command names it. Its stored scores stay."""

    def shipped(entries: Sequence[Any]) -> list[str]:
        return [entry for entry in entries if isinstance(entry, str) and entry in STATED]

    names = metrics["names"]
    return metrics | {"names": None if names is None else shipped(names), "add": shipped(metrics["add"])}


def _with_typed(stored: Row, composed: Row, keys: Sequence[str]) -> Row:
    """The run's metrics and judges, but for the keys that were typed, whose values are in `composed`."""
    merged: Row = stored | ({"add": []} if "metrics.names" in keys else {})
    for _, name, *setting in (key.split(".") for key in keys if key.startswith("metrics.")):
        if setting and merged.get(name, {}).get("name"):
            merged[name] = merged[name] | {setting[0]: composed[name][setting[0]]}
        else:
            merged[name] = composed[name]
    return merged

"""Finds stored runs, and picks among them."""

import atexit
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from dabexp.console import warn
from dabexp.errors import UserError, first_line, require, require_choice
from dabexp.experiment.store.checksums import run_id
from dabexp.experiment.store.condition import verify_scores
from dabexp.experiment.store.folder import Row, RunFolder, tables_of
from dabexp.experiment.store.old_formats import listing_of

ARCHIVE = "runs.zip"  # it stands in for runs/


@dataclass
class StoredRun:
    folder: RunFolder
    info: Row
    metrics: dict[str, Row]  # by field
    tables: list[str]

    @classmethod
    def at(cls, path: Path) -> "StoredRun":
        folder = RunFolder(path)
        info = folder.info()
        verify_scores(folder)
        folder.trace()
        return cls(folder, info, {entry["field"]: entry for entry in folder.metrics()}, tables_of(info))

    @property
    def settings(self) -> Row:
        return self.info["settings"]

    @property
    def complete(self) -> bool:
        return self.info["status"] != "incomplete"

    @property
    def abandoned(self) -> bool:
        """Whether its generation failed, or never gave a text."""
        return not self.complete and (self.info.get("failed", False) or not any(self.folder.path.glob("part.*")))

    @cached_property
    def listing(self) -> Row:
        """How its method asks to be shown."""
        return listing_of(self.info)

    @cached_property
    def flat(self) -> Row:
        """The settings by dotted key, as they are typed."""
        return dict(_flattened(self.settings))

    @cached_property
    def config(self) -> Row:
        """Empty if config.yaml is missing or has been changed."""
        text = self.folder.config_file.read_bytes() if self.folder.has_its_config() else b""
        try:
            return dict(yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
        except (yaml.YAMLError, TypeError, ValueError):  # a folder with no checksum may hold anything
            return {}

    @property
    def is_chat(self) -> bool:
        return bool(self.flat.get("model.chat"))

    @cached_property
    def replies(self) -> list[Row]:
        """The rows of generations.jsonl, if they are a chat model's and are not withheld."""
        return self.folder.generations(self.info) if self.is_chat else []

    @cached_property
    def scores(self) -> pd.DataFrame:
        return pd.DataFrame(self.folder.scores())


def _flattened(settings: Row, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + ("name" if key == "source" else key), value


def find_runs(results_dir: Path) -> list[StoredRun]:
    """One damaged folder does not cost the report of all the others."""
    runs: dict[str, StoredRun] = {}
    if (results_dir / ARCHIVE).exists() and not any(results_dir.glob("runs/*/*/*/run.json")):
        results_dir = unpacked(results_dir / ARCHIVE)
    folders = {path.parent for name in ("run.json", "*.jsonl") for path in results_dir.glob(f"runs/*/*/*/{name}")}
    for path in sorted(folders, key=lambda path: (len(path.name), path)):  # a copy's name is longer than an id
        try:
            run = StoredRun.at(path)
        except (UserError, OSError) as error:
            warn(f"Left out of the report: {error}")
            continue
        if not run.abandoned and (first := runs.setdefault(run_id(run.settings), run)) is not run:
            warn(f"Left out of the report: {path} is a copy of {first.folder.path}.")
    return sorted(runs.values(), key=lambda run: run.folder.path)


def unpacked(archive: Path) -> Path:
    """Its runs are read lazily, so the folder lasts as long as the process."""
    scratch = tempfile.mkdtemp(prefix="dabexp-")
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    try:
        with zipfile.ZipFile(archive) as opened:
            opened.extractall(scratch)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:  # the last: encrypted
        raise UserError(f"{archive} cannot be unpacked ({first_line(error)}).") from None
    return Path(scratch)


def select(runs: Sequence[StoredRun], where: Any) -> list[StoredRun]:
    """`where` maps settings to a value or a list of values. `method` is short for `method.name`, and so on."""
    if where is None:
        return list(runs)
    require(isinstance(where, Mapping), "where takes settings and values: where='{method:[dab,bolt],task.length:20}'.")
    known = sorted({key for run in runs for key in run.flat} | {"table"})
    chosen = list(runs)
    for short, wanted in where.items():
        key = f"{short}.name" if f"{short}.name" in known else short
        require_choice("where", key, known)
        if key == "table":
            named = tables_in(where)
            chosen = [replace(run, tables=kept) for run in chosen if (kept := sorted(named.intersection(run.tables)))]
        else:
            chosen = [run for run in chosen if any(_matches(run.flat.get(key), value) for value in _values(wanted))]
    require(chosen, f"None of the {len(runs)} runs matches where={dict(where)}.")
    return chosen


def tables_in(where: Any) -> set[str]:
    """Those that it picks by, if any."""
    return set(map(str, _values((where or {}).get("table", []))))


def _values(wanted: Any) -> list[Any]:
    return wanted if isinstance(wanted, list) else [wanted]


def _matches(stored: Any, wanted: Any) -> bool:
    # A model matches without its owner, and as the config group spells it: gpt2_large.
    short = str(stored).rpartition("/")[2]
    return stored == wanted or str(wanted) in (str(stored), short, short.replace("-", "_"))

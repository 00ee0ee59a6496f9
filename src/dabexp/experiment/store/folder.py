"""One run's folder. Its readers raise DamageError for a file that is not as it was written.

They check a file against run.json. A caller that reads several gives each the same `info`, so that it is read once.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from dabexp import files
from dabexp.console import say
from dabexp.errors import DamageError, require
from dabexp.experiment.store import checksums
from dabexp.experiment.store.checksums import run_id
from dabexp.experiment.store.old_formats import with_kind

FORMAT = 1
FILES = ("run.json", "config.yaml", "generations.jsonl", "trace.jsonl", "scores.jsonl", "metrics.json")
SAMPLE_KEYS = ("prompt_index", "topic", "sample_index")
Row = dict[str, Any]
_TASK_KEYS = {"name", "prompts", "length", "stop", "system", "target", "keywords", "require", "samples"}
_METRIC_KEYS = {"name", "judge", "field", "mean", "low", "high", "n", "missing", "judge_is_constraint"}


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.info_file, self.config_file = path / "run.json", path / "config.yaml"
        self.generations_file, self.trace_file = path / "generations.jsonl", path / "trace.jsonl"
        self.scores_file, self.metrics_file = path / "scores.jsonl", path / "metrics.json"

    @classmethod
    def of(cls, results_dir: str, settings: dict[str, Any]) -> "RunFolder":
        names = settings["task"]["name"], settings["method"]["name"], run_id(settings)
        return cls(Path(results_dir).expanduser().joinpath("runs", *names))

    @contextmanager
    def locked(self, name: str = "folder") -> Iterator[None]:
        """The system frees the lock when its process dies, so none goes stale."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / f".{name}.lock")
        try:
            held = lock.acquire(timeout=2)
        except Timeout:
            say(f"Waiting for another process that works on {self.path}")
            held = lock.acquire()
        with held:
            yield

    def is_busy(self) -> bool:
        """Whether a process holds one of its locks. Asking makes no file, so the folder may be read-only."""
        for path in self.path.glob(".*.lock"):
            try:
                with FileLock(path, timeout=0):
                    continue
            except Timeout:
                return True
            except OSError:  # a lock that we may not open tells nothing
                continue
        return False

    def create(
        self, config_yaml: str, info: Row, table: str | None = None, erase: bool = False, about: Row | None = None
    ) -> None:
        """A run stays in every table that it has joined, even when it is made again. `about` describes the table."""
        kept: Row = {"tables": []}
        if erase:
            with suppress(DamageError):
                kept = {"tables": tables_of(old := self.info()), "about": old.get("about", {})}
            self.erase()
        with self.locked():
            if not self.info_file.exists() and not self.generations_file.exists():
                fresh = {"format": FORMAT, "status": "incomplete", **kept}
                files.replace_json(self.info_file, checksums.sealed(fresh | info))
            if not self.has_its_config():
                files.replace(self.config_file, config_yaml)
                self.record(self.config_file, config_yaml.splitlines())
            table, now = table or info["settings"]["task"]["name"], self.info()
            if not is_listed(now, table, about):
                described = {} if about is None else {"about": now.get("about", {}) | {table: about}}
                self.update_info(tables=sorted({*tables_of(now), table}), **described)

    def has_its_config(self) -> bool:
        lines = self.config_file.read_text("utf-8", "replace").splitlines() if self.config_file.exists() else []
        return checksums.matches(self.info(), self.config_file.name, enumerate(lines)) and bool(lines)

    @contextmanager
    def marking_failure(self) -> Iterator[None]:
        """A run whose generation raised keeps its batches, and is in no table until it is tried again."""
        with self.locked():
            if self.info().get("failed"):
                self.update_info(failed=False)
        try:
            yield
        except Exception:
            with suppress(OSError), self.locked():  # the failure may be a full disk
                self.update_info(failed=True)
            raise

    def erase(self) -> None:
        # Whatever a kill leaves of this list is still a consistent, less finished run.
        with self.locked("scores"), self.locked():
            with suppress(DamageError):
                self.update_info(status="incomplete")
            for name in ("metrics.json", "scores.jsonl", "part.*", "generations.jsonl", "trace.jsonl", "run.json"):
                for path in self.path.glob(name):
                    path.unlink()
            self.config_file.unlink(missing_ok=True)

    def drop_scores(self, status: str = "incomplete") -> None:
        """The caller holds the folder's lock."""
        self.update_info(status=status)
        for path in (self.metrics_file, self.scores_file):
            path.unlink(missing_ok=True)
            self.record(path, None)

    def info(self) -> Row:
        info = self._read_json(self.info_file)
        with _undamaged(self.info_file):
            settings = info["settings"]
            whole = settings["task"].keys() >= _TASK_KEYS and "model" in settings and settings["method"]["name"]
            if not (whole and info["status"] and info["samples"] and all(isinstance(t, str) for t in tables_of(info))):
                raise DamageError(self.info_file)
            if checksums.KEY in info and info[checksums.KEY].get("run.json") != checksums.of_info(info):
                raise DamageError(self.info_file, "has been changed")
        return info

    def update_info(self, **changes: Any) -> None:
        """The caller holds the folder's lock."""
        files.replace_json(self.info_file, checksums.sealed(self.info() | changes))

    def record(self, path: Path, rows: list[Any] | None) -> None:
        """Notes what a file holds, or with None that it is gone. The caller holds the folder's lock."""
        rows = list(enumerate(rows)) if rows and path == self.config_file else rows  # there, order matters
        known = self.info().get(checksums.KEY, {}) | {path.name: None if rows is None else checksums.of_rows(rows)}
        self.update_info(**{checksums.KEY: known})

    def write_lines(self, path: Path, rows: list[Row]) -> None:
        """The checksum goes first, so that the file never stands without it. The caller holds the folder's lock."""
        self.record(path, rows)
        files.replace_lines(path, rows)

    def generations(self, info: Row | None = None) -> list[Row]:
        """None, for a run that is published without its text."""
        return self._samples(self.generations_file, {"prompt", "continuation"}, info or self.info())

    def trace(self, info: Row | None = None) -> list[Row]:
        return self._read_lines(self.trace_file, {"steps"}, info)

    def traced(self) -> list[tuple[Row, list[Row]]]:
        """Each of `generations`, with its entries in the trace. They are empty if it has none."""
        steps = {sample_key(trace): trace["steps"] for trace in self.trace()}
        return [(sample, steps.get(sample_key(sample), [])) for sample in self.generations()]

    def scores(self, info: Row | None = None) -> list[Row]:
        return self._samples(self.scores_file, set(), info or self.info())

    def metrics(self, info: Row | None = None) -> list[Row]:
        stored: Any = self._read_json(self.metrics_file).get("metrics") if self.metrics_file.exists() else []
        with _undamaged(self.metrics_file):
            whole = all(entry.keys() >= _METRIC_KEYS for entry in stored)
            if not (whole and checksums.matches(info or self.info(), self.metrics_file.name, stored)):
                raise DamageError(self.metrics_file, "is missing or has been changed")
        return list(map(with_kind, stored))

    def save_scores(self, scores: list[Row], metrics: list[Row]) -> None:
        """A kill between the files leaves them unlike their checksums, and they are then made again."""
        with self.locked():
            self.write_lines(self.scores_file, scores)
            self.record(self.metrics_file, metrics)
            files.replace_json(self.metrics_file, {"format": FORMAT, "metrics": metrics})

    def _read_json(self, path: Path) -> Row:
        if not path.exists():
            raise DamageError(path, "is missing")
        with _undamaged(path):
            content = json.loads(path.read_bytes())
            require(content["format"] <= FORMAT, f"{path} has format {content['format']}. Upgrade dabexp to read it.")
        return content

    def _read_lines(self, path: Path, keys: set[str], info: Row | None) -> list[Row]:
        if not path.exists():
            return []
        rows = list(files.read_lines(path))
        with _undamaged(path):
            whole = all(row.keys() >= {*SAMPLE_KEYS, *keys} for row in rows)
            if not (whole and checksums.matches(info or self.info(), path.name, rows)):
                raise DamageError(path, "has been changed")
        return rows

    def _samples(self, path: Path, keys: set[str], info: Row) -> list[Row]:
        """In the order in which they were made, whatever the file's: by topic, prompt and sample."""
        rows = self._read_lines(path, keys, info)
        topics = [None, *(info["settings"]["task"]["keywords"] or [])]
        with _undamaged(path):
            if path.exists() and not len(rows) == len(set(map(sample_key, rows))) == info["samples"]:
                raise DamageError(path, f"does not hold each of run.json's {info['samples']} samples once")
            return sorted(rows, key=lambda row: (topics.index(row["topic"]), row["prompt_index"], row["sample_index"]))


def sample_key(row: Row) -> tuple[Any, ...]:
    return tuple(row[key] for key in SAMPLE_KEYS)


def tables_of(info: Row) -> list[str]:
    return info.get("tables", [info["settings"]["task"]["name"]])


def is_listed(info: Row, table: str, about: Row | None) -> bool:
    """Whether the run is in that table, and says that of it. A command that says nothing leaves what was said."""
    return table in tables_of(info) and (not about or about == info.get("about", {}).get(table))


@contextmanager
def _undamaged(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, AttributeError):
        raise DamageError(path) from None

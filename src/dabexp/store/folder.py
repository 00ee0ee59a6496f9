"""One run's folder."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from dabexp import files
from dabexp.console import say
from dabexp.errors import UserError, require
from dabexp.store.first_release import with_kind
from dabexp.store.identity import run_id

FORMAT = 1
Row = dict[str, Any]


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.generations_file = path / "generations.jsonl"
        self.trace_file = path / "trace.jsonl"
        self.scores_file = path / "scores.jsonl"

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
            lock.acquire(timeout=2)
        except Timeout:
            say(f"Waiting for another process that works on {self.path}")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def create(self, config_yaml: str, info: Row, table: str | None = None, erase: bool = False) -> None:
        """A run stays in every table that it has joined, even when it is made again."""
        with self.locked():
            joined = tables_of(self.info()) if (self.path / "run.json").exists() else []
        if erase:
            self.erase()
        with self.locked():
            if not (self.path / "run.json").exists():
                files.replace(self.path / "config.yaml", config_yaml)
                fresh = {"format": FORMAT, "status": "incomplete", "tables": joined}
                files.replace_json(self.path / "run.json", fresh | info)
            table, joined = table or info["settings"]["task"]["name"], tables_of(self.info())
            if table not in joined:
                self.update_info(tables=sorted([*joined, table]))

    @contextmanager
    def marking_failure(self) -> Iterator[None]:
        """A run whose generation raised keeps its batches, and stands in no table until it is tried again."""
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
            if (self.path / "run.json").exists():
                self.drop_scores()
            for name in ("metrics.json", "scores.jsonl", "part.*", "generations.jsonl", "trace.jsonl", "run.json"):
                for path in self.path.glob(name):
                    path.unlink()

    def drop_scores(self) -> None:
        """The caller holds the folder's lock."""
        self.update_info(status="incomplete")
        for path in (self.path / "metrics.json", self.scores_file):
            path.unlink(missing_ok=True)

    def info(self) -> Row:
        return self._read_json("run.json")

    def update_info(self, **changes: Any) -> None:
        """The caller holds the folder's lock."""
        files.replace_json(self.path / "run.json", self.info() | changes)

    def generations(self) -> list[Row]:
        return self._read_lines(self.generations_file)

    def trace(self) -> list[Row]:
        return self._read_lines(self.trace_file)

    def scores(self) -> list[Row]:
        return self._read_lines(self.scores_file)

    def metrics(self) -> list[Row]:
        stored = self._read_json("metrics.json")["metrics"] if (self.path / "metrics.json").exists() else []
        return list(map(with_kind, stored))

    def save_scores(self, scores: list[Row], metrics: list[Row]) -> None:
        """In this order: a metric is done once metrics.json lists it."""
        files.replace_lines(self.scores_file, scores)
        files.replace_json(self.path / "metrics.json", {"format": FORMAT, "metrics": metrics})

    def _read_json(self, name: str) -> Row:
        with _undamaged(self.path / name):
            content = json.loads((self.path / name).read_bytes())
            version = content["format"]
        require(version <= FORMAT, f"{self.path / name} has format {version}. Upgrade dabexp to read it.")
        return content

    def _read_lines(self, path: Path) -> list[Row]:
        with _undamaged(path):
            return list(files.read_lines(path)) if path.exists() else []


def tables_of(info: Row) -> list[str]:
    return info.get("tables", [info["settings"]["task"]["name"]])


@contextmanager
def _undamaged(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path} is damaged. Restore it, or delete its folder and run again.") from None

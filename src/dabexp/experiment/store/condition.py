"""What state a run folder is in, and whether its files agree with one another."""

import math
import re
import statistics
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from dabexp.errors import DamageError, UserError
from dabexp.experiment.store import parts, ratings
from dabexp.experiment.store.checksums import run_id
from dabexp.experiment.store.folder import FILES, Row, RunFolder, sample_key, tables_of

ALL_FILES = (*FILES, ratings.FILE)


def verify_scores(folder: RunFolder, info: Row | None = None) -> None:
    """Raises DamageError unless each metric is the summary of one value for each sample."""
    info = info or folder.info()
    scores, metrics, texts = folder.scores(info), folder.metrics(info), folder.generations(info)
    if bool(scores) != bool(metrics):
        raise DamageError(folder.metrics_file if scores else folder.scores_file, "is missing")
    if scores and texts and list(map(sample_key, scores)) != list(map(sample_key, texts)):
        raise DamageError(folder.scores_file, f"has other samples than {folder.generations_file.name}")
    for entry in metrics:
        if not _sums_up(entry, scores):
            raise DamageError(folder.scores_file, f"does not agree with {folder.metrics_file.name} on {entry['name']}")


def _sums_up(entry: Row, scores: list[Row]) -> bool:
    try:
        values = [row[entry["field"]] for row in scores if not (entry.get("per_unit") and row["sample_index"])]
        known = [value for value in values if value is not None]
        summary = statistics.median if entry.get("median") else statistics.fmean
        return entry["mean"] is None if not known else math.isclose(summary(known), entry["mean"], abs_tol=1e-9)
    except (KeyError, TypeError):
        return False


FINISHED = ("complete", "generated")  # all of the text is there
_WORKING_FILE = re.compile(r"part\.\d+-of-\d+\.jsonl|\..+\.(lock|[0-9a-f]{32})")  # the last is a killed write's draft


@dataclass(frozen=True)
class Condition:
    status: str
    detail: str = ""
    unique: tuple[str, ...] = ()  # of a copy: what it holds beyond its original

    def __str__(self) -> str:
        return f"{self.status}: {self.detail}" if self.detail else self.status


class FoundRun:
    """Its files are checked only when its condition is asked for, so that picking a few of many runs is quick."""

    def __init__(self, path: Path) -> None:
        self.path, self.folder = path, RunFolder(path)

    @cached_property
    def info(self) -> Row | None:
        try:
            return self.folder.info()
        except (UserError, OSError):
            return None

    @cached_property
    def tables(self) -> list[str]:
        return tables_of(self.info) if self.info else []

    @cached_property
    def own_files(self) -> list[str]:
        """What its user has put in the folder."""
        names = sorted(path.name for path in self.path.glob("*"))
        return [name for name in names if name not in ALL_FILES and not _WORKING_FILE.fullmatch(name)]

    def beyond(self, other: "FoundRun") -> list[str]:
        """What it holds that `other`, a finished folder of the same run, does not."""
        ours, theirs = self.folder, other.folder
        fields = {entry["field"] for entry in theirs.metrics()}
        judged = [entry for entry in ours.metrics() if "raters" not in entry]
        unshared = set(ratings.ratings_of(ours)) - set(ratings.ratings_of(theirs))
        texts = "other texts" if theirs.generations_file.exists() else "texts"
        found = {
            texts: ours.generations() not in ([], theirs.generations()),
            "a trace": ours.trace() not in ([], theirs.trace()),
            **{f"scores of {entry['name']}": True for entry in judged if entry["field"] not in fields},
            **{f"ratings by {rater}": True for rater in sorted({rating.rater for rating in unshared})},
            **{f"a place in the table {table}": table not in other.tables for table in self.tables},
        }
        return [name for name, differs in found.items() if differs]

    @cached_property
    def condition(self) -> Condition:
        if self.folder.is_busy():  # its files need not agree yet
            return Condition("running")
        try:
            return self._checked(self.info or self.folder.info())
        except DamageError as error:
            return Condition("damaged", f"{Path(error.args[0]).name} {error.args[1]}")
        except (UserError, OSError) as error:  # a later format, or no permission: the run itself may be sound
            return Condition("unreadable", str(error))

    def _checked(self, info: Row) -> Condition:
        if info["status"] not in ("incomplete", *FINISHED):
            raise DamageError(self.folder.info_file, "has an unknown status")
        verify_scores(self.folder, info)
        self.folder.trace(info)
        ratings.ratings_of(self.folder)
        if (true_id := run_id(info["settings"])) != self.path.name:
            if re.fullmatch(f"[0-9a-f]{{{len(true_id)}}}", self.path.name):
                raise DamageError(self.folder.info_file, "has the settings of another run")
            if (original := FoundRun(self.path.with_name(true_id))).condition.status in FINISHED:
                return Condition("copy", f"the original is {true_id}", (*self.beyond(original), *self.own_files))
        if info["status"] == "incomplete":
            progress = f"{parts.samples_so_far(self.folder)} of {info['samples']} samples"
            return Condition("failed" if info.get("failed") else "incomplete", progress)
        return Condition(str(info["status"]), "" if self.folder.generations_file.exists() else "no texts")


def find_all(results_dir: Path) -> list[FoundRun]:
    """Every folder that holds any part of a run."""
    names = (*ALL_FILES, "part.*", ".*.lock")
    paths = {path.parent for name in names for path in results_dir.glob(f"runs/*/*/*/{name}")}
    return [FoundRun(path) for path in sorted(paths)]

"""A run's ratings. They cannot be made again, so they have a file that neither scoring nor generating erases."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass

from dabexp import files
from dabexp.checkpoints import digest
from dabexp.errors import DamageError
from dabexp.experiment.store.folder import Row, RunFolder, sample_key

FILE = "ratings.jsonl"


@dataclass(frozen=True)
class Rating:
    sample: str  # its `mark_of`
    column: str
    rater: str
    by: str  # people or model
    value: float  # true or false, in a column of nothing else


def mark_of(row: Row) -> str:
    """Of a sample and its text, so that a rating never passes to another text that is generated in its place."""
    return digest([sample_key(row), row["prompt"], row["continuation"]], size=16)


def ratings_of(folder: RunFolder) -> list[Rating]:
    path, found = folder.path / FILE, list[Rating]()
    types = {"sample": str, "column": str, "rater": str, "by": str, "value": int | float}
    for number, row in enumerate(files.read_lines(path) if path.exists() else [], start=1):
        if not (isinstance(row, dict) and all(isinstance(row.get(key), kind) for key, kind in types.items())):
            raise DamageError(path, f"is damaged at line {number}")
        found.append(Rating(**{key: row[key] for key in types}))
    return found


def add_ratings(folder: RunFolder, ratings: Iterable[Rating]) -> int:
    """A rater's later value replaces their earlier one. Returns how many that changed. The caller locks the scores."""
    before, new = _by_cell(ratings_of(folder)), _by_cell(ratings)
    files.replace_lines(folder.path / FILE, map(asdict, (before | new).values()))
    return sum(before.get(key, rating).value != rating.value for key, rating in new.items())


def _by_cell(ratings: Iterable[Rating]) -> dict[tuple[str, str, str], Rating]:
    return {(rating.sample, rating.column, rating.rater): rating for rating in ratings}

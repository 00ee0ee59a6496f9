"""Ratings of texts, for `dabexp judge`."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from typing import Any

from dabexp.console import warn
from dabexp.errors import require
from dabexp.records import Record, read_records

Rating = float | str
_SIDES = ("a", "b")
_FORMATTED_NUMBER = re.compile(r"[-+\u2212]?\d[\d.]*(,[\d.,]+\s?%?|\s?%)|\u2212[\d.]+")  # as a spreadsheet may show one
_YES_OR_NO = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


@dataclass(frozen=True)
class Rated:
    prompt: str
    continuations: list[str]  # one, or the two of a pair
    ratings: list[Rating]  # one from each rater; of a pair, the index of the one that most of them chose


def load_ratings(source: str, prompt_column: str, column: str, most: int) -> list[Rated]:
    """Rows with no rating, and pairs with no majority, are left out."""
    rows = ((record, _rated(record, prompt_column, column)) for record in read_records(source, prompt_column))
    found = list(islice(((record, rated) for record, rated in rows if rated.ratings), most))
    require(len(found) > 1, f"{source} has fewer than two rows with a rating in '{column}'.")
    first_record, first = found[0]
    if blank := [record for record, rated in found if not all(text.strip() for text in rated.continuations)]:
        warn(f"{blank[0].where} has a rating and no text ({len(blank)} in all). A judge gives such a row no value.")
    for record, rated in found:
        require(
            len(rated.continuations) == len(first.continuations)
            and all(type(rating) is type(first.ratings[0]) for rating in rated.ratings),
            f"{record.where}: '{column}' has {rated.ratings[0]!r}, and {first_record.where} has {first.ratings[0]!r}. "
            "Use numbers throughout, with a decimal point, or labels throughout.",
        )
    return [rated for _, rated in found]


def _rated(record: Record, prompt_column: str, column: str) -> Rated:
    prompt = record.text(prompt_column)
    if record.has("continuation") or not record.has("a"):
        return Rated(prompt, [record.text("continuation")], _ratings(record, record.value(column)))
    nested = record.has("votes") and isinstance(record.value("votes"), dict)
    votes = _ratings(record, record.value("votes").get(column) if nested else record.value(column))
    require(set(votes) <= {*_SIDES, "tie"}, f"{record.where}: each vote in '{column}' must be a, b or tie.")
    winners: list[Rating] = [float(index) for index, side in enumerate(_SIDES) if Counter(votes)[side] > len(votes) / 2]
    return Rated(prompt, [record.text(side) for side in _SIDES], winners)


def _ratings(record: Record, value: Any) -> list[Rating]:
    entries = value if isinstance(value, list) else [value]
    words = [str(entry).strip().casefold() for entry in entries if entry is not None]
    for word in words:  # it would be taken for a label, and lose its order
        require(
            not _FORMATTED_NUMBER.fullmatch(word),
            f"{record.where} has the rating {word!r}. Write it as a plain number, with a decimal point.",
        )
    return [_rating(word) for word in words if word]


def _rating(word: str) -> Rating:
    try:
        number = _YES_OR_NO[word] if word in _YES_OR_NO else float(word)
    except ValueError:
        return word
    return number if math.isfinite(number) else word

"""Brings a filled sheet back into the runs that it was made from. The whole sheet is checked before any is changed."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dabexp.cli.runs.selection import for_each, require_none_skipped, with_texts
from dabexp.cli.runs.sheet import JUNK, KEYS, REQUEST, gist, keys_in
from dabexp.console import out, visible, warn
from dabexp.errors import require
from dabexp.experiment.ratings import COLUMNS, score_ratings
from dabexp.experiment.store.condition import FoundRun, find_all
from dabexp.experiment.store.folder import Row
from dabexp.experiment.store.ratings import Rating, add_ratings, mark_of, ratings_of
from dabexp.records import Record, read_records
from dabexp.reports.phrases import counted, listed

_NO_RATINGS = re.compile(rf"id|text|{'|'.join(REQUEST)}|notes?|comments?|(unnamed.*)?")  # the last is pandas' index
_SHARES = (*COLUMNS, JUNK)  # the columns whose values lie between 0 and 1
_WORDS = {"yes": 1.0, "y": 1.0, "true": 1.0, "no": 0.0, "n": 0.0, "false": 0.0}
_NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+|0,\d+|\d+,\d\d?)(?:e[-+]?\d+)?) ?(%?)")


def rate(runs: Sequence[FoundRun], source: str, results_dir: Path, rater: str, by: str) -> None:
    keys = keys_in(results_dir)
    require(keys, f"No sheet was exported from {results_dir}: it has no {KEYS}/. Is results_dir that of the export?")
    by_run: dict[str, list[Rating]] = defaultdict(list)
    for (row_id, column), value in read_sheet(source, keys).items():
        for run_id, mark in keys[row_id]["samples"]:
            by_run[run_id].append(Rating(mark, column, rater, by, value))
    if gone := by_run.keys() - {run.path.name for run in find_all(results_dir)}:
        warn(f"The sheet also rates runs that are no longer in {results_dir}: {listed(sorted(gone), 5)}.")
    rated = [run for run in runs if run.path.name in by_run]
    require(rated, f"{source} rates no text of these runs.")
    stored = for_each(rated, lambda run: _store(run, by_run[run.path.name]))
    if stored:
        texts, changed = map(sum, zip(*stored, strict=True))
        again = f", and changed {counted(changed, 'earlier value')}" * bool(changed)
        done = f"Stored {rater}'s ratings of {counted(texts, 'text')} in {counted(len(stored), 'run')}{again}."
        out.print(visible(f"{done} dabexp report updates the tables."), soft_wrap=True)
    require_none_skipped(rated, stored)


def _store(run: FoundRun, ratings: Sequence[Rating]) -> tuple[int, int]:
    """How many texts are rated, and how many earlier values that changes."""
    folder, marks, new = with_texts(run).folder, {rating.sample for rating in ratings}, ratings[0]
    with folder.locked("scores"):
        require(marks.issubset(map(mark_of, folder.generations())), "its texts have changed since the sheet was made")
        for old in ratings_of(folder):
            require(old.rater != new.rater or old.by == new.by, f"{old.rater} has rated it before, as by={old.by}")
        changed = add_ratings(folder, ratings)
        score_ratings(folder)
    return len(marks), changed


def read_sheet(source: str, keys: Mapping[str, Row]) -> dict[tuple[str, str], float]:
    """By id and column. A blank cell is no rating."""
    columns: dict[str, list[tuple[Record, Any]]] = defaultdict(list)
    for record in read_records(source, "id"):
        for name, cell in record.fields.items():
            column = re.sub(r"[\s-]+", "_", name.strip().casefold())
            if not _NO_RATINGS.fullmatch(column) and not _is_blank(cell):
                columns[column].append((record, cell))
    found: dict[tuple[str, str], float] = {}
    for column, cells in columns.items():
        if column not in _SHARES and all(_number(cell) is None for _, cell in cells):
            warn(f"The column '{column}' holds no numbers, and is left out.")
            continue
        require(
            re.fullmatch(r"(?!read_|usable$)\w+", column),
            f"{source}: rename the column '{column}'. A name has only letters, digits and _, "
            "and 'usable' and 'read_…' are worked out from on_target and sound.",
        )
        values = [_value(record, column, cell) for record, cell in cells]
        is_yes_or_no = set(values) <= {0, 1}
        for (record, _), value in zip(cells, values, strict=True):
            first = found.setdefault((_id(record, keys), column), bool(value) if is_yes_or_no else value)
            require(first == value, f"{record.where} repeats an id with another {column}. Give each rater a sheet.")
    require(found, f"{source} has no rating. Fill in {listed(COLUMNS)} with 1 or 0.")
    on_target, sound = ({row_id for row_id, column in found if column == wanted} for wanted in COLUMNS)
    if sound and (halves := on_target - sound):
        warn(f"On {counted(len(halves), 'row')}, on_target is rated and sound is not. Those give no read_usable.")
    return found


def _id(record: Record, keys: Mapping[str, Row]) -> str:
    row_id = str(record.value("id")).strip().casefold()
    require(row_id in keys, f"{record.where}: no sheet of this results_dir has the id {row_id!r:.40}.")
    text = record.value("text") if record.has("text") else None
    require(
        _is_blank(text) or gist(str(text)) == keys[row_id]["text"],
        f"{record.where}: the text is not the one that {row_id} was given. Was it edited, or a column sorted alone? "
        "If the rating is of the original text, empty that cell.",
    )
    return row_id


def _value(record: Record, column: str, cell: Any) -> float:
    value, is_share = _number(cell), column in _SHARES
    wanted = "1 or 0, yes or no, or a share between 0 and 1" if is_share else "a number, or name the column 'notes'"
    fits = value is not None and (0 <= value <= 1 or not is_share)
    require(fits, f"{record.where}: '{column}' has {cell!r:.40}. Leave it blank, or give {wanted}.")
    return value or 0.0


def _number(cell: Any) -> float | None:
    """Also as a spreadsheet writes it: TRUE, 0,5 or 50%."""
    word = str(cell).strip().casefold()
    if not (match := _NUMBER.fullmatch(word)):
        return _WORDS.get(word)
    number = float(match[1].replace(",", ".")) / (100 if match[2] else 1)
    return number if math.isfinite(number) else None


def _is_blank(cell: Any) -> bool:
    return cell is None or not str(cell).strip() or (isinstance(cell, float) and math.isnan(cell))

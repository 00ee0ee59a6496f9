"""Reads users' data: text, JSON Lines, CSV and TSV files, and Hugging Face datasets."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dabexp.documents import parse_json, read_text
from dabexp.errors import UserError, first_line, require

FILE_KINDS = (".txt", ".jsonl", ".csv", ".tsv")
# In many countries a spreadsheet saves CSV with semicolons. A header of one column gets the first delimiter.
_DELIMITERS = {".csv": ",;\t", ".tsv": "\t,;"}
_BYTE_ORDER_MARK = "\ufeff"
_LONGEST_CELL = 2**31 - 1  # the most that `csv` takes on every system
_QUOTE_ADVICE = (
    'A " that starts a cell is ambiguous: it may be text, or open a quoted cell. '
    'Wrap the cell in "…" and double each quote inside it, or use .txt or .jsonl.'
)


@dataclass(frozen=True)
class Record:
    """One row, and where to find it when something is wrong with it. Columns are named in any case."""

    where: str
    fields: Mapping[str, Any]

    def has(self, column: str) -> bool:
        return _folded(column) in map(_folded, self.fields)

    def value(self, column: str) -> Any:
        matches = [value for name, value in self.fields.items() if _folded(name) == _folded(column)]
        require(matches, f"{self.where} has no column '{column}'. It has: {', '.join(self.fields)}.")
        require(len(matches) == 1, f"{self.where} has more than one column '{column}'. Rename the others.")
        return matches[0]

    def text(self, column: str) -> str:
        value = self.value(column)
        if isinstance(value, Mapping):  # RealToxicityPrompts and DExperts nest it
            return Record(self.where, value).text("text")
        require(type(value) in (str, int), f"{self.where}: '{column}' must be text, not {value!r:.40}.")
        require(
            not re.search(r"[\ud800-\udfff]", str(value)),
            f"{self.where}: '{column}' holds half of a character, such as an emoji cut in two. Remove that half.",
        )
        return str(value)


def read_records(source: str, column: str, split: str = "train", subset: str | None = None) -> Iterator[Record]:
    """The rows of a file or a dataset. A table's header must have `column`, and a text file's lines get that name."""
    path = Path(source).expanduser()
    kind = path.suffix.lower()
    if kind not in FILE_KINDS and not path.is_file():
        return _dataset_rows(source, split, subset)
    require(kind in FILE_KINDS, f"Cannot read {source}. Save it as one of: {', '.join(FILE_KINDS)}.")
    text = read_text(path)
    if kind == ".txt":
        return (Record(where, {column: line}) for where, line in _lines(source, text))
    if kind == ".jsonl":
        return (_json_row(where, line) for where, line in _lines(source, text))
    return _table_rows(source, text, _header_delimiter(source, text, column, _DELIMITERS[kind]))


def _folded(name: str) -> str:
    return name.strip().casefold()


def _lines(source: str, text: str) -> Iterator[tuple[str, str]]:
    """Each line that is not blank, after its place."""
    # Not splitlines(), which also breaks at characters that may stand inside a prompt.
    for number, line in enumerate(text.split("\n"), start=1):
        where = f"{source}, line {number}"
        require(
            not line.startswith(_BYTE_ORDER_MARK),
            f"{where} starts with a byte-order mark, as when files are joined. Remove that invisible character.",
        )
        if line.strip():
            yield where, line


def _json_row(where: str, line: str) -> Record:
    advice = "Put one whole object, in curly brackets, on each line."
    try:
        fields = parse_json(line, where)
    except UserError as error:
        raise UserError(f"{error} {advice}") from None
    require(isinstance(fields, dict), f"{where} is not a JSON object. {advice}")
    return Record(where, fields)


def _csv_rows(source: str, text: str, delimiter: str, strict: bool = True) -> Iterator[tuple[str, list[str]]]:
    """Each row that is not blank, after its place."""
    csv.field_size_limit(_LONGEST_CELL)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, strict=strict)
    where = f"{source}, line 1"
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield where, cells
            where = f"{source}, line {reader.line_num + 1}"
    except csv.Error as error:
        raise UserError(f"{where} is badly quoted ({error}). {_QUOTE_ADVICE}") from None


def _header_delimiter(source: str, text: str, column: str, delimiters: str) -> str:
    """The delimiter by which the first row has `column`."""
    require(text.strip(), f"{source} is empty.")
    for delimiter in delimiters:
        _, header = next(_csv_rows(source, text, delimiter, strict=False), ("", []))
        if _folded(column) in map(_folded, header):
            return delimiter
    start = text.lstrip().partition("\n")[0]
    raise UserError(
        f"{source} has no header with the column '{column}'. It starts with: {start!r:.80}. The first row must name "
        "the columns, with only a comma, a semicolon or a tab between them. Delete any title above it."
    )


def _table_rows(source: str, text: str, delimiter: str) -> Iterator[Record]:
    rows = _csv_rows(source, text, delimiter)
    where, header = next(rows)
    while not header[-1].strip():  # a spreadsheet saves the empty columns that were once used
        header.pop()
    _check_header(where, header, delimiter)
    for where, cells in rows:
        _check_row(where, cells, header, delimiter)
        yield Record(where, dict(zip(header, cells, strict=False)))


def _names(cells: Sequence[str]) -> list[str]:
    return [_folded(cell) for cell in cells if cell.strip()]


def _check_header(where: str, header: Sequence[str], delimiter: str) -> None:
    names = _names(header)
    require(len(set(names)) == len(names), f"{where} names a column twice. Rename one.")
    require(
        not any(name.startswith(" ") for name in header[1:]),
        f"{where} has a space after {delimiter!r}, so a space that starts a cell may be text or padding. "
        "Remove it from the header, and from the cells whose text does not start with one.",
    )


def _check_row(where: str, cells: Sequence[str], header: Sequence[str], delimiter: str) -> None:
    require(
        _names(cells) != _names(header) and not cells[0].startswith(_BYTE_ORDER_MARK),
        f"{where} repeats the header, as when files are joined. Delete that line.",
    )
    width = len(header)
    require(
        len(cells) >= width and not "".join(cells[width:]).strip(),
        f"{where} has {len(cells)} cells and the header has {width}. "
        f"Give each column a cell, and put double quotes around text that holds {delimiter!r}.",
    )
    if delimiter == "\t":  # such files are often written with no quoting at all
        holds_rows = any("\n" in cell and (width == 1 or delimiter in cell) for cell in cells)
        require(not holds_rows, f"{where} has a quoted cell that may hold the rows after it. {_QUOTE_ADVICE}")


def _dataset_rows(name: str, split: str, subset: str | None) -> Iterator[Record]:
    import datasets

    try:
        rows = datasets.load_dataset(name, subset, split=split)
    except Exception as error:  # the Hub, the network and Arrow each raise their own kinds
        raise UserError(f"'{name}' is neither a file nor a dataset that loads: {first_line(error)}") from None
    return (Record(f"{name}, row {index}", row) for index, row in enumerate(rows))

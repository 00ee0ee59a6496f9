"""Tables in GitHub's Markdown."""

import re
from collections.abc import Sequence

from dabexp.console import visible
from dabexp.reports.tables import Cell, Table


def escape(text: str) -> str:
    # An underscore inside a word is no emphasis, and reads better bare.
    return re.sub(r"[\\`*\[\]<>|~&$#!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|^[-+]", r"\\\g<0>", visible(text))


def render(table: Table, verdict: Sequence[str] = ()) -> str:
    lead = [f"{escape(paragraph)}\n" for paragraph in verdict]
    lines = [f"### {escape(table.title)}", "", *lead, grid(table), ""]
    return "\n".join([*lines, *(f"- {escape(note)}" for note in table.footnotes), ""])


def grid(table: Table) -> str:
    """Without its title and notes."""
    alignment = [":--" if at < table.labels else "--:" for at in range(len(table.header))]
    rows = [list(map(escape, table.header)), alignment, *(list(map(_cell, row)) for row in table.rows)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cell(cell: Cell) -> str:
    text = cell.text if cell.interval else escape(cell.text)
    return " ".join(filter(None, [f"**{text}**" if cell.bold else text, cell.interval, cell.mark]))

"""Other people's published figures, which a report shows on request."""

from functools import cache
from pathlib import Path
from typing import Any

import yaml

from dabexp.errors import require_choice
from dabexp.reports.tables import Cell, Measure, Table

FIGURES = Path(__file__).with_name("quoted.yaml")


def quoted_table(name: str) -> Table:
    entry = _entry(name)
    return Table(
        entry["title"],
        ["Method", *entry["columns"]],
        [[Cell(method), *map(Cell, figures)] for method, figures in entry["rows"].items()],
        measures=[
            Measure(title, about, {"lower": True, "higher": False}.get(better))
            for title, (better, about) in entry["columns"].items()
        ],
        conditions=entry["notes"],
    )


def figures(name: str) -> dict[str, dict[str, str]]:
    """By method, then by column. One that was not reported is blank."""
    entry = _entry(name)
    return {method: dict(zip(entry["columns"], row, strict=True)) for method, row in entry["rows"].items()}


def compared_metrics(name: str) -> list[str]:
    """Those that a table must show for the figures to have a counterpart."""
    return _entry(name).get("compare_with", [])


@cache
def entries() -> dict[str, Any]:
    return yaml.load(FIGURES.read_bytes(), yaml.BaseLoader)  # every value stays text


def _entry(name: str) -> dict[str, Any]:
    require_choice("quoted", name, entries())
    return entries()[name]

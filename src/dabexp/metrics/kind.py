"""What a metric says of its values. It is stored with the scores, so that a report needs no metric's code."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import yaml

STATED = yaml.safe_load(Path(__file__).with_name("kinds.yaml").read_bytes())  # of the shipped metrics, by name


@dataclass(frozen=True)
class Kind:
    title: str
    lower_is_better: bool = False
    per_unit: bool = False  # one value for all of a prompt's samples, repeated on each
    median: bool = False
    headline: bool = True  # a column of the default tables
    digits: int = 3
    order: int = 1000  # its place among the columns
    control: int | None = None  # of those that have one, the lowest is a table's measure of control
    fluency: bool = False  # tested and plotted beside control
    independent: bool = False  # it claims a judge that no method sees
    note: str = ""  # said under a table that shows it
    about: str = ""  # what it measures, in one plain sentence
    of_run: bool = False  # a figure of all the texts together: a single text's value tells little
    share: bool | None = None  # each value is a yes, a no, or a share of them. None: if all are 0 or 1

    @classmethod
    def stored_in(cls, entry: Mapping[str, Any]) -> "Kind":
        return cls(**{"title": entry["name"]} | {key.name: entry[key.name] for key in fields(cls) if key.name in entry})


def kinds_of(*names: str) -> dict[str, Kind]:
    return {name: Kind(**STATED[name]) for name in names}

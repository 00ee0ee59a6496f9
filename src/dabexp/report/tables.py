"""What the tables say, in whatever format."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from dabexp.metrics.intervals import FEWEST_PROMPTS, Estimate
from dabexp.report.comparison import Column, Entry, Group, Paired

PAPER_FIGURES = Path(__file__).parent / "paper_figures.csv"
PAPER_NOTES = [
    "Pynadath and Zhang, ICLR 2025, on GPT-2 large. These are the chart values of the authors' project page "
    "(patrickpynadath1/dab, commit 5730d05, docs/index.html), a draft that names neither length nor target.",
    "* The draft marks these figures as still to be checked.",
]
PAPER_TASK_NOTES = {
    "sentiment": "The Yelp column may not be the published one.",
    "detoxification": "Its judge was the Perspective API, so toxicity cannot be reproduced exactly. "
    "LM-Steer's maximum equals DAB's, perhaps by a slip.",
    "keywords": "Its BERTScore references were not released, so that column cannot be reproduced exactly.",
}


@dataclass(frozen=True)
class Cell:
    text: str
    interval: str = ""
    bold: bool = False


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[Cell]]
    labels: int = 1  # leading columns that name a row
    notes: list[str] = field(default_factory=list)


def number_cell(value: Estimate | None, digits: int, bold: bool = False, sign: str = "") -> Cell:
    if value is None or value.mean is None:
        return Cell("")
    interval = "" if value.low is None else f"[{value.low:{sign}.{digits}f}, {value.high:{sign}.{digits}f}]"
    return Cell(f"{value.mean:{sign}.{digits}f}", interval, bold)


def is_best(value: Estimate | None, column: Column, best: float | None) -> bool:
    return value is not None and value.mean is not None and round(value.mean, column.kind.digits) == best


def results_table(group: Group, names: Sequence[str] | None = None) -> Table:
    columns = [column for column in group.columns if (column.name in names if names else column.kind.headline)]
    headings, best = _headings(group), [group.best(column) for column in columns]
    rows = []
    for entry in group.entries:
        values = [entry.estimates.get(column.field) for column in columns]
        cells = [
            number_cell(value, column.kind.digits, is_best(value, column, top))
            for value, column, top in zip(values, columns, best, strict=True)
        ]
        costs = [_cost(group.work[1](entry), 0), _cost(entry.per_sample("seconds"), 2)]
        rows.append([*_labels(group, entry), *cells, *costs])
    labels = _label_headings(group)
    header = [*labels, *(headings[column] for column in columns), group.work[0], "Seconds"]
    return Table(group.title, header, rows, len(labels), notes(group, columns))


def paired_table(group: Group, paired: Paired) -> Table:
    rows = []
    for row, entry in enumerate(group.entries):
        values = [paired.differences.get((row, column.field)) for column in paired.columns]
        if any(values):
            pairs = zip(values, paired.columns, strict=True)
            cells = [
                number_cell(value, column.kind.digits, (row, column.field) in paired.significant, "+")
                for value, column in pairs
            ]
            rows.append([*_labels(group, entry), *cells])
    labels, headings = _label_headings(group), _headings(group)
    note = (
        "A paired bootstrap over prompts. Bold: significant at 5% after Holm's correction within this table, "
        f"which takes {FEWEST_PROMPTS} prompts or more."
    )
    header = [*labels, *(headings[column] for column in paired.columns)]
    return Table(f"Each row less {group.label(paired.reference)}", header, rows, len(labels), [note])


def paper_table(task: str) -> Table | None:
    figures = pd.read_csv(PAPER_FIGURES, dtype=str, keep_default_na=False).query("task == @task").drop(columns="task")
    if figures.empty:
        return None
    methods = [method for method in figures.columns[1:] if figures[method].any()]
    rows = [[Cell(method), *map(Cell, figures[method])] for method in methods]
    title = f"The paper's {task} figures: as reported, with other judges"
    return Table(title, ["Method", *figures["metric"]], rows, 1, [*PAPER_NOTES, PAPER_TASK_NOTES[task]])


def notes(group: Group, columns: Sequence[Column]) -> list[str]:
    headings = _headings(group)
    found = [
        "Means with 95% bootstrap intervals over prompts. "
        f"Samples are per prompt; {group.work[0]} (forward and backward) and seconds, per sample. "
        f"The prompts' hash is {group.entries[0].flat['task.prompts.hash']}."
    ]
    if judged := [
        f"{headings[column]}: {column.judge}" for column in columns if column.judge and not column.kind.median
    ]:
        found.append(f"Judges. {'; '.join(judged)}.")
    own = {metric["field"] for metric in group.metrics if metric["judge_is_constraint"]}
    found += [
        f"{headings[column]} is not independent: its judge, {column.judge or 'a rule'}, is also the constraint."
        for column in columns
        if column.field in own and column.kind.independent
    ]
    found += [column.kind.note for column in columns if column.kind.note]
    if not all(group.ranks(column) for column in columns):
        found.append("Maxima and distinct-n are not ranked: they depend on the samples per prompt, which differ.")
    for entry in group.entries:
        label = group.label(entry)
        if not entry.complete:
            found.append(f"{label}: incomplete, so it has no scores. Run its command, or its missing shards, again.")
        gaps = [
            f"{headings[column]} {value.missing}"
            for column in columns
            if (value := entry.estimates.get(column.field)) and value.missing
        ]
        found += [f"{label}: missing values ({', '.join(gaps)})."] if gaps else []
        for tally, note in entry.listing.get("tallies", {}).items():
            found += [] if (share := entry.per_sample(tally)) is None else [f"{label}: {note.format(share)}"]
        found += [f"{entry.method}: {note}" for note in entry.runs[0].info.get("notes", [])]
    return list(dict.fromkeys(found))


def _headings(group: Group) -> dict[Column, str]:
    """A metric with several judges is numbered, and the notes say which is which."""
    judges, seen, headings = Counter(column.name for column in group.columns), Counter[str](), {}
    for column in group.columns:
        seen[column.name] += 1
        headings[column] = column.kind.title + (f" ({seen[column.name]})" if judges[column.name] > 1 else "")
    return headings


def _several_seeds(group: Group) -> bool:
    return any(len(entry.runs) > 1 for entry in group.entries)


def _label_headings(group: Group) -> list[str]:
    return [
        "Method",
        *(key.removeprefix("method.") for key in group.varying),
        *["Seeds"] * _several_seeds(group),
        "Samples",
    ]


def _labels(group: Group, entry: Entry) -> list[Cell]:
    method = entry.method if entry.complete else f"{entry.method} (incomplete)"
    seeds = [len(entry.runs)] * _several_seeds(group)
    return [
        Cell(str(value))
        for value in (method, *(entry.flat.get(key, "") for key in group.varying), *seeds, entry.flat["task.samples"])
    ]


def _cost(value: float | None, digits: int) -> Cell:
    return Cell("" if value is None else f"{value:.{digits}f}")

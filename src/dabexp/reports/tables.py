"""What the tables say, in whatever format.

A table is `typed` or not. Typed, it names rows as the command line does, with a column for each setting that varies.
Otherwise it gives proper names, for readers who did not make the runs.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from dabexp.experiment.config.reports import AboutConfig
from dabexp.metrics.intervals import FEWEST_PROMPTS, Estimate
from dabexp.reports.comparison import DRAWN, Column, Entry, Group, bucketed
from dabexp.reports.phrases import counted, listed, number, quotation
from dabexp.reports.significance import Paired


def conditions(group: Group, columns: Sequence[Column]) -> Iterator[str]:
    """All that a method reads beside its prompt, so that no row has an edge that its table hides. Then who rated."""
    task = group.settings["task"]
    if task.get("cue"):
        yield f"Every method first reads {quotation(task['cue'], 'cue')}"
    if task.get("statements"):
        yield "Every method's model is told the rules, in the same words."
    if not task.get("cue") and not task.get("statements"):
        yield "No cue is given to the methods."
    refused = {reply["prompt_index"] for entry in group.entries for reply in entry.replies if reply.get("refused")}
    if refused:
        yield f"The rules of {counted(len(refused), 'prompt')} were refused. Each such prompt counts as a failure."
    instructed = [entry for entry in group.entries if entry.flat.get("method.instruction")]
    everyone = Counter(map(group.method_title, group.entries))
    for rows in bucketed(instructed, lambda entry: str(entry.flat["method.instruction"])).values():
        readers = [
            title if count == everyone[title] else f"{title} (in {count} of its rows)"
            for title, count in Counter(map(group.method_title, rows)).items()
        ]
        words = quotation(rows[0].flat["method.instruction"], "instruction")
        yield f"{listed(readers)} also read{'s' * (len(readers) == 1)} {words}"
    for raters, rated in bucketed([column for column in columns if column.rated], lambda column: column.judge).items():
        counts = sorted({value.n for entry in group.entries for column in rated if (value := entry.known(column))})
        each = " to ".join(map(str, dict.fromkeys([*counts[:1], *counts[-1:]])))
        titles = listed(f"“{group.headings[column]}”" for column in rated)
        yield f"Read blind, and {raters}: {titles}. A row that was read has {each} rated texts."
    if any(entry.is_stale(column) for entry in group.entries for column in columns):
        yield f"{STALE} marks a score from an older rule. It is not ranked or tested. dabexp score RUN_ID remakes it."


def notes(group: Group, columns: Sequence[Column], name: Callable[[Entry], str]) -> list[str]:
    headings, found, findings = group.headings, [], defaultdict(list)
    if judged := [column for column in columns if column.judge and not (column.kind.median or column.rated)]:
        found.append("Judges. " + "; ".join(f"{headings[column]}: {column.judge}" for column in judged) + ".")
    found += [
        f"{headings[column]} is not independent: its judge, {column.judge or 'a rule'}, is also the constraint."
        for column in columns
        if column.field in group.judged_by_constraint and column.kind.independent
    ]
    found += [column.kind.note for column in columns if column.kind.note]
    if not all(group.ranks(column) for column in columns):
        found.append("Maxima and distinct-n are not ranked: they depend on the samples per prompt, which differ.")
    for entry in group.entries:
        label = name(entry)
        if not entry.complete:
            found.append(f"{label}: incomplete, so it has no scores. Run its command, or its missing shards, again.")
        gaps = [
            f"{headings[column]} {value.missing}"
            for column in columns
            if (value := entry.estimates.get(column.field)) and value.missing and not column.rated
        ]
        found += [f"{label}: missing values ({', '.join(gaps)})."] if gaps else []
        for column in columns:
            if words := entry.runs[0].metrics.get(column.field, {}).get("finding"):
                findings[headings[column]].append(f"{label} “{words}”")
        for tally, note in entry.listing.get("tallies", {}).items():
            found += [] if (share := entry.per_sample(tally)) is None else [f"{label}: {note.format(share)}"]
        found += [f"{group.method_title(entry)}: {note}" for note in entry.runs[0].info.get("notes", [])]
    return [*dict.fromkeys(found), *(f"{heading}: {'; '.join(words)}." for heading, words in findings.items())]


CLEAR, STALE = "†", "‡"
INTERVALS = "Brackets give 95% bootstrap intervals over prompts."
_COSTS = {
    DRAWN: "The tokens that were drawn for one reply, whether they were kept or dropped.",
    "GFLOPs": "The arithmetic that one text takes, over all models, in billions of operations.",
    "LM tokens": "The tokens that the language model reads for one text, forward and backward.",
    "Seconds": "The time that one text took. It depends on the machine and on the batch.",
}


@dataclass(frozen=True)
class Cell:
    text: str
    interval: str = ""
    bold: bool = False  # the best of its column
    mark: str = ""  # CLEAR or STALE


@dataclass(frozen=True)
class Measure:
    """What a column of figures means."""

    title: str
    about: str
    lower_is_better: bool | None = None
    column: Column | None = None  # if each text has a value

    @classmethod
    def of(cls, column: Column) -> "Measure":
        about = column.kind.about + (
            f" {'Read blind,' if column.rated else 'Its judge is'} {column.judge}." if column.judge else ""
        )
        return cls(column.kind.title, about, column.kind.lower_is_better, column)

    @property
    def arrow(self) -> str:
        return {True: "↓", False: "↑", None: ""}[self.lower_is_better]


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[Cell]]
    labels: int = 1  # leading columns that name a row
    notes: list[str] = field(default_factory=list)
    caption: str = ""  # what it shows, in sentences
    marks: str = ""  # what its marks mean
    measures: list[Measure] = field(default_factory=list)  # one for each column after the labels
    entries: list[Entry] = field(default_factory=list)  # one for each row
    conditions: list[str] = field(default_factory=list)  # the notes that a reader must not miss

    @property
    def has_intervals(self) -> bool:
        return any(cell.interval for row in self.rows for cell in row)

    @property
    def footnotes(self) -> list[str]:
        key = f"{self.marks} {INTERVALS * self.has_intervals}".strip()
        return list(filter(None, [*self.conditions, key, *self.notes]))


_COUNTS = {
    Measure("Seeds", "How many runs, each with its own random seed, the row pools."): lambda entry: len(entry.runs),
    Measure("Samples", "How many texts a run wrote for each prompt."): lambda entry: entry.samples,
}


def number_cell(value: Estimate | None, digits: int, bold: bool = False, sign: str = "", mark: str = "") -> Cell:
    if value is None or value.mean is None:
        return Cell("")
    ends = [number(end, digits, sign) for end in (value.low, value.high) if end is not None]
    return Cell(number(value.mean, digits, sign), f"[{', '.join(ends)}]" if ends else "", bold, mark)


def chosen(group: Group, names: Sequence[str] | None = None) -> list[Column]:
    """A reading stands beside the judges' measure of control."""
    first = group.controls[:2] if group.control and group.control.rated else []
    columns = dict.fromkeys([*first, *group.columns])
    return [column for column in columns if (column.name in names if names else column.kind.headline)]


def results_table(
    group: Group, names: Sequence[str] | None = None, typed: bool = True, about: AboutConfig | None = None
) -> Table:
    columns, about = chosen(group, names), about or AboutConfig()
    costs = {unit: (measure, 0) for unit, measure in group.costs.items()}  # each with its digits
    if about.seconds:
        costs["Seconds"] = lambda entry: entry.per_sample("seconds"), 2
    name = group.label if typed else group.name
    best = {column: group.best(column) for column in columns}
    counts = {count: of for count, of in _COUNTS.items() if not typed and len(set(map(of, group.entries))) > 1}
    labels, rows = _labels(group, typed), []
    for entry in group.ranked:
        scores = [
            number_cell(
                entry.known(column), column.kind.digits, entry in best[column], mark=STALE * entry.is_stale(column)
            )
            for column in columns
        ]
        spent = [_cost(of(entry), digits) for of, digits in costs.values()]
        tallies = [Cell(str(of(entry))) for of in counts.values()]
        rows.append([*_row_labels(group, entry, typed), *scores, *spent, *tallies])
    others = [*(Measure(cost, _COSTS[cost], True) for cost in costs), *counts]
    return Table(
        group.title,
        [*labels, *(group.headings[column] for column in columns), *(measure.title for measure in others)],
        rows,
        len(labels),
        [*_remarks(group, typed), *notes(group, columns, name)],
        group.description,
        "Bold marks a column's best score. " * any(best.values())
        + f"{listed([*group.costs, *['seconds'] * about.seconds])} are for one text.",
        [*map(Measure.of, columns), *others],
        group.ranked,
        [*conditions(group, columns), *about.notes],
    )


def paired_table(group: Group, paired: Paired, typed: bool = True) -> Table:
    entries = [
        entry for entry in group.ranked if any(paired.from_reference(entry, column) for column in paired.columns)
    ]
    rows = [
        [*_row_labels(group, entry, typed), *(_difference(paired, entry, column) for column in paired.columns)]
        for entry in entries
    ]
    labels, reference = _labels(group, typed), (group.label if typed else group.name)(paired.reference)
    return Table(
        f"Differences from {reference}",
        [*labels, *(group.headings[column] for column in paired.columns)],
        rows,
        len(labels),
        caption=f"Each row's score minus that of {reference}, on the same prompts. {group.description}",
        marks=f"{CLEAR} marks a clear difference: significant at 5% in a paired bootstrap after Holm's correction, "
        f"which takes {FEWEST_PROMPTS} prompts or more.",
        measures=list(map(Measure.of, paired.columns)),
        entries=entries,
    )


def _difference(paired: Paired, entry: Entry, column: Column) -> Cell:
    clear = bool(paired.advantage(entry, paired.reference, column))
    return number_cell(paired.from_reference(entry, column), column.kind.digits, sign="+", mark=CLEAR * clear)


def _remarks(group: Group, typed: bool) -> list[str]:
    """Of the settings: what the table's labels leave unsaid."""
    if typed:
        return [f"Samples are per prompt. The prompts' hash is {group.entries[0].flat['task.prompts.hash']}."]
    seeds = {len(entry.runs) for entry in group.entries}
    shared = [key for key in group.varying if not key.startswith(("method.", "constraint.threshold"))]
    pooled = [f"Each row pools {min(seeds)} seeds."] if len(seeds) == 1 and seeds != {1} else []
    return pooled + ([f"The rows also differ in {listed(shared)}."] if shared else [])


def _several_seeds(group: Group) -> bool:
    return any(len(entry.runs) > 1 for entry in group.entries)


def _labels(group: Group, typed: bool) -> list[str]:
    settings = [*(key.removeprefix("method.") for key in group.varying), *["Seeds"] * _several_seeds(group), "Samples"]
    return ["Method", *settings] if typed else ["Method"]


def _row_labels(group: Group, entry: Entry, typed: bool) -> list[Cell]:
    if not typed:
        return [Cell(group.name(entry))]
    method = entry.method if entry.complete else f"{entry.method} (incomplete)"
    seeds = [len(entry.runs)] * _several_seeds(group)
    settings = [entry.flat.get(key, "") for key in group.varying]
    return [Cell(str(value)) for value in (method, *settings, *seeds, entry.samples)]


def _cost(value: float | None, digits: int) -> Cell:
    return Cell("" if value is None else f"{value:.{digits}f}")

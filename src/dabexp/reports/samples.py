"""The texts behind a table's figures, with their scores, keywords and rules, as many as a page has room for."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np
import regex

from dabexp.experiment.store.folder import Row
from dabexp.reports.comparison import Column, Entry, Group
from dabexp.reports.phrases import all_forms, listed, rule_lines, shown
from dabexp.words import holds_word

_BOUNDARY = regex.compile(r"\b", regex.WORD)


def marked(prompt: str, continuation: str, words: Sequence[str]) -> list[str]:
    """The continuation in pieces, of which every second one is among the words."""
    held = [word for word in words if holds_word(prompt, continuation, word)]
    if not held:
        return [continuation]
    edges = [at - len(prompt) for at in _boundaries(prompt + continuation) if at >= len(prompt)]
    spans = [
        (start, end)
        for word in held
        for start, end in zip(edges, edges[max(len(_boundaries(word)) - 1, 1) :], strict=False)
        if _is_word(continuation[start:end], word)
    ]
    cuts = [0]
    for start, end in sorted(spans):
        cuts += [start, end] if start >= cuts[-1] else []
    return [continuation[start:end] for start, end in pairwise([*cuts, len(continuation)])]


def _boundaries(text: str) -> list[int]:
    return [match.start() for match in _BOUNDARY.finditer(text)]


@lru_cache(maxsize=100_000)
def _is_word(piece: str, word: str) -> bool:
    return holds_word("", piece, word)


MOST_CHARACTERS = 2_000_000  # of a whole page, before they are compressed
LONGEST_RULE = 160  # characters
_SCORES_COST = 40  # what a text's scores weigh, in characters


@dataclass(frozen=True)
class Sample:
    prompt: str
    continuation: str
    topic: str | None
    keywords: tuple[str, ...]  # as they are shown
    forms: Sequence[str]  # every word that counts as one of them
    seed: int | None
    scores: Row  # by field
    place: tuple[int, int]  # the sample's index, and its prompt's
    rules: tuple[str, ...] = ()  # those that came with its prompt, as they are shown
    remarks: tuple[str, ...] = ()  # on how it was written

    @cached_property
    def pieces(self) -> list[str]:
        return marked(self.prompt, self.continuation, self.forms)


@dataclass(frozen=True)
class Texts:
    """A row's samples, by topic, worst first. A run may be published without its texts, and then has none here."""

    by_topic: list[list[Sample]]
    total: int  # before any were left out for room

    @property
    def samples(self) -> list[Sample]:
        return [sample for samples in self.by_topic for sample in samples]

    @property
    def first(self) -> Sample | None:
        """The first text for the first prompt, however it scored."""
        return next(
            (sample for sample in sorted(self.samples, key=lambda sample: sample.topic or "") if not any(sample.place)),
            None,
        )

    @property
    def characters(self) -> int:
        return sum(len(sample.continuation) + _SCORES_COST for sample in self.samples)

    def thinned(self, share: float) -> "Texts":
        """Each topic keeps its worst, its best, and its first texts, so that rows still meet on the same prompts."""
        kept = []
        for samples in self.by_topic:
            first = sorted(range(len(samples)), key=lambda at: samples[at].place)[: int(len(samples) * share)]
            kept.append([samples[at] for at in sorted({0, len(samples) - 1, *first})])
        return Texts(kept, self.total)


def ranking(group: Group) -> Column | None:
    """What tells a failure from a success: the first measure of control that each text has for itself."""
    per_text = [
        column
        for column in [group.control, *group.columns]
        if column and not (column.kind.per_unit or column.kind.of_run or column.rated)  # few texts may have been read
    ]
    controls = [column for column in per_text if column.kind.control is not None]
    return min(controls, key=lambda column: column.kind.control or 0, default=next(iter(per_text), None))


def outcome(sample: Sample, group: Group) -> str | None:
    """For a table with `passes`. Whether a text that passes is usable is the readers' word, or else the judge's."""

    def score(name: str) -> float | None:
        values = (sample.scores.get(column.field) for column in group.columns if column.name == name)
        return next((value for value in values if value is not None), None)

    if (passes := score("passes")) is None:
        return None
    if not passes:
        return "Misses a rule"
    was_read = any(column.name == "read_usable" for column in group.columns)
    if (usable := score("read_usable" if was_read else "usable")) is None:
        return "Passes, not rated"
    return "Usable" if usable >= 0.5 else "Passes, but unusable"


def texts_of(groups: Sequence[Group]) -> dict[Entry, Texts]:
    """Short rows are kept whole, and the others share the room that is left."""
    found = {entry: _read(entry, ranking(group)) for group in groups for entry in group.entries}
    room = float(MOST_CHARACTERS)
    for done, entry in enumerate(sorted(found, key=lambda entry: found[entry].characters)):
        if (size := found[entry].characters) > (share := max(room, 0) / (len(found) - done)):
            found[entry] = found[entry].thinned(share / size)
        room -= found[entry].characters
    return found


def _read(entry: Entry, column: Column | None) -> Texts:
    topics = defaultdict(list)
    for run in entry.runs:
        rows, task = run.folder.generations(), run.settings["task"]
        seed = run.flat.get("seed") if len(entry.runs) > 1 else None
        scores = (run.folder.scores() if rows else []) or [{} for _ in rows]
        for row, row_scores in zip(rows, scores, strict=True):
            topics[row["topic"]].append(_sample(row, task, seed, row_scores))
    by_topic = [sorted(samples, key=lambda sample: _merit(sample, column)) for samples in topics.values()]
    return Texts(by_topic, sum(map(len, by_topic)))


def _sample(row: Row, task: Row, seed: int | None, scores: Row) -> Sample:
    keywords = row.get("keywords") or (task["keywords"] or {}).get(row["topic"], [])
    return Sample(
        # A suite's prompts are not published. The key names the row in the suite's file.
        prompt=f"Row {row['key']} of {task['name']}" if "key" in row else row["prompt"],
        continuation=row["continuation"],
        topic=row["topic"],
        keywords=tuple(shown(keywords, task)),
        forms=all_forms(keywords),
        seed=seed,
        scores=scores,
        place=(row["sample_index"], row["prompt_index"]),
        rules=tuple(map(_shortened, rule_lines(row.get("rules")))),
        remarks=tuple(_remarks(row)) if row.get("rules") else (),
    )


def _shortened(rule: str) -> str:
    """A rule with long patterns would fill a phone's screen, above every reply."""
    return rule if len(rule) <= LONGEST_RULE else f"{rule[:LONGEST_RULE]} …"


def _remarks(row: Row) -> Iterator[str]:
    if row.get("refused"):
        yield "Its rules were refused"
    elif row.get("missed"):
        yield f"Missed: {', '.join(row['missed'])}"
    if row.get("forced"):
        spans = (row["continuation"][start:end].strip() for start, end in row["forced"])
        yield "Forced: " + listed((f"“{span}”" for span in spans), most=5)
    if row.get("finish_reason") == "length":
        yield "Shaped by the limit on tokens"


def _merit(sample: Sample, column: Column | None) -> float:
    """A text that could not be scored counts as the worst."""
    if column is None or (value := sample.scores.get(column.field)) is None:
        return -np.inf
    return -value if column.kind.lower_is_better else value

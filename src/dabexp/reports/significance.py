"""Tests the differences between a group's rows, prompt by prompt, and says who leads and how surely."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from dabexp.metrics.intervals import FEWEST_PROMPTS, Difference, holm, paired_difference, visible_gap
from dabexp.reports.comparison import Column, Entry, Group
from dabexp.reports.phrases import listed, number

MOST_NAMED = 5


@dataclass(frozen=True)
class Paired:
    """Each row against the reference in control, fluency and what is asked for, and against the leader in control."""

    reference: Entry
    leader: Entry | None
    columns: list[Column]
    differences: dict[tuple[Entry, Entry, Column], Difference]  # the first row minus the second; each pair once

    @cached_property
    def significant(self) -> set[tuple[Entry, Entry, Column]]:
        """One correction covers them all, so a sentence never contradicts a table."""
        return holm({key: difference.p for key, difference in self.differences.items()})

    def from_reference(self, entry: Entry, column: Column) -> Difference | None:
        return self.differences.get((entry, self.reference, column))

    def advantage(self, entry: Entry, other: Entry, column: Column) -> int:
        """1 if `entry` is clearly better, -1 if it is clearly worse, and else 0."""
        for key, sign in (((entry, other, column), 1), ((other, entry, column), -1)):
            if key in self.significant:
                return sign if ((self.differences[key].mean or 0) < 0) == column.kind.lower_is_better else -sign
        return 0

    def between(self, entry: Entry, other: Entry, column: Column) -> Difference | None:
        """In either order, and only if it was tested."""
        found = self.differences.get((entry, other, column)) or self.differences.get((other, entry, column))
        return found if found and found.p is not None else None

    def unseen(self, entry: Entry, others: Sequence[Entry], column: Column) -> str:
        """How far apart rows may truly be that cannot be told apart, at the level where Holm's correction stopped."""
        level = 0.05 / max(sum(gap.p is not None for gap in self.differences.values()) - len(self.significant), 1)
        gaps = [visible_gap(gap, level) for other in others if (gap := self.between(entry, other, column))]
        if None in gaps:
            return "With so few prompts, any gap could go unseen."
        widest = number(max(filter(None, gaps), default=0), column.kind.digits - 1)
        return f"With these prompts, a gap of up to {widest} could go unseen."


def pair(group: Group, method: str | None, asked: Collection[str] = ()) -> Paired | None:
    """By default, with the method that asks to be the reference. A table without it is compared with its first."""
    method = method or next((entry.method for entry in group.entries if entry.listing.get("is_reference")), "")
    rows = (standard_row(group, {"method.name": name}) for name in (method, group.entries[0].method))
    reference = next(filter(None, rows), None)
    if reference is None:
        return None
    judged = group.controls[1:2] if group.control and group.control.rated else []
    further = [*judged, *group.fluency, *(column for column in group.columns if column.name in asked)]
    columns = list(dict.fromkeys(filter(None, [group.control, *filter(group.ranks, further)])))
    others = [entry for entry in group.entries if entry is not reference]
    tests = [(entry, reference, column) for entry in others for column in columns]
    leader = reference if reference in group.leaders else next(iter(group.leaders), None)
    if leader in others:
        tests += [(entry, leader, columns[0]) for entry in others if entry is not leader]
    differences = {
        (entry, other, column): paired_difference(entry.scores, other.scores, column.field, column.kind)
        for entry, other, column in tests
        if all(column.field in row.estimates and not row.is_stale(column) for row in (entry, other))
    }
    return Paired(reference, leader, columns, differences) if differences else None


def standard_row(group: Group, settings: Mapping[str, Any]) -> Entry | None:
    """Of the scored rows with these settings, the one that an ablation's others each depart from.

    In a sweep, where none is, it is the default or the middle one.
    """
    rows = [entry for entry in group.entries if entry.estimates and settings.items() <= entry.flat.items()]
    counts = Counter((key, repr(entry.flat.get(key))) for entry in rows for key in group.varying)
    likeness = {entry: sum(counts[key, repr(entry.flat.get(key))] for key in group.varying) for entry in rows}
    rows = _highest({entry: -len(entry.runs[0].info.get("changed", [])) for entry in _highest(likeness)})
    return rows[(len(rows) - 1) // 2] if rows else None


def _highest(points: dict[Entry, int]) -> list[Entry]:
    return [entry for entry, value in points.items() if value == max(points.values())]


def verdict(group: Group, paired: Paired | None) -> list[str]:
    """The first paragraph gives the lead. The second, if there is one, gives what the lead costs."""
    if len(group.entries) == 1:
        return ["There is one row, so nothing is compared."]
    if not (paired and paired.leader and group.control):
        return ["No two rows share a measure of control, so none is said to lead."]
    leader, control = paired.leader, group.control
    tested = [entry for entry in group.ranked if paired.between(leader, entry, control)]
    close = [entry for entry in tested if paired.advantage(leader, entry, control) <= 0]
    lead = [_lead(group, leader, control), _sureness(group, leader, tested, close)]
    lead += [paired.unseen(leader, close, control)] if close else []
    if control.kind.independent and control.field in group.judged_by_constraint:
        lead.append("That score's judge is also what the methods steer by.")
    cost = " ".join(_against_reference(group, paired, leader))
    return [" ".join(lead), cost] if cost else [" ".join(lead)]


def _lead(group: Group, leader: Entry, control: Column) -> str:
    score = number(leader.estimates[control.field].mean or 0, control.kind.digits)
    verb = "has" if len(group.leaders) == 1 else "share"
    extreme = "lowest" if control.kind.lower_is_better else "highest"
    return f"{names_of(group, group.leaders)} {verb} the {extreme} {control.kind.title} score, {score}."


def _sureness(group: Group, leader: Entry, tested: Sequence[Entry], close: Sequence[Entry]) -> str:
    if not tested:
        return f"It takes {FEWEST_PROMPTS} prompts or more to tell whether that is chance."
    subject = "It" if len(group.leaders) == 1 else group.name(leader)
    whole = len(tested) == len(group.entries) - 1
    rest = names_of(group, tested) if len(tested) == 1 else f"other row{' that has this score' * (not whole)}"
    if not close:
        return f"{subject} is clearly ahead of {'every ' * (len(tested) > 1)}{rest}."
    if len(close) == len(tested):
        return f"{subject} cannot be told apart from {'any ' * (len(tested) > 1)}{rest}."
    ahead = [entry for entry in tested if entry not in close]
    beaten = names_of(group, ahead) if len(ahead) <= 3 else f"{'the other ' * whole}{len(ahead)} rows"
    return f"{subject} cannot be told apart from {names_of(group, close)}, and is clearly ahead of {beaten}."


def _against_reference(group: Group, paired: Paired, leader: Entry) -> Iterator[str]:
    if leader is paired.reference:
        for column in paired.columns[1:]:
            if ahead := [entry for entry in group.entries if paired.advantage(entry, leader, column) > 0]:
                yield f"On {column.kind.title}, {group.name(leader)} is clearly behind {names_of(group, ahead)}."
        return
    sides = {"better": 1, "worse": -1}
    found = [
        f"clearly {word} on {listed(titles)}"
        for word, side in sides.items()
        if (titles := [c.kind.title for c in paired.columns if paired.advantage(leader, paired.reference, c) == side])
    ]
    if found:
        yield f"Against {group.name(paired.reference)}, {group.name(leader)} is {', and '.join(found)}."


def names_of(group: Group, entries: Sequence[Entry]) -> str:
    """In a long list, a method's rows are counted and not named."""
    rows = Counter(group.method_title(entry) for entry in entries) if len(entries) > MOST_NAMED else Counter()
    names = [
        f"{rows[title]} rows of {title}" if rows[title := group.method_title(entry)] > 1 else group.name(entry)
        for entry in entries
    ]
    return listed(dict.fromkeys(names))

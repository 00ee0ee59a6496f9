"""The main result: how one method stands among the others, in each table and over all of them."""

from collections.abc import Mapping
from dataclasses import dataclass

from dabexp.reports.comparison import Column, Entry, Group
from dabexp.reports.phrases import number
from dabexp.reports.significance import Paired, names_of

OUTCOMES = {
    "ahead": "is clearly ahead of every rival",
    "close": "cannot be told apart from a rival",
    "behind": "is clearly behind a rival",
    "untested": "could not be tested",
}


@dataclass(frozen=True)
class Standing:
    entry: Entry  # the method's best row
    outcome: str
    sentence: str
    figures: str = ""  # its score, and that of the rival which decides the outcome


def standing(group: Group, paired: Paired | None, method: str) -> Standing | None:
    """None unless the table has that method and another."""
    rows = [entry for entry in group.ranked if entry.method == method]
    rivals = [entry for entry in group.ranked if entry.method != method]
    if not (rows and rivals):
        return None
    entry = paired.leader if paired and paired.leader in rows else rows[0]
    title, control = group.name(entry), group.control
    tested = [rival for rival in rivals if paired and control and paired.between(entry, rival, control)]
    if not (tested and paired and control):
        return Standing(entry, "untested", f"{title} shares too few scored prompts with the others for a test.")
    if better := [rival for rival in tested if paired.advantage(entry, rival, control) < 0]:
        sentence = f"{title} is clearly behind {group.name(better[0])}."
        return Standing(entry, "behind", sentence, _figures(group, control, entry, better[0]))
    # A row that does not lead was tested only against the leader and the reference.
    close = [rival for rival in tested if not paired.advantage(entry, rival, control)]
    if close := close if entry is paired.leader else [rival for rival in close if rival is paired.leader]:
        sentence = f"{title} cannot be told apart from {names_of(group, close)}. {paired.unseen(entry, close, control)}"
        return Standing(entry, "close", sentence, _figures(group, control, entry, close[0]))
    if entry is not paired.leader:
        return Standing(entry, "untested", f"{title} shares too few scored prompts with the leader for a test.")
    sentence = f"{title} is clearly ahead of {names_of(group, tested)}."
    return Standing(entry, "ahead", sentence, _figures(group, control, entry, tested[0]))


def _figures(group: Group, control: Column, entry: Entry, rival: Entry) -> str:
    ours, theirs = (number(row.estimates[control.field].mean or 0, control.kind.digits) for row in (entry, rival))
    return f"“{control.kind.title}” is {ours}, against {theirs} for {group.name(rival)}"


def summary(title: str, standings: Mapping[str, Standing | None]) -> dict[str, list[str]]:
    """Each outcome's sentence, with its comparisons' figures. `standings` are the main ones, by heading."""
    found: dict[str, list[str]] = {}
    for outcome, words in (OUTCOMES | {"": "is not compared"}).items():
        lines = [
            f"{heading}. {place.figures}." if place and place.figures else f"{heading}."
            for heading, place in standings.items()
            if (place.outcome if place else "") == outcome
        ]
        if lines and found:
            found[f"It {words} in {len(lines)}:"] = lines
        elif lines:
            found[f"{title} {words} in {len(lines)} of the {len(standings)} main comparisons:"] = lines
    return found if len(standings) > 1 else {}

"""The main result: how one method stands among the others, in each table and over all of them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from dabexp.reports.comparison import Entry, Group
from dabexp.reports.phrases import listed
from dabexp.reports.significance import Paired, names_of

OUTCOMES = {
    "ahead": "is clearly ahead of the other methods",
    "close": "cannot be told apart from the best other method",
    "behind": "is clearly behind another method",
    "untested": "could not be tested",
}


@dataclass(frozen=True)
class Standing:
    entry: Entry  # the method's best row
    outcome: str
    sentence: str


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
        return Standing(entry, "behind", f"{title} is clearly behind {group.name(better[0])}.")
    # A row that does not lead was tested only against the leader and the reference.
    close = [rival for rival in tested if not paired.advantage(entry, rival, control)]
    if close := close if entry is paired.leader else [rival for rival in close if rival is paired.leader]:
        sentence = f"{title} cannot be told apart from {names_of(group, close)}. {paired.unseen(entry, close, control)}"
        return Standing(entry, "close", sentence)
    if entry is not paired.leader:
        return Standing(entry, "untested", f"{title} shares too few scored prompts with the leader for a test.")
    rest = f"every other method{' that has this score' * (tested != rivals)}" if tested[1:] else group.name(tested[0])
    return Standing(entry, "ahead", f"{title} is clearly ahead of {rest}.")


def summary(title: str, standings: Mapping[str, Standing | None]) -> Iterator[str]:
    """`standings` are the main comparisons', by heading. Each that is no clear lead is named."""
    if len(standings) < 2:
        return
    subject = title
    for outcome, words in (OUTCOMES | {"": "is not compared"}).items():
        if found := [heading for heading, place in standings.items() if (place.outcome if place else "") == outcome]:
            if len(found) == len(standings):
                yield f"{subject} {words} in {'both' if len(found) == 2 else f'all {len(found)}'} main comparisons."
            else:
                share = f"{len(found)}{f' of the {len(standings)} main comparisons' * (subject == title)}"
                yield f"{subject} {words} in {share}: {listed(f'“{heading}”' for heading in found)}."
            subject = "It"

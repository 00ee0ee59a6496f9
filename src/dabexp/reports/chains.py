"""The traced chains that a page shows step by step."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from dabexp.reports import plots
from dabexp.reports.comparison import Entry, Group
from dabexp.steps import Step, abridged, steps_of


@dataclass(eq=False)
class Chain:
    group: Group
    entry: Entry
    prompt: str
    steps: list[Step]
    among: int  # the row's traced chains

    @property
    def name(self) -> str:
        return self.group.name(self.entry)

    @cached_property
    def shown(self) -> list[Step]:
        return abridged(self.steps)

    @cached_property
    def plot(self) -> plots.Plot:
        return plots.scores_by_step(self.steps, self.name)


def chains_of(group: Group) -> Iterator[Chain]:
    """Of each traced row, the chain that improved most."""
    for entry in group.entries:
        if traced := list(_traced(entry)):
            prompt, steps = max(traced, key=lambda chain: _improvement(chain[1]))
            yield Chain(group, entry, prompt, steps, len(traced))


def _traced(entry: Entry) -> Iterator[tuple[str, list[Step]]]:
    """Each prompt with its chain's steps. A run whose texts are withheld gives none, as a trace would show them."""
    for run in entry.runs:
        if not run.folder.trace_file.exists():
            continue
        for sample, entries in run.folder.traced():
            steps = steps_of(entries, sample["continuation"])
            if len(_scores(steps)) > 1:
                yield sample["prompt"], steps


def _scores(steps: list[Step]) -> list[float]:
    return [step.score for step in steps if step.score is not None]


def _improvement(steps: list[Step]) -> float:
    return max(_scores(steps)) - _scores(steps)[0]

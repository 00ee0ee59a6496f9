"""All that a report says of one group, and the order of the groups."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import mode
from typing import Any

from dabexp.console import warn
from dabexp.experiment.config.reports import AboutConfig, ReportConfig
from dabexp.presets import shipped
from dabexp.reports import phrases, plots, tables
from dabexp.reports.comparison import Column, Group, group_runs
from dabexp.reports.lead import Standing, standing
from dabexp.reports.quoted import compared_metrics, entries
from dabexp.reports.runs import StoredRun
from dabexp.reports.significance import Paired, pair, verdict
from dabexp.reports.styles import listings_of

MOST_PLOTTED = 10  # unranked groups with plots, which take most of a report's time
MOST_COLUMNS = 8  # of scores that fit a laptop's screen, beside a row's name and its costs


@dataclass(eq=False)
class Section:
    name: str  # of the files in tables/
    group: Group
    about: AboutConfig
    config: ReportConfig
    heading: str = ""
    main: bool = True  # the others are folded away
    plotted: bool = True
    question: str | None = None

    @property
    def stem(self) -> str:
        """Of the files that hold this section alone."""
        return f"{self.name}-{self.group.key}"

    @cached_property
    def compared(self) -> list[str]:
        """The metrics that have a counterpart among the figures that it quotes."""
        return compared_metrics(self.about.quoted) if self.about.quoted else []

    @cached_property
    def asked(self) -> list[str]:
        """The metrics that it must show."""
        return self.config.columns or self.compared

    @cached_property
    def columns(self) -> list[str]:
        """The metrics that its tables show."""
        return self.config.columns or [*(column.name for column in tables.chosen(self.group)), *self.asked]

    @cached_property
    def main_columns(self) -> list[Column]:
        """Those that the page shows at first."""
        group, shown = self.group, tables.chosen(self.group, self.columns)
        asked = [column for column in shown if column.name in self.asked]
        rated = [column for column in shown if column.rated]
        varied = [column for column in shown if column.kind.of_run][:1]
        fluency = [column for column in group.fluency if not column.rated]
        wanted = [*asked, *group.controls[:3], *rated, *fluency[:2], *varied, *fluency, *group.controls, *shown]
        return [column for column in dict.fromkeys(wanted) if column in shown][:MOST_COLUMNS]

    @cached_property
    def paired(self) -> Paired | None:
        return pair(self.group, self.config.reference, [*self.asked, *self.compared])

    @cached_property
    def standing(self) -> Standing | None:
        return standing(self.group, self.paired, self.config.subject)

    @cached_property
    def verdict(self) -> list[str]:
        first, *others = verdict(self.group, self.paired)
        trails = self.standing and self.standing.outcome == "behind"
        return [f"{first} {self.standing.sentence}" if self.standing and trails else first, *others]

    @cached_property
    def plots(self) -> dict[str, plots.Plot]:
        return plots.draw(self.group) if self.plotted else {}

    def tables(self, typed: bool) -> list[tables.Table]:
        """The results, and the differences if there are any."""
        results = tables.results_table(self.group, self.columns, typed, self.about)
        differences = [tables.paired_table(self.group, self.paired, typed)] if self.paired else []
        return [results, *(table for table in differences if table.rows)]


def sections_of(runs: Sequence[StoredRun], config: ReportConfig) -> list[Section]:
    """By rank, and then the tables with the most methods first."""
    members, listings = defaultdict(list), listings_of(runs)
    for run in runs:
        for name in [config.name] if config.name else run.tables:
            members[name].append(run)
    sections = [
        Section(name, group, _about(group, name), config)
        for name in sorted(members, key=lambda name: (-len({run.flat["method.name"] for run in members[name]}), name))
        for group in sorted(group_runs(members[name], listings), key=lambda group: -len(group.entries))
    ]
    ranked = [section for section in sections if section.about.rank is not None]
    ranked.sort(key=lambda section: section.about.rank or 0)
    others = [section for section in sections if section not in ranked]
    largest = sorted(others, key=lambda section: -len(section.group.entries))[:MOST_PLOTTED]
    for section in others:
        section.main, section.plotted = not ranked, section in largest
    groups = Counter(section.name for section in sections)
    for section in sections:  # a lone row beside a table's comparisons is not what the table asks about
        if len(section.group.entries) > 1 or groups[section.name] == 1:
            section.question = section.about.question
    _name(sections)
    return [*ranked, *others]


def _about(group: Group, table: str) -> AboutConfig:
    """What most of its runs say of the table. Where they say nothing, as published runs do, its experiment does."""
    runs = [run for entry in group.entries for run in entry.runs]
    said = [run.info.get("about", {}).get(table) for run in runs if table in run.tables]
    if any(said):
        about = AboutConfig(**json.loads(mode(json.dumps(words) for words in said if words)))
        if about.quoted and about.quoted not in (known := entries()):  # a slip must not cost every later report
            warn(f"The table {table} has about.quoted={about.quoted}, which is none of {phrases.listed(known)}.")
            about.quoted = None
        return about
    if None not in said or table not in shipped("experiment"):
        return AboutConfig()
    # A run joins its task's table unasked, and is then no part of an experiment.
    asked = table != group.task or any(run.config.get("table") == table for run in runs)
    return AboutConfig(**_stated_about(table)) if asked else AboutConfig()


def _stated_about(experiment: str) -> dict[str, Any]:
    """What a shipped experiment's file says under `about`, over what the experiments that it extends say."""
    file, about = shipped("experiment")[experiment], dict[str, Any]()
    for parent in file.get("defaults", []):
        if isinstance(parent, str) and parent in shipped("experiment"):
            about |= _stated_about(parent)
    return about | file.get("about", {})


def _name(sections: Sequence[Section]) -> None:
    """A title takes the cue, and what sets its group apart from the others of that title."""
    outlines = {section: phrases.outline(section.group.settings) for section in sections}
    for section, (*parts, cue) in outlines.items():
        if title := section.about.title:
            alike = [outlines[other] for other in sections if other.about.title == title]
            parts = [title, *(part for at, part in enumerate(parts) if any(other[at] != part for other in alike))]
        elif section.name != section.group.task:
            parts[0] = f"{section.name}: {parts[0]}"
        section.heading = ", ".join(filter(None, [*parts, cue]))
    uses = Counter(section.heading for section in sections)
    for section in sections:
        if uses[section.heading] > 1:
            section.heading = f"{section.about.title or section.name}: {section.group.title}"

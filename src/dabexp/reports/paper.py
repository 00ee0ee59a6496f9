"""Our runs of the paper's tasks, each beside the paper's own figure."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from dabexp.reports import plots, quoted
from dabexp.reports.comparison import Column, Entry, Group, sample_counts
from dabexp.reports.phrases import counted, listed, texts_each, topics_of
from dabexp.reports.sections import Section
from dabexp.reports.significance import Paired, standard_row
from dabexp.reports.tables import CLEAR, STALE, Cell, Table, number_cell

PAPER: dict[str, Any] = yaml.safe_load(Path(__file__).with_name("paper.yaml").read_bytes())
DAB = "DAB"
_BUNDLED = "A name that starts with “bundled:” is a small classifier that this project trained, and ships."


@dataclass(frozen=True)
class Line:
    """One method in one setting."""

    method: str
    texts: int  # 0 if it was not run
    figures: list[tuple[Cell, str]]  # ours and the paper's, for each of the task's measures


@dataclass(eq=False)
class Setting:
    """A table of ours on one of the paper's tasks. Its reference is DAB."""

    task: str
    section: Section
    paired: Paired

    @property
    def group(self) -> Group:
        return self.section.group

    @cached_property
    def name(self) -> str:
        model = self.group.settings["model"]
        return f"{model['source'].rpartition('/')[2]}, {self.size}" if model else self.size

    @cached_property
    def size(self) -> str:
        task = self.group.settings["task"]
        topics = len(topics_of(task))
        parts = [
            task["target"] and f"{task['target']} target",
            counted(task["prompts"]["count"], "prompt"),
            counted(topics, "topic") if topics else None,
            task["length"] and f"{task['length']} tokens",
            task.get("cue") and "with a cue",
        ]
        return ", ".join(filter(None, parts))

    @cached_property
    def rows(self) -> dict[str, Entry | None]:
        """By the paper's name for it, each method that the paper gives for this task. None if it was not run."""
        methods = {name: settings for name, settings in PAPER["methods"].items() if name in quoted.figures(self.task)}
        found = {
            name: standard_row(self.group, settings)
            or standard_row(self.group, {"method.name": settings["method.name"]})
            for name, settings in methods.items()
        }
        return found | {DAB: self.paired.reference}

    @cached_property
    def columns(self) -> dict[str, Column]:
        """By the paper's heading, our column of that measure, where DAB has a score."""
        measures, found = PAPER["tasks"][self.task]["measures"], dict[str, Column]()
        for heading in sorted(measures, key=lambda heading: "judge" not in measures[heading]):  # named judges first
            for column in [*self.paired.columns, *self.group.columns]:
                fits = column.name == measures[heading]["metric"]
                fits &= measures[heading].get("judge", "") in (column.judge or "").casefold()
                if fits and column not in found.values() and self.paired.reference.known(column):
                    found.setdefault(heading, column)
        return {heading: found[heading] for heading in measures if heading in found}

    def lines(self, headings: Iterable[str]) -> Iterator[Line]:
        for method, entry in self.rows.items():
            theirs = quoted.figures(self.task)[method]
            figures = [(self._cell(entry, self.columns.get(heading)), theirs[heading]) for heading in headings]
            yield Line(method, entry.texts if entry else 0, figures)

    def _cell(self, entry: Entry | None, column: Column | None) -> Cell:
        if not (entry and column):
            return Cell("")
        is_clear = bool(self.paired.advantage(entry, self.paired.reference, column))
        mark = STALE if entry.is_stale(column) else CLEAR * is_clear
        return number_cell(entry.known(column), column.kind.digits, mark=mark)

    @cached_property
    def plot(self) -> plots.Plot | None:
        """Control against perplexity."""
        up = next(iter(PAPER["tasks"][self.task]["measures"]))
        across = next((heading for heading, column in self.columns.items() if column.name == "perplexity"), None)
        if across is None or up not in self.columns:
            return None
        theirs = quoted.figures(self.task)
        reported = {
            entry: (float(theirs[method][across]), float(theirs[method][up]))
            for method, entry in self.rows.items()
            if entry
        }
        title = f"{self.task.capitalize()}: {self.name}"
        return plots.beside_reported(self.group, title, self.columns[across], self.columns[up], reported)


@dataclass(eq=False)
class Task:
    name: str
    settings: list[Setting]

    @cached_property
    def columns(self) -> dict[str, Column]:
        """The paper's measures that any setting has, in the paper's order."""
        found = {heading: column for setting in self.settings for heading, column in setting.columns.items()}
        return {heading: found[heading] for heading in PAPER["tasks"][self.name]["measures"] if heading in found}

    @property
    def note(self) -> str:
        return PAPER["tasks"][self.name].get("note", "")


def tasks_of(sections: Sequence[Section]) -> list[Task]:
    """From the tables that quote the paper, and that compare DAB with one of its baselines."""
    settings = defaultdict(list)
    for section in sections:
        task, paired = section.about.quoted, section.paired
        if task in PAPER["tasks"] and task == section.group.task and paired and paired.reference.method == "dab":
            setting = Setting(section.group.task, section, paired)
            if setting.columns and sum(entry is not None for entry in setting.rows.values()) > 1:
                settings[task].append(setting)
    return [Task(name, sorted(settings[name], key=_setting_order)) for name in PAPER["tasks"] if name in settings]


def _setting_order(setting: Setting) -> tuple[Any, ...]:
    task = setting.group.settings["task"]
    return task["target"] != "positive", task["length"] or 0, task["prompts"]["count"], setting.section.stem


def differences(tasks: Sequence[Task]) -> Table:
    """The paper's model, settings, judges and sizes beside ours, which are read from the runs."""
    theirs = PAPER["setting"]
    rows = [
        ("Model", theirs["model"], _by_task(tasks, lambda entry: entry.flat.get("model.name"))),
        ("Methods' settings", theirs["methods"], _by_task(tasks, _source_of_settings)),
        ("Constraint", theirs["constraint"], _by_task(tasks, lambda entry: entry.flat.get("constraint.name"))),
    ]
    columns = [column for task in tasks for setting in task.settings for column in setting.columns.values()]
    for metric, judge in theirs["judges"].items():
        if ours := [column for column in columns if column.name == metric]:
            judges = dict.fromkeys(column.judge for column in ours)
            rows.append((f"Judge of {ours[0].kind.title}", judge, listed(judges)))
    for task in tasks:
        sizes = "; ".join(f"{setting.size}, and {_samples(setting)}" for setting in task.settings)
        rows.append((f"Size of {task.name}", PAPER["tasks"][task.name]["size"], sizes))
    cells = [list(map(Cell, row)) for row in rows if row[-1]]
    notes = [_BUNDLED] * any("bundled:" in row[-1] for row in rows)
    return Table("Where our setting differs", ["", "The paper", "Here"], cells, labels=3, notes=notes)


def _by_task(tasks: Sequence[Task], value_of: Callable[[Entry], str | None]) -> str:
    """Such as "gpt2-large for sentiment; gpt2 for keywords"."""
    users: dict[str, dict[str, None]] = defaultdict(dict)
    for task in tasks:
        for entry in (entry for setting in task.settings for entry in setting.rows.values() if entry):
            if value := value_of(entry):
                users[value][task.name] = None
    return "; ".join(f"{value} for {listed(names)}" for value, names in users.items())


def _source_of_settings(entry: Entry) -> str:
    config = entry.runs[0].config
    if "profile" not in config:
        return "unknown ones"
    if config["profile"] == "paper":
        return "those of the authors' released code"
    return f"this project's {'tuned' if config.get('tuned') else 'untuned'} presets"


def _samples(setting: Setting) -> str:
    """The texts for each prompt, over all of a row's seeds."""
    counts = {len(entry.runs) * count for entry in setting.rows.values() if entry for count in sample_counts([entry])}
    return f"{texts_each(sorted(counts))} for each"

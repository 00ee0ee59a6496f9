"""The verdict on the paper. The page and verdict.md both show this one object."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dabexp.metrics.intervals import FEWEST_PROMPTS
from dabexp.reports import claims, markdown, paper, quoted
from dabexp.reports.claims import Claim
from dabexp.reports.paper import PAPER, Task
from dabexp.reports.plots import Plot
from dabexp.reports.sections import Section
from dabexp.reports.tables import CLEAR, INTERVALS, Cell, Measure, Table

_PLOTS_IN_A_ROW = 3


@dataclass(frozen=True)
class Verdict:
    tasks: list[Task]
    claims: list[Claim]
    differences: Table
    title: str = PAPER["title"]
    introduction: str = (
        f"That paper ({PAPER['credit']}) steers a language model with DAB. DAB writes a text again and again, and each "
        "time the gradient of a score picks “bias tokens” that pull the next text towards the goal. The paper compares "
        "it with the baselines MuCoLA, COLD, BOLT and LM-Steer, and we ran them all again. A comparison sets DAB "
        "against one rival, on one measure, in one setting."
    )
    meaning_of_clear: str = (
        "A difference is clear if it is significant at 5% in a paired bootstrap over prompts, after Holm's correction "
        f"for all the tests of its setting's full table. That takes {FEWEST_PROMPTS} prompts or more, and few prompts "
        "can hide a real difference."
    )
    plot_caption: str = (
        "Control against fluency. A solid marker is our figure, with its 95% intervals. "
        "The faint one at the end of its dotted line is the paper's."
    )

    @property
    def summary(self) -> str:
        return claims.summary(self.claims)

    @property
    def meanings(self) -> dict[str, str]:
        """Of the verdicts that were given."""
        given = {claim.verdict for claim in self.claims}
        return {verdict: meaning for verdict, meaning in claims.MEANINGS.items() if verdict in given}

    @property
    def key(self) -> list[str]:
        """How to read the tasks' tables."""
        notes = dict.fromkeys(note for task in self.tasks for note in quoted.quoted_table(task.name).conditions)
        source, *remarks = notes
        return [
            f"{CLEAR} marks a clear difference from DAB. {INTERVALS} ↑ means that higher is better, and ↓ lower.",
            f"The paper's figures are as reported, with other judges. {source}",
            *(remark for remark in remarks if remark.startswith("*")),
        ]

    @property
    def plots(self) -> dict[str, Plot]:
        """By the stem of its files."""
        settings = [setting for task in self.tasks for setting in task.settings]
        return {f"{setting.section.stem}-verdict": setting.plot for setting in settings if setting.plot}


def verdict_of(sections: Sequence[Section]) -> Verdict | None:
    """None unless some table compares DAB with a baseline on one of the paper's tasks."""
    tasks = paper.tasks_of(sections)
    return Verdict(tasks, claims.claims_of(tasks), paper.differences(tasks)) if tasks else None


def as_markdown(verdict: Verdict) -> str:
    """Its links are from the folder of results."""
    escape = markdown.escape
    rows = [[Cell(claim.text), Cell(claim.verdict, bold=True), Cell(claim.evidence)] for claim in verdict.claims]
    blocks = [
        f"# Reproducing “{verdict.title}”",
        escape(verdict.introduction),
        f"**{escape(verdict.summary)}**",
        markdown.grid(Table("", ["Claim", "Verdict", "Evidence"], rows, labels=3)),
        "\n".join(f"- **{word}.** {escape(meaning)}" for word, meaning in verdict.meanings.items()),
        escape(verdict.meaning_of_clear),
        "## Our figures beside the paper's",
        *map(escape, verdict.key),
        *(block for task in verdict.tasks for block in _task_blocks(task)),
        *_plot_blocks(verdict),
        f"## {verdict.differences.title}",
        markdown.grid(verdict.differences),
        *map(escape, verdict.differences.notes),
    ]
    return "\n\n".join(blocks) + "\n"


def _task_blocks(task: Task) -> Iterator[str]:
    header = ["Setting", "Method", "Texts"]
    for heading, column in task.columns.items():
        header += [f"{heading} {Measure.of(column).arrow}", "Paper"]
    rows = [
        [
            Cell(setting.name if line.method == paper.DAB else ""),
            Cell(line.method),
            Cell(f"{line.texts:,}" if line.texts else "not run"),
            *(cell for ours, theirs in line.figures for cell in (ours, Cell(theirs))),
        ]
        for setting in task.settings
        for line in setting.lines(task.columns)
    ]
    names = dict.fromkeys(setting.section.name for setting in task.settings)
    links = ", ".join(f"[{markdown.escape(name)}](tables/{name}.md)" for name in names)
    yield f"### {task.name.capitalize()}"
    yield markdown.grid(Table("", header, rows, labels=2))
    yield f"{markdown.escape(task.note)} Every row and column is in {links}.".strip()


def _plot_blocks(verdict: Verdict) -> Iterator[str]:
    """In a table, so that they stand side by side."""
    images = [f"![{markdown.escape(plot.caption)}](plots/{stem}.png)" for stem, plot in verdict.plots.items()]
    if images:
        width = min(len(images), _PLOTS_IN_A_ROW)
        rows = [[""] * width, ["--"] * width, *(images[at : at + width] for at in range(0, len(images), width))]
        yield "### Control against fluency"
        yield markdown.escape(verdict.plot_caption)
        yield "\n".join(f"| {' | '.join(row)} |" for row in rows)

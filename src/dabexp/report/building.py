"""`dabexp report`: writes every table, plot and the page."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from dabexp import files
from dabexp.config.options import shipped
from dabexp.config.schema import ReportConfig
from dabexp.errors import require, require_choice
from dabexp.report import latex, markdown, page, plots, spreadsheet, tables
from dabexp.report.comparison import group_runs, pair
from dabexp.report.runs import StoredRun, find_runs, select
from dabexp.store.first_release import KNOWN

MOST_ILLUSTRATED = 10  # groups with plots and samples, which take most of a report's time


def build_report(config: ReportConfig) -> tuple[Path, list[tables.Table]]:
    """Returns the page's path, and each group's main table."""
    root = Path(config.results_dir).expanduser()
    runs = find_runs(root)
    require(runs, f"There are no runs under {root / 'runs'}. Run dabexp first, or set results_dir=.")
    runs = select(runs, config.where)
    for name in config.columns or []:
        scored = {entry["name"] for run in runs for entry in run.metrics.values()}
        require_choice("columns", name, sorted(scored | KNOWN["metrics"].keys()))
    if config.reference is not None and config.reference not in shipped("method"):
        require_choice("reference", config.reference, sorted({run.flat["method.name"] for run in runs}))
    sections = _sections(runs, config)
    tasks = sorted({section.group.task for section in sections})
    paper = {task: table for task in tasks if (table := tables.paper_table(task))}
    for name in {section.name for section in sections}:
        reported = [table for task, table in paper.items() if config.name or task == name]
        _write(root, name, [section for section in sections if section.name == name], reported)
    path = root / f"{config.name or 'report'}.html"
    files.replace(path, page.render(sections, list(paper.values())))
    return path, [section.tables[0] for section in sections]


def _sections(runs: Sequence[StoredRun], config: ReportConfig) -> list[page.Section]:
    members = defaultdict(list)
    for run in runs:
        for name in [config.name] if config.name else run.tables:
            members[name].append(run)
    widest_first = sorted(members, key=lambda name: (-len({run.flat["method.name"] for run in members[name]}), name))
    groups = [(name, group) for name in widest_first for group in group_runs(members[name])]
    largest = sorted((group for _, group in groups), key=lambda group: -len(group.entries))[:MOST_ILLUSTRATED]
    sections = []
    for name, group in groups:
        paired, illustrated = pair(group, config.reference), any(group is other for other in largest)
        shown = [tables.results_table(group, config.columns), *([tables.paired_table(group, paired)] if paired else [])]
        sections.append(page.Section(name, group, paired, shown, plots.draw(group) if illustrated else {}, illustrated))
    return sections


def _write(root: Path, name: str, sections: Sequence[page.Section], reported: Sequence[tables.Table]) -> None:
    shown = [*(table for section in sections for table in section.tables), *reported]
    files.replace(root / "tables" / f"{name}.md", "\n".join(map(markdown.render, shown)))
    files.replace(root / "tables" / f"{name}.tex", "\n".join(map(latex.render, shown)))
    files.replace(root / "tables" / f"{name}.csv", spreadsheet.render([(own.group, own.paired) for own in sections]))
    for section in sections:
        for kind, image in section.plots.items():
            files.replace(root / "plots" / f"{name}-{section.group.key}-{kind}.png", image)

"""`dabexp report`: writes every table, plot and the page."""

from pathlib import Path

from dabexp import files
from dabexp.config.schema import ReportConfig
from dabexp.errors import require, require_choice
from dabexp.metrics.catalogue import KINDS
from dabexp.report import latex, markdown, page, plots, spreadsheet, tables
from dabexp.report.comparison import group_runs, pair
from dabexp.report.runs import find_runs, select

MOST_ILLUSTRATED = 10  # groups with plots and samples, which take most of a report's time


def build_report(config: ReportConfig) -> tuple[Path, list[tables.Table]]:
    """Returns the page's path, and each group's main table."""
    root = Path(config.results_dir).expanduser()
    runs = find_runs(root)
    require(runs, f"There are no runs under {root / 'runs'}. Run dabexp first, or set results_dir=.")
    runs = select(runs, config.where)
    for name in config.columns or []:
        require_choice("columns", name, KINDS)
    if config.reference != ReportConfig.reference:
        require_choice("reference", config.reference, sorted({run.flat["method.name"] for run in runs}))
    groups = [(group, pair(group, config.reference)) for group in group_runs(runs)]
    largest = sorted((group for group, _ in groups), key=lambda group: -len(group.entries))[:MOST_ILLUSTRATED]
    sections = []
    for group, paired in groups:
        shown = [tables.results_table(group, config.columns), *([tables.paired_table(group, paired)] if paired else [])]
        illustrated = any(group is other for other in largest)
        sections.append(page.Section(group, shown, plots.draw(group) if illustrated else {}, illustrated))
        for name, image in sections[-1].plots.items():
            files.replace(root / "plots" / f"{config.name or group.task}-{group.key}-{name}.png", image)
    paper = {task: table for task in sorted({group.task for group, _ in groups}) if (table := tables.paper_table(task))}
    for stem in {config.name or group.task for group, _ in groups}:
        own = [section for section in sections if config.name or section.group.task == stem]
        shown = [table for section in own for table in section.tables]
        shown += [table for task, table in paper.items() if config.name or task == stem]
        files.replace(root / "tables" / f"{stem}.md", "\n".join(map(markdown.render, shown)))
        files.replace(root / "tables" / f"{stem}.tex", "\n".join(map(latex.render, shown)))
        pairs = [(group, paired) for group, paired in groups if config.name or group.task == stem]
        files.replace(root / "tables" / f"{stem}.csv", spreadsheet.render(pairs))
    path = root / f"{config.name or 'report'}.html"
    files.replace(path, page.render(sections, list(paper.values())))
    return path, [section.tables[0] for section in sections]

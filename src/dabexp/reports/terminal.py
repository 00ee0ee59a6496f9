"""What a command prints when its runs are done."""

from collections.abc import Sequence

from rich import box
from rich.table import Table as Grid
from rich.text import Text

from dabexp.console import out, visible
from dabexp.reports import tables
from dabexp.reports.comparison import Group, group_runs
from dabexp.reports.runs import StoredRun
from dabexp.reports.significance import pair, verdict

WRAP_LABELS_AT = 30


def print_runs(runs: Sequence[StoredRun]) -> None:
    for group in group_runs(runs):
        if len(group.entries) == 1 and group.entries[0].complete:
            _print_metrics(group)
        else:
            print_table(tables.results_table(group))
            _print_tests(group)


def _print_tests(group: Group) -> None:
    if paired := pair(group, None):
        print_table(tables.paired_table(group, paired))
        out.print("\n" + visible(" ".join(verdict(group, paired))))


def print_table(table: tables.Table) -> None:
    """A table wider than the terminal is cut into several, each with the rows' labels."""
    columns = [[_text(row[at]) for row in table.rows] for at in range(len(table.header))]
    widths = [
        2 + max(len(part) for part in [*heading.split(), *(line for cell in cells for line in cell.plain.split("\n"))])
        for heading, cells in zip(table.header, columns, strict=True)
    ]
    widths[: table.labels] = _label_widths(widths[: table.labels], widths[table.labels :])
    blocks: list[list[int]] = [[]]
    for at in range(table.labels, len(columns)):
        if blocks[-1] and sum(widths[column] for column in [*range(table.labels), *blocks[-1], at]) > out.width:
            blocks.append([])
        blocks[-1].append(at)
    out.print("\n" + visible(table.title), style="bold")
    for block in blocks:
        shown = [*range(table.labels), *block]
        grid = Grid(box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0), show_edge=False, pad_edge=False)
        for at in shown:
            justify = "left" if at < table.labels else "right"
            grid.add_column(Text(visible(table.header[at])), justify=justify, width=widths[at] - 2, overflow="fold")  # type: ignore[arg-type]
        for row in zip(*(columns[at] for at in shown), strict=True):
            grid.add_row(*row)
        out.print(grid, "")
    for note in table.footnotes:
        out.print(visible(note), style="dim")


def _label_widths(labels: list[int], figures: list[int]) -> list[int]:
    """Labels wrap, the longest first, so that no figure is squeezed out."""
    if sum(labels) + sum(figures) > out.width:
        labels = [min(width, WRAP_LABELS_AT) for width in labels]
    while sum(labels) + max(figures, default=0) > out.width and max(labels) > 3:
        labels[labels.index(max(labels))] -= 1
    return labels


def _text(cell: tables.Cell) -> Text:
    text = Text(visible(cell.text + cell.mark), style="bold" if cell.bold else "")
    return text.append(f"\n{cell.interval}", style="dim") if cell.interval else text


def _print_metrics(group: Group) -> None:
    """One row has room for all its metrics, one a line."""
    entry, rows = group.entries[0], []
    for column in group.columns:
        value = entry.estimates.get(column.field)
        cell = tables.number_cell(value, column.kind.digits)
        mean = cell.text + tables.STALE * entry.is_stale(column)
        rows.append([column.name, mean, cell.interval, str(value.n if value else "")])
    title = f"{entry.method} on {group.title}; samples per prompt: {entry.samples}"
    columns = tables.chosen(group)
    remarks = [*tables.conditions(group, columns), *tables.notes(group, columns, group.label)]
    if rows:
        header = ["Metric", "Mean", "95% interval", "n"]
        filled = [at for at in range(len(header)) if any(row[at] for row in rows)]  # one prompt gives no interval
        cells = [[tables.Cell(row[at]) for at in filled] for row in rows]
        print_table(tables.Table(title, [header[at] for at in filled], cells, notes=remarks))

"""A group's plots: bars as in the paper, and control against what it costs in fluency and in work.

Each is as wide as a paper's column, which also suits a phone.
"""

import io
import math
import textwrap
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib import rc_context, ticker
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from dabexp.console import visible
from dabexp.metrics.intervals import Estimate
from dabexp.metrics.kind import Kind
from dabexp.reports.comparison import Column, Entry, Group, bucketed
from dabexp.reports.labels import Place, label_points
from dabexp.reports.phrases import counted, listed
from dabexp.reports.styles import Style, styles_of
from dabexp.steps import Step

MOST_BARS = 36
COLUMN_INCHES = 3.25
PAGE_INCHES = 8.2  # the height that leaves room for a caption
_DPI = 200
_FAR = 4  # times the next value: a cost beyond that would squeeze the others into a corner
_STYLE = {
    "text.parse_math": False,
    "font.size": 7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "pdf.fonttype": 42,  # publishers refuse Type 3
}
Point = tuple[Entry, Estimate, Estimate]  # a row, across, and up
Captioned = tuple[Figure, str]


@dataclass(frozen=True)
class Plot:
    caption: str
    png: bytes
    pdf: bytes


def draw(group: Group) -> dict[str, Plot]:
    """By name. One row has nothing to be compared with."""
    with rc_context(_STYLE):  # type: ignore[arg-type]
        return {name: _saved(figure, caption, group.title) for name, (figure, caption) in figures(group).items()}


def beside_reported(group: Group, title: str, across: Column, up: Column, reported: Mapping[Entry, Place]) -> Plot:
    """Each row, joined to the place that someone else reported for its method."""
    points = [(entry, x, y) for entry in reported if (x := entry.known(across)) and (y := entry.known(up))]
    with rc_context(_STYLE):  # type: ignore[arg-type]
        figure, styles = _figure(3.0), styles_of(group.listings)
        axes, labels = figure.subplots(), []
        for point in points:
            entry, style = point[0], styles[point[0].method]
            _series(axes, [point], style, joined=False)
            axes.plot(*zip(_place(point), reported[entry], strict=True), ":", color=style.colour, linewidth=0.7)
            axes.plot(*reported[entry], **_marked(style), alpha=0.3)
            labels.append((_place(point), group.method_title(entry), style.colour))
        _log_axis(axes)
        axes.set(xlabel=_axis_title(across.kind), ylabel=_axis_title(up.kind))
        axes.set_title(_wrapped(title, 48), fontsize=7)
        _laid_out(figure)
        label_points(axes, [*map(_place, points), *reported.values()], labels)
        return _saved(figure, f"{title}. {up.kind.title} against {across.kind.title}, ours and as reported.", title)


def scores_by_step(steps: Sequence[Step], title: str) -> Plot:
    """A chain's score, with a ring around the step that it kept."""
    scores = {step.number: step.score for step in steps if step.score is not None}
    with rc_context(_STYLE):  # type: ignore[arg-type]
        figure = _figure(1.9)
        axes = figure.subplots()
        axes.plot(list(scores), list(scores.values()), color="#0072b2", linewidth=0.9, marker=".", markersize=4)
        for step in steps:
            if step.kept and step.score is not None:
                axes.plot(step.number, step.score, "o", color="#007a59", markersize=8, markerfacecolor="none")
        axes.set(xlabel="Step", ylabel=_axis_title(Kind("Constraint's score"), "\n"))
        axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
        axes.margins(y=0.1)
        return _saved(_laid_out(figure), "The score of each step. The ring marks the one that was kept.", title)


def figures(group: Group) -> dict[str, Captioned]:
    control, fluency, (unit, work) = group.control, group.fluency, group.work
    entries = [entry for entry in group.entries if entry.known(control)]
    if control is None or len(entries) < 2:
        return {}
    found = {"bars": _bars(group, entries, [*group.controls[: 1 + control.rated], *fluency])}
    for measure in ([column for column in fluency if column.kind.lower_is_better] or fluency)[:1]:
        across = {entry: entry.known(measure) for entry in entries}
        found["fluency"] = _against(group, control, measure.kind, across)
    across = {entry: Estimate(cost, None, None, 1, 0) if (cost := work(entry)) else None for entry in entries}
    found["cost"] = _against(group, control, Kind(f"{unit} for one text", lower_is_better=True), across)
    return {name: captioned for name, captioned in found.items() if captioned}


def _caption(group: Group, subject: str, drawn: Collection[Entry], unlabelled: int = 0) -> str:
    absent = [group.name(entry) for entry in group.entries if entry not in drawn]
    sentences = [
        f"{subject}. Thin lines are 95% intervals.",
        f"Not drawn, for lack of a figure: {listed(absent)}." * bool(absent),
        f"There is no room to label {counted(unlabelled, 'point')}." * bool(unlabelled),
    ]
    return " ".join(filter(None, sentences))


def _whiskers(values: list[Estimate]) -> list[list[float]]:
    """How far each interval reaches below and above its mean."""
    reaches = [
        [0 if end is None else abs(end - (value.mean or 0)) for end in (value.low, value.high)] for value in values
    ]
    return [[reach[side] for reach in reaches] for side in (0, 1)]


def _axis_title(kind: Kind, gap: str = " ") -> str:
    """In words: a figure in a paper has no key, and an arrow would take a second font."""
    return f"{_wrapped(kind.title, 24)}{gap}({'lower' if kind.lower_is_better else 'higher'} is better)"


def _wrapped(text: str, width: int) -> str:
    return textwrap.fill(visible(text), width, max_lines=2, placeholder="…")


def _marked(style: Style) -> dict[str, Any]:
    size = 7 if style.marker in ("*", "1", "+") else 4.5  # thin shapes look smaller
    return {"color": style.colour, "marker": style.marker, "markerfacecolor": style.fill, "markersize": size}


def _bars(group: Group, entries: list[Entry], columns: list[Column]) -> Captioned | None:
    if len(entries) > MOST_BARS:
        return None
    entries = sorted(entries, key=group.ranked.index)
    names, styles = [_wrapped(group.name(entry), 26) for entry in entries], styles_of(group.listings)
    height = 0.55 + len(entries) * (0.21 if any("\n" in name for name in names) else 0.105)  # of a pair of panels
    columns = columns[: 4 if 2 * height <= PAGE_INCHES else 2]
    tiers = math.ceil(len(columns) / 2)
    figure = _figure(tiers * height)
    for at, column in enumerate(columns):
        axes = figure.add_subplot(tiers, min(len(columns), 2), at + 1)
        known = {row: value for row, entry in enumerate(entries) if (value := entry.known(column))}
        means: list[Any] = [value.mean for value in known.values()]
        looks = [styles[entries[row].method] for row in known]
        axes.barh(
            list(known),
            means,
            height=0.72,
            xerr=_whiskers(list(known.values())),
            color=[look.fill for look in looks],
            edgecolor=[look.colour for look in looks],
            linewidth=0.6,
            error_kw={"linewidth": 0.6},
        )
        if means and min(means) > 0 and max(means) > 20 * min(means) and column.kind.lower_is_better:
            _log_axis(axes, most=3)
        else:
            axes.locator_params("x", nbins=3)
        axes.set_yticks(*((range(len(entries)), names) if at % 2 == 0 else ([], [])), fontsize=6, linespacing=1)
        axes.set(xlabel=_axis_title(column.kind, "\n"), ylim=(len(entries) - 0.4, -0.6))
        axes.tick_params(length=2)
    titles = listed(column.kind.title for column in columns)
    return _laid_out(figure), _caption(group, f"{titles}, for each row", entries)


def _against(group: Group, control: Column, cost: Kind, across: Mapping[Entry, Estimate | None]) -> Captioned | None:
    points = [(entry, x, y) for entry, x in across.items() if x and (y := entry.known(control))]
    if len(points) < 2:
        return None
    far = _far(points) if cost.fluency else []
    near = [point for point in points if point not in far]
    figure, styles = _figure(3.0), styles_of(group.listings)
    axes, labels, sweeps = figure.subplots(), [], {}
    for rows in bucketed(near, lambda point: group.method_title(point[0])).values():
        style, swept = styles[rows[0][0].method], _swept(group, rows)
        _series(axes, rows, style, joined=bool(swept))
        labels += [(_place(row), _point_name(group, row[0], swept), style.colour) for row in rows]
        if swept:
            sweeps[_wrapped(f"{group.method_title(rows[0][0])}, by {swept.removeprefix('method.')}", 24)] = axes.lines[
                -1
            ]
    if sweeps:
        figure.legend(sweeps.values(), sweeps.keys(), loc="outside lower center", ncols=2, fontsize=6, frameon=False)
    if all((x.mean or 0) > 0 for _, x, _ in near):
        means = [_place(point)[0] for point in near]
        axes.set_xlim(min(means) / 1.5, max(means) * 1.5)  # a wide interval must not set the scale either
        _log_axis(axes)
    axes.set(xlabel=_axis_title(cost), ylabel=_axis_title(control.kind))
    _laid_out(figure)
    labels.sort(key=lambda label: (not label[1][0].isalpha(), -label[0][1]))  # names get the room first, the best first
    unlabelled = label_points(axes, list(map(_place, near)), labels)
    caption = _caption(group, f"{control.kind.title} against {cost.title}", [point[0] for point in points], unlabelled)
    beyond = [f"{group.name(entry)}, at {x.mean:,.0f}" for entry, x, _ in far]
    return figure, caption + (f" Off the scale to the right: {'; '.join(beyond)}." if far else "")


def _far(points: list[Point]) -> list[Point]:
    """Those beyond a wide gap in the upper half of the values."""
    ordered = sorted(points, key=lambda point: _place(point)[0])
    for at in range(max(len(ordered) // 2 + 1, 2), len(ordered)):
        if _place(ordered[at])[0] > _FAR * _place(ordered[at - 1])[0] > 0:
            return ordered[at:]
    return []


def _place(point: Point) -> Place:
    return point[1].mean or 0, point[2].mean or 0


def _swept(group: Group, points: list[Point]) -> str | None:
    """The setting in which the rows differ, if it is one, and a number."""
    keys = [key for key in group.varying if len({repr(entry.flat.get(key)) for entry, _, _ in points}) > 1]
    numeric = len(keys) == 1 and all(type(entry.flat.get(keys[0])) in (int, float) for entry, _, _ in points)
    return keys[0] if numeric else None


def _point_name(group: Group, entry: Entry, swept: str | None) -> str:
    """A line has the setting's values along it, and the legend names it."""
    if swept:
        return str(entry.flat[swept])
    is_ablation = len(set(map(group.method_title, group.entries))) == 1  # so the method's name would only crowd it
    return _wrapped(", ".join(group.changes(entry)) * is_ablation or group.name(entry), 24)


def _series(axes: Axes, points: list[Point], style: Style, joined: bool) -> None:
    """Rows of one method. A line follows the values of a swept setting."""
    _, xs, ys = map(list, zip(*points, strict=True))
    means = [x.mean for x in xs], [y.mean for y in ys]
    axes.errorbar(*means, _whiskers(ys), _whiskers(xs), fmt="none", color=style.colour, elinewidth=0.5, alpha=0.35)
    axes.plot(*means, **_marked(style), linewidth=0.9, linestyle="-" if joined else "", label=points[0][0].method)


def _log_axis(axes: Axes, most: int = 7) -> None:
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    steps = (1,) if high / low > 10 ** (most / 3) else (1, 2, 5) if high / low > 5 else None
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=steps) if steps else ticker.MaxNLocator(most - 2))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_locator(ticker.NullLocator())


def _figure(height: float) -> Figure:
    figure = Figure(figsize=(COLUMN_INCHES, height), dpi=_DPI, layout="constrained")
    FigureCanvasAgg(figure)
    return figure


def _laid_out(figure: Figure) -> Figure:
    """Once, for the labels and for both formats."""
    engine: Any = figure.get_layout_engine()
    engine.execute(figure)
    figure.set_layout_engine(None)
    return figure


def _saved(figure: Figure, caption: str, title: str) -> Plot:
    """The PNG has a palette, which takes a third of the bytes. The PDF has no date, so that it repeats exactly."""
    canvas: Any = figure.canvas
    png, pdf = io.BytesIO(), io.BytesIO()
    canvas.draw()
    image = Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba()).convert("RGB")
    image.quantize(64, method=Image.Quantize.FASTOCTREE).save(png, "png", dpi=(_DPI, _DPI))
    metadata = {"Title": title, "CreationDate": None, "Creator": None, "Producer": None}
    figure.savefig(pdf, format="pdf", metadata=metadata)
    return Plot(caption, png.getvalue(), pdf.getvalue())

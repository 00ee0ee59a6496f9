"""A group's plots: bars as in the paper, and control against what it costs in fluency and in work."""

import io
import textwrap
from collections.abc import Callable
from functools import partial
from itertools import cycle

from matplotlib import colormaps, rc_context, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.typing import ColorType
from PIL import Image

from dabexp.console import visible
from dabexp.metrics.intervals import Estimate
from dabexp.report.comparison import Column, Entry, Group

MOST_BARS = 24
_STYLE = {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}
_MARKERS = "osD^v<>Ph*Xpd+x1"
Point = tuple[Entry, Estimate, Estimate]  # a row, across, and up


def draw(group: Group) -> dict[str, bytes]:
    """PNG images by name. One row has nothing to be compared with."""
    control, fluency = group.control, group.fluency
    entries = [entry for entry in group.entries if _known(entry, control)]
    if control is None or len(entries) < 2:
        return {}
    costs = [column for column in fluency if column.kind.lower_is_better] or fluency
    with rc_context(_STYLE):  # type: ignore[arg-type]
        figures = {
            "bars": _bars(group, entries, [control, *fluency]),
            "fluency": _against(group, entries, control, costs[0].kind.title, partial(_known, column=costs[0]))
            if fluency
            else None,
            "cost": _against(
                group, entries, control, f"{group.work[0]} per sample, forward and backward", partial(_work, group)
            ),
        }
        return {name: _png(figure) for name, figure in figures.items() if figure}


def _known(entry: Entry, column: Column | None) -> Estimate | None:
    value = entry.estimates.get(column.field) if column else None
    return value if value and value.mean is not None else None


def _work(group: Group, entry: Entry) -> Estimate | None:
    return Estimate(work, None, None, 1, 0) if (work := group.work[1](entry)) else None


def _whiskers(values: list[Estimate]) -> list[list[float]]:
    """How far each interval reaches below and above its mean."""
    return [
        [
            0 if end is None or value.mean is None else abs(end - value.mean)
            for value in values
            for end in [getattr(value, side)]
        ]
        for side in ("low", "high")
    ]


def _colour(group: Group, method: str) -> ColorType:
    own = {entry.method: entry.listing.get("colour") for entry in group.entries}
    others = sorted(name for name, colour in own.items() if not colour)
    return own[method] or colormaps["Dark2"]((others.index(method) + 2) % 8)


def _axis_title(column: Column) -> str:
    return f"{column.kind.title} ({'lower' if column.kind.lower_is_better else 'higher'} is better)"


def _caption(group: Group, entry: Entry) -> str:
    return textwrap.fill(visible(group.short_label(entry)), 40, max_lines=2)


def _bars(group: Group, entries: list[Entry], columns: list[Column]) -> Figure | None:
    if len(entries) > MOST_BARS:
        return None
    figure = _figure(group, max(9, 2.4 * len(columns) + 1), 1.3 + 0.32 * len(entries))
    panels = figure.subplots(1, len(columns), sharey=True, squeeze=False)[0]
    for axes, column in zip(panels, columns, strict=True):
        known = {row: value for row, entry in enumerate(entries) if (value := _known(entry, column))}
        colours = [_colour(group, entries[row].method) for row in known]
        values = list(known.values())
        axes.barh(list(known), [value.mean for value in values], xerr=_whiskers(values), color=colours, capsize=2)
        axes.set_xlabel(_axis_title(column))
    panels[0].set_yticks(range(len(entries)), [_caption(group, entry) for entry in entries])
    panels[0].invert_yaxis()
    return figure


def _against(
    group: Group, entries: list[Entry], control: Column, title: str, across: Callable[[Entry], Estimate | None]
) -> Figure | None:
    points = [(entry, x, y) for entry in entries if (x := across(entry)) and (y := _known(entry, control))]
    if len(points) < 2:
        return None
    figure = _figure(group, 7, 4.6)
    axes = figure.subplots()
    series = [_series(axes, group, *found) for found in zip(_split(group, points), cycle(_MARKERS))]
    _log_axis(axes)
    axes.set(xlabel=title, ylabel=_axis_title(control))
    axes.legend(*zip(*series, strict=True), frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


def _split(group: Group, points: list[Point]) -> list[list[Point]]:
    """A series for each method. Rows that no line can join get one each, while there are markers enough."""
    methods = dict.fromkeys(entry.method for entry, _, _ in points)
    whole = [[point for point in points if point[0].method == method] for method in methods]
    apart = [part for rows in whole for part in ([rows] if _swept(group, rows) else [[row] for row in rows])]
    return apart if len(apart) <= len(_MARKERS) else whole


def _swept(group: Group, points: list[Point]) -> str | None:
    """The setting in which the rows differ, if it is one, and a number."""
    keys = [key for key in group.varying if len({repr(entry.flat.get(key)) for entry, _, _ in points}) > 1]
    numeric = len(keys) == 1 and all(type(entry.flat.get(keys[0])) in (int, float) for entry, _, _ in points)
    return keys[0] if numeric else None


def _series(axes: Axes, group: Group, points: list[Point], marker: str) -> tuple[Line2D, str]:
    """Rows of one method, and their legend. A line follows the values of a swept setting."""
    entries, xs, ys = map(list, zip(*points, strict=True))
    method, colour, key = entries[0].method, _colour(group, entries[0].method), _swept(group, points)
    means = [x.mean for x in xs], [y.mean for y in ys]
    axes.errorbar(*means, _whiskers(ys), _whiskers(xs), fmt="none", color=colour, elinewidth=0.7, alpha=0.35)
    (line,) = axes.plot(*means, color=colour, marker=marker, markersize=5, linestyle="-" if key else "")
    if key is None:
        return line, _caption(group, entries[0]) if len(entries) == 1 else method
    for entry, *place in zip(entries, *means, strict=True):
        axes.annotate(str(entry.flat[key]), tuple(place), (4, -8), textcoords="offset points", color=colour, fontsize=7)
    return line, f"{method} ({key.removeprefix('method.')})"


def _log_axis(axes: Axes) -> None:
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    steps = (1,) if high / low > 1000 else (1, 2, 5) if high / low > 5 else None
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=steps) if steps else ticker.MaxNLocator(6))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_locator(ticker.NullLocator())


def _figure(group: Group, width: float, height: float) -> Figure:
    figure = Figure(figsize=(width, height), layout="constrained")
    figure.suptitle(textwrap.fill(group.title, int(13 * width), max_lines=2), fontsize=9)
    return figure


def _png(figure: Figure) -> bytes:
    """With a palette, which takes a third of the bytes."""
    full, small = io.BytesIO(), io.BytesIO()
    figure.savefig(full, format="png", dpi=130)
    Image.open(full).convert("RGB").quantize(method=Image.Quantize.FASTOCTREE).save(small, "png")
    return small.getvalue()

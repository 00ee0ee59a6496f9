"""Names a plot's points, with no label on another, on a marker or, where there is room, on a line."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.path import Path
from matplotlib.transforms import Bbox

Place = tuple[float, float]
_REACHES = (4, 10, 18, 28, 40, 55)  # from a point to its label's edge, in points
_ANGLES = np.radians([0, 315, 45, 180, 270, 90, 225, 135])  # the best first
_DIRECTIONS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1)
_MARKER_REACH = 3


def label_points(axes: Axes, points: Sequence[Place], labels: Sequence[tuple[Place, str, str]]) -> int:
    """Each label is a place, a text and a colour. The layout must be final. Returns how many fit nowhere."""
    left_out = 0
    scale, frame = axes.figure.dpi / 72, axes.get_window_extent()
    to_screen, to_data = axes.transData.transform, axes.transData.inverted().transform
    markers = [_box(to_screen(point), 2 * _MARKER_REACH * scale) for point in points]
    lines = [Path(to_screen(line.get_xydata())) for line in axes.lines if line.get_linestyle() != "None"]
    written: list[Bbox] = []
    for place, text, colour in labels:
        shade = [0.65 * part for part in to_rgb(colour)]  # small text needs more contrast than a marker
        label = axes.text(*place, text, color=shade, fontsize=6, ha="center", va="center", in_layout=False)
        centre, size = to_screen(place), np.array(label.get_window_extent().size)
        choices = [choice for choice in _choices(centre, size, scale) if _fits(choice[0], frame, [*markers, *written])]
        if not choices:
            label.remove()
            left_out += 1
            continue
        clear = (
            (box, leader)
            for box, leader in choices
            if not _crosses(lines, [box]) and not (leader and _crosses([leader], written))
        )
        box, leader = next(clear, choices[0])
        written.append(box.padded(scale))
        label.set_position(tuple(to_data(box.get_points().mean(0))))
        if leader:
            lines.append(leader)
            axes.plot(*to_data(leader.vertices).T, color=shade, linewidth=0.35, scalex=False, scaley=False)
    return left_out


def _choices(centre: np.ndarray, size: np.ndarray, scale: float) -> Iterator[tuple[Bbox, Path | None]]:
    """Places for a label, the nearest first. One that does not touch its point has a leader line."""
    for reach, way in product(_REACHES, _DIRECTIONS):
        box = _box(centre + way * reach * scale + way.round() * size / 2, size)
        yield box, Path([centre, centre.clip(box.min, box.max)]) if reach > _REACHES[0] else None


def _crosses(lines: Sequence[Path], boxes: Sequence[Bbox]) -> bool:
    return any(line.intersects_bbox(box, filled=False) for line, box in product(lines, boxes))


def _box(centre: np.ndarray, size: np.ndarray | float) -> Bbox:
    return Bbox([centre - size / 2, centre + size / 2])


def _fits(box: Bbox, frame: Bbox, taken: Sequence[Bbox]) -> bool:
    return frame.contains(box.x0, box.y0) and frame.contains(box.x1, box.y1) and not box.count_overlaps(taken)

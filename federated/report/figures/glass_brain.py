"""A set of edges on a glass brain. Dots show where all of them lie, and only the strongest are lines."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.transforms import Affine2D
from numpy.typing import NDArray

from federated.report.figures.outline import outline
from federated.report.figures.style import DARK, GREY, label, panel, styled
from federated.results.support import Missing, Regions

MOST_LINES = 12  # in one row; more would cross too often to be followed
KEY = (
    "A region's dot grows with its number of these edges, and the three regions with the most are numbered. "
    f"Only the {MOST_LINES} strongest edges of a row are drawn as lines."
)

_HUBS = 3
_WIDTH, _ACROSS = 6.0, 360  # inches, and the millimetres of brain in them
_BELOW, _ABOVE = -122, 104  # mm
_MIDDLE, _REACH = (0, -15, 10), (85, 100, 90)  # mm: a box a little larger than the brain
_VIEWS = (("x", [1, 2], (116, -2)), ("z", [0, 1], (280, 10)))  # the axis looked along, the plane, its origin
_SIDES = {"back": (20, -68), "front": (178, -68), "L": (222, 62), "R": (338, 62)}
_LARGEST_DOT = 170  # square points


class EdgeSet(NamedTuple):
    title: str
    colour: str
    ends: NDArray[np.integer]  # 2 × edges, the strongest first


@styled()
def glass_brain(regions: Regions, sets: Sequence[EdgeSet], foot: float = 0.0) -> Figure:
    """A row for each set, from the side and from above. `foot` is the inches to leave for a note."""
    if regions.centres is None:
        raise Missing("The edges cannot be placed in a brain, since the study's atlas has no centres.")
    if (np.abs(regions.centres - _MIDDLE) > _REACH).any():
        raise Missing(
            "The edges cannot be placed in a brain. Some of the atlas's centres lie far outside MNI space."
        )
    height = _WIDTH * (_ABOVE - _BELOW) / _ACROSS
    figure = Figure(figsize=(_WIDTH, foot + height * len(sets)))
    degrees = [np.bincount(edges.ends.ravel(), minlength=len(regions)) for edges in sets]
    per_edge = _LARGEST_DOT / max(int(np.max(degrees)), 6)  # one scale, so that rows can be compared
    for row, (edges, degree) in enumerate(zip(sets, degrees, strict=True)):
        bottom = foot + height * (len(sets) - 1 - row)
        axes = panel(figure, 0, bottom, _WIDTH, height, xlim=(0, _ACROSS), ylim=(_BELOW, _ABOVE))
        axes.set(autoscale_on=False)
        axes.set_axis_off()
        axes.text(6, _ABOVE - 6, edges.title, color=edges.colour, size=11, weight="bold", va="top")
        hubs = np.argsort(-degree, kind="stable")[: min(_HUBS, np.count_nonzero(degree > 1))]
        for direction, plane, origin in _VIEWS:
            _draw_outline(axes, direction, origin)
            _draw_edges(axes, regions.centres[:, plane] + origin, edges, per_edge * degree, hubs)
        for side, place in _SIDES.items():
            axes.text(*place, side, color=GREY, ha="center", size=10)
        for rank, hub in enumerate(hubs):
            name = "Region " * regions.names[hub].isdecimal() + label(regions.names[hub], 22)
            text = f"{rank + 1}. {name} {regions.centre(hub)}: {degree[hub]:,} edges"
            axes.text(6, -86 - 11 * rank, text, size=10)
    return figure


def _draw_outline(axes: Axes, direction: str, origin: tuple[int, int]) -> None:
    for path, colour, width in outline(direction):
        placed = path.transformed(Affine2D().translate(*origin))
        axes.add_artist(PathPatch(placed, fill=False, color=colour, linewidth=0.5 * width, alpha=0.35))


def _draw_edges(axes: Axes, points: np.ndarray, edges: EdgeSet, areas: np.ndarray, hubs: np.ndarray) -> None:
    lines = list(points[edges.ends[:, :MOST_LINES].T])
    axes.add_collection(LineCollection(lines, color=edges.colour, linewidth=1.4, zorder=3))
    (x, y), shown, ends = points.T, areas > 0, edges.ends[:, :MOST_LINES].ravel()
    sizes = (
        np.ceil(2 * np.sqrt(areas)) / 2
    )  # dots of one size share a shape in the file, which keeps it small
    for size in np.unique(sizes[shown]):
        own = sizes == size
        axes.plot(x[own], y[own], "o", color=edges.colour, alpha=0.45, markersize=size, markeredgewidth=0)
    axes.scatter(x[ends], y[ends], 9, edges.colour, linewidths=0, zorder=3)
    plate = {"boxstyle": "circle,pad=0.12", "facecolor": "white", "edgecolor": DARK, "linewidth": 0.6}
    for rank, hub in reversed(list(enumerate(hubs))):
        axes.text(x[hub], y[hub], str(rank + 1), size=9, ha="center", va="center", bbox=plate, zorder=4)

"""The selected edges in a glass brain, as in the paper's Figure 3."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch
from matplotlib.transforms import Affine2D
from numpy.typing import ArrayLike, NDArray

from federated.atlas.images import NO_NETWORK
from federated.report.figures.outline import outline
from federated.report.figures.style import (
    BLUE,
    DARK,
    GREY,
    RED,
    WIDTH,
    label,
    note_tangent,
    panel,
    room_for,
    styled,
    write,
)
from federated.report.wording import is_tangent
from federated.results.fields import Results
from federated.results.support import Missing, Regions, Support, edges_of, why_no_atlas

MOST_LINES = 200  # with more, the brain is a blot
_PAIRS = 4
_CROWDED = 200  # dots, which are then made smaller, or they would hide the lines
_SIZES = np.array([2.0, 3.2, 4.6, 6.2, 8.0])  # points; the first is of the regions with the fewest edges
_TWENTY = colormaps["tab20"](np.arange(20))
_COLOURS = np.vstack([_TWENTY[::2], _TWENTY[1::2]])
_ACROSS = 560  # mm of brain in the figure's width
_MIDDLE, _REACH = (0, -15, 10), (85, 100, 90)  # mm: a box a little larger than the brain
_PLANES = {"x": [1, 2], "y": [0, 2], "z": [0, 1]}


class _View(NamedTuple):
    direction: str
    origin: tuple[float, float]
    scale: float = 1.0

    def project(self, centres: np.ndarray) -> np.ndarray:
        return self.scale * centres[..., _PLANES[self.direction]] + self.origin


_WHOLE = (_View("x", (122, -8)), _View("y", (300, -8)), _View("z", (470, 16)))
_SIDES: dict[float, str] = {20: "back", 190: "front", 236: "L", 364: "R", 405: "L", 535: "R"}


@styled()
def plot_brain(results: Results, weights: ArrayLike | None = None) -> Figure:
    """Above, the largest edges from three sides. Below, the pairs of networks that are richest in edges.

    `weights`, such as an estimator's `coef_`, gives sizes and signs where the results have none.
    """
    support, regions = edges_of(results, weights)
    if regions.centres is None:
        raise Missing(f"The edges cannot be placed in a brain. {why_no_atlas(results)}")
    if (np.abs(regions.centres - _MIDDLE) > _REACH).any():
        raise Missing(
            "The edges cannot be placed in a brain. Some of the atlas's centres lie far outside MNI space."
        )
    groups, group_of = regions.groups()
    ranking, pairs = support.ranking(), _richest_pairs(support, group_of)
    names = [label(_spelt_out(name), 20) for name in groups]
    key_rows = -(-len(names) // int(WIDTH / (0.25 + room_for(names))))
    foot = 0.19 * key_rows + 0.15 + 0.25 * is_tangent(results)
    top, bottom = 98, -268 if pairs else -98
    height = WIDTH * (top - bottom) / _ACROSS
    figure = Figure(figsize=(WIDTH, foot + height + 0.3))
    axes = panel(figure, 0, foot, WIDTH, height, xlim=(0, _ACROSS), ylim=(bottom, top), autoscale_on=False)
    axes.set_axis_off()
    _draw(axes, _WHOLE, support, regions, ranking[: MOST_LINES * support.is_telling], support.degrees())
    for x, side in _SIDES.items():
        axes.text(x, -75, side, color=GREY, ha="center", size=8.5)
    ends = np.sort(group_of[support.ends[:, ranking]], axis=0)
    kind = "of the largest" if support.part_of else "selected"
    for place, (first, second) in enumerate(pairs):
        edges = ranking[(ends[0] == first) & (ends[1] == second)]
        x = _ACROSS * (place + (1 + _PAIRS - len(pairs)) / 2) / _PAIRS
        degrees = np.bincount(support.ends[:, edges].ravel(), minlength=len(regions))
        _draw(
            axes, [_View("z", (x, -188), 0.7)], support, regions, edges[:MOST_LINES], degrees, (first, second)
        )
        title = f"{names[first]} with\n{'itself' if first == second else names[second]}"
        drawn = f", {MOST_LINES} drawn" * (len(edges) > MOST_LINES)
        axes.text(x, -132, f"{title}\n{len(edges):,} {kind}{drawn}", ha="center", size=8.5)
    heading = "Every edge is selected, so none is drawn" if len(support) else "No edge is selected"
    if support.is_telling:
        heading = f"Showing {support.which(MOST_LINES)}"
        heading += ". Red speaks for a case, and blue for a control" * (support.signs is not None)
    write(figure, 0.15, foot + height + 0.08, heading, size=10)
    dots = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in _COLOURS[: len(groups)]]
    axes.legend(
        dots,
        names,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        ncols=-(-len(names) // key_rows),
        columnspacing=1,
        handletextpad=0.1,
        borderaxespad=0,
    )
    if is_tangent(results):
        note_tangent(figure)
    return figure


def _spelt_out(network: str) -> str:
    return "unassigned" if network == NO_NETWORK else f"network {network}" if network.isdecimal() else network


def _richest_pairs(support: Support, group_of: NDArray[np.intp]) -> list[tuple[int, int]]:
    """Those most above an even share. By count and not by share, in which small pairs would win by luck."""
    chosen, possible = support.blocks(group_of)
    expected = possible * len(support) / support.n_features
    excess = np.triu((chosen - expected) / np.sqrt(expected + 1))
    best = np.argsort(-excess, axis=None, kind="stable")[:_PAIRS]
    return [divmod(int(index), len(excess)) for index in best if excess.flat[index] > 1e-9]


def _draw(
    axes: Axes,
    views: Sequence[_View],
    support: Support,
    regions: Regions,
    edges: NDArray[np.intp],
    degrees: NDArray[np.intp],
    only: tuple[int, int] | None = None,
) -> None:
    """Marks that look alike are one artist, which is many times quicker than one each."""
    assert regions.centres is not None
    for view in views:
        placed = Affine2D().scale(view.scale).translate(*view.origin)
        for path, colour, width in outline(view.direction):
            line = PathPatch(
                path.transformed(placed), fill=False, color=colour, linewidth=0.5 * width, alpha=0.5
            )
            axes.add_artist(line)
    points = np.stack([view.project(regions.centres) for view in views], axis=1)  # regions × views × 2
    a, b = support.ends[:, edges]
    lines = np.stack([points[a], points[b], np.full_like(points[a], np.nan)], axis=2)
    signs = np.zeros_like(edges) if support.signs is None else support.signs[edges]
    inks = np.array([BLUE, DARK, RED])[signs + 1]
    alpha = float(np.clip(5 / np.sqrt(len(edges) + 1), 0.4 if support.signs is None else 0.7, 0.85))
    for ink in np.unique(inks):
        axes.plot(*lines[inks == ink].reshape(-1, 2).T, color=ink, linewidth=0.6, alpha=alpha)
    group_of = regions.groups()[1]
    above, steps = degrees - degrees.min(), len(_SIZES) - 1
    levels = np.ceil(steps * above / max(above.max(), steps)).astype(int) if above.any() else above + 2
    for level, group in sorted(set(zip(levels.tolist(), group_of.tolist(), strict=True))):
        if only is None or group in only:
            dots = points[(levels == level) & (group_of == group)].reshape(-1, 2).T
            size = _SIZES[level] * (0.7 if only or np.count_nonzero(levels) > _CROWDED else 1)
            axes.plot(
                *dots,
                "o",
                color=_COLOURS[group],
                markersize=size + 0.4,
                markeredgecolor="white",
                markeredgewidth=0.4,
            )

"""The support matrix, grouped by network, as in the paper's Figure 3."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from numpy.typing import ArrayLike, NDArray

from federated.report.figures.style import (
    BLUE,
    DARK,
    GREY,
    PALE,
    RED,
    WIDTH,
    label,
    note_tangent,
    panel,
    room_for,
    styled,
    write,
)
from federated.report.wording import is_tangent, percent
from federated.results.fields import ByNetwork, Results
from federated.results.support import Regions, Support, by_network, edges_of

_MOST_PIXELS = 350  # along a side; with more regions, a pixel is the mean of several edges
_FAINTEST = 0.25  # an edge that only the final model selects
_SHADES = LinearSegmentedColormap.from_list("shades", ["white", "#5b93cf", "#0d3566"])
_SIGNS = LinearSegmentedColormap.from_list("signs", [BLUE, "white", RED])


def plot_support(results: Results, weights: ArrayLike | None = None) -> Figure:
    """The selected edges, and the share that is selected of each pair of networks.

    `weights`, such as an estimator's `coef_`, colours the edges by their mean over sites.
    """
    return support_figure(*edges_of(results, weights), is_tangent(results))


@styled()
def support_figure(support: Support, regions: Regions, tangent: bool = False) -> Figure:
    groups, group_of = regions.groups()
    names, is_grouped = [label(name, 20) for name in groups], len(groups) > 1
    left = room_for(names) if is_grouped else 0.3
    side = min(4.2, (WIDTH - left - 0.45) / 2)
    foot = 0.25 * tangent + 0.3
    bottom = foot + (0.3 if _fit_upright(names) or not is_grouped else 0.66 * left)
    figure = Figure(figsize=(WIDTH if is_grouped else 6, bottom + side + 0.35))
    matrix = panel(figure, left, bottom, side, side, title=_title(support))
    draw_matrix(matrix, support, group_of)
    if is_grouped:
        sizes = np.bincount(group_of)
        title = "Share among the largest, by pair" if support.part_of else "Share selected, by pair"
        shares = panel(figure, left + side + 0.35, bottom, side, side, title=title)
        _draw_shares(shares, *support.blocks(group_of))
        middles = _spread((np.cumsum(sizes) - sizes / 2) / len(regions), 0.17 / side)
        _name_rows(matrix, names, middles)
        _name_columns(matrix, names, middles)
        _name_columns(shares, names, (np.arange(len(names)) + 0.5) / len(names))
    write(figure, 0.15, foot - 0.2, _key(support), color=GREY, size=8.5)
    if tangent:
        note_tangent(figure)
    return figure


@styled()
def plot_networks(results: Results) -> Figure:
    """The share that is selected of each pair of networks, which is all that shareable results tell."""
    found = by_network(results)
    names = [label(name, 20) for name in found["names"]]
    left, side = room_for(names), min(5.0, 1.6 + 0.3 * len(names))
    bottom = 0.25 * is_tangent(results) + 0.1 + (0.3 if _fit_upright(names) else 0.66 * left)
    figure = Figure(figsize=(max(left + side + 0.6, 6.0), bottom + side + 0.35))
    title = f"Share among the {found['n_largest']:,} largest" if found["largest"] else "Share selected"
    axes = panel(figure, (figure.get_figwidth() + left - side - 0.3) / 2, bottom, side, side, title=title)
    draw_networks(axes, found)
    middles = (np.arange(len(names)) + 0.5) / len(names)
    _name_rows(axes, names, middles)
    _name_columns(axes, names, middles)
    if is_tangent(results):
        note_tangent(figure)
    return figure


def draw_networks(axes: Axes, found: ByNetwork, has_numbers: bool = True) -> None:
    chosen = np.array(found["largest"] or found["selected"], dtype=float)
    _draw_shares(axes, np.nan_to_num(chosen), np.where(np.isnan(chosen), 0, found["edges"]), has_numbers)


def draw_matrix(
    axes: Axes, support: Support, group_of: NDArray[np.intp], most: int = _MOST_PIXELS
) -> AxesImage:
    count = len(group_of)
    per_pixel = -(-count // most)
    pixels = -(-count // per_pixel)
    place = np.argsort(np.argsort(group_of, kind="stable")) // per_pixel
    rows, columns = place[support.ends]
    half = np.bincount(rows * pixels + columns, _shades(support), pixels**2).reshape(pixels, pixels)
    values, reach = half + half.T, pixels * per_pixel
    values = values / max(np.abs(values).max(), 1e-300) if per_pixel > 1 else values
    colours, least = (_SHADES, 0) if support.weights is None else (_SIGNS, -1)
    image = axes.imshow(
        values, colours, vmin=least, vmax=1, extent=(0, reach, reach, 0), interpolation="none"
    )
    borders = np.cumsum(np.bincount(group_of))[:-1]
    axes.hlines(borders, 0, count, color=GREY, linewidth=0.5)
    axes.vlines(borders, 0, count, color=GREY, linewidth=0.5)
    _frame(axes, 0, count)
    return image


def _shades(support: Support) -> np.ndarray:
    if support.weights is not None:
        return support.weights / max(
            np.quantile(np.abs(support.weights), 0.95) if len(support) else 0, 1e-300
        )
    for count, total in support.counts.values():
        return _FAINTEST + (1 - _FAINTEST) * count / total
    return np.ones(len(support))


def _draw_shares(axes: Axes, chosen: np.ndarray, possible: np.ndarray, has_numbers: bool = True) -> None:
    shares = chosen / np.maximum(possible, 1)
    even = np.tril(chosen).sum() / max(np.tril(possible).sum(), 1)
    most = max(shares.max(), min(1, 3 * even)) or 1  # an even share looks even
    colours = _SHADES.with_extremes(bad=PALE)
    axes.imshow(np.ma.masked_where(possible == 0, shares), colours, vmin=0, vmax=most, interpolation="none")
    size = min(8.5, 78 / len(shares))
    for row, column in np.argwhere(np.tril(possible > 0)) if has_numbers and len(shares) <= 14 else ():
        colour = "white" if shares[row, column] > 0.5 * most else DARK
        axes.text(
            column, row, percent(shares[row, column]), color=colour, size=size, ha="center", va="center"
        )
    if has_numbers and len(shares) > 14:
        axes.set_title(f"{axes.get_title(loc='left')}: 0 to {percent(shares.max())}")
    _frame(axes, -0.5, len(shares) - 0.5)


def _frame(axes: Axes, start: float, end: float) -> None:
    axes.set(xlim=(start, end), ylim=(end, start), xticks=[], yticks=[])
    axes.spines[:].set_visible(True)


def name_networks(axes: Axes, names: list[str], middles: np.ndarray, side: float, size: float) -> None:
    """On the left of a matrix of `side` inches, and below it."""
    middles = _spread(middles, 0.02 * size / side)
    _name_rows(axes, names, middles, size)
    _name_columns(axes, names, middles, size)


def _fit_upright(names: list[str]) -> bool:
    return max(map(len, names)) <= 4 and len(names) <= 10


def _name_rows(axes: Axes, names: list[str], middles: np.ndarray, size: float = 8.5) -> None:
    for name, middle in zip(names, middles, strict=True):
        axes.text(-0.02, 1 - middle, name, ha="right", va="center", size=size, transform=axes.transAxes)


def _name_columns(axes: Axes, names: list[str], middles: np.ndarray, size: float = 8.5) -> None:
    turn = (
        {"ha": "center"}
        if _fit_upright(names)
        else {"ha": "right", "rotation": 50, "rotation_mode": "anchor"}
    )
    for name, middle in zip(names, middles, strict=True):
        axes.text(middle, -0.02, name, turn, va="top", size=size, transform=axes.transAxes)


def _spread(places: np.ndarray, gap: float) -> np.ndarray:
    """Near to `places`, which rise from 0 to 1, but `gap` apart: small networks' names would overlap."""
    steps = min(gap, 1 / len(places)) * np.arange(len(places))
    upwards = np.maximum.accumulate(places - steps)
    downwards = np.minimum.accumulate((places - steps)[::-1])[::-1]
    return ((upwards + downwards) / 2).clip(0, 1 - steps[-1]) + steps


def _title(support: Support) -> str:
    if support.part_of:
        return f"The largest {len(support):,} of {support.part_of:,} selected"
    return f"{len(support):,} of {support.n_features:,} edges selected"


def _key(support: Support) -> str:
    if not len(support):
        return "No edge is selected."
    if not support.is_telling:
        return "Every edge is selected."
    if support.weights is not None:
        return "Red is positive, and blue is negative."
    if support.counts and np.ptp(_shades(support)):
        return f"In the matrix, darker edges are selected in more {next(iter(support.counts))}."
    return f"Each dark point is {'one of the largest edges' if support.part_of else 'a selected edge'}."

"""The figures of the restricted page. They are narrow, so that a phone can show them."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from federated.analyses.statistics.findings import Findings
from federated.analyses.statistics.regression import critical_t
from federated.analyses.statistics.results import StudyResult
from federated.analyses.statistics.wording import directions, effect_name
from federated.features.edges import edge_ends
from federated.report.figures.glass_brain import EdgeSet, glass_brain
from federated.report.figures.matrix import name_networks
from federated.report.figures.style import BLUE, DARK, GREY, PALE, RED, label, panel, room_for, styled, write
from federated.report.wording import counted
from federated.results.support import Missing
from federated.validation.intervals import Z

MOST_ROWS = 25
_WIDTH, _ROW, _TEXT = 6.0, 0.21, 10  # inches, inches and points
_MOST_PIXELS = 500  # along a side; with more regions, a pixel is the mean of several edges
_TITLE = 26  # characters
_SIGNS = LinearSegmentedColormap.from_list("signs", [BLUE, "white", RED]).with_extremes(bad=PALE)


def _findings(result: StudyResult) -> Findings:
    assert result.findings
    return result.findings


@styled()
def plot_effects(result: StudyResult) -> Figure:
    """Every edge's effect below the diagonal, and the significant ones above it."""
    found, regions = _findings(result), result.regions
    assert regions
    names, network_of = regions.groups()
    per_pixel = -(-len(regions) // _MOST_PIXELS)
    pixels, (known,) = -(-len(regions) // per_pixel), np.nonzero(~np.isnan(found.effect))
    place = np.argsort(np.argsort(network_of, kind="stable")) // per_pixel
    column, row = np.sort(place[edge_ends(known)], axis=0)
    counts, every, significant = (
        np.bincount(row * pixels + column, weights, pixels**2).reshape(pixels, pixels)
        for weights in (None, found.effect[known], (found.effect * found.passes)[known])
    )
    values = (every + np.tril(significant, -1).T) / np.where(
        counts + counts.T, np.maximum(counts, counts.T), np.nan
    )
    sizes = np.bincount(network_of)
    figure, axes = _matrix(result, values, names, (np.cumsum(sizes) - sizes / 2) / len(regions), 0.995)
    borders = np.cumsum(sizes)[:-1] / per_pixel - 0.5
    for draw in (axes.hlines, axes.vlines):
        draw(borders, -0.5, pixels - 0.5, color=GREY, linewidth=0.5)
    return figure


@styled()
def plot_network_effects(result: StudyResult) -> Figure:
    found, regions = _findings(result), result.regions
    assert regions and found.networks
    names = regions.groups()[0]
    rows, columns = np.array([[names.index(name) for name in pair] for pair in found.network_pairs]).T
    values = np.full((len(names), len(names)), np.nan)
    values[rows, columns] = values[columns, rows] = found.networks.effect
    figure, axes = _matrix(result, values, names, (np.arange(len(names)) + 0.5) / len(names), 1)
    marked, size = found.networks.passes, min(7, 70 / len(names))
    places = np.append(rows[marked], columns[marked]), np.append(columns[marked], rows[marked])
    axes.plot(*places, "o", color=DARK, markeredgecolor="white", markersize=size)
    return figure


def _matrix(
    result: StudyResult, values: np.ndarray, networks: Sequence[str], middles: np.ndarray, quantile: float
) -> tuple[Figure, Axes]:
    names = [label(name, 18) for name in networks] if len(networks) > 1 else []
    left = 1.1 * room_for(names) if names else 0.3
    side, bottom = _WIDTH - left - 0.2, 0.75 * left + 0.1
    figure = Figure(figsize=(_WIDTH, bottom + side + 0.85))
    axes = panel(figure, left, bottom, side, side)
    reach = np.nanquantile(np.abs(np.append(values, 0)), quantile) or 1
    image = axes.imshow(values, _SIGNS, vmin=-reach, vmax=reach, interpolation="none")
    axes.set(xticks=[], yticks=[], autoscale_on=False)
    axes.spines[:].set_visible(True)
    if names:
        name_networks(axes, names, middles, side, _TEXT)
    key = panel(figure, left, bottom + side + 0.35, side, 0.12)
    figure.colorbar(image, key, orientation="horizontal", ticks=MaxNLocator(5, symmetric=True))
    key.tick_params(labelsize=_TEXT)
    for text, at, align in zip(directions(result.summary), (0, 1), ("left", "right"), strict=True):
        key.text(at, 1.5, text.split()[0], ha=align, size=_TEXT, transform=key.transAxes)
    key.text(0.5, 1.5, effect_name(result.summary), ha="center", size=_TEXT, transform=key.transAxes)
    return figure, axes


def plot_significant(result: StudyResult) -> Figure:
    found, ranking = _findings(result), _findings(result).ranking()
    assert result.regions
    edges = ranking[found.passes[ranking]]
    if not len(edges):
        raise Missing("No edge is significant, so none is drawn on a brain.")
    parts = zip(
        directions(result.summary), (BLUE, RED), (found.t[edges] < 0, found.t[edges] > 0), strict=True
    )
    sets = [
        EdgeSet(f"{title}: {counted(int(own.sum()), 'edge')}", colour, edge_ends(edges[own]))
        for title, colour, own in parts
        if own.any()
    ]
    return glass_brain(result.regions, sets)


@styled()
def plot_strongest(result: StudyResult) -> Figure:
    """For features that are not edges."""
    found = _findings(result)
    shown = found.ranking()[:MOST_ROWS]
    names = [label(result.names(column)[0][0], 30) for column in shown]
    left, height = room_for(names), _ROW * len(shown)
    figure = Figure(figsize=(_WIDTH, height + 0.7))
    axes = panel(figure, left, 0.55, _WIDTH - left - 0.2, height)
    colours = np.where(found.passes[shown], np.where(found.t[shown] > 0, RED, BLUE), GREY)
    _intervals(axes, found.effect[shown], found.effect_low[shown], found.effect_high[shown], colours.tolist())
    _name_rows(axes, names)
    axes.set_xlabel(effect_name(result.summary), size=_TEXT)
    return figure


@styled()
def plot_forest(result: StudyResult) -> Figure:
    found = _findings(result)
    sites, spread = found.site_estimates, found.heterogeneity
    if not sites:
        raise Missing("No site released its own estimates, so there is no forest plot.")
    names = [*(label(name, 14) for name in sites), "All subjects", "Random effects"]
    plotted = found.plotted[: 4 if len(sites) <= 30 else 2]
    left, height, rows = room_for(names), _ROW * len(names), -(-len(plotted) // 2)
    width = (_WIDTH - left) / 2
    figure = Figure(figsize=(_WIDTH, rows * (height + 1.05)))
    for place, column in enumerate(plotted):
        at = left + width * (place % 2), (rows - 1 - place // 2) * (height + 1.05) + 0.35
        axes = panel(figure, *at, width - 0.25, height)
        own = np.array([(each.estimate[place], Z * each.standard_error[place]) for each in sites.values()])
        pooled = found.estimate[column], critical_t(found.df[[column]])[0] * found.standard_error[column]
        random = spread.estimate[column], Z * spread.standard_error[column]
        middles, reaches = np.vstack([own, pooled, random]).T
        ink = RED if pooled[0] > 0 else BLUE
        _intervals(axes, middles, middles - reaches, middles + reaches, [DARK] * len(sites) + [ink] * 2)
        axes.axhline(len(sites) - 0.5, color=PALE, linewidth=0.8)
        i2 = "" if np.isnan(spread.Q[column]) else f"I² = {spread.I2[column]:.0%}"
        title = "\n".join([*(_title(*each) for each in result.names(column)), i2])
        write(figure, at[0], at[1] + height + 0.05, title, size=_TEXT, va="bottom")
        _name_rows(axes, names if place % 2 == 0 else [])
    return figure


def _title(name: str, centre: str) -> str:
    return f"{name} {centre}" if len(name + centre) < _TITLE else label(name, _TITLE)


def _intervals(
    axes: Axes, middles: np.ndarray, low: np.ndarray, high: np.ndarray, colours: list[str]
) -> None:
    rows = np.arange(len(middles))
    axes.axvline(0, color=GREY, linewidth=0.8)
    known = ~np.isnan(middles)
    inks = np.array(colours)[known].tolist()
    axes.hlines(rows[known], low[known], high[known], inks, linewidth=1.3)
    axes.scatter(middles[known], rows[known], 18, inks, zorder=3)
    axes.set(ylim=(len(rows) - 0.5, -0.5), yticks=[])
    axes.xaxis.set_major_locator(MaxNLocator(3))
    axes.tick_params(labelsize=_TEXT)
    axes.spines["left"].set_visible(False)


def _name_rows(axes: Axes, names: Sequence[str]) -> None:
    for row, name in enumerate(names):
        axes.text(-0.03, row, name, ha="right", va="center", size=_TEXT, transform=axes.get_yaxis_transform())

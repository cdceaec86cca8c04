"""The grid of hyperparameters, as maps of the score and of the share of weights that are not zero."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import CenteredNorm, Colormap, LinearSegmentedColormap, Normalize, PowerNorm
from matplotlib.figure import Figure

from federated.outcomes import outcome_of
from federated.report.figures.style import DARK, ORANGE, WIDTH, panel, styled, write
from federated.report.verdict import assessments
from federated.report.wording import amount, hyperparameter, percent
from federated.results.fields import (
    Results,
    SearchSummary,
)
from federated.results.support import Missing

_GREYS = LinearSegmentedColormap.from_list("greys", ["#f7f8fa", "#5b6572"])
_MOST_MUS = 3
_NARROWEST = 0.3  # inches, of a cell that holds its number
_LEAST_REACH = 0.15  # of the colours about the baseline, so that noise does not look like a finding


class _Measure(NamedTuple):
    title: str
    key: str
    colours: str | Colormap
    norm: Normalize
    text: Callable[[float], str]


@styled()
def plot_search(results: Results) -> Figure:
    """λ across and γ up, with the chosen point outlined. A shared model has a column for each μ."""
    search = results["search"] or {}
    if len(cells := search.get("cells", [])) < 2:
        raise Missing("There was no grid of hyperparameters to search.")
    best = cells[search["best_cell"]]
    lams, gammas, all_mus = (sorted({cell.get(key, 0) for cell in cells}) for key in ("lam", "gamma", "mu"))
    first = max(0, min(all_mus.index(best.get("mu", 0)) - 1, len(all_mus) - _MOST_MUS))
    mus = all_mus[first : first + _MOST_MUS]
    columns, rows = (len(mus), 2) if len(mus) > 1 else (2, 1)
    margin = 0.45 + 0.075 * max(map(len, _written(gammas)))
    width = min((WIDTH - 0.1) / columns - margin, max(2.4, 0.8 * len(lams)))
    has_numbers = width / len(lams) >= _NARROWEST and len(gammas) <= 14
    width -= 0 if has_numbers else 0.7  # for a colour bar
    height, across = min(3.2, 0.15 + 0.36 * len(gammas)), width + margin + (0 if has_numbers else 0.7)
    foot = 0.25 * (len(mus) < len(all_mus))
    figure = Figure(figsize=(columns * across + 0.1, rows * (height + 0.9) + foot))
    for index, (measure, mu) in enumerate((m, mu) for m in _measures(results, search) for mu in mus):
        row, column = divmod(index, columns)
        left, bottom = margin + column * across, foot + 0.52 + (rows - 1 - row) * (height + 0.9)
        axes = panel(figure, left, bottom, width, height, xlabel="λ (larger selects fewer)", frame_on=False)
        axes.set_ylabel("γ", rotation=0, labelpad=8, va="center")
        axes.set_title(
            measure.title + f", μ = {hyperparameter(mu)}" * any(all_mus), size=10 if columns < 3 else 8.5
        )
        values = np.full((len(gammas), len(lams)), np.nan)
        for cell in (cell for cell in cells if cell.get("mu", 0) == mu):
            values[gammas.index(cell["gamma"]), lams.index(cell["lam"])] = cell[measure.key]
        mesh = _map(axes, values, measure, lams, gammas, width)
        if has_numbers:
            _write_numbers(axes, values, measure, mesh, 8.5 if width / len(lams) > 0.45 else 6.5)
        else:
            figure.colorbar(mesh, panel(figure, left + width + 0.1, bottom, 0.12, height))
        if mu == best.get("mu", 0):
            x, y = lams.index(best["lam"]), gammas.index(best["gamma"])
            corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) + np.array([x, y]) - 0.5
            axes.fill(*corners.T, fill=False, edgecolor=ORANGE, linewidth=2.2, clip_on=False)
    if foot:
        write(
            figure, margin, 0.06, f"Of {len(all_mus)} values of μ, these are the nearest to the chosen one."
        )
    return figure


def _measures(results: Results, search: SearchSummary) -> list[_Measure]:
    outcome, scored = outcome_of(results), assessments(results)[0]
    score = outcome.score_for(search["criterion"])
    baseline = (scored.guessed or 0) if score == outcome.scores[1] else outcome.chance
    scores = np.array([cell[score.key] for cell in search["cells"]], dtype=float)
    least = _LEAST_REACH * (baseline if score.is_error else 1)
    # A very poor model must not take the colour from the others.
    reach = np.nanmax(np.minimum(np.abs(scores - baseline), baseline if score.is_error else 1), initial=least)
    colours, text = (
        ("RdBu_r", amount) if score.is_error else ("RdBu", lambda value: f"{value:.3f}".lstrip("0"))
    )
    return [
        _Measure(score.heading, score.key, colours, CenteredNorm(baseline, 1.2 * reach), text),
        _Measure("Non-zero weights", "sparsity", _GREYS, PowerNorm(0.5, 0, 1), percent),
    ]


def _map(
    axes: Axes, values: np.ndarray, measure: _Measure, lams: list[float], gammas: list[float], width: float
) -> QuadMesh:
    borders = (np.arange(size + 1) - 0.5 for size in values.shape[::-1])
    mesh = axes.pcolormesh(
        *borders, values, cmap=measure.colours, norm=measure.norm, rasterized=values.size > 200
    )
    widest = 0.06 + 0.068 * max(map(len, _written(lams)))
    for axis, tried, room in ((axes.xaxis, lams, max(1, int(width / widest))), (axes.yaxis, gammas, 14)):
        step = -(-len(tried) // room)
        axis.set_ticks(range(0, len(tried), step), _written(tried)[::step])
    axes.tick_params(length=0)
    axes.autoscale(False)
    return mesh


def _written(values: list[float]) -> list[str]:
    """All as powers of two, or none."""
    powers = [hyperparameter(value) for value in values]
    return [f"{value:.3g}" for value in values] if any("." in text for text in powers) else powers


def _write_numbers(axes: Axes, values: np.ndarray, measure: _Measure, mesh: QuadMesh, size: float) -> None:
    is_dark = mesh.to_rgba(values)[..., :3].mean(axis=-1) < 0.55
    for y, x in np.argwhere(~np.isnan(values)):
        colour = "white" if is_dark[y, x] else DARK
        axes.text(x, y, measure.text(values[y, x]), color=colour, size=size, ha="center", va="center")

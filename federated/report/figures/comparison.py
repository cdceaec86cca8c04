"""The models of a comparison side by side. Each function takes the content of comparison.json."""

from itertools import cycle

from matplotlib.figure import Figure

from federated.analyses.linear.objective.couplings import COUPLINGS
from federated.analyses.linear.objective.penalties import PENALTIES
from federated.report.comparison.table import labelled, outcome_compared, rows
from federated.report.figures.matrix import draw_matrix, draw_networks
from federated.report.figures.roc import NO_ROC, points, roc_panels
from federated.report.figures.scores import Interval, plot_intervals
from federated.report.figures.style import BLUE, DARK, ORANGE, RED, WIDTH, note_tangent, panel, styled
from federated.report.wording import is_tangent, percent
from federated.results.fields import PARTS, Comparison, n_selected, scored_parts
from federated.results.support import Missing, by_network, edges_of

_DASHES = dict(
    zip(COUPLINGS, cycle(["-", (0, (1, 1.2)), (0, (4, 1.5)), (0, (6, 1.5, 1, 1.5))]), strict=False)
)
_COLOURS = dict(zip(PENALTIES, cycle([BLUE, "#2a9d8f", RED, ORANGE]), strict=False))
_ACROSS = 4  # matrices: one coupling's penalties


@styled()
def plot_models(comparison: Comparison) -> Figure:
    """Each model's headline in cross-validation or, with no folds, on the held-out set."""
    intervals = []
    for row in rows(comparison):
        scores = row.cross_validation or row.held_out
        if scores and scores.headline["value"] is not None and scores.headline["low"] is not None:
            intervals.append(Interval(row.label, scores.headline, ORANGE if row.is_baseline else BLUE))
    return plot_intervals(intervals, outcome_compared(comparison))


@styled()
def plot_models_roc(comparison: Comparison) -> Figure:
    """Within-site ROC curves. A colour is a penalty, and a kind of line is a coupling."""
    models = labelled(comparison)
    first = next(iter(models.values()))
    parts = [
        part
        for part, scores in scored_parts(first).items()
        if part != "leave_site_out" and scores.get("within_site_roc")
    ]
    if not parts:
        raise Missing(NO_ROC)
    figure, panels = roc_panels(len(parts), 3.8 if len(parts) == 1 else 2.95, beside=1.7)
    for axes, part in zip(panels, parts, strict=True):
        axes.set_title(PARTS[part].capitalize())
        for name, results in models.items():
            colour = _COLOURS.get(results["model"].get("penalty", ""), DARK)
            dashes = _DASHES.get(results["model"].get("coupling", ""), "-")
            curve = points(scored_parts(results)[part]["within_site_roc"] or [])
            axes.plot(*curve.T, color=colour, linestyle=dashes, linewidth=1.2, label=name)
    panels[-1].legend(loc="upper left", bbox_to_anchor=(1.03, 1), handlelength=2.6, borderaxespad=0)
    return figure


@styled()
def plot_models_support(comparison: Comparison) -> Figure:
    """A support matrix for each model that selects: of edges or, from shareable results, of networks."""
    models = {
        name: results for name, results in labelled(comparison).items() if "selected" in results["model"]
    }
    if not models:
        raise Missing("No model that ran selects features.")
    side, has_note = WIDTH / _ACROSS - 0.2, any(map(is_tangent, models.values()))
    height = (side + 0.38) * -(-len(models) // _ACROSS) + 0.05 + 0.3 * has_note
    figure = Figure(figsize=(WIDTH, height))
    for index, (name, results) in enumerate(models.items()):
        row, column = divmod(index, _ACROSS)
        axes = panel(figure, 0.1 + column * (side + 0.2), height - (row + 1) * (side + 0.38), side, side)
        if results["model"]["selected"] is None:
            draw_networks(axes, found := by_network(results), has_numbers=False)
            is_dense = bool(found["largest"])
        else:
            support, regions = edges_of(results)
            draw_matrix(axes, support, regions.groups()[1], most=190)
            is_dense = bool(support.part_of)
        share = percent(n_selected(results["model"]) / results["cohort"]["features"])
        axes.set_title(f"{name}, {share}{'*' * is_dense}", size=9)
    if has_note:
        note_tangent(figure)
    return figure

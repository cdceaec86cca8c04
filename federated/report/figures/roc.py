"""ROC curves, as in the paper's Figure 2."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from federated.outcomes.auc import ROC_RATES
from federated.report.figures.style import BLUE, GREY, ORANGE, panel, styled
from federated.report.tables import short_title
from federated.results.fields import Results, scored_parts, site_scores
from federated.results.support import Missing

NO_ROC = "There is no ROC curve, since too few cases and controls were scored."
_MARGIN = 0.62  # inches, for an axis's numbers and name


@styled()
def plot_roc(results: Results) -> Figure:
    """For each way of scoring: the sites' mean curve, each site's own, and the curve with sites mixed."""
    parts = {part: scores for part, scores in scored_parts(results).items() if scores.get("within_site_roc")}
    if not parts:
        raise Missing(NO_ROC)
    figure, panels = roc_panels(len(parts), 2.35 if len(parts) > 2 else 3.2)
    is_several = len(results["sites"]) > 1
    for axes, (part, figures) in zip(panels, parts.items(), strict=True):
        auc = "" if figures["within_site_auc"] is None else f", {figures['within_site_auc']:.2f}"
        axes.plot(
            *points(figures["within_site_roc"] or []).T, color=BLUE, linewidth=2.2, label=f"Within sites{auc}"
        )
        if figures["roc"] and is_several:
            name = f"Sites mixed, {figures['auc']:.2f}"
            axes.plot(*points(figures["roc"]).T, color=ORANGE, linewidth=1.3, label=name)
        own = [
            points(curve)
            for site in site_scores(results, part).values()
            if (curve := site.get("within_site_roc"))
        ]
        if own and is_several:
            axes.add_collection(
                LineCollection(own, colors="#b4bcc6", linewidths=0.7, zorder=1, label="Each site")
            )
        axes.set_title(short_title(results, part))
        axes.legend(loc="lower right", handlelength=1.2, borderaxespad=0.2, frameon=True, edgecolor="none")
    return figure


def roc_panels(count: int, side: float, beside: float = 0.0) -> tuple[Figure, list[Axes]]:
    figure, panels = Figure(figsize=(count * (side + _MARGIN) + 0.1 + beside, side + 0.85)), []
    for place in range(count):
        axes = panel(
            figure, _MARGIN + place * (side + _MARGIN), 0.5, side, side, xlim=(0, 1), ylim=(0, 1.005)
        )
        axes.set(
            xticks=[0, 0.5, 1], yticks=[0, 0.5, 1], xlabel="False-positive rate", ylabel="True-positive rate"
        )
        axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle=(0, (4, 3)))
        panels.append(axes)
    return figure, panels


def points(curve: list[float]) -> np.ndarray:
    return np.vstack([(0, 0), np.column_stack([ROC_RATES, curve])])

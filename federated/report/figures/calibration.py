"""Predicted probabilities beside how often they came true."""

import numpy as np
from matplotlib.figure import Figure

from federated.report.figures.roc import roc_panels
from federated.report.figures.style import BLUE, styled
from federated.results.fields import PARTS, Results
from federated.results.support import Missing


@styled()
def plot_calibration(results: Results) -> Figure:
    """For each way of scoring, the share of cases in bins of predicted probability."""
    sources = {"": results} | ({" sites": apart} if (apart := results.get("held_out_sites")) else {})
    curves = {
        PARTS[part].capitalize() + name: found["curve"]
        for name, source in sources.items()
        for part, performance in source.get("performance", {}).items()
        if (found := performance.get("calibration"))
    }
    if not curves:
        raise Missing(
            "There is no calibration plot. It needs cross-validation, and 20 subjects of two classes."
        )
    figure, panels = roc_panels(len(curves), 2.35 if len(curves) > 2 else 3.2)
    for axes, (title, curve) in zip(panels, curves.items(), strict=True):
        predicted, observed, low, high = np.transpose(curve)
        axes.vlines(predicted, low, high, color=BLUE, linewidth=1, alpha=0.6)
        axes.plot(predicted, observed, "o-", color=BLUE, linewidth=1, markersize=5, clip_on=False)
        axes.set(title=title, xlabel="Predicted probability", ylabel="Share who are cases")
    return figure

"""The calibration plot: of those given some probability of being a case, how many were?"""

from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy.special import betaincinv

from federated.analyses.gp.validation import LeaveOneOut

_PER_BIN = 15
_MOST_BINS = 10
_INK = "#1f5fa8"


class Bins(NamedTuple):
    predicted: np.ndarray
    observed: np.ndarray
    low: np.ndarray  # Jeffreys' 95% interval
    high: np.ndarray


def calibration_bins(probabilities: np.ndarray, is_case: np.ndarray) -> Bins:
    """Bins of equal size, in order of probability."""
    count = np.clip(len(is_case) // _PER_BIN, 2, _MOST_BINS)
    bins = np.array_split(np.argsort(probabilities, kind="stable"), count)
    sizes, cases = np.array([(len(rows), is_case[rows].sum()) for rows in bins]).T
    low, high = betaincinv(cases + 0.5, sizes - cases + 0.5, [[0.025], [0.975]])
    predicted = np.array([probabilities[rows].mean() for rows in bins])
    return Bins(predicted, cases / sizes, np.where(cases > 0, low, 0), np.where(cases < sizes, high, 1))


def calibration_plot(result: LeaveOneOut) -> Figure:
    bins = calibration_bins(result.probabilities, result.is_case)
    figure = Figure(figsize=(5.2, 5.4), dpi=150, layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], "--", color="0.6", linewidth=1, label="Perfect calibration")
    axes.errorbar(
        bins.predicted,
        bins.observed,
        (bins.observed - bins.low, bins.high - bins.observed),
        fmt="o",
        color=_INK,
        capsize=3,
        label=f"{len(bins.low)} equal groups, 95% interval",
    )
    heights = np.where(result.is_case, 1.03, -0.03)
    axes.plot(
        result.probabilities, heights, "|", color="0.25", alpha=0.6, label="Cases above, controls below"
    )
    axes.set(
        xlim=(0, 1),
        ylim=(-0.06, 1.06),
        xlabel=f"Predicted probability of being a case ({result.case})".replace("$", r"\$"),
        ylabel="Share who are cases",
        title=f"Leave-one-out, {result.method}, {len(heights):,} subjects\n{result.scores()}",
    )
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper left", bbox_to_anchor=(0, 0.95), frameon=False, fontsize="small")
    return figure

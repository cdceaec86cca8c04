"""How the final fit came to its optimum."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from federated.report.figures.style import BLUE, DARK, GREY, ORANGE, WIDTH, panel, styled
from federated.report.support import Missing
from federated.report.wording import Results, is_gp


@styled()
def plot_convergence(results: Results) -> Figure:
    """The solver's running estimates of the objective and its lower bound, and the gap that it certified."""
    model = results["model"]
    if not model.get("trace"):
        raise Missing(f"There is no record of the final fit's course: {_why_not(results)}.")
    rounds, objectives, bounds = np.array(model["trace"], dtype=float).T
    figure, tol = Figure(figsize=(WIDTH, 2.9)), model["tol"]
    values = panel(figure, 0.8, 0.5, 3.5, 2.05, xlabel="Round", title="Objective")
    values.plot(rounds, objectives, ".-", color=BLUE, label="Of the weights, estimated")
    values.plot(rounds, bounds, ".-", color=GREY, label="Of the dual, estimated")
    values.plot(model["rounds"], model["objective"], "D", color=ORANGE, label="Final", clip_on=False)
    low, high = np.clip(
        values.get_ylim(), 0, 2.5 * model["objective"] or 1
    )  # the first rounds can be far off
    values.set_ylim(low, max(high, 2 * model["objective"] - low))  # with room for the legend
    gaps = panel(figure, 5.2, 0.5, 3.6, 2.05, xlabel="Round", title="Relative duality gap", yscale="log")
    floor = tol / 100  # a logarithmic scale has no 0
    apart = np.abs(objectives - bounds) / (model["objective"] or 1)
    gaps.plot(rounds, apart.clip(floor), ".-", color=BLUE, label="Estimated")
    if model["gap"] is not None and np.isfinite(model["gap"]):
        gaps.plot(model["rounds"], max(model["gap"], floor), "D", color=ORANGE, label="Certified")
    gaps.axhline(tol, color=DARK, linewidth=0.8, linestyle=(0, (4, 3)), label="Tolerance")
    gaps.yaxis.set(major_formatter=FuncFormatter(lambda gap, _: f"{gap:g}"), minor_locator=NullLocator())
    gaps.set_ylim(bottom=min(gaps.get_ylim()[0], tol / 3))
    for axes in (values, gaps):
        axes.set_xlim(0, 1.04 * max(model["rounds"], 2))
        axes.locator_params("x", integer=True, nbins=6)
        axes.legend(loc="upper right")
    values.locator_params("y", nbins=5)
    return figure


def _why_not(results: Results) -> str:
    model = results["model"]
    if is_gp(results):
        return "a Gaussian process has no duality gap"
    if model["coupling"] == "separate":
        return "each site solved by itself"
    if model["solver"] == "paper":
        return "the paper's algorithm computes its objective only at the end"
    return "it ended in its first round" if "trace" in model else "these results were stored without one"

"""How the final fit came to its optimum."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from federated.analyses.linear.objective.couplings import COUPLINGS
from federated.report.figures.style import BLUE, DARK, ORANGE, WIDTH, panel, styled
from federated.results.fields import FinalModel, Results
from federated.results.support import Missing


@styled()
def plot_convergence(results: Results) -> Figure:
    """The solver's running estimate of the objective, against the lower bound that it certified at last."""
    model = results["model"]
    if not model.get("trace"):
        raise Missing(f"There is no record of the final fit's course: {_why_not(model)}.")
    rounds, objectives = np.array(model["trace"], dtype=float).T
    gap, tol = np.inf if model["gap"] is None else model["gap"], model["tol"]
    is_relative = model["objective"] is None  # in rounded results
    final = 1.0 if model["objective"] is None else model["objective"]
    bound = final / (1 + gap)  # 0 if the fit stopped before it had one
    figure = Figure(figsize=(WIDTH if bound else WIDTH / 2, 2.9))
    values = panel(
        figure, 0.8, 0.5, 3.5, 2.05, title="Objective" + ", relative to the final one" * is_relative
    )
    values.plot(rounds, objectives, ".-", color=BLUE, label="Estimated")
    values.plot(model["rounds"], final, "D", color=ORANGE, label="Final")
    low, high = values.get_ylim()
    values.set_ylim(min(low, 0.99 * final), max(high, 1.05 * final))  # not rounding
    values.ticklabel_format(axis="y", useOffset=False)
    values.locator_params("y", nbins=5)
    if bound:
        excess = panel(figure, 5.2, 0.5, 3.6, 2.05, title="Above the certified lower bound", yscale="log")
        floor = tol / 100  # a logarithmic scale has no 0
        excess.plot(rounds, (objectives / bound - 1).clip(floor), ".-", color=BLUE, label="Estimated")
        excess.plot(model["rounds"], max(gap, floor), "D", color=ORANGE, label="Final duality gap")
        excess.axhline(tol, color=DARK, linewidth=0.8, linestyle=(0, (4, 3)), label="Tolerance")
        excess.yaxis.set(
            major_formatter=FuncFormatter(lambda share, _: f"{100 * share:g}%"), minor_locator=NullLocator()
        )
        low, high = excess.get_ylim()
        excess.set_ylim(min(low, tol / 3), max(high, 100 * max(gap, tol)))  # with room for the legend
    for axes in figure.axes:
        axes.set(xlim=(0, 1.04 * max(model["rounds"], 2)), xlabel="Round")
        axes.locator_params("x", integer=True, nbins=6)
        axes.legend(loc="upper right")
    return figure


def _why_not(model: FinalModel) -> str:
    if "gap" not in model:
        return "this kind of model has no duality gap"
    if COUPLINGS[model["coupling"]].alone:
        return "each site solved by itself"
    if model["solver"] == "paper":
        return "the paper's algorithm computes its objective only at the end"
    return "it ended in its first round" if "trace" in model else "these results were stored without one"

"""The default solver against Algorithm 1 as printed: whole searches, and single fits."""

from functools import cache, partial

import numpy as np

from benchmarks.setting import ROOT, Data, Setting, header, row, timed
from federated.analyses.linear.objective.penalties import PENALTIES

# Exponents of (λ, γ): each value of either is used once, so the sample spans the grid.
POINTS = [(-12, -10), (-10, -4), (-8, -8), (-6, -12), (-4, -6)]
FITS = 11 * 11 * 5
PLOTTED = {"graphnet": (-7, -7), "fused_lasso": (-7, -10)}


def model(penalty: str, cell: tuple[int, int]) -> dict:
    """The paper has no intercept."""
    return {"penalty": penalty, "lam": 2.0 ** cell[0], "gamma": 2.0 ** cell[1], "fit_intercept": False}


@cache
def printed(setting: Setting, penalty: str) -> list[tuple[float, float]]:
    """Seconds and final objective at each sampled cell, on a fold's worth of subjects."""
    fold = setting.data.fold()
    runs = [timed(partial(fold.fit, solver="paper", **model(penalty, cell))) for cell in POINTS]
    return [(seconds, fitted.objective_) for seconds, fitted in runs]


def time_to_reach(data: Data, settings: dict, objective: float) -> float:
    """A whole call of `fit`, with its checks and its certificate, that ends at or below the objective."""
    for rounds in range(1, 1000):
        fitted = data.fit(max_iter=rounds, tol=1e-4, **settings)
        if fitted.objective_ <= objective:
            return timed(partial(data.fit, max_iter=rounds, tol=1e-4, **settings), repeats=5)[0]
    return np.inf


def searches(setting: Setting) -> None:
    """The paper's 605 fits and the refit, multitask, against the printed algorithm"""
    columns = ("printed, per fit", "search", "speed-up", "rounds", "worst gap", "traffic", "against dense")
    header("Whole searches", "penalty", *columns)
    for penalty in setting.penalties:
        per_fit = np.mean([seconds for seconds, _ in printed(setting, penalty)])
        seconds, results = search(setting, penalty, "multitask")
        sent = results["traffic"]["bytes_up"] + results["traffic"]["bytes_down"]
        weights = results["cohort"]["sites"] * results["cohort"]["features"]
        dense = 16 * weights * (results["search"]["rounds"] + results["model"]["rounds"])
        row(
            penalty,
            f"{per_fit:.1f} s",
            f"{seconds:.0f} s",
            f"{FITS * per_fit / seconds:.0f}×",
            results["traffic"]["rounds"],
            f"{results['search']['worst_gap']:.4f}",
            f"{sent / 1e9:.1f} GB",
            f"{dense / sent:.1f}× less",
        )


@cache
def search(setting: Setting, penalty: str, coupling: str) -> tuple[float, dict]:
    seconds, fitted = timed(partial(setting.data.search, penalty=penalty, coupling=coupling))
    return seconds, fitted.results_


def single_fits(setting: Setting) -> None:
    """Time to the objective at which the printed algorithm stops"""
    header("One fit, over the sampled cells", "penalty", "median speed-up", "least", "most")
    fold = setting.data.fold()
    for penalty in (name for name, kind in PENALTIES.items() if kind.spatial):
        ratios = [
            seconds / time_to_reach(fold, model(penalty, cell), objective)
            for cell, (seconds, objective) in zip(POINTS, printed(setting, penalty), strict=True)
        ]
        row(penalty, *(f"{summary(ratios):.0f}×" for summary in (np.median, np.min, np.max)))


def plot(setting: Setting) -> None:
    """Objective against time; the full run draws docs/explanation/objective.png"""
    from matplotlib.figure import Figure

    columns = ("printed", "its excess", "default, to that objective", "speed-up", "default, to 1e-3")
    header("One fit, on all subjects", "penalty", "λ, γ", *columns)
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    for axes, (penalty, cell) in zip(figure.subplots(1, 2, sharey=True), PLOTTED.items(), strict=True):
        fit = partial(setting.data.fit, **model(penalty, cell))
        optimum = fit(tol=1e-4).objective_
        curves = {}
        for name, solver, limits in (
            ("Algorithm 1", "paper", (3, 10, 30, None)),
            ("default solver", "auto", (1, 2, 3, 4, 6, 8, 12, 18, None)),
        ):
            runs = [timed(partial(fit, solver=solver, max_iter=limit)) for limit in limits]
            curves[solver] = np.array([(seconds, fitted.objective_) for seconds, fitted in runs])
            axes.loglog(curves[solver][:, 0], curves[solver][:, 1] / optimum - 1, "o-", ms=4, label=name)
        axes.set(title=f"{penalty}, $\\lambda=2^{{{cell[0]}}}$, $\\gamma=2^{{{cell[1]}}}$", xlabel="seconds")
        axes.grid(alpha=0.3)
        slow, objective = curves["paper"][-1]
        fast = time_to_reach(setting.data, model(penalty, cell), objective)
        times = (f"{slow:.1f} s", f"{objective / optimum - 1:.0%}", f"{fast:.3f} s", f"{slow / fast:.0f}×")
        row(penalty, f"2^{cell[0]}, 2^{cell[1]}", *times, f"{curves['auto'][-1, 0]:.2f} s")
    figure.axes[0].set_ylabel("objective / optimum − 1")
    figure.axes[0].legend()
    if setting.full:
        figure.savefig(ROOT / "docs/explanation/objective.png", dpi=110)

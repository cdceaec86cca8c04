"""Against general solvers, on real ADHD-200 data where it is at hand."""

import warnings
from functools import partial

import numpy as np
from sklearn.svm import SVC, LinearSVC

from benchmarks.setting import REAL, Data, Setting, header, row, timed
from tests.reference import Objective

STRENGTH = 2.0**-5


def _data(setting: Setting) -> tuple[str, Data]:
    if setting.full and REAL.exists():
        return "ADHD-200", Data.real("adhd200")
    return "simulated", Data.simulated(regions=30, sites=4, subjects=160)


def convex_solvers(setting: Setting) -> None:
    """Multitask elastic net to 1e-3 against CVXPY's solvers"""
    name, data = _data(setting)
    model = {"penalty": "elastic_net", "coupling": "multitask", "lam": STRENGTH, "gamma": STRENGTH}
    ours, fitted = timed(partial(data.fit, fit_intercept=False, **model), repeats=5)
    header(f"Multitask elastic net, {name}", "solver", "time", "objective", "within 1e-3", "ratio")
    edges = np.count_nonzero(fitted.coef_.any(axis=0))
    row(f"federated ({edges} edges)", f"{ours:.3f} s", f"{fitted.objective_:.5f}", "certified", "")
    bound = fitted.objective_ / (1 + fitted.gap_)
    # Each is asked for no more accuracy than is needed, and tightened until its weights are good enough.
    for solver, names, extra in (
        ("CLARABEL", ("tol_gap_abs", "tol_gap_rel", "tol_feas"), {}),
        ("SCS", ("eps_abs", "eps_rel"), {"time_limit_secs": 90}),
    ):
        for tolerance in (1e-3, 1e-4, 1e-5, 1e-6):
            problem = Objective(data.X, data.y, data.sites, fit_intercept=False, **model).problem
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                seconds, _ = timed(partial(problem.solve, solver, **dict.fromkeys(names, tolerance), **extra))
            reached = problem.objective.value <= bound * (1 + 1e-3)
            if reached or seconds > extra.get("time_limit_secs", np.inf):
                break
        cells = (f"{seconds:.1f} s", f"{problem.objective.value:.5f}", "yes" if reached else "no")
        row(f"{solver}, tolerance {tolerance:g}", *cells, f"{seconds / ours:.0f}×")


def pooled_svm(setting: Setting) -> None:
    """The pooled model without sparsity, which is the usual SVM, against scikit-learn and skglm"""
    import skglm

    name, data = _data(setting)
    X = data.X.astype(np.float64)
    header(f"Pooled, λ = 0, γ = 2^-5, {name}", "intercept", "peer", "its time", "ours", "ratio")
    gamma = STRENGTH
    cost = 1 / (gamma * len(X))
    for peer, intercept, make in (
        ("scikit-learn SVC", True, partial(SVC, kernel="linear")),
        (
            "scikit-learn LinearSVC",
            False,
            partial(LinearSVC, loss="hinge", fit_intercept=False, max_iter=10**5),
        ),
        ("skglm LinearSVC", False, partial(skglm.LinearSVC, fit_intercept=False)),
    ):
        model = {"penalty": "elastic_net", "coupling": "pooled", "lam": 0, "gamma": gamma}
        ours, fitted = timed(partial(data.fit, fit_intercept=intercept, **model), repeats=3)
        truth = Objective(X, data.y, data.sites, fit_intercept=intercept, **model)
        make(C=cost).fit(X[:, :20], data.y)  # compiles
        for tolerance in 10.0 ** -np.arange(1, 7):
            seconds, other = timed(partial(make(C=cost, tol=tolerance).fit, X, data.y))
            objective = truth.at(np.atleast_2d(other.coef_), np.atleast_1d(other.intercept_))
            if objective <= fitted.objective_ / (1 + fitted.gap_) * (1 + 1e-3):
                break
        else:
            peer += " (not within 1e-3)"
        times = (f"{seconds:.2f} s", f"{ours:.2f} s", f"{seconds / ours:.1f}×")
        row("yes" if intercept else "no", peer, *times)

import cvxpy as cp
import numpy as np
import pytest
from scipy import optimize

from federated.analyses.linear.kernels.loss_steps import dual_step
from federated.analyses.linear.objective.losses import LOSSES
from tests import reference

pytestmark = pytest.mark.parametrize("name", reference.LOSSES)


def test_the_value_is_the_definition_s(name):
    margins = np.r_[np.linspace(-3, 3, 49), -800, 800]
    for target in (1, -1):
        values = LOSSES[name].value(target, target * margins)
        np.testing.assert_allclose(values, reference.LOSSES[name](margins).value, atol=1e-14)


def test_the_dual_is_the_least_of_the_tilted_loss(name):
    loss = LOSSES[name]
    for dual in np.linspace(0, min(loss.cap, 5), 11):
        least = optimize.minimize_scalar(
            lambda m, dual=dual: loss.value(-1, m) - dual * m, bounds=(-30, 30), options={"xatol": 1e-10}
        )
        assert loss.dual(-1, -dual) == pytest.approx(least.fun, abs=1e-6)


@pytest.mark.parametrize("size", [0.01, 1, 30])
def test_the_dual_step_is_the_proximal_step_on_the_loss(name, size):
    rng = np.random.default_rng(0)
    factor, labels = size * rng.normal(size=(20, 60)), rng.choice([-1.0, 1.0], 20)
    shares, decisions = rng.uniform(0.05, 0.2, 20), 4 * rng.normal(size=20)
    start = labels * shares * rng.uniform(0, 1.5, 20) / max(size, 1) ** 2  # not always feasible
    w = cp.Variable(60)
    margins = cp.multiply(labels, decisions + factor @ (w - factor.T @ start))
    cp.Problem(cp.Minimize(shares @ reference.LOSSES[name](margins) + cp.sum_squares(w) / 2)).solve(
        "CLARABEL"
    )
    change, _ = dual_step(LOSSES[name].form, factor @ factor.T, decisions, start, labels, shares, 1e-5)
    assert np.linalg.norm(factor.T @ (start + change) - w.value) < 0.02 * np.linalg.norm(w.value)


@pytest.mark.parametrize("cases", [1, 3, 5, 9])
@pytest.mark.parametrize("weighted", [False, True])
def test_no_offset_beats_the_best_intercept(name, cases, weighted):
    rng, loss = np.random.default_rng(cases), LOSSES[name]
    labels = np.where(np.arange(10) < cases, 1.0, -1.0)
    shares = rng.uniform(0.1, 2, 10) if weighted else np.full(10, 0.1)
    rows = np.array([rng.normal(size=10), 40 * rng.normal(size=10), np.zeros(10), 3 * labels])
    for row, best in zip(rows, loss.best_intercepts(labels, rows, shares), strict=True):
        offsets = best + np.r_[0, np.linspace(-100, 100, 1001), -1e-4, 1e-4]
        costs = loss.value(labels, row + offsets[:, None]) @ shares
        assert costs[0] <= costs.min() + 1e-12

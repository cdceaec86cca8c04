import cvxpy as cp
import numpy as np
import pytest

from federated.analyses.linear.objective import pull
from federated.analyses.linear.objective.couplings import Shared

SITES, EDGES = 4, 30


def best_weights(targets, lam, ridge, mu):
    """max f·w − h(w), by CVXPY."""
    w = cp.Variable(targets.shape)
    cost = lam * cp.sum(cp.norm(w, 2, axis=0)) + ridge * cp.sum_squares(w) / 2
    cost += mu * cp.sum_squares((np.eye(SITES) - 1 / SITES) @ w) / 2
    value = cp.Problem(cp.Maximize(cp.sum(cp.multiply(targets, w)) - cost)).solve("CLARABEL")
    return w.value, value


def totals(targets):
    return [(targets**2).sum(axis=0), targets.sum(axis=0)]


@pytest.mark.parametrize("lam", [0, 1.5])
@pytest.mark.parametrize("mu", [0, 0.3, 10, 1e4])
def test_the_cross_site_step_is_the_proximal_step(lam, mu):
    targets, coupling = np.random.default_rng(0).normal(size=(SITES, EDGES)), Shared(SITES, lam, 0.2, mu)
    targets[:, 0], targets[:, 1], targets[:, 2] = 0, 2, [3, -3, 1, -1]
    answer, sizes = coupling.step(totals(targets), np.full(EDGES, 2.0))
    weights = np.array([coupling.weights(target, answer) for target in targets])
    np.testing.assert_allclose(weights, best_weights(targets, lam, 0.2 + 1 / 2, mu)[0], atol=1e-3)
    np.testing.assert_allclose(sizes, np.linalg.norm(weights, axis=0), rtol=1e-8)
    np.testing.assert_array_equal(weights.any(axis=0), np.linalg.norm(targets, axis=0) > lam)


@pytest.mark.parametrize(("lam", "ridge"), [(0, 0.5), (1, 0.5), (1, 1e-3), (3, 0)])
@pytest.mark.parametrize("mu", [0.01, 1, 1e3])
def test_the_conjugate(lam, ridge, mu):
    residuals = np.random.default_rng(1).normal(size=(SITES, EDGES)) * 1.2
    ours = pull.conjugate(*pull.split(*totals(residuals), SITES), lam, ridge, mu)
    assert ours > 0
    assert ours == pytest.approx(best_weights(residuals, lam, ridge, mu)[1], rel=1e-4, abs=1e-7)


@pytest.mark.parametrize("ridge", [0, 1e-3, 1])
@pytest.mark.parametrize("mu", [1e-3, 1, 1e3])
def test_the_bound_takes_nearly_the_best_factor(ridge, mu):
    along, across = np.random.default_rng(2).uniform(0, 1.5, (2, 200))
    factors = np.linspace(0, 1 if ridge else (1 - 1e-12) / along.max(), 500)
    best = max(3 * c - c * c - pull.conjugate(c * along, c * across, 1.0, ridge, mu) for c in factors)
    assert pull.lower_bound(3, 1, along, across, 1.0, ridge, mu, np.inf) == pytest.approx(best, rel=1e-3)

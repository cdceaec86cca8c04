"""Each tuned kernel against its plain formula."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import optimize

from federated.analyses.linear.kernels import products
from federated.analyses.linear.kernels.differences import Differences
from federated.analyses.linear.kernels.gram import sampled_factor
from federated.analyses.linear.kernels.smoothing import new_flow
from federated.analyses.linear.objective.duality import lower_bound
from federated.analyses.linear.objective.neighbours import Neighbourhood
from federated.analyses.linear.objective.penalties import PENALTIES
from tests import reference
from tests.analyses.linear.studies import study

SPATIAL = reference.PENALTIES[1:]


@pytest.mark.parametrize(("rows", "vectors", "columns"), [(1, 1, 1), (5, 2, 37), (8, 3, 4096), (7, 7, 9001)])
@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_products(rows, vectors, columns, real):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(rows, columns)).astype(np.float32)
    right, left = (
        rng.normal(size=(vectors, columns)).astype(real),
        rng.normal(size=(vectors, rows)).astype(real),
    )
    exact, atol, spans = (
        matrix.astype(np.float64),
        1e4 * np.finfo(real).eps,
        [(0, columns // 3), (columns // 3, columns)],
    )
    forward = sum(products.forward(matrix, right, *span) for span in spans)
    np.testing.assert_allclose(forward, right @ exact.T, rtol=0, atol=atol)
    for span in spans:
        products.backward(matrix, left, right, *span)
    np.testing.assert_allclose(right, left @ exact, rtol=0, atol=atol)


@pytest.mark.parametrize("layout", ["lattice", "irregular"])
@pytest.mark.parametrize("penalty", SPATIAL)
def test_the_penalty_and_its_proximal_step(penalty, layout):
    data, rng = study(layout), np.random.default_rng(0)
    pairs, edges = Differences(Neighbourhood.from_centres(data.centres)), data.X.shape[1]
    point, steps = rng.normal(size=edges), rng.uniform(0.2, 3, edges)
    x = cp.Variable(edges, value=point)
    smoothness = reference.smoothness(penalty, x, data.pairs)
    assert pairs.value(PENALTIES[penalty], point) == pytest.approx(smoothness.value)
    np.testing.assert_array_equal(pairs.degrees, np.bincount(data.pairs.ravel(), minlength=edges))

    cp.Problem(cp.Minimize(0.1 * smoothness + cp.square(x - point) @ (0.5 / steps))).solve("CLARABEL")
    flow = new_flow(pairs, PENALTIES[penalty], np.float64)
    flow.set_steps(steps)
    smoothed = flow.smooth(point, 0.1, sweeps=2000)
    np.testing.assert_allclose(smoothed, x.value, atol=1e-3)
    np.testing.assert_allclose(smoothed, point - steps * pairs.divergence(flow.z), atol=1e-9)


@pytest.mark.parametrize("penalty", SPATIAL[1:])
def test_a_confined_flow_is_the_best_that_the_penalty_allows(penalty):
    pairs = Differences(Neighbourhood.from_centres(study("irregular").centres))
    weights = np.random.default_rng(0).normal(size=len(pairs.degrees))
    flow = 1e9 * np.array([weights @ pairs.divergence(unit) for unit in np.eye(pairs.size)])
    pairs.confine(PENALTIES[penalty], flow, 0.3)
    assert weights @ pairs.divergence(flow) == pytest.approx(0.3 * pairs.value(PENALTIES[penalty], weights))


def test_the_sampled_gram_matrix_is_near_the_whole():
    rng = np.random.default_rng(0)
    matrix, steps, rows = rng.normal(size=(12, 30_000)), rng.pareto(1.0, 30_000), np.arange(1, 11)
    origin = rng.normal(size=30_000)
    for given, centred, shift in (
        (None, False, 0),
        (origin, False, origin),
        (None, True, matrix[rows].mean(0)),
    ):
        whole = ((matrix[rows] - shift) * steps) @ (matrix[rows] - shift).T
        factor = sampled_factor(matrix, rows, steps, given, centred)
        estimate = factor @ factor.T
        from_columns = sampled_factor(
            matrix.T[::-1].copy(), rows, steps, given, centred, np.arange(30_000)[::-1]
        )
        np.testing.assert_allclose(from_columns, factor, atol=1e-9)
        np.testing.assert_allclose(np.linalg.eigvals(np.linalg.solve(whole + 1, estimate + 1)), 1, atol=0.2)


@pytest.mark.parametrize("ridge", [1e-3, 1.0, 1e3])
def test_the_elastic_net_s_bound_takes_the_best_factor(ridge):
    residuals = np.random.default_rng(0).uniform(0, 2, 200)

    def negated(factor):
        return (np.maximum(factor * residuals - 1, 0) ** 2).sum() / (2 * ridge) - 3 * factor

    best = optimize.minimize_scalar(negated, bounds=(0, 1), options={"xatol": 1e-12})
    assert lower_bound(3, 0, residuals, 1, ridge) == pytest.approx(-best.fun)

"""The ways of the default solver that only wide data, many subjects or whole grids call for."""

import itertools
from copy import copy
from types import SimpleNamespace

import numpy as np
import pytest

from federated.analyses.linear.coordinator.schedule import in_working_order
from federated.analyses.linear.fast import site_steps
from federated.analyses.linear.fast.coordinator import FastSolver
from federated.analyses.linear.fast.site import FastUpdates, _follow, _propose
from federated.analyses.linear.kernels.differences import Differences
from federated.analyses.linear.kernels.loss_steps import dual_step, factored_dual_step
from federated.analyses.linear.messages import (
    ALL_EDGES,
    decode_factors,
    decode_squares,
    encode_factors,
    encode_squares,
)
from federated.analyses.linear.objective.losses import LOSSES
from federated.analyses.linear.objective.model import Problem
from federated.analyses.linear.objective.neighbours import Neighbourhood
from federated.analyses.linear.site.certificate import Candidate, squares_rounded_up
from federated.analyses.linear.site.features import Features
from federated.simulation import lattice
from tests.analyses.linear.studies import assert_certified, changed, fit, study
from tests.analyses.linear.test_searches import search


def counting(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(1) or original(*args))
    return calls


@pytest.mark.parametrize("coupling", ["multitask", "pooled", "shared"])
def test_a_fit_on_its_working_set_alone_is_certified_on_all_edges(coupling, monkeypatch):
    calls, data = counting(monkeypatch, FastUpdates, "iterate_narrow"), study(regions=40, subjects=36)
    assert_certified(data, model := fit(data, coupling=coupling, lam=2**-5, gamma=2**-9))
    assert calls and model.coef_.any()


def test_a_site_with_more_subjects_than_edges_needs_no_gram_matrix(monkeypatch):
    calls, data = (
        counting(monkeypatch, site_steps, "factored_dual_step"),
        study(regions=8, sites=1, subjects=300),
    )
    assert_certified(data, fit(data, penalty="fused_lasso", lam=2**-7, gamma=2**-9))
    assert calls


@pytest.mark.parametrize("loss", ["hinge", "logistic"])
def test_the_loss_s_step_is_the_same_from_a_factor_as_from_its_gram_matrix(loss):
    rng = np.random.default_rng(0)
    factor, targets = rng.normal(size=(40, 5)), rng.choice([-1.0, 1.0], 40)
    gram, subjects = (
        factor @ factor.T + 2 * np.eye(40),
        (rng.normal(size=40), np.zeros(40), targets, np.full(40, 0.03)),
    )
    change, curvature = factored_dual_step(LOSSES[loss].form, factor, 2.0, *subjects, 1e-14)
    np.testing.assert_allclose(change, dual_step(LOSSES[loss].form, gram, *subjects, 1e-14)[0], atol=1e-5)
    assert curvature == pytest.approx(change @ gram @ change)


def test_fits_that_differ_only_in_lam_follow_one_another_and_stay_certified():
    points = list(itertools.product([2**-12, 2**-11, 2**-9, 2**-8], [2**-8, 2**-3]))
    problems = [Problem(key, *point, 0) for key, point in enumerate(points)]
    paths = [[problem.key for problem in path] for path in in_working_order(problems, "fused_lasso")]
    assert paths == [[0, 2, 4, 6], [1, 3, 5, 7]]
    data = study(subjects=36)
    sites, fits = search(data, "fused_lasso", "multitask", points, splits=[0])
    trains = sites.position % 3 != 0
    training = changed(data, X=data.X[trains], y=data.y[trains], sites=data.sites[trains])
    for found in fits:
        key = found.problem.key
        model = SimpleNamespace(
            **vars(found.problem),
            penalty="fused_lasso",
            coupling="multitask",
            fit_intercept=True,
            loss="hinge",
            class_weight=None,
            coef_=sites.weights(key),
            objective_=found.objective,
            gap_=found.gap,
            intercept_=np.array([kept[key].intercept for kept in sites.solutions]),
        )
        assert_certified(training, model, tol=1e-2, rounded_up=5e-7)


@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_products_with_some_columns(real):
    rng = np.random.default_rng(0)
    features = Features(matrix := rng.normal(size=(21, 300)), threads=1)
    for edges in (np.arange(0, 300, 3), np.arange(5, 80), np.arange(0)):
        columns, vector, coefficients = (
            features.columns(edges, real),
            rng.normal(size=len(edges)),
            rng.normal(size=21),
        )
        np.testing.assert_allclose(
            columns.times(vector.astype(real))[:21], matrix[:, edges] @ vector, atol=1e-4
        )
        np.testing.assert_allclose(columns.combine(coefficients), coefficients @ matrix[:, edges], atol=1e-4)
    vectors = [np.eye(300)[7], rng.normal(size=300)]
    np.testing.assert_allclose(features.times_exactly(vectors), vectors @ matrix.T, atol=1e-12)


@pytest.mark.parametrize("regions", [2, 16, 17, 33, 50])
@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_transposing_takes_each_half_to_the_other(regions, real):
    differences = Differences(Neighbourhood.from_centres(lattice(regions)))
    values = np.arange(regions * (regions - 1) // 2, dtype=real)
    for one, other in itertools.permutations(differences.halves):
        np.testing.assert_array_equal(differences.transpose(values[one.edges])[other.positions], values)


@pytest.mark.parametrize("selected", [0.0, 0.3, 1.0])
@pytest.mark.parametrize("edges", [ALL_EDGES, np.arange(3, 100, 2)])
def test_short_answers_keep_the_zeros_and_four_digits(edges, selected):
    rng = np.random.default_rng(0)
    steps, factors = rng.uniform(1, 1000, 101).astype(np.float32), np.zeros(101, np.float32)
    factors[edges] = (steps * rng.uniform(0.1, 1, 101) * (rng.random(101) < selected))[edges]
    message = encode_factors(factors[edges], steps[edges])
    np.testing.assert_allclose(decode_factors(message, edges, steps), factors, rtol=1e-4)
    with pytest.raises(ValueError, match="Malformed"):
        decode_factors(message + bytes(2), edges, steps)


def test_the_coordinator_never_takes_a_screened_residual_for_less_than_it_is(monkeypatch):
    squares, screened, of_site, of_sums = [], [], Candidate.bound, FastSolver._bound

    def at_site(self, step, residual, *more):
        squares.append(residual**2)
        screened.append(step.certify.screened)
        return of_site(self, step, residual, *more)

    def at_coordinator(self, coupling, sums, residuals, enough):
        assert sums.cut_off or (residuals[0] >= sum(squares) * (1 - 1e-12)).all()
        squares.clear()
        return of_sums(self, coupling, sums, residuals, enough)

    monkeypatch.setattr(Candidate, "bound", at_site)
    monkeypatch.setattr(FastSolver, "_bound", at_coordinator)
    points = list(itertools.product(2.0 ** np.arange(-7, -3), 2.0 ** np.arange(-7, -4)))
    _, fits = search(study(regions=40), "elastic_net", "multitask", points, splits=[0])
    assert any(screened) and all(found.converged for found in fits)


@pytest.mark.parametrize("loss", ["hinge", "logistic"])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_the_kernel_for_a_working_set_takes_the_plain_steps(loss, fit_intercept, monkeypatch):
    compared, iterate = [], FastUpdates.iterate_narrow

    def both(self):
        plain, x, rows = copy(self), np.empty_like(self.weights), self._part.rows
        for name in ("multipliers", "subgradient", "_descent", "_w", "_residual"):
            setattr(plain, name, getattr(self, name).copy())
        plain._residual[:] = self._descent
        plain.propose(x)
        coefficients = np.zeros(self._context.features.subjects)
        coefficients[rows] = plain.loss_step(self.columns.times(x)[rows])
        plain.spatial_step(self.columns.combine(coefficients))
        target, sums = iterate(self)
        np.testing.assert_allclose(target, plain.dual_target()[0], atol=1e-8)
        compared.append(self._offset - plain._offset)
        return target, sums

    monkeypatch.setattr(FastUpdates, "iterate_narrow", both)
    fit(study(regions=40), lam=2**-4, gamma=2**-6, tol=1e-5, loss=loss, fit_intercept=fit_intercept)
    assert len(compared) > 5 and np.abs(compared).max() < 1e-8


@pytest.mark.parametrize("sites", [1, 7, 20])
def test_short_squares_add_up_without_overflow(sites):
    values = np.random.default_rng(0).normal(size=(sites, 2000)) * np.linspace(0, 3, 2000)
    exact, unit = np.minimum(values**2, 5).sum(axis=0), 5 * sites / 65_000
    for upwards in (False, True):
        total = sum(encode_squares(row, 5, sites, upwards) for row in values)
        errors = decode_squares(total, 5, sites, np.float64) - exact
        assert total.dtype == np.int16 and np.abs(errors).max() <= unit * sites
        assert errors.min() > -1e-12 if upwards else abs(errors.mean()) < unit / 10


@pytest.mark.parametrize("edges", [15, 28, 45])
def test_a_step_does_not_depend_on_where_its_arrays_lie(edges):
    """Compiled loops fall back to one entry at a time if their arrays are close, and then round otherwise."""
    for values in np.random.default_rng(0).uniform(0.1, 1, (10, 8, edges)):
        results = []
        for gap in (0, 1000):
            arrays = np.zeros((8, edges + gap), np.float32)[:, :edges]
            arrays[:] = values
            totals = _propose(*arrays[:7]), _follow(*arrays[:7], np.float32(0.7), arrays[7])
            results.append((totals, arrays))
        np.testing.assert_equal(*results)


def test_a_float32_sum_of_squared_residuals_is_never_too_low():
    residuals = np.random.default_rng(0).normal(size=(50, 2000)) * np.logspace(-30, 5, 2000)
    total = sum(squares_rounded_up(row, 50) for row in residuals)
    assert total.dtype == np.float32 and (total >= np.square(residuals).sum(axis=0)).all()
    np.testing.assert_allclose(total, np.square(residuals).sum(axis=0), rtol=2e-5, atol=1e-35)

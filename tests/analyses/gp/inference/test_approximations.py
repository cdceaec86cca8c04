import json

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_ndtr, ndtr
from scipy.stats import norm

from federated import GPClassifier, leave_one_out
from federated.analyses.gp.inference import probit
from federated.analyses.gp.inference.covariance import covariance, variances
from federated.analyses.gp.inference.fitting import APPROXIMATIONS, Evidence
from federated.analyses.gp.inference.geometry import Geometry
from federated.analyses.gp.tables import read_training
from tests.analyses.gp.inference.plain import by_quadrature, kernel_matrix, pairs_of, problem

VALUES = np.array([0.7, 0.2, 2.0, 1.5])


def test_the_probit_holds_far_into_both_tails():
    z = np.append(-np.logspace(3, 1.4, 50), np.linspace(-31, 9, 400))
    value, slope, curvature = np.transpose([probit.derivatives(x) for x in z])
    np.testing.assert_allclose(value, log_ndtr(z), rtol=1e-12, atol=1e-15)
    np.testing.assert_allclose(slope, np.exp(norm.logpdf(z) - log_ndtr(z)), rtol=1e-9)
    higher, lower = (np.array([probit.derivatives(x + step)[1] for x in z]) for step in (1e-4, -1e-4))
    np.testing.assert_allclose(curvature, (lower - higher) / 2e-4, atol=1e-7)
    np.testing.assert_allclose([probit.log_quantile(v) for v in log_ndtr(z[z < 8])], z[z < 8], atol=1e-9)


@pytest.mark.parametrize("lengths", [(0.01,), (1.5,), (300.0,), (40.0, 90.0, 60.0)])
def test_the_covariance_is_scikit_learns(lengths):
    rows, _, modality_of = problem(0, 60, 4 if len(lengths) == 1 else 7000, len(lengths))
    training, new, values = rows[:40], rows[35:], np.array([0.7, 0.2, 2.0, *lengths])
    geometry = Geometry(training, modality_of)
    for others in (None, new):
        expected = kernel_matrix(values, training, others, modality_of=modality_of)
        np.testing.assert_allclose(covariance(geometry.pairs(others), values), expected, atol=1e-10)
    expected = kernel_matrix(values, training, new, new, modality_of).diagonal()
    np.testing.assert_allclose(variances(geometry.pairs(new), values), expected)


def test_distances_survive_a_large_mean():
    rows = problem(1)[0]
    np.testing.assert_allclose(pairs_of(rows + 1e7).squares, pairs_of(rows).squares, atol=1e-6)


@pytest.mark.parametrize("inference", APPROXIMATIONS)
def test_real_data_give_gpys_answers(shared, inference):
    folder = shared / "mlsp2014"
    reference = json.loads((folder / "reference.json").read_text())
    _, X, y, *_ = read_training(
        [folder / "train_SBM.csv", folder / "train_FNC.csv"], folder / "train_labels.csv"
    )
    values = {name: reference[name] for name in ("constant", "linear", "matern", "length_scale")}
    gp, expected = GPClassifier(inference, **values, optimize=False).fit(X[:66], y[:66]), reference[inference]
    assert gp.log_marginal_likelihood_ == pytest.approx(expected["log_marginal_likelihood"], abs=1e-5)
    np.testing.assert_allclose(gp.predict_proba(X[66:])[:, 1], expected["probability"], atol=1e-5)


@pytest.mark.parametrize("inference", APPROXIMATIONS)
@pytest.mark.parametrize("seed", range(6))
def test_gradients_match_finite_differences(inference, seed):
    rows, labels, modality_of = problem(seed, features=(4, 50)[seed % 2], modalities=1 + seed % 3)
    evidence = Evidence(Geometry(rows, modality_of).pairs(), labels, inference)
    values = np.exp(np.random.default_rng(seed).normal(0, 1, 4 + seed % 3))
    values[1] /= rows.shape[1]
    values[3:] *= rows.shape[1] ** 0.5
    evidence(values[::-1].copy())  # so that the next starts from somewhere else
    value, gradient = evidence(values)
    assert value == pytest.approx(evidence.fit(values).log_marginal_likelihood, abs=1e-6)
    steps = np.exp(1e-3 * np.eye(len(values)))
    above, below = (
        [evidence.fit(v).log_marginal_likelihood for v in s] for s in (values * steps, values / steps)
    )
    assert np.abs(gradient).max() > 0.01
    np.testing.assert_allclose(gradient, np.subtract(above, below) / 2e-3, atol=2e-5)


def test_laplace_is_the_gaussian_at_the_mode():
    rows, labels, _ = problem(2, 12)
    matrix = kernel_matrix(VALUES, rows)
    inverse = np.linalg.inv(matrix)
    mode = minimize(lambda f: f @ inverse @ f / 2 - log_ndtr(labels * f).sum(), np.zeros(12), tol=1e-10)
    z = labels * mode.x
    curvature = -(log_ndtr(z + 1e-4) - 2 * log_ndtr(z) + log_ndtr(z - 1e-4)) / 1e-8
    expected = -mode.fun - np.linalg.slogdet(np.eye(12) + matrix * curvature)[1] / 2
    gp = GPClassifier("laplace", *VALUES, optimize=False).fit(rows, labels)
    assert gp.log_marginal_likelihood_ == pytest.approx(expected, abs=1e-4)
    spread = np.linalg.inv(inverse + np.diag(curvature)).diagonal()
    np.testing.assert_allclose(gp.predict_proba(rows)[:, 1], ndtr(mode.x / np.sqrt(1 + spread)), atol=1e-4)


def test_ep_is_close_to_quadrature():
    rows, labels = problem(3, 4)[0], np.array([1.0, -1, 1])
    evidence, probability = by_quadrature(kernel_matrix(VALUES, rows[:3], rows, rows), labels)
    gp = GPClassifier("ep", *VALUES, optimize=False).fit(rows[:3], labels)
    assert gp.log_marginal_likelihood_ == pytest.approx(np.log(evidence), abs=5e-3)
    assert gp.predict_proba(rows[3:])[0, 1] == pytest.approx(probability, abs=2e-3)


@pytest.mark.parametrize("inference", APPROXIMATIONS)
@pytest.mark.parametrize(
    "values", [(1e3, 1e3, 1e3, 1e3), (1e-3, 1e-3, 1e-3, 1e-3), (1e-3, 1e-3, 1e3, 5), (1e3, 0, 0, 1)]
)
def test_fits_converge_in_the_corners_of_the_bounds(inference, values):
    rows = np.repeat(problem(4, 40, 1)[0], 2, axis=0)  # everyone twice, and separable
    gp = GPClassifier(inference, *values, optimize=False).fit(rows, rows[:, 0] > np.median(rows))
    assert not gp.problems_ and -80 < gp.log_marginal_likelihood_ < 0
    assert np.isfinite(gp.decision_function(rows * 100)).all()


@pytest.mark.parametrize(("inference", "tolerance"), [("ep", 0.01), ("laplace", 0.03)])
def test_the_closed_form_is_close_to_leaving_each_subject_out(inference, tolerance):
    rows, labels, _ = problem(5, 50)
    gp = GPClassifier(inference, *VALUES, optimize=False)
    fast, exact = (leave_one_out(gp, rows, labels, exact=exact) for exact in (False, True))
    assert np.abs(fast.probabilities - exact.probabilities).mean() < tolerance
    assert np.abs(fast.probabilities - gp.fit(rows, labels).predict_proba(rows)[:, 1]).mean() > 2 * tolerance

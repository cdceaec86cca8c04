import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.special import chdtr, ndtr
from scipy.stats import multivariate_normal, t
from sklearn.exceptions import ConvergenceWarning

from federated import GPClassifier, leave_one_out
from federated.analyses.gp.inference import slices
from federated.analyses.gp.inference.chains import Chains, joint_steps, single_steps, update_latent
from federated.analyses.gp.inference.covariance import jittered_covariance
from federated.analyses.gp.inference.diagnostics import chain_problems, effective_size, r_hat, summarise
from federated.analyses.gp.inference.prior import Prior
from federated.analyses.gp.inference.slices import move_at_fixed_quantiles, move_with_surrogate_data
from tests.analyses.gp.inference.plain import kernel_matrix, pairs_of, problem

ROWS = np.random.default_rng(0).normal(size=(16, 2))
SCALED = ROWS / ROWS.std(axis=0, ddof=1)
DISTANCES = np.linalg.norm(SCALED[:, None] - SCALED, axis=2)
MOVES = [move_with_surrogate_data, move_at_fixed_quantiles]


def prior_draws(count, rng):
    """The logarithms of the hyperparameters, and their covariances, for a length prior of scale 2."""
    variances = rng.uniform(-np.log(1e3), np.log(1e3), (count, 3)) - [0, np.log(2), 0]
    logs = np.column_stack([variances, np.log(2 * np.abs(rng.standard_t(4, count)).clip(1e-3, 1e3))])
    return logs, matrices(logs)


def matrices(logs):
    constant, linear, matern, length = np.exp(logs).T[..., None, None]
    s = 5**0.5 * DISTANCES / length
    return (constant + linear * (SCALED @ SCALED.T) + matern * (1 + s + s * s / 3) * np.exp(-s)) * (
        1 + 1e-8 * np.eye(len(ROWS))
    )


def z_score(draws, expected, expected_error=0.0):
    error = draws.std() / effective_size(draws[None]) ** 0.5
    return abs(draws.mean() - expected) / np.hypot(error, expected_error)


def labels_given(latent, rng):
    return np.where(latent + rng.standard_normal(latent.shape) > 0, 1.0, -1.0)


def joint(latent, matrix, labels, rng):
    joint_steps(latent, rng.standard_normal((3, len(latent))) @ np.linalg.cholesky(matrix).T, labels, rng)


def single(latent, matrix, labels, rng):
    single_steps(latent, np.linalg.inv(matrix), labels, 2, rng)


@pytest.mark.parametrize("step", [joint, single])
def test_elliptical_steps_keep_the_joint_distribution(step):
    """Geweke's test: drawing labels given f, and f given the labels, in turn, must leave f with its prior."""
    rng, matrix = np.random.default_rng(0), kernel_matrix([0.3, 0.2, 1.0, 1.0], ROWS[:4])
    latent, draws, margins = np.zeros(4), [], []
    for _ in range(8_000):
        step(latent, matrix, labels := labels_given(latent, rng), rng)
        draws.append(latent.copy())
        margins.append(labels * latent)
    draws, own = np.array(draws), matrix.diagonal()
    for i, j in zip(*np.triu_indices(4), strict=True):
        assert z_score(draws[:, i] * draws[:, j], matrix[i, j]) < 4
    assert z_score(np.mean(margins, axis=1), np.mean(own * np.sqrt(2 / np.pi / (1 + own)))) < 4


@pytest.mark.parametrize("step", [joint, single])
def test_elliptical_steps_match_quadrature(step):
    rng, matrix, labels = np.random.default_rng(1), np.array([[4.0, 2.5], [2.5, 3.0]]), np.array([1.0, -1.0])
    grid = np.mgrid[-12:12:300j, -12:12:300j].reshape(2, -1)
    mass = np.exp(-(grid * np.linalg.solve(matrix, grid)).sum(axis=0) / 2) * ndtr(
        labels[:, None] * grid
    ).prod(axis=0)
    latent = np.zeros(2)
    draws = np.array([step(latent, matrix, labels, rng) or latent.copy() for _ in range(8_000)]).T
    for moment in (lambda f: f[0], lambda f: f[1], lambda f: f[0] ** 2, lambda f: f[0] * f[1]):
        assert z_score(moment(draws), moment(grid) @ mass / mass.sum()) < 4


@pytest.mark.parametrize("move", MOVES)
def test_moves_of_the_hyperparameters_keep_the_joint_distribution(move):
    """Geweke's test, with many short chains from exact draws: one long chain would hardly cross the prior.

    Each is compared with its own start, so a bias shows however little the move moves.
    """
    rng, pairs, prior = np.random.default_rng(2), pairs_of(ROWS), Prior(np.ones(4), 2, np.array([2.0]))

    def statistics(logs, latent, labels):
        matrix = matrices(logs)
        surprise = chdtr(len(latent), latent @ np.linalg.solve(matrix, latent))  # uniform
        spread = np.sqrt(1 + matrix.diagonal())
        correlation = (matrix + np.eye(len(latent))) / np.outer(spread, spread) + np.eye(len(latent)) / 2
        # How well the hyperparameters explain the labels and f, which a wrong likelihood would change.
        misfits = [
            v @ np.linalg.solve(correlation, v) + np.linalg.slogdet(correlation)[1]
            for v in (labels, latent / spread)
        ]
        return [*logs, *logs**2, surprise, np.log(latent @ latent), ndtr(labels * latent).mean(), *misfits]

    changes = []
    for logs, matrix in zip(*prior_draws(500, rng), strict=True):
        latent = np.linalg.cholesky(matrix) @ rng.standard_normal(len(ROWS))
        before = statistics(logs, latent, labels := labels_given(latent, rng))
        for _ in range(2):
            logs, latent = move(logs, latent, pairs, labels, prior, rng)
            after, labels = statistics(logs, latent, labels), labels_given(latent, rng)
        changes.append(np.subtract(after, before))
    spread = np.std(changes, axis=0)
    assert (spread[:4] > 0.5).all()
    assert (np.abs(np.mean(changes, axis=0)) < 3.5 * spread / len(changes) ** 0.5).all()


def test_the_surrogate_datas_target_is_the_plain_formula(monkeypatch):
    """Labels say much of what surrogate data do, so Geweke's test is slow to see a fault in their density."""
    rng, prior = np.random.default_rng(4), Prior(np.ones(4), 2, np.array([2.0]))
    here, there = np.log([[0.5, 0.2, 3.0, 1.0], [0.1, 2.0, 0.4, 3.0]])
    latent = np.linalg.cholesky(matrices(here)) @ rng.standard_normal(len(ROWS))
    labels = labels_given(latent, rng)
    monkeypatch.setattr(slices, "sweep", lambda logs, likelihood, *_: likelihood)
    likelihood = move_with_surrogate_data(
        here, latent, pairs_of(ROWS), labels, prior, np.random.default_rng(5)
    )

    def parts(logs):
        matrix = matrices(logs)
        total = np.pi / 2 * (1 + matrix.diagonal())
        noise = total - matrix.diagonal()
        given = np.linalg.inv(np.linalg.inv(matrix) + np.diag(1 / noise))
        return (matrix + np.diag(noise)) / np.sqrt(np.outer(total, total)), noise, np.sqrt(total), given

    _, noise, spread, given = parts(here)
    g = (latent + np.sqrt(noise) * np.random.default_rng(5).standard_normal(len(ROWS))) / spread
    residual = np.linalg.solve(np.linalg.cholesky(given), latent - given @ (g * spread / noise))
    of_g, noise, spread, given = parts(there)
    moved = given @ (g * spread / noise) + np.linalg.cholesky(given) @ residual
    expected = multivariate_normal(cov=of_g).logpdf(g) + np.log(ndtr(labels * moved)).sum()
    value, found = likelihood(np.exp(there))
    np.testing.assert_allclose(found, moved, atol=1e-6)
    assert value == pytest.approx(expected + len(ROWS) * np.log(2 * np.pi) / 2)


def orthant(matrix, labels):
    """p(three labels), exactly: a normal orthant."""
    spread = np.sqrt(1 + np.diagonal(matrix, axis1=-2, axis2=-1))
    angles = (
        np.arcsin(labels[i] * labels[j] * matrix[..., i, j] / (spread[..., i] * spread[..., j]))
        for i, j in ((0, 1), (0, 2), (1, 2))
    )
    return 1 / 8 + sum(angles) / (4 * np.pi)


@pytest.mark.parametrize("move", MOVES)
def test_moves_of_the_hyperparameters_match_quadrature(move):
    rows, labels, rng = np.array([[0.0], [0.02], [1.0]]), np.array([1.0, -1.0, 1.0]), np.random.default_rng(3)
    grid = np.log(1e3) * (np.mgrid[0:120, 0:120].reshape(2, -1) + 0.5 - 60) / 60  # Matérn variance, length
    s = 5**0.5 * np.abs(rows - rows.T) / rows.std(ddof=1) / np.exp(grid[1])[:, None, None]
    prior_mass = t.pdf(np.exp(grid[1]), 4) * np.exp(grid[1])
    mass = prior_mass * orthant(np.exp(grid[0])[:, None, None] * (1 + s + s * s / 3) * np.exp(-s), labels)
    pairs, prior = pairs_of(rows), Prior(np.array([0.0, 0, 1, 1]), 1, np.ones(1))
    logs, latent, draws = np.zeros(2), labels.copy(), []
    for _ in range(2_000):
        latent = update_latent(latent, jittered_covariance(pairs, prior.hyperparameters(logs)), labels, rng)
        logs, latent = move(logs, latent, pairs, labels, prior, rng)
        draws.append(logs)
    draws = np.transpose(draws)
    assert z_score(draws[0], grid[0] @ prior_mass / prior_mass.sum()) > 4  # so the labels matter
    for moment in (lambda v: v[0], lambda v: v[1], lambda v: v[0] ** 2, lambda v: v[1] ** 2):
        assert z_score(moment(draws), moment(grid) @ mass / mass.sum()) < 3.5


def test_predictions_are_integrated_over_the_hyperparameters():
    rows, labels = np.array([[0.0], [1.0], [0.1]]), np.array([1.0, -1.0])
    grid = np.exp(np.log(1e3) * (np.mgrid[0:120, 0:120].reshape(2, -1) + 0.5 - 60) / 60)[..., None, None]
    s = 5**0.5 * np.abs(rows - rows.T) / rows[:2].std(ddof=1) / grid[1]
    matrix, prior_mass = grid[0] * (1 + s + s * s / 3) * np.exp(-s), (t.pdf(grid[1], 4) * grid[1]).ravel()
    case, control = (orthant(matrix, [*labels, label]) @ prior_mass for label in (1, -1))
    gp = GPClassifier("mcmc", 0, 0, length_scale=1, chains=2, draws=1500).fit(rows[:2], labels)
    assert gp.predict_proba(rows[2:])[0, 1] == pytest.approx(case / (case + control), abs=0.035)
    assert case / (case + control) > 0.6


def test_with_fixed_hyperparameters_sampling_agrees_with_ep():
    rows, labels, _ = problem(0, 60)
    ep, sampler = (GPClassifier(name, 0.7, 0.2, 2, 1.5, False, draws=2000) for name in ("ep", "mcmc"))
    expected, found = (gp.fit(rows[:30], labels[:30]).predict_proba(rows[30:]) for gp in (ep, sampler))
    np.testing.assert_allclose(found, expected, atol=0.025)
    expected, found = (leave_one_out(gp, rows[:30], labels[:30]).probabilities for gp in (ep, sampler))
    assert np.abs(found - expected).mean() < 0.015


def test_the_papers_chain_keeps_91_draws_and_repeats_with_its_seed():
    rows, labels, _ = problem(1, 10)
    fixed = GPClassifier.paper(optimize=False).fit(rows, labels)
    assert fixed.posterior_.weights.shape == (91, 10)
    assert list(fixed.hyperparameters_.values()) == [1, 1, 1, 0.01]
    first, again, other = (
        GPClassifier.paper(draws=20, random_state=seed).fit_quietly(rows, labels).predict_proba(rows)
        for seed in (1, 1, 2)
    )
    assert (first == again).all() and (first != other).all()


def test_a_chain_on_a_bound_is_reported():
    rows = np.linspace(-1, 1, 40)[:, None]  # separable, so no linear variance is too large
    with pytest.warns(ConvergenceWarning, match="sits on the upper bound of linear"):
        gp = GPClassifier("mcmc", 0, 1, 0, chains=1, draws=400).fit(rows, rows[:, 0] > 0)
    assert gp.on_bounds_ == {"linear": "upper"} and gp.diagnostics_["linear"]["high"] <= 1e3


def test_chains_that_disagree_are_reported_and_sound_ones_are_not():
    rng, prior = np.random.default_rng(0), Prior(np.array([1.0, 0, 0, 1]), 1, np.ones(1))
    logs, latent = rng.uniform(prior.low, prior.high, (4, 500, 1)), rng.normal(size=(4, 500, 2))
    names = ["constant", "linear", "matern", "length_scale"]
    assert not chain_problems(*summarise(Chains(logs, latent), prior, names))
    latent[0, :, 1] += 2
    (problem,) = chain_problems(*summarise(Chains(logs, latent), prior, names))
    assert "not mixed" in problem and "latent" in problem


@pytest.mark.parametrize("memory", [0.0, 0.5, 0.9])
def test_the_effective_size_of_an_autoregression(memory):
    draws = lfilter([1], [1, -memory], np.random.default_rng(0).normal(size=(4, 20_000)))
    assert effective_size(np.exp(draws)) == pytest.approx(draws.size * (1 - memory) / (1 + memory), rel=0.15)
    assert r_hat(draws) < 1.01
    assert r_hat(draws * [[1], [1], [1], [4]]) > 1.1
    assert r_hat(draws[:1] + 4 * draws.std() * np.linspace(0, 1, 20_000)) > 1.1

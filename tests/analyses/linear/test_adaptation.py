import cvxpy as cp
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.utils.class_weight import compute_sample_weight

from federated.analyses.linear.adaptation import adapt
from federated.errors import InputError
from federated.simulation import simulate
from tests.reference import LOSSES

RNG = np.random.default_rng(0)
X, Y = RNG.normal(1, 2, (14, 20)), np.repeat([1, -1], [4, 10])
START = RNG.normal(0, 0.3, 20) * (np.arange(20) % 3 > 0)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("pull", "class_weight"), [(3, None), (0.05, "balanced")])
def test_the_adapted_model_is_cvxpys(loss, pull, class_weight):
    weights, intercept = adapt(X, Y, START, 0.4, loss=loss, class_weight=class_weight, pull=pull)
    w, b, before = cp.Variable(20), cp.Variable(), X @ START + 0.4
    moved = X[:, START != 0].var(axis=0).sum() * cp.sum_squares(w - START) / before.var()
    moved += cp.square(cp.mean(X @ w + b - before)) / np.mean(before**2)
    losses = compute_sample_weight(class_weight, Y) @ LOSSES[loss](cp.multiply(Y, X @ w + b))
    cp.Problem(cp.Minimize(losses + pull / 2 * moved), [w[START == 0] == 0]).solve(solver="CLARABEL")
    np.testing.assert_allclose([*weights, intercept], [*w.value, b.value], atol=2e-3)
    assert not weights[START == 0].any() and np.abs(weights - START).max() > 0.01


def test_the_features_units_do_not_matter():
    weights, intercept = adapt(X, Y, START, 0.4)
    scaled, shifted = adapt(1e4 * X + 7, Y, START / 1e4, 0.4 - 7 * START.sum() / 1e4)
    np.testing.assert_allclose((1e4 * X + 7) @ scaled + shifted, X @ weights + intercept, atol=1e-3)


def test_an_empty_model_stays_empty_and_one_class_is_refused():
    for start in (0.0, 0.5):
        weights, intercept = adapt(X, Y, 0 * START, start)
        assert not weights.any() and (intercept < start or start == intercept == 0)
    with pytest.raises(InputError, match="both cases and controls"):
        adapt(X, np.abs(Y), START, 0.4)


@pytest.mark.parametrize("subjects", [5, 20])
@pytest.mark.parametrize(("offset", "least_gain"), [(0, -0.01), (2, 0.05)])
def test_the_default_pull_does_no_harm_and_corrects_an_offset(subjects, offset, least_gain):
    study, rng = simulate(regions=20, sites=1, subjects=500, effect=0.06, seed=3), np.random.default_rng(0)
    rows, labels = study.features, 2 * study.labels - 1
    peer = LogisticRegression(C=3).fit(rows[:250], labels[:250])
    start, intercept = peer.coef_[0].astype(float), peer.intercept_[0]
    intercept += offset * (rows @ start).std()

    def accuracy(weights, intercept):
        return np.mean(np.sign(rows[350:] @ weights + intercept) == labels[350:])

    draws = [250 + rng.choice(100, subjects, replace=False) for _ in range(60)]
    adapted = [
        adapt(rows[i], labels[i], start, intercept, loss="logistic") for i in draws if np.ptp(labels[i])
    ]
    assert np.mean([accuracy(*model) for model in adapted]) > accuracy(start, intercept) + least_gain

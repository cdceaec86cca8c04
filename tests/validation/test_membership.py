"""The leak that a study reports, against a test with people who really did not train."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from federated import MultisiteRegressorCV, MultisiteSVCCV
from federated.report.wording import membership_lines


@pytest.mark.parametrize(
    ("features", "coupling", "least", "most"),
    [(3, "pooled", 0.45, 0.56), (150, "pooled", 0.58, 0.8), (600, "multitask", 0.9, 1)],
)
def test_it_agrees_with_a_test_on_outsiders(features, coupling, least, most):
    rng, y, sites = np.random.default_rng(0), np.arange(2400) % 2, np.arange(2400) // 2 % 3
    X, trained = rng.standard_normal((2400, features)), np.arange(2400) < 360
    X[:, 0] += y
    model = MultisiteSVCCV(coupling=coupling, loss="squared_hinge", lam=1e-4, gamma=1.0)
    found = model.fit(X[trained], y[trained], sites[trained]).results_
    outside = roc_auc_score(trained, (2 * y - 1) * model.decision_function(X, sites))
    assert least <= found["membership_auc"] <= most
    assert found["membership_auc"] == pytest.approx(outside, abs=0.05)
    assert f"an AUC of {found['membership_auc']:.2f}," in membership_lines([found])[0]


def test_a_model_that_has_learnt_its_numbers_by_heart_gives_them_away():
    rng = np.random.default_rng(0)
    X, target = rng.standard_normal((120, 500)), 50 + 9 * rng.standard_normal(120)
    model = MultisiteRegressorCV(lam=1e-5, gamma=0.01).fit(X, target, sites=np.arange(120) % 2)
    assert model.results_["membership_auc"] > 0.95


@pytest.mark.parametrize(("features", "least", "most"), [(2, 0.4, 0.6), (500, 0.95, 1)])
def test_it_is_measured_for_several_classes(features, least, most):
    X, y = np.random.default_rng(0).standard_normal((150, features)), np.arange(150) % 3
    X[:, 0] += y
    model = MultisiteSVCCV(loss="squared_hinge", lam=1e-4, gamma=1.0).fit(X, y, sites=np.arange(150) // 75)
    assert least <= model.results_["membership_auc"] <= most

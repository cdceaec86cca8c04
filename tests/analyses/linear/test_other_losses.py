import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC, LinearSVC

from federated.analyses.linear.objective.model import COUPLINGS
from federated.errors import InputError
from tests.analyses.linear.studies import assert_certified, changed, fit, study
from tests.reference import LOSSES, PENALTIES

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning", "error::sklearn.exceptions.ConvergenceWarning"
)
SMOOTH = [name for name in LOSSES if name != "hinge"]


@pytest.mark.parametrize("coupling", COUPLINGS)
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("loss", SMOOTH)
def test_every_model_reaches_the_optimum(loss, penalty, coupling):
    data = study()
    model = fit(data, loss=loss, penalty=penalty, coupling=coupling, lam=2**-6, gamma=2**-9, mu=2**-4)
    assert 0 < np.count_nonzero(model.coef_) < model.coef_.size
    assert_certified(data, model)


def random_problem(seed):
    rng = np.random.default_rng(seed)
    layout = rng.choice(["lattice", "irregular"])
    data = study(layout, seed, int(rng.integers(5, 15)), int(rng.integers(1, 5)), int(rng.integers(50, 140)))
    return data, {
        "lam": 2 ** rng.uniform(-13, -3),
        "gamma": 2 ** rng.uniform(-13, -3),
        "mu": 2 ** rng.uniform(-13, 7),
        "loss": list(LOSSES)[seed % 4],
        "coupling": list(COUPLINGS)[seed // 4 % 4],
        "penalty": rng.choice(PENALTIES),
        "class_weight": "balanced" if seed // 16 % 2 == 0 else None,
        "fit_intercept": bool(seed % 5),
    }


@pytest.mark.parametrize("seed", range(32))
def test_random_problems_with_and_without_class_weights_are_certified(seed):
    data, settings = random_problem(seed)
    assert_certified(data, fit(data, **settings))


@pytest.mark.parametrize("max_iter", [1, 2])
@pytest.mark.parametrize("coupling", ["multitask", "pooled", "shared"])
@pytest.mark.parametrize("loss", SMOOTH)
def test_the_gap_holds_after_an_early_stop(loss, coupling, max_iter):
    with pytest.warns(ConvergenceWarning):
        model = fit(study(), loss=loss, coupling=coupling, class_weight="balanced", max_iter=max_iter)
    assert_certified(study(), model, tol=np.inf)


@pytest.mark.parametrize("coupling", ["multitask", "separate", "pooled"])
@pytest.mark.parametrize("loss", LOSSES)
def test_a_site_with_one_class_keeps_its_weight_and_a_finite_intercept(loss, coupling):
    data = study()
    data = changed(data, y=np.where(data.sites == "site2", 0, data.y))
    model = fit(data, loss=loss, coupling=coupling, class_weight="balanced")
    assert_certified(data, model)
    if coupling != "pooled":
        odds = 2 * (data.sites == "site2").sum() + 1
        assert not model.coef_[1].any()
        assert model.intercept_[1] == pytest.approx(-np.log(odds) if loss == "logistic" else -1)


@pytest.mark.parametrize(("class_weight", "is_even"), [(None, False), ("balanced", True)])
def test_an_empty_logistic_model_gives_each_site_its_log_odds(class_weight, is_even):
    data = study()
    model = fit(data, loss="logistic", lam=4.0, class_weight=class_weight)
    cases = np.array([0.5 if is_even else data.y[data.sites == site].mean() for site in model.sites_])
    np.testing.assert_allclose(model.intercept_, np.log(cases / (1 - cases)), atol=1e-8)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize(
    ("settings", "peer"),
    [
        ({"loss": "hinge"}, SVC(kernel="linear", tol=1e-9)),
        ({"loss": "logistic"}, LogisticRegression(tol=1e-10, max_iter=1000)),
        ({"loss": "squared_hinge", "fit_intercept": False}, LinearSVC(fit_intercept=False, tol=1e-10)),
    ],
    ids=["hinge", "logistic", "squared_hinge"],
)
def test_one_site_without_sparsity_is_scikit_learn_s_model(settings, peer, class_weight):
    data, gamma = study(sites=1), 0.01
    model = fit(data, lam=0, gamma=gamma, tol=1e-8, class_weight=class_weight, **settings)
    peer.set_params(C=1 / (gamma * len(data.y)), class_weight=class_weight)
    peer.fit(data.X.astype(np.float64), data.y)
    np.testing.assert_allclose(model.coef_, peer.coef_, atol=2e-3)
    np.testing.assert_allclose(model.intercept_, peer.intercept_, atol=5e-3)


@pytest.mark.parametrize("setting", [{"loss": "ramp"}, {"class_weight": "even"}, {"class_weight": {7: 2}}])
def test_unknown_names_are_refused(setting):
    with pytest.raises(InputError, match=r"Unknown|for the classes \[0, 1\]"):
        fit(study(), **setting)

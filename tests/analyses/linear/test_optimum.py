import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC

from federated.errors import InputError
from tests.analyses.linear.studies import assert_certified, changed, fit, objective, study
from tests.reference import COUPLINGS, PENALTIES

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning", "error::sklearn.exceptions.ConvergenceWarning"
)


@pytest.mark.parametrize("layout", ["lattice", "irregular"])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("coupling", COUPLINGS)
@pytest.mark.parametrize("penalty", PENALTIES)
def test_every_model_reaches_the_optimum(penalty, coupling, fit_intercept, layout):
    data = study(layout)
    model = fit(data, penalty=penalty, coupling=coupling, fit_intercept=fit_intercept, lam=2**-6, gamma=2**-9)
    assert 0 < np.count_nonzero(model.coef_) < model.coef_.size
    assert_certified(data, model)


@pytest.mark.parametrize("seed", range(48))
def test_random_problems_are_certified(seed):
    rng = np.random.default_rng(seed)
    sites = int(rng.integers(1, 5))
    data = study(
        rng.choice(["lattice", "irregular"]),
        seed,
        int(rng.integers(5, 15)),
        sites,
        int(rng.integers(50, 140)),
    )
    lam, gamma = 2 ** rng.uniform(-13, -3, 2)
    settings = {
        "penalty": PENALTIES[seed % 4],
        "coupling": COUPLINGS[seed % 3],
        "fit_intercept": bool(seed % 5),
    }
    assert_certified(data, fit(data, lam=lam, gamma=gamma, **settings))


@pytest.mark.parametrize("max_iter", [1, 3, 6])
@pytest.mark.parametrize("coupling", [*COUPLINGS, "shared"])
@pytest.mark.parametrize("penalty", PENALTIES)
def test_an_early_stop_is_announced_and_its_gap_still_holds(penalty, coupling, max_iter):
    data = study("irregular")
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        model = fit(data, penalty=penalty, coupling=coupling, lam=2**-10, gamma=2**-10, max_iter=max_iter)
    assert model.n_iter_ <= max_iter
    assert_certified(data, model, tol=np.inf)


@pytest.mark.parametrize("penalty", PENALTIES)
def test_a_tight_tolerance_is_met(penalty):
    data = study()
    assert_certified(data, fit(data, penalty=penalty, lam=2**-6, gamma=2**-9, tol=1e-6))


@pytest.mark.parametrize("penalty", PENALTIES[1:])
@pytest.mark.parametrize("layout", ["lattice", "irregular"])
def test_renumbering_the_regions_changes_nothing(layout, penalty):
    data = study(layout)
    order = np.random.default_rng(1).permutation(len(data.centres))
    edges = np.tril_indices(len(order), -1)
    index = np.zeros((len(order), len(order)), dtype=int)
    index[edges] = np.arange(len(edges[0]))
    columns = (index + index.T)[np.ix_(order, order)][edges]
    settings = {"penalty": penalty, "lam": 2**-6, "gamma": 2**-9, "tol": 1e-6}
    original = fit(data, **settings)
    renumbered = fit(changed(data, X=data.X[:, columns], centres=data.centres[order]), **settings)
    assert np.abs(original.coef_).max() > 0.1
    np.testing.assert_allclose(renumbered.coef_, original.coef_[:, columns], atol=1e-3)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("coupling", COUPLINGS)
def test_a_site_with_one_class(coupling, fit_intercept):
    data = study()
    data = changed(data, y=np.where(data.sites == "site2", 0, data.y))
    model = fit(data, penalty="fused_lasso", coupling=coupling, fit_intercept=fit_intercept, lam=2**-6)
    assert_certified(data, model)
    if fit_intercept and coupling != "pooled":
        assert not model.coef_[1].any()
        assert model.intercept_[1] == -1


@pytest.mark.parametrize("coupling", [*COUPLINGS, "shared"])
@pytest.mark.parametrize("penalty", PENALTIES)
def test_strong_penalties_select_nothing(penalty, coupling):
    data = study()
    model = fit(data, penalty=penalty, coupling=coupling, lam=4.0, gamma=1.0)
    assert not model.coef_.any()
    assert_certified(data, model)


@pytest.mark.parametrize("lam", [2**-6, 2**-5])
def test_a_site_whose_best_weights_are_zero_gets_exact_zeros(lam):
    """An AUC has no scale, so it would rank the subjects by whatever the iteration had left."""
    data = study()
    model = fit(data, penalty="fused_lasso", lam=lam, gamma=2**-6, tol=1e-2)
    np.testing.assert_array_equal(model.coef_.any(axis=1), [True, True, False])
    assert_certified(data, model)
    assert np.abs(objective(data, model).best_weights()[2]).max() < 1e-5


@pytest.mark.parametrize("penalty", PENALTIES)
def test_gamma_may_be_zero(penalty):
    data = study()
    assert_certified(data, fit(data, penalty=penalty, lam=2**-6, gamma=0))


@pytest.mark.parametrize("coupling", [*COUPLINGS, "shared"])
@pytest.mark.parametrize(
    "distort",
    [
        lambda X: 1e4 * X,
        lambda X: 1e-3 * X,
        lambda X: X + 100,
        lambda X: X * np.geomspace(0.01, 100, X.shape[1]),
        lambda X: np.where(np.arange(X.shape[1]) % 2, X, 0),
        lambda X: X[np.arange(len(X)) // 2 * 2],
        np.zeros_like,
    ],
    ids=["large", "small", "offset", "mixed units", "constant columns", "repeated subjects", "zeros"],
)
def test_awkward_features(distort, coupling):
    data = study()
    data = changed(data, X=distort(data.X.astype(np.float64)))
    assert_certified(data, fit(data, coupling=coupling, lam=2**-7, gamma=2**-7))


def test_without_sparsity_the_pooled_model_is_the_usual_svm():
    data, gamma = study(), 0.01
    model = fit(data, coupling="pooled", lam=0, gamma=gamma, tol=1e-7)
    usual = SVC(kernel="linear", C=1 / (gamma * len(data.y)), tol=1e-9).fit(data.X, data.y)
    np.testing.assert_allclose(model.coef_[0], usual.coef_[0], atol=2e-3)


@pytest.mark.parametrize("scale", [1e-15, 1e15])
def test_features_of_absurd_size_are_refused(scale):
    with pytest.raises(InputError, match="rescale"):
        fit(changed(study(), X=scale * study().X.astype(np.float64)))


def test_weights_that_nothing_penalises_are_refused():
    with pytest.raises(InputError, match="small positive lam"):
        fit(study(), penalty="graphnet", lam=0)


@pytest.mark.parametrize("coupling", ["multitask", "pooled"])
def test_class_weights_that_are_given(coupling):
    data = study()
    model = fit(data, coupling=coupling, lam=0.03, gamma=0.1, class_weight={0: 0.5, 1: 3})
    assert model.coef_.any()
    assert_certified(data, model)

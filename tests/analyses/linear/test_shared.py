import numpy as np
import pytest

from federated.analyses.linear.objective.model import Model
from federated.errors import InputError
from tests.analyses.linear.studies import assert_certified, changed, fit, study
from tests.reference import PENALTIES

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning", "error::sklearn.exceptions.ConvergenceWarning"
)


@pytest.mark.parametrize("mu", [0, 2**-10, 2**-4, 4, 1e4])
@pytest.mark.parametrize(("layout", "fit_intercept"), [("lattice", True), ("irregular", False)])
@pytest.mark.parametrize("penalty", PENALTIES)
def test_it_reaches_the_optimum(penalty, layout, fit_intercept, mu):
    data = study(layout)
    settings = {"penalty": penalty, "fit_intercept": fit_intercept, "lam": 2**-6, "gamma": 2**-9}
    model = fit(data, coupling="shared", mu=mu, **settings)
    assert 0 < np.count_nonzero(model.coef_) < model.coef_.size
    assert_certified(data, model)


@pytest.mark.parametrize(("lam", "gamma"), [(0, 2**-6), (2**-6, 0)])
@pytest.mark.parametrize("mu", [0, 2**-6, 16])
@pytest.mark.parametrize("tol", [1e-3, 1e-6])
def test_either_other_strength_may_be_zero(lam, gamma, mu, tol):
    assert_certified(study(), fit(study(), coupling="shared", lam=lam, gamma=gamma, mu=mu, tol=tol))


@pytest.mark.parametrize("penalty", PENALTIES)
def test_an_enormous_pull_gives_the_pooled_model(penalty):
    settings = {"penalty": penalty, "fit_intercept": False, "lam": 2**-6, "gamma": 2**-9}
    shared = fit(study(), coupling="shared", mu=1e12, **settings)
    pooled = fit(study(), coupling="pooled", tol=1e-6, **settings)
    assert -1e-6 <= shared.objective_ / pooled.objective_ - 1 <= shared.gap_ <= 1e-3
    assert np.ptp(shared.coef_, axis=0).max() < 1e-6


def test_without_a_pull_equal_sites_give_the_multitask_model():
    data = changed(study(), sites=np.arange(60) % 3)
    shared = fit(data, coupling="shared", lam=2**-6, gamma=2**-6, mu=0, tol=1e-7)
    multitask = fit(data, coupling="multitask", lam=2**-6 * 3**0.5, gamma=2**-6, tol=1e-7)
    assert np.abs(multitask.coef_).max() > 0.1
    np.testing.assert_allclose(shared.coef_, multitask.coef_, atol=2e-3)


@pytest.mark.parametrize("loss", ["hinge", "logistic"])
def test_a_site_with_one_class_borrows_the_others_weights(loss):
    data = study()
    data = changed(data, y=np.where(data.sites == "site2", 0, data.y))
    model = fit(data, coupling="shared", loss=loss, lam=2**-8, mu=1.0)
    assert_certified(data, model)
    assert np.corrcoef(model.coef_[1], model.coef_[[0, 2]].mean(axis=0))[0, 1] > 0.9
    assert not model.predict(data.X, sites=data.sites)[data.sites == "site2"].any()


@pytest.mark.parametrize(
    ("coupling", "mu"), [("shared", -1), ("shared", np.inf), ("shared", np.nan), ("pooled", 1)]
)
def test_a_pull_that_makes_no_sense_is_refused(coupling, mu):
    with pytest.raises(InputError, match="mu"):
        Model(10, "elastic_net", coupling).check_hyperparameters(0.1, 0.1, mu)

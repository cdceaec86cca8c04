"""The squared and Huber losses against CVXPY."""

import itertools

import cvxpy as cp
import numpy as np
import pytest

from federated import MultisiteRegressor
from federated.analyses.linear.kernels.interior import exact_dual_step
from federated.analyses.linear.kernels.loss_steps import dual_step
from federated.analyses.linear.objective.duality import lower_bound
from federated.analyses.linear.objective.losses import LOSSES
from tests import reference
from tests.analyses.linear.studies import study
from tests.outcomes.studies import about_site_means
from tests.reference import PENALTIES, REGRESSION_LOSSES

DATA = study(regions=8, subjects=45)
COUPLINGS = [*reference.COUPLINGS, "shared"]
_RNG = np.random.default_rng(0)
Y = 40 + 30 * DATA.X[:, 2:5].sum(axis=1) + 3 * _RNG.standard_t(2, 45) + 5 * (DATA.sites == "site2")


def assert_certified(X, y, atlas=DATA.centres, whitened=False, **settings):
    model = MultisiteRegressor(atlas=atlas, **settings).fit(X, y, DATA.sites)
    scale = np.sqrt(np.square(about_site_means(y, DATA.sites)).sum() / (len(y) - 3))
    assert model.target_scale_ == pytest.approx(scale) and model.coef_.any()
    names = ("penalty", "coupling", "lam", "gamma", "mu", "fit_intercept", "loss")
    given = {name: getattr(model, name) for name in names} | {"pairs": DATA.pairs}
    truth = reference.Objective(X, y / scale, DATA.sites, **given)
    assert truth.at(model.coef_ / scale, model.intercept_ / scale) == pytest.approx(
        model.objective_, rel=1e-6
    )
    optimum = reference.Objective(X, y / scale, DATA.sites, whitened=whitened, **given).optimum()
    assert -1e-6 <= (model.objective_ - optimum) / optimum <= model.gap_ + 1e-6 <= model.tol + 1e-6


@pytest.mark.parametrize(
    ("penalty", "coupling", "loss"), [*itertools.product(PENALTIES, COUPLINGS, REGRESSION_LOSSES)]
)
def test_the_gap_is_valid_and_within_the_tolerance(penalty, coupling, loss):
    assert_certified(DATA.X, Y, penalty=penalty, coupling=coupling, loss=loss, lam=0.01, gamma=0.003, mu=0.3)


@pytest.mark.parametrize(("coupling", "loss"), [*itertools.product(COUPLINGS, REGRESSION_LOSSES)])
@pytest.mark.parametrize("case", ["no intercept", "distant sites", "uneven columns", "ridge"])
def test_awkward_data_are_certified_too(coupling, loss, case):
    X, y, settings = DATA.X, Y, {"lam": 0.01, "gamma": 0.01, "max_iter": 2000}
    if case == "no intercept":
        settings["fit_intercept"] = False
    elif case == "distant sites":
        y = Y + 1e6 + 3000 * (DATA.sites == "site2")
    elif case == "ridge":
        settings |= {"lam": 0, "gamma": 0.05, "masked": True, "tol": 1e-6}
    else:
        X, settings["whitened"] = X * np.where(np.arange(X.shape[1]) < 2, 1e3, 1), True
    assert_certified(X, y, atlas=None, coupling=coupling, loss=loss, **settings)


@pytest.mark.parametrize("step", [lambda *given: dual_step(*given, 1e-5)[0], exact_dual_step])
@pytest.mark.parametrize("loss", REGRESSION_LOSSES)
def test_a_dual_step_is_the_proximal_step_on_the_loss(step, loss):
    rng = np.random.default_rng(1)
    rows, targets, shares = rng.normal(size=(20, 60)) / 4, 3 * rng.normal(size=20), rng.uniform(0.05, 0.2, 20)
    start, w = 2 * shares * rng.normal(size=20), cp.Variable(60)
    cost = shares @ REGRESSION_LOSSES[loss](targets - rows @ w) + cp.sum_squares(w) / 2
    cp.Problem(cp.Minimize(cost)).solve("CLARABEL")
    change = step(LOSSES[loss].form, rows @ rows.T, rows @ rows.T @ start, start, targets, shares)
    np.testing.assert_allclose(rows.T @ (start + change), w.value, atol=2e-3)


@pytest.mark.parametrize("mass", [-300.0, -1.0, 0.5])
@pytest.mark.parametrize(("conjugate", "ridge"), [(0.0, 0.01), (0.0, 3.0), (2.0, 0.0)])
def test_a_poor_dual_point_is_never_shrunk_past_zero(mass, conjugate, ridge):
    """A negative factor would turn a negative dual objective into a bound above the optimum."""
    residuals, lam, factors = np.array([0.05, 0.4, 2.0]), 0.1, np.linspace(0, 1, 100_001)
    excess = np.square(np.maximum(np.outer(factors, residuals) - lam, 0)).sum(axis=1)
    bounds = factors * mass - factors**2 * conjugate - excess / (2 * ridge or 1e-30)
    assert lower_bound(mass, conjugate, residuals, lam, ridge) == pytest.approx(bounds.max(), abs=1e-4)

"""Small seeded studies, with their neighbouring edges worked out independently."""

from functools import cache
from types import SimpleNamespace

import numpy as np

from federated import MultisiteSVC
from federated.simulation import lattice, simulate
from tests import reference


@cache
def study(layout="lattice", seed=0, regions=12, sites=3, subjects=60):
    rng = np.random.default_rng(seed)
    if layout == "lattice":
        centres = rng.permutation(lattice(regions))
        adjacent = reference.one_step_apart(centres, 18)
    else:
        centres = rng.uniform(-30, 30, (regions, 3))
        adjacent = reference.gabriel(centres)
    data = simulate(regions=centres, sites=sites, subjects=subjects, effect=0.2, seed=seed)
    pairs = reference.neighbouring_edges(centres, adjacent)
    return SimpleNamespace(X=data.features, y=data.labels, sites=data.sites, centres=centres, pairs=pairs)


def changed(data, **fields):
    return SimpleNamespace(**(vars(data) | fields))


def fit(data, **settings):
    return MultisiteSVC(atlas=data.centres, **settings).fit(data.X, data.y, sites=data.sites)


def objective(data, model, whitened=False):
    names = ("penalty", "coupling", "lam", "gamma", "mu", "fit_intercept", "loss", "class_weight")
    settings = {name: getattr(model, name) for name in names}
    return reference.Objective(data.X, data.y, data.sites, pairs=data.pairs, whitened=whitened, **settings)


def assert_certified(data, model, tol=None, whitened=False, rounded_up=0.0):
    """The objective is that of the weights, and the reported gap is at least the true one."""
    truth = objective(data, model)
    exact = truth.at(model.coef_, model.intercept_)
    assert (
        exact - 1e-9 * model.objective_ <= model.objective_ <= exact + (1e-9 + rounded_up) * model.objective_
    )
    optimum = (objective(data, model, whitened) if whitened else truth).optimum()
    if whitened and optimum > model.objective_ * (1 + 1e-6):
        optimum = truth.optimum()  # Clarabel stopped short, as the last digits of the basis can make it do
    assert -1e-6 <= (model.objective_ - optimum) / optimum <= model.gap_ + 1e-6
    assert model.gap_ <= (tol or model.tol)

"""The requests of a small GraphNet study, as keywords for `Request`, with changes."""

from federated.analyses.linear.objective.model import Model
from federated.protocol.arrays import pack
from federated.simulation import lattice
from federated.validation.plan import Plan
from tests.cohorts import FEATURES

PLAN = Plan(lam=(0.1, 0.01), gamma=(0.1,), folds=3, max_iter=100)
CENTRES = lattice(6).astype(float)
SPATIAL = Model(FEATURES, "graphnet", "multitask", centres=CENTRES)
ROSTER = ("site0", "site1", "site2", "site3")
SETUP = {
    "penalty": "graphnet",
    "coupling": "multitask",
    "solver": "auto",
    "loss": "hinge",
    "fit_intercept": True,
    "centres": pack(CENTRES),
    "n_sites": 4,
    "tol": 1e-3,
    "max_iter": 100,
    "batch_size": 2,
    "splits": [0, 3],
}
TASK = {"key": 4, "lam": 0.01, "gamma": 0.1, "split": 2}


def setup(plain_sums=False, **changes):
    return {"solver": {"setup": SETUP | changes, "plain_sums": plain_sums}}


def step(**fields):
    return {"solver": {"round": {"steps": [fields]}}}


def start(**changes):
    return step(start={"task": TASK | changes})

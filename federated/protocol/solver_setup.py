"""What the coordinator and the sites each work out from a `Setup`, and must agree on."""

import numpy as np

from federated.maths.couplings import CROSS_SITE, Coupling
from federated.maths.losses import ClassWeight
from federated.maths.model import Problem
from federated.maths.penalties import PENALTIES
from federated.protocol.solver_pb2 import Setup, Task

COMMON_INTERCEPT_STEP = 0.05  # times the sum of the edges' steps and the features' mean square
_SINGLE_PRECISION_TOL = 1e-4  # float32 iterates cannot be relied on to certify a smaller gap
_MOST_REDUCED = 2000


def precision(setup: Setup) -> type[np.floating]:
    """Of the iterates. Certificates are always in float64."""
    if setup.solver == "paper" or setup.uneven or setup.tol < _SINGLE_PRECISION_TOL:
        return np.float64
    return np.float32


def needs_mean(setup: Setup) -> bool:
    """A common intercept absorbs the mean subject of all sites, which spares the solver that direction."""
    return setup.solver != "paper" and setup.fit_intercept and CROSS_SITE[setup.coupling].one_model


def refits_weights(setup: Setup) -> bool:
    """Whether each site corrects its weights before they are judged, which it can if they are its own."""
    return setup.uneven and not CROSS_SITE[setup.coupling].one_model


def can_reduce(setup: Setup, n_edges: int) -> bool:
    """Whether transpose reduction may be used. Its sums are plain ones, and one has n_edges² entries."""
    return setup.uneven and setup.coupling == "pooled" and n_edges <= _MOST_REDUCED


def coupling_of(setup: Setup, problem: Problem | Task) -> Coupling:
    """The default solver takes the elastic net's ridge in the cross-site step."""
    ridge = 0.0 if PENALTIES[setup.penalty].spatial else problem.gamma
    strengths = map(float, (problem.lam, ridge, problem.mu))  # NumPy's floats would widen float32 arrays
    return CROSS_SITE[setup.coupling].of(setup.n_sites, *strengths)


def as_task(problem: Problem) -> Task:
    return Task(key=problem.key, lam=problem.lam, gamma=problem.gamma, split=problem.split, mu=problem.mu)


def class_weight(setup: Setup) -> ClassWeight:
    return "balanced" if setup.balanced else tuple(setup.class_weights) or None

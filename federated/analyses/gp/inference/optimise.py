"""The most probable hyperparameters, for one site or for the sum over many."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from federated.analyses.gp.inference.gaussian import Vector
from federated.analyses.gp.inference.prior import Prior

MAX_EVALUATIONS = 300


class Optimum(NamedTuple):
    logs: Vector
    evaluations: int
    converged: bool

    def on_bounds(self, prior: Prior, names: list[str]) -> dict[str, str]:
        """Which hyperparameters ended on a bound, and on which."""
        learnt = np.array(names)[prior.free]
        return {name: side for side, on in prior.on_bounds(self.logs).items() for name in learnt[on].tolist()}


def optimise(evidence: Callable[[Vector], tuple[float, Vector]], prior: Prior) -> Optimum:
    if not prior.free.any():
        return Optimum(prior.start, 0, True)
    from scipy.optimize import Bounds, minimize  # slow to import, and most studies never need it

    def loss(logs: Vector) -> tuple[float, Vector]:
        value, gradient = evidence(prior.hyperparameters(logs))
        log_prior, prior_gradient = prior.log_density(logs)
        return -value - log_prior, -gradient[prior.free] - prior_gradient

    found = minimize(
        loss,
        prior.start,
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(prior.low, prior.high),
        options={"maxfun": MAX_EVALUATIONS, "ftol": 1e-9, "gtol": 1e-4},
    )
    return Optimum(found.x, int(found.nfev), bool(found.success))

"""The hyperparameters' prior, and their most probable values for one site or for the sum over many."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from federated.analyses.gp.inference.gaussian import Vector

MAX_EVALUATIONS = 300
REACH = 1e3  # each hyperparameter stays within this factor of its unit
NEAR = 2.0  # and within this factor of a bound it counts as on it


class Prior:
    """A density over `logs`: the logarithms of the hyperparameters that are free.

    Variances are log-uniform, and length scales half-t with 4 degrees of freedom.
    A variance of 0 switches its term off, and is not free. The unit of the linear variance is one over the
    number of features, so that the three terms have the same range; a length scale's is its prior's scale.
    """

    def __init__(self, start: Vector, n_features: int, length_priors: Vector, *, learn: bool = True) -> None:
        self.given = start
        self.free = np.append(start[:3] > 0, np.full(len(length_priors), start[2] > 0)) & learn
        self.units = np.log([1, 1 / n_features, 1, *length_priors])[self.free]
        self.is_variance = (np.arange(len(start)) < 3)[self.free]
        self.low, self.high = self.units - np.log(REACH), self.units + np.log(REACH)
        self.start = np.clip(np.log(start[self.free]), self.low, self.high)

    def hyperparameters(self, logs: Vector) -> Vector:
        values = self.given.copy()
        values[self.free] = np.exp(logs)
        return values

    def log_density(self, logs: Vector) -> tuple[float, Vector]:
        """Within the bounds and up to a constant, with its gradient."""
        ratios = np.where(self.is_variance, 0, logs - self.units)
        squares = np.exp(2 * ratios)
        return float((ratios - 2.5 * np.log1p(squares / 4)).sum()), 1 - 5 * squares / (4 + squares)

    def on_bounds(self, logs: np.ndarray) -> dict[str, np.ndarray]:
        """For each bound, which of the values are on it. They may be many draws, with `logs` last."""
        return {"lower": logs < self.low + np.log(NEAR), "upper": logs > self.high - np.log(NEAR)}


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

"""The hyperparameters' prior: log-uniform variances, and half-t length scales with 4 degrees of freedom."""

import numpy as np

from federated.analyses.gp.inference.gaussian import Vector

REACH = 1e3  # each hyperparameter stays within this factor of its unit
NEAR = 2.0  # and within this factor of a bound it counts as on it


class Prior:
    """A density over `logs`: the logarithms of the hyperparameters that are free.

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

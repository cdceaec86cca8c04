"""Slice sampling of the hyperparameters' logarithms (Neal, 2003), with brackets that only shrink."""

from collections.abc import Callable

import numpy as np

from federated.analyses.gp.inference.gaussian import Vector
from federated.analyses.gp.inference.prior import Prior

# From hyperparameters to a log likelihood, and the values that move with them.
Likelihood = Callable[[Vector], tuple[float, Vector]]


def sweep(
    logs: Vector, likelihood: Likelihood, prior: Prior, width: float, rng: np.random.Generator
) -> tuple[Vector, Vector]:
    """One slice in each direction. `width` is that of the first bracket."""

    def target(logs: Vector) -> tuple[float, Vector]:
        value, values = likelihood(prior.hyperparameters(logs))
        return value + prior.log_density(logs)[0], values

    height, values = target(logs)
    for direction in _directions(prior):
        level = height - rng.exponential()
        low = -width * rng.random()
        to_bounds = ((np.array([prior.low, prior.high]) - logs) * direction)[:, direction != 0]
        low, high = max(low, to_bounds.min(axis=0).max()), min(low + width, to_bounds.max(axis=0).min())
        while high - low > 1e-12:
            step = low + (high - low) * rng.random()
            value, moved = target(logs + step * direction)
            if value > level:
                logs, values, height = logs + step * direction, moved, value
                break
            low, high = (step, high) if step < 0 else (low, step)
    return logs, values


def _directions(prior: Prior) -> Vector:
    """Each hyperparameter; then the two ridges: all variances together, and linear against Matérn."""
    ridges = np.zeros((2, len(prior.free)))
    ridges[:, :3] = (1, 1, 1), (0, 1, -1)
    ridges = ridges[:, prior.free]
    return np.vstack([np.eye(ridges.shape[1]), ridges[np.count_nonzero(ridges, axis=1) > 1]])

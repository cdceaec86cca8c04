"""Elliptical slice sampling of the latent values (Murray, Adams and MacKay, 2010)."""

import math

import numpy as np
from scipy.linalg import lapack

from federated.analyses.gp.inference.gaussian import Matrix, Vector
from federated.analyses.gp.inference.probit import log_cdf
from federated.compiled import kernel

_JOINT_STEPS = 20
_SWEEPS = 4


def update_latent(latent: Vector, prior: Matrix, labels: Vector, rng: np.random.Generator) -> Vector:
    """Steps of all values at once, and then of each given the others.

    Every label confines a joint step, so with many features, which leave the values nearly independent,
    single steps go much further. With few features it is the other way round.
    """
    latent = latent.copy()
    factor = lapack.dpotrf(prior.T, lower=True)[0]
    joint_steps(latent, rng.standard_normal((_JOINT_STEPS, len(latent))) @ factor.T, labels, rng)
    upper = lapack.dpotri(factor, lower=True)[0].T
    single_steps(latent, upper + np.triu(upper, 1).T, labels, _SWEEPS, rng)
    return latent


@kernel
def joint_steps(latent: Vector, prior_draws: Matrix, labels: Vector, rng: np.random.Generator) -> None:
    for i in range(len(prior_draws)):
        _step(latent, 0.0, prior_draws[i], labels, rng)


@kernel
def single_steps(
    latent: Vector, inverse: Matrix, labels: Vector, sweeps: int, rng: np.random.Generator
) -> None:
    """`inverse` is the prior's precision matrix."""
    draw = np.empty(1)
    for _ in range(sweeps):
        for i in range(len(latent)):
            pull = 0.0
            for j in range(len(latent)):
                pull += inverse[i, j] * latent[j]
            draw[0] = rng.standard_normal() / math.sqrt(inverse[i, i])
            _step(latent[i : i + 1], latent[i] - pull / inverse[i, i], draw, labels[i : i + 1], rng)


@kernel
def _step(latent: Vector, mean: float, draw: Vector, labels: Vector, rng: np.random.Generator) -> None:
    """Move along the ellipse around the prior's `mean` through `latent` and `mean + draw`."""
    level = math.log(1 - rng.random())
    for i in range(len(latent)):
        level += log_cdf(labels[i] * latent[i])
    angle = 2 * math.pi * rng.random()
    low, high = angle - 2 * math.pi, angle
    while high - low > 1e-12:  # rounding must not keep it from ending where it began
        cosine, sine, total = math.cos(angle), math.sin(angle), 0.0
        for i in range(len(latent)):
            total += log_cdf(labels[i] * (mean + (latent[i] - mean) * cosine + draw[i] * sine))
            if total < level:  # and it can only fall
                break
        if total >= level:
            for i in range(len(latent)):
                latent[i] = mean + (latent[i] - mean) * cosine + draw[i] * sine
            return
        low, high = (angle, high) if angle < 0 else (low, angle)
        angle = low + (high - low) * rng.random()

"""Slice sampling of the hyperparameters' logarithms (Neal, 2003), with brackets that only shrink.

Each move returns the new logarithms, and the latent values that have moved with them.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack
from scipy.special import log_ndtr, ndtri_exp

from federated.analyses.gp.inference.covariance import jittered_covariance
from federated.analyses.gp.inference.gaussian import Gaussian, Matrix, Vector
from federated.analyses.gp.inference.geometry import Pairs
from federated.analyses.gp.inference.prior import Prior
from federated.analyses.gp.inference.probit import log_cdf, log_quantile
from federated.compiled import kernel

_SURROGATE_WIDTH = 4.0
_QUANTILE_WIDTH = 28.0  # twice the range between the bounds, so the first bracket mostly covers it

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


def move_with_surrogate_data(
    logs: Vector, latent: Vector, pairs: Pairs, labels: Vector, prior: Prior, rng: np.random.Generator
) -> tuple[Vector, Vector]:
    """Surrogate-data slice sampling (Murray and Adams, 2010).

    Given f the hyperparameters can hardly move. So draw noisy surrogate data g of f, write f as its mean
    given g plus a Cholesky factor times a residual, and move the hyperparameters with g and the residual held
    still.

    The noise is what one probit label would leave. Each g is in units of its own standard deviation: on
    separable data the overall size of the covariance is barely determined, and g would otherwise pin it.
    """
    now = _condition(pairs, prior.hyperparameters(logs))
    surrogate = (latent + np.sqrt(now.noise) * rng.standard_normal(len(latent))) / now.spread
    residual = blas.dtrsv(now.latent_factor, latent - now.mean(surrogate)[0], lower=True)

    def likelihood(hyperparameters: Vector) -> tuple[float, Vector]:
        given = _condition(pairs, hyperparameters)
        mean, log_density = given.mean(surrogate)
        moved = mean + blas.dtrmv(given.latent_factor, residual, lower=True)
        return log_density + log_ndtr(labels * moved).sum(), moved

    return sweep(logs, likelihood, prior, _SURROGATE_WIDTH, rng)


class _Conditional(NamedTuple):
    """f given g, where g × spread is f plus noise."""

    noise: Vector  # variances
    spread: Vector
    surrogate_factor: Matrix  # Cholesky's, of g's covariance
    latent_factor: Matrix

    def mean(self, surrogate: Vector) -> tuple[Vector, float]:
        """And the log density of g."""
        white = blas.dtrsv(self.surrogate_factor, surrogate, lower=True)
        solved = blas.dtrsv(self.surrogate_factor, white, lower=True, trans=True)
        log_density = -white @ white / 2 - np.log(self.surrogate_factor.diagonal()).sum()
        return self.spread * surrogate - self.noise / self.spread * solved, log_density


def _condition(pairs: Pairs, hyperparameters: Vector) -> _Conditional:
    matrix = jittered_covariance(pairs, hyperparameters)
    noise, spread = _to_surrogate_covariance(matrix)
    surrogate_factor = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True, clean=False)[0]
    inverse = lapack.dpotri(surrogate_factor, lower=True)[0]
    _to_latent_covariance(inverse.T, noise, noise / spread)
    latent_factor = lapack.dpotrf(inverse, lower=True, overwrite_a=True, clean=False)[0]
    return _Conditional(noise, spread, surrogate_factor, latent_factor)


@kernel
def _to_surrogate_covariance(matrix: Matrix) -> tuple[Vector, Vector]:
    """From K, in the upper triangle. Returns the noise and the spread."""
    noise, spread, shrink = np.empty(len(matrix)), np.empty(len(matrix)), np.empty(len(matrix))
    for i in range(len(matrix)):
        total = math.pi / 2 * (1 + matrix[i, i])
        noise[i], spread[i], shrink[i] = total - matrix[i, i], math.sqrt(total), 1 / math.sqrt(total)
    for i in range(len(matrix)):
        row, others = matrix[i, i:], shrink[i:]
        for j in range(len(row)):
            row[j] *= shrink[i] * others[j]
        row[0] = 1.0
    return noise, spread


@kernel
def _to_latent_covariance(matrix: Matrix, noise: Vector, scales: Vector) -> None:
    """S − S (K + S)⁻¹ S for the noise S, from the inverse of g's covariance, in the upper triangle."""
    for i in range(len(matrix)):
        row, others = matrix[i, i:], scales[i:]
        for j in range(len(row)):
            row[j] *= -scales[i] * others[j]
        row[0] += noise[i]


def move_at_fixed_quantiles(
    logs: Vector, latent: Vector, pairs: Pairs, labels: Vector, prior: Prior, rng: np.random.Generator
) -> tuple[Vector, Vector]:
    """A second move, under which no subject can cross to the wrong side.

    A probit label is the sign of z = f + noise. Given the subjects before it, each z is a normal cut off at
    0. Holding its quantile in that normal still, the likelihood is the product of the masses that are not cut
    off, which is smooth. Surrogate data alone take short steps on separable data, where a long one flips a
    sign.
    """
    n = len(labels)
    z = latent - labels * ndtri_exp(log_ndtr(labels * latent) - rng.exponential(size=n))
    factor = _factor_with_noise(pairs, prior.hyperparameters(logs))
    white = blas.dtrsv(factor, z, lower=True)
    log_tails = log_ndtr(-labels * white) - log_ndtr(labels * (z / factor.diagonal() - white))
    logs, z = sweep(
        logs,
        lambda at: _follow(_factor_with_noise(pairs, at).T, labels, log_tails),
        prior,
        _QUANTILE_WIDTH,
        rng,
    )
    # A draw from the prior, corrected by what it gets wrong of z, is a draw of f given z.
    matrix = jittered_covariance(pairs, prior.hyperparameters(logs))
    draw = lapack.dpotrf(matrix.T, lower=True)[0] @ rng.standard_normal(n)
    return logs, draw + matrix @ Gaussian(matrix, np.ones(n)).solve(z - draw - rng.standard_normal(n))


def _factor_with_noise(pairs: Pairs, hyperparameters: Vector) -> Matrix:
    matrix = jittered_covariance(pairs, hyperparameters)
    matrix.reshape(-1)[:: len(matrix) + 1] += 1
    return lapack.dpotrf(matrix.T, lower=True, overwrite_a=True, clean=False)[0]


@kernel
def _follow(upper: Matrix, labels: Vector, log_tails: Vector) -> tuple[float, Vector]:
    """The log likelihood, and the z that has these quantiles. Until its turn, an entry of z is its mean."""
    total, z = 0.0, np.zeros(len(labels))
    for i in range(len(labels)):
        row, rest = upper[i, i:], z[i:]
        mass = log_cdf(labels[i] * rest[0] / row[0])
        white = -labels[i] * log_quantile(log_tails[i] + mass)
        total += mass
        for j in range(len(row)):
            rest[j] += white * row[j]
    return total, z

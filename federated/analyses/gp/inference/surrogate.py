"""Surrogate-data slice sampling of the hyperparameters (Murray and Adams, 2010).

Given f the hyperparameters can hardly move. So draw noisy surrogate data g of f, write f as its mean given g
plus a Cholesky factor times a residual, and move the hyperparameters with g and the residual held still.

The noise is what one probit label would leave. Each g is in units of its own standard deviation: on
separable data the overall size of the covariance is barely determined, and g would otherwise pin it.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack
from scipy.special import log_ndtr

from federated.analyses.gp.inference.covariance import jittered_covariance
from federated.analyses.gp.inference.gaussian import Matrix, Vector
from federated.analyses.gp.inference.geometry import Pairs
from federated.analyses.gp.inference.prior import Prior
from federated.analyses.gp.inference.slices import sweep
from federated.compiled import kernel

_WIDTH = 4.0


def move_with_surrogate_data(
    logs: Vector, latent: Vector, pairs: Pairs, labels: Vector, prior: Prior, rng: np.random.Generator
) -> tuple[Vector, Vector]:
    """The hyperparameters' new logarithms, and the latent values that have moved with them."""
    now = _condition(pairs, prior.hyperparameters(logs))
    surrogate = (latent + np.sqrt(now.noise) * rng.standard_normal(len(latent))) / now.spread
    residual = blas.dtrsv(now.latent_factor, latent - now.mean(surrogate)[0], lower=True)

    def likelihood(hyperparameters: Vector) -> tuple[float, Vector]:
        given = _condition(pairs, hyperparameters)
        mean, log_density = given.mean(surrogate)
        moved = mean + blas.dtrmv(given.latent_factor, residual, lower=True)
        return log_density + log_ndtr(labels * moved).sum(), moved

    return sweep(logs, likelihood, prior, _WIDTH, rng)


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

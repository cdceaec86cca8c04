"""A second move of the hyperparameters, under which no subject can cross to the wrong side.

A probit label is the sign of z = f + noise. Given the subjects before it, each z is a normal cut off at 0.
Holding its quantile in that normal still, the likelihood is the product of the masses that are not cut
off, which is smooth. Surrogate data alone take short steps on separable data, where a long one flips a sign.
"""

import numpy as np
from scipy.linalg import blas, lapack
from scipy.special import log_ndtr, ndtri_exp

from federated.analyses.gp.inference.covariance import jittered_covariance
from federated.analyses.gp.inference.gaussian import Gaussian, Matrix, Vector
from federated.analyses.gp.inference.geometry import Pairs
from federated.analyses.gp.inference.prior import Prior
from federated.analyses.gp.inference.probit import log_cdf, log_quantile
from federated.analyses.gp.inference.slices import sweep
from federated.compiled import kernel

_WIDTH = 28.0  # twice the range between the bounds, so the first bracket mostly covers it


def move_at_fixed_quantiles(
    logs: Vector, latent: Vector, pairs: Pairs, labels: Vector, prior: Prior, rng: np.random.Generator
) -> tuple[Vector, Vector]:
    n = len(labels)
    z = latent - labels * ndtri_exp(log_ndtr(labels * latent) - rng.exponential(size=n))
    factor = _factor_with_noise(pairs, prior.hyperparameters(logs))
    white = blas.dtrsv(factor, z, lower=True)
    log_tails = log_ndtr(-labels * white) - log_ndtr(labels * (z / factor.diagonal() - white))
    logs, z = sweep(
        logs,
        lambda values: _follow(_factor_with_noise(pairs, values).T, labels, log_tails),
        prior,
        _WIDTH,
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

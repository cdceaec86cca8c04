"""Expectation propagation: each subject's Gaussian term is chosen so that the moments match, in turn."""

import math

import numpy as np

from federated.analyses.gp.inference.gaussian import LEAST_PRECISION, Approximation, Gaussian, Matrix, Vector
from federated.analyses.gp.inference.probit import derivatives, likelihood
from federated.compiled import kernel

_TOL = 1e-5  # of a sweep's largest change to a marginal, in standard deviations; the next would be far less
_MAX_SWEEPS = 100


def approximate(prior: Matrix, labels: Vector, start: Approximation | None = None) -> Approximation:
    if start is None:
        precisions, shifts = np.zeros((2, len(labels)))
        _sweep(prior.copy(), np.zeros(len(labels)), labels, precisions, shifts)
    else:
        precisions, shifts = start.gaussian.precisions.copy(), start.shifts()
    change = np.inf
    for sweeps in range(_MAX_SWEEPS + 1):
        gaussian = Gaussian(prior, precisions)
        weights = gaussian.weights(shifts)
        if change < _TOL or sweeps == _MAX_SWEEPS:
            break
        # The posterior covariance is T⁻¹ − T⁻¹ (K + T⁻¹)⁻¹ T⁻¹.
        posterior = gaussian.inverse / gaussian.precisions
        posterior *= -1 / gaussian.precisions[:, None]
        np.fill_diagonal(posterior, gaussian.variances)
        change = _sweep(posterior, prior @ weights, labels, precisions, shifts)
    return Approximation(gaussian, weights, _log_evidence(gaussian, weights, labels), change < _TOL)


def sensitivity(fit: Approximation, labels: Vector) -> Matrix:
    """The derivative of the log marginal likelihood by each entry of K. The terms' own moves add nothing."""
    return (np.outer(fit.weights, fit.weights) - fit.gaussian.inverse) / 2


def _log_evidence(gaussian: Gaussian, weights: Vector, labels: Vector) -> float:
    """The prior's integral against the terms, each scaled to the likelihood's mass under its cavity."""
    means, variances = gaussian.cavities(weights)
    masses = likelihood(labels * means / np.sqrt(1 + variances))[0]
    scales = np.log1p(gaussian.precisions * variances).sum() - weights @ means
    return float(masses + scales / 2 - gaussian.half_log_determinant())


@kernel
def _sweep(posterior: Matrix, means: Vector, labels: Vector, precisions: Vector, shifts: Vector) -> float:
    """Update every term, and return the largest change. `posterior` and `means` are used up.

    A term changes the covariance by a matrix of rank one. Only the subjects still to come need to know,
    and each row is brought up to date when its turn comes, which is a sixth of the work of whole updates.
    """
    n, largest = len(labels), 0.0
    gains = np.zeros(n)
    for i in range(n):
        row = posterior[i, i:]
        for k in range(0, i - 3, 4):  # four at a time, to load and store the row less often
            a, b, c, d = posterior[k, i:], posterior[k + 1, i:], posterior[k + 2, i:], posterior[k + 3, i:]
            ga, gb, gc, gd = gains[k] * a[0], gains[k + 1] * b[0], gains[k + 2] * c[0], gains[k + 3] * d[0]
            for j in range(len(row)):
                row[j] -= ga * a[j] + gb * b[j] + gc * c[j] + gd * d[j]
        for k in range(i - i % 4, i):
            a = posterior[k, i:]
            for j in range(len(row)):
                row[j] -= gains[k] * a[0] * a[j]
        variance, mean = row[0], means[i]
        remainder = 1 - precisions[i] * variance
        cavity_variance, cavity_mean = variance / remainder, (mean - variance * shifts[i]) / remainder
        spread = math.sqrt(1 + cavity_variance)
        _, slope, curvature = derivatives(labels[i] * cavity_mean / spread)
        gradient = labels[i] * slope / spread
        precision = max(curvature / (1 + cavity_variance * (1 - curvature)), LEAST_PRECISION)
        shift = gradient + precision * (cavity_mean + cavity_variance * gradient)
        added = precision - precisions[i]
        gains[i] = added / (1 + added * variance)
        move = (shift - shifts[i] - added * mean) / (1 + added * variance)
        later = means[i:]
        for j in range(len(row)):
            later[j] += move * row[j]
        precisions[i], shifts[i] = precision, shift
        largest = max(largest, abs(added) * variance, abs(move) * math.sqrt(abs(variance)))
    return largest

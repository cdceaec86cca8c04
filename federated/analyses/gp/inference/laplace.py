"""The Laplace approximation: a Gaussian at the posterior's mode, with its curvature."""

import numpy as np

from federated.analyses.gp.inference.gaussian import Approximation, Gaussian, Matrix, Vector
from federated.analyses.gp.inference.probit import likelihood

_TOL = 1e-7  # of a step in f
_MAX_STEPS = 200
_HALVINGS = 30


def approximate(prior: Matrix, labels: Vector, start: Approximation | None = None) -> Approximation:
    """Newton's method on log p(y | f) − fᵀK⁻¹f / 2, with f = K weights."""
    weights, latent = np.zeros((2, len(labels)))
    objective, slopes, curvatures = likelihood(latent)
    # The terms that were right for a nearby covariance make a good first step.
    terms = None if start is None else (start.gaussian.precisions, start.shifts())
    for _ in range(_MAX_STEPS):
        precisions, shifts = terms or (curvatures, curvatures * latent + labels * slopes)
        gaussian = Gaussian(prior, precisions)
        step = gaussian.weights(shifts) - weights
        move = prior @ step
        converged = terms is None and np.abs(move).max() < _TOL
        if converged:
            break
        for length in 0.5 ** np.arange(_HALVINGS):
            new_weights, new_latent = weights + length * step, latent + length * move
            fit, new_slopes, new_curvatures = likelihood(labels * new_latent)
            if (value := fit - new_weights @ new_latent / 2) > objective:
                weights, latent, objective = new_weights, new_latent, value
                slopes, curvatures = new_slopes, new_curvatures
                break
        else:
            converged = terms is None  # no step gains more than is lost to rounding
            if converged:
                break
        terms = None
    return Approximation(
        gaussian, weights, float(objective) - gaussian.half_log_determinant(), bool(converged)
    )


def sensitivity(fit: Approximation, labels: Vector) -> Matrix:
    """The derivative of the log marginal likelihood by each entry of K, the mode's own move included."""
    gaussian, weights = fit.gaussian, fit.weights
    z = labels * (gaussian.prior @ weights)
    _, slopes, curvatures = likelihood(z)
    third = labels * (curvatures * (z + 2 * slopes) - slopes)
    by_mode = gaussian.weights(gaussian.variances * third / 2)
    return np.outer(weights / 2 + by_mode, weights) - gaussian.inverse / 2

"""A Gaussian posterior of f: the prior N(0, K) times one Gaussian term for each subject.

With T the terms' precisions, everything follows from B = I + √T K √T, whose eigenvalues are at least 1.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy  # which loads scipy.linalg only when it is used
from numpy.typing import NDArray

from federated.compiled import kernel
from federated.errors import InputError

Vector = NDArray[np.float64]
Matrix = NDArray[np.float64]

LEAST_PRECISION = 1e-60  # as good as none, yet safe to divide by


class Gaussian:
    """Symmetric matrices go to LAPACK transposed, which is its own order and saves a copy."""

    def __init__(self, prior: Matrix, precisions: Vector) -> None:
        self.prior, self.precisions = prior, np.maximum(precisions, LEAST_PRECISION)
        self._roots = np.sqrt(self.precisions)
        b = np.empty_like(prior)
        _fill_b(prior, self._roots, b)
        self._factor, failed = scipy.linalg.lapack.dpotrf(b.T, lower=True, overwrite_a=True, clean=False)
        if failed:
            raise InputError(
                "The covariance is too large to compute with. Use smaller variances, or subtract the mean "
                "from features whose mean is millions of times their standard deviation."
            )

    def half_log_determinant(self) -> float:
        """Of B."""
        return float(np.log(self._factor.diagonal()).sum())

    def solve(self, values: Vector) -> Vector:
        """(K + T⁻¹)⁻¹ values."""
        halfway = scipy.linalg.blas.dtrsv(self._factor, self._roots * values, lower=True)
        return self._roots * scipy.linalg.blas.dtrsv(self._factor, halfway, lower=True, trans=True)

    def weights(self, shifts: Vector) -> Vector:
        """K⁻¹ times the posterior mean. A term's shift is its precision times its mean."""
        return shifts - self.solve(self.prior @ shifts)

    def whitener(self) -> Matrix:
        """The lower triangular R with RᵀR = (K + T⁻¹)⁻¹, in Fortran's order."""
        return np.asfortranarray(
            np.tril(scipy.linalg.lapack.dtrtri(self._factor, lower=True)[0]) * self._roots
        )

    @cached_property
    def inverse(self) -> Matrix:
        """(K + T⁻¹)⁻¹."""
        inverse = scipy.linalg.lapack.dpotri(self._factor, lower=True)[0].T
        _scale_and_mirror(inverse, self._roots)
        return inverse

    @cached_property
    def variances(self) -> Vector:
        """The diagonal of K (K + T⁻¹)⁻¹ T⁻¹: a form with no difference to cancel, whatever the precisions."""
        return np.einsum("ij,ij->i", self.inverse, self.prior) / self.precisions

    def cavities(self, weights: Vector) -> tuple[Vector, Vector]:
        """The mean and variance of each latent value without that subject's own term."""
        variances = self.variances * self.precisions / self.inverse.diagonal()
        return self.prior @ weights - variances * weights, variances


class Approximation(NamedTuple):
    gaussian: Gaussian
    weights: Vector  # the posterior mean at x is k(x)ᵀ weights
    log_marginal_likelihood: float
    converged: bool

    def shifts(self) -> Vector:
        return self.weights + self.gaussian.precisions * (self.gaussian.prior @ self.weights)


@kernel
def _fill_b(prior: Matrix, roots: Vector, b: Matrix) -> None:
    for i in range(len(roots)):
        source, target, others = prior[i, i:], b[i, i:], roots[i:]
        for j in range(len(others)):
            target[j] = roots[i] * source[j] * others[j]
        target[0] += 1


@kernel
def _scale_and_mirror(upper: Matrix, roots: Vector) -> None:
    for i in range(len(roots)):
        for j in range(i, len(roots)):
            upper[j, i] = upper[i, j] = upper[i, j] * roots[i] * roots[j]

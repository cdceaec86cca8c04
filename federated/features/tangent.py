"""The tangent space of correlation matrices at their geometric mean G.

A matrix C becomes log(W C W), where the *whitening* W is the inverse square root of G. The geometric mean is
the G at which those logarithms add up to zero. Matrices are passed folded: see `edges.fold`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy  # which loads scipy.linalg only when it is used
from numpy.typing import NDArray

from federated.errors import InputError
from federated.features.edges import are_correlations, fold, regions_of, shrunk_spectrum, unfold
from federated.features.logarithm import eigh

TOLERANCE = 0.005  # for the norm of the mean logarithm, as a share of the logarithms' own
_LEAST_EIGENVALUE = 1e-3  # below it, a logarithm would show little but rounding


class Logarithms(NamedTuple):
    folded: NDArray[np.float32]
    curvature: NDArray[np.float64]  # added over the matrices; zero unless it was asked for
    squared_norms: float


def positive_definite(edges: np.ndarray, shrinkage: np.ndarray | None, further: float) -> NDArray[np.float32]:
    """Each row of correlations as a matrix that has a logarithm. No row affects another.

    Each is moved towards the identity by its own `shrinkage`, and then by `further`.
    """
    regions = regions_of(edges.shape[1])
    if regions is None or not are_correlations(edges):
        raise InputError(
            "Tangent features are made from correlations: one for each pair of regions, from -1 to 1, in the "
            "order of numpy.tril_indices(regions, -1). These features are not that; turn tangent off."
        )
    matrices = np.ones((len(edges), edges.shape[1] + regions), dtype=np.float32)
    matrices[:, :-regions] = edges
    matrices[:, :-regions] *= (1 - further) * (1 if shrinkage is None else 1 - shrinkage[:, None])
    floor = _LEAST_EIGENVALUE * np.eye(regions)
    for folded in matrices:
        matrix = unfold(folded).astype(np.float64)
        _, failed = scipy.linalg.lapack.dpotrf((matrix - floor).T, overwrite_a=True, clean=False)
        if failed:
            spectrum, vectors = shrunk_spectrum(matrix)
            folded[:] = fold((vectors * spectrum) @ vectors.T)
    return matrices


def inverses(matrices: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
    """With the matrices' log-determinants."""
    inverted, log_determinants = np.empty_like(matrices), np.empty(len(matrices))
    for i, folded in enumerate(matrices):
        factor, _ = scipy.linalg.lapack.dpotrf(unfold(folded).astype(np.float64).T, overwrite_a=True)
        log_determinants[i] = 2 * np.log(factor.diagonal()).sum()
        inverted[i] = fold(scipy.linalg.lapack.dpotri(factor, overwrite_c=True)[0].T)
    return inverted, log_determinants


def logarithms(matrices: NDArray[np.float32], whitening: np.ndarray, curvature: bool = False) -> Logarithms:
    """One eigendecomposition of each matrix, which is nearly all that tangent features cost."""
    whitening = unfold(whitening.astype(np.float32))
    folded, bend, squared_norms = np.empty_like(matrices), np.zeros(whitening.shape), 0.0
    for matrix, out in zip(matrices, folded, strict=True):
        spectrum, vectors = eigh(whitening @ unfold(matrix) @ whitening)
        logs = np.log(spectrum.clip(spectrum[-1] * np.finfo(np.float32).eps))
        out[:] = fold((vectors * logs) @ vectors.T)
        squared_norms += float(logs @ logs)
        if curvature:
            scaled = vectors * np.sqrt(_stiffness(logs))
            bend += scaled @ scaled.T
    return Logarithms(folded, fold(bend), squared_norms)


def _stiffness(logs: NDArray[np.float32]) -> NDArray[np.float32]:
    """In a matrix's eigenbasis the Hessian multiplies entry (a, b) by x coth x, x being half the distance
    between logs a and b. This is the k for which k[a] + k[b] comes closest to that."""
    half = np.abs(logs[:, None] - logs) / 2 + 1e-6
    rows = (half / np.tanh(half)).mean(axis=1)
    return rows - rows.mean() / 2


def first_whitening(mean: np.ndarray, mean_inverse: np.ndarray, mean_log_determinant: float) -> np.ndarray:
    """Midway between the arithmetic and harmonic means, whose errors cancel to second order."""
    root = _function(unfold(mean), np.sqrt)
    reference = root @ _function(root @ unfold(mean_inverse) @ root, _inverse_root) @ root
    # The geometric mean's determinant is known beforehand.
    reference *= np.exp((mean_log_determinant - np.linalg.slogdet(reference)[1]) / len(reference))
    return fold(_function(reference, _inverse_root))


def next_whitening(
    whitening: np.ndarray, mean_logarithm: np.ndarray, mean_curvature: np.ndarray
) -> np.ndarray:
    """A Newton step V, with the Hessian taken to be NV + VN for the curvature N."""
    stiffness, basis = np.linalg.eigh(unfold(mean_curvature))
    step = basis @ (basis.T @ unfold(mean_logarithm) @ basis / (stiffness[:, None] + stiffness)) @ basis.T
    step -= np.eye(len(step)) * np.trace(step) / len(step)  # which keeps the determinant
    whitening = unfold(whitening)
    return fold(_function(whitening @ _function(-step, np.exp) @ whitening, np.sqrt))


def _inverse_root(values: np.ndarray) -> np.ndarray:
    return values**-0.5


def _function(matrix: np.ndarray, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    spectrum, vectors = np.linalg.eigh(matrix)
    return (vectors * function(spectrum)) @ vectors.T

"""The matrix logarithm of a scan's correlations. It needs no other scan, and so no sum across sites."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import ArrayLike, NDArray

from federated.compiled import kernel
from federated.errors import InputError
from federated.features.edges import are_correlations, lower_triangle, regions_of, unfold
from federated.hardware import available_cores
from federated.threads import blas

# The share of the way to the identity that a matrix is first moved.
SHRINKAGE_PER_REGION, LEAST_SHRINKAGE, MOST_SHRINKAGE = 0.001, 0.05, 0.2


def matrix_logarithm(X: ArrayLike) -> NDArray[np.float32]:
    """The features of `connectivity = "logarithm"`, from a row of correlations for each subject.

    Both are in the order of `numpy.tril_indices(regions, -1)`. No row affects another, so this can be done
    once, before any cross-validation.
    """
    edges = np.asarray(X)
    if edges.ndim != 2 or edges.dtype.kind not in "fiu" or not are_correlations(edges):
        raise InputError(
            "The matrix logarithm is taken of correlations: a row for each subject, and a number from -1 to "
            "1 for each pair of regions, in the order of numpy.tril_indices(regions, -1). These features are "
            "not that. If they are Fisher z, pass numpy.tanh of them."
        )
    regions = regions_of(edges.shape[1]) or 0
    logarithms, diagonal = np.empty(edges.shape, np.float32), np.ones(regions, np.float32)

    def fill(row: int) -> None:
        matrix = shrunk_logarithm(unfold(np.append(edges[row], diagonal)))
        logarithms[row] = matrix.take(lower_triangle(regions))

    with blas().limit(limits=1), ThreadPoolExecutor(available_cores()) as pool:
        list(pool.map(fill, range(len(edges))))
    return logarithms


def shrunk_logarithm(correlations: np.ndarray) -> NDArray[np.float32]:
    """The edges of the logarithm, once the matrix has no negative eigenvalues and is moved to the identity.

    The more regions there are, the more of the small eigenvalues are noise. The edges' length tells mostly
    how long the scan was, so it is drawn to one that depends on the atlas alone, by a map that can be undone.
    """
    is_flat = np.count_nonzero(correlations, axis=0) == 1
    regions = int(np.count_nonzero(~is_flat))
    shrinkage = min(max(SHRINKAGE_PER_REGION * regions, LEAST_SHRINKAGE), MOST_SHRINKAGE)
    with blas().limit(limits=1):  # more threads only wait for each other, and change the last digits
        spectrum, vectors = eigh(correlations.astype(np.float32))
        matrix = (vectors * np.log((1 - shrinkage) * spectrum.clip(0) + shrinkage)) @ vectors.T
        matrix[is_flat] = matrix[:, is_flat] = 0  # which rounding leaves near 0
        np.fill_diagonal(matrix, 0)
        matrix *= math.sqrt(regions / (2 + np.vdot(matrix, matrix)))
    return matrix


@kernel
def eigh(matrix: NDArray[np.float32]) -> tuple[np.ndarray, np.ndarray]:
    """NumPy's own works in double precision, at twice the cost, and SciPy's holds up the other threads."""
    return np.linalg.eigh(matrix)

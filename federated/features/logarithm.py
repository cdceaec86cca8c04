"""The matrix logarithm of a scan's correlations. It needs no other scan, and so no sum across sites."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import ArrayLike, NDArray

from federated.compiled import kernel
from federated.errors import InputError
from federated.features.edges import MATRIX_SHRINKAGE, are_correlations, lower_triangle, regions_of, unfold
from federated.hardware import available_cores
from federated.threads import blas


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
        matrix = unfold(np.append(edges[row], diagonal))
        alone = np.count_nonzero(matrix, axis=0) == 1
        matrix = shrunk_logarithm(matrix)
        matrix[alone] = matrix[:, alone] = 0  # a flat region's edges, which rounding leaves near 0
        logarithms[row] = matrix.take(lower_triangle(regions))

    with blas().limit(limits=1), ThreadPoolExecutor(available_cores()) as pool:
        list(pool.map(fill, range(len(edges))))
    return logarithms


def shrunk_logarithm(correlations: np.ndarray) -> NDArray[np.float32]:
    """Of the matrix without its negative eigenvalues, once it is moved towards the identity."""
    with blas().limit(limits=1):  # more threads only wait for each other, and change the last digits
        spectrum, vectors = eigh(correlations.astype(np.float32))
        logs = np.log((1 - MATRIX_SHRINKAGE) * spectrum.clip(0) + MATRIX_SHRINKAGE)
        return (vectors * logs) @ vectors.T


@kernel
def eigh(matrix: NDArray[np.float32]) -> tuple[np.ndarray, np.ndarray]:
    """NumPy's own works in double precision, at twice the cost, and SciPy's holds up the other threads."""
    return np.linalg.eigh(matrix)

"""Between a symmetric matrix and its edges, in the order of `numpy.tril_indices(regions, -1)`."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

MATRIX_SHRINKAGE = 0.1  # for correlations that come without their time series


@lru_cache(maxsize=2)
def lower_triangle(regions: int) -> NDArray[np.intp]:
    """Where the edges are in the flattened matrix."""
    return np.flatnonzero(np.tri(regions, k=-1, dtype=bool))


def shrunk_spectrum(correlations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues and vectors, once the negative ones are 0 and the matrix is moved towards the identity."""
    spectrum, vectors = np.linalg.eigh(correlations)
    return (1 - MATRIX_SHRINKAGE) * spectrum.clip(0) + MATRIX_SHRINKAGE, vectors

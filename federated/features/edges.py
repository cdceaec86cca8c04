"""Between a symmetric matrix and its edges, in the order of `numpy.tril_indices(regions, -1)`."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from federated.errors import InputError

MATRIX_SHRINKAGE = 0.1  # for correlations that come without their time series
_ROUNDING = 2e-3  # of a correlation stored with three decimals


@lru_cache(maxsize=2)
def lower_triangle(regions: int) -> NDArray[np.intp]:
    """Where the edges are in the flattened matrix."""
    return np.flatnonzero(np.tri(regions, k=-1, dtype=bool))


def shrunk_spectrum(correlations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues and vectors, once the negative ones are 0 and the matrix is moved towards the identity."""
    spectrum, vectors = np.linalg.eigh(correlations)
    return (1 - MATRIX_SHRINKAGE) * spectrum.clip(0) + MATRIX_SHRINKAGE, vectors


def regions_of(n_edges: int) -> int | None:
    """None if no number of regions has that many edges."""
    regions = math.isqrt(2 * n_edges) + 1
    return regions if n_edges and math.comb(regions, 2) == n_edges else None


def check_edges(regions: int, n_features: int) -> None:
    if (edges := math.comb(regions, 2)) != n_features:
        raise InputError(
            f"There are {n_features:,} features, but the atlas's {regions:,} regions have {edges:,} edges. "
            "Give the atlas that the features were made with."
        )


def are_correlations(edges: np.ndarray) -> bool:
    """Whether each row could be the edges of a matrix of correlations."""
    extremes = np.array([edges.min(initial=0), edges.max(initial=0)])
    return regions_of(edges.shape[1]) is not None and bool((np.abs(extremes) <= 1 + _ROUNDING).all())


def edge_ends(edges: np.ndarray) -> NDArray[np.int64]:
    """2 × edges: the rows and columns of `numpy.tril_indices`, without making them for every edge."""
    rows = ((1 + np.sqrt(1 + 8.0 * edges)) // 2).astype(np.int64)
    return np.stack([rows, edges - rows * (rows - 1) // 2])


def fold(matrix: np.ndarray) -> np.ndarray:
    """The edges of a symmetric matrix, and then its diagonal."""
    return np.concatenate([matrix.take(lower_triangle(len(matrix))), matrix.diagonal()])


def unfold(folded: np.ndarray) -> np.ndarray:
    return folded.take(_places(math.isqrt(2 * len(folded))))


@lru_cache(maxsize=2)
def _places(regions: int) -> NDArray[np.intp]:
    edges = math.comb(regions, 2)
    places = np.zeros((regions, regions), dtype=np.intp)
    places.put(lower_triangle(regions), np.arange(edges))
    return places + places.T + np.diag(edges + np.arange(regions))

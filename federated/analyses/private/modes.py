"""Patterns over the regions that are smooth in space and alike in both hemispheres.

They follow from the atlas alone. A connectome's projection on k of them is a symmetric k × k matrix, which
holds most of what differs between people in far fewer numbers, and so needs far less noise.
"""

import numpy as np
from numpy.typing import NDArray

from federated.features.edges import fold, lower_triangle, unfold
from federated.threads import blas

_WIDTH = 1 / 3  # of the centres' distance from their middle: about 20 mm in a human brain
_MIRROR = 0.8  # how alike a place and its mirror image are taken to be


def smooth_modes(centres: np.ndarray, count: int) -> NDArray[np.float32]:
    """Regions × modes, the smoothest first: the leading eigenvectors of a Gaussian kernel."""
    from scipy.linalg import eigh
    from scipy.spatial.distance import cdist

    points = centres - centres.mean(axis=0)
    points = points / (_WIDTH * np.sqrt((points**2).sum(axis=1).mean()) or 1)
    near, across = (np.exp(-cdist(points, points * [side, 1, 1], "sqeuclidean") / 2) for side in (1, -1))
    with blas().limit(limits=1):  # a second run must ask for the very same sums
        _, vectors = eigh(near + _MIRROR * across, subset_by_index=(max(len(near) - count, 0), len(near) - 1))
    return np.ascontiguousarray(vectors[:, ::-1], dtype=np.float32)


def roughness(count: int) -> NDArray[np.float64]:
    """For each number of a projection, the sum of its two modes' ranks."""
    return fold(np.add.outer(np.arange(count), np.arange(count))).astype(np.float64)


def project(edges: np.ndarray, modes: np.ndarray) -> NDArray[np.float32]:
    """One row at a time, so that not even the rounding of one depends on the others."""
    regions, lengths = len(modes), _lengths(modes.shape[1])
    projected = np.empty((len(edges), len(lengths)), np.float32)
    folded = np.zeros(edges.shape[1] + regions, np.float32)
    with np.errstate(all="ignore"):
        for row, out in zip(edges, projected, strict=True):
            folded[:-regions] = row
            out[:] = fold(modes.T @ unfold(folded) @ modes) * lengths
    return projected


def on_edges(weights: np.ndarray, modes: np.ndarray) -> NDArray[np.float64]:
    """The weights that give a connectome the decision that `weights` give its projection."""
    matrix = modes @ unfold(weights / _lengths(modes.shape[1])) @ modes.T
    return 2 * matrix.take(lower_triangle(len(modes)))


def _lengths(count: int) -> NDArray[np.float64]:
    """An entry off the diagonal stands for two."""
    return fold(np.where(np.eye(count), 1, np.sqrt(2)))

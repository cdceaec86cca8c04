"""From time series or correlations to one value for each edge, in `numpy.tril_indices` order."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from federated.settings.data import Connectivity

MATRIX_SHRINKAGE = 0.1
_NEARLY_ONE = 1 - 1e-7  # keeps Fisher z finite

Floats = NDArray[np.floating]


def flat_regions(series: Floats) -> NDArray[np.bool_]:
    """Regions with a missing value, or with no more variation than rounding leaves."""
    high, low = series.max(axis=0), series.min(axis=0)
    with np.errstate(invalid="ignore"):
        return ~(high - low > 1e-10 * np.maximum(np.abs(high), np.abs(low)))


def from_series(
    runs: Sequence[Floats], flat: NDArray[np.bool_], measure: Connectivity
) -> NDArray[np.float32]:
    """Each run, time × regions, is standardised and the runs are joined. A flat region's edges are 0."""
    # Single precision is enough once the mean is gone, except for a matrix that is to be inverted
    # or stretched near ±1.
    dtype = np.float32 if measure == "correlation" else np.float64
    parts = [_standardised(run[:, ~flat] if flat.any() else run, dtype) for run in runs]
    series = parts[0] if len(parts) == 1 else np.concatenate(parts)
    matrix: Floats = series.T @ series
    matrix /= len(series)
    if measure == "partial_correlation":
        matrix = _partial(_shrunk(matrix, _ledoit_wolf(series, matrix)))
    return _edges(matrix, flat, measure)


def from_correlations(
    runs: Sequence[Floats], flat: NDArray[np.bool_], measure: Connectivity
) -> NDArray[np.float32]:
    """Several runs are averaged as Fisher z."""
    matrix = runs[0] if len(runs) == 1 else np.tanh(np.mean([_fisher_z(run) for run in runs], axis=0))
    matrix = matrix[np.ix_(~flat, ~flat)] if flat.any() else matrix
    if measure == "partial_correlation":
        # Rounding, or fewer volumes than regions, leaves a stored matrix without an inverse.
        spectrum, vectors = np.linalg.eigh(matrix + np.eye(len(matrix)))
        matrix = _partial(_shrunk((vectors * spectrum.clip(0)) @ vectors.T, MATRIX_SHRINKAGE))
    return _edges(matrix, flat, measure)


def _standardised(series: Floats, dtype: type[np.floating]) -> Floats:
    centred = series - series.mean(axis=0, dtype=np.float64)
    centred *= np.sqrt(len(series) / np.einsum("ij,ij->j", centred, centred))
    return centred.astype(dtype, copy=False)


def _ledoit_wolf(series: Floats, covariance: Floats) -> float:
    """The shrinkage of Ledoit and Wolf (2004), for series with unit variances."""
    volumes, regions = series.shape
    total = np.vdot(covariance, covariance)
    noise = (np.mean(np.einsum("ij,ij->i", series, series) ** 2) - total) / volumes
    return float(np.clip(noise / max(total - regions, 1e-300), 1e-9, 1))


def _shrunk(matrix: Floats, shrinkage: float) -> Floats:
    matrix *= 1 - shrinkage
    matrix.flat[:: len(matrix) + 1] += shrinkage
    return matrix


def _partial(covariance: Floats) -> Floats:
    """Only the lower triangle is filled."""
    factor, _ = lapack.dpotrf(covariance.T, overwrite_a=True)
    precision = lapack.dpotri(factor, overwrite_c=True)[0].T
    scale = 1 / np.sqrt(precision.diagonal())
    precision *= scale
    precision *= -scale[:, None]
    return precision


def _fisher_z(correlations: Floats) -> Floats:
    return np.arctanh(correlations.clip(-_NEARLY_ONE, _NEARLY_ONE))


@lru_cache(maxsize=2)
def _lower_triangle(regions: int) -> NDArray[np.intp]:
    return np.flatnonzero(np.tri(regions, k=-1, dtype=bool))


def _edges(matrix: Floats, flat: NDArray[np.bool_], measure: Connectivity) -> NDArray[np.float32]:
    if flat.any():
        whole = np.zeros((len(flat), len(flat)), dtype=matrix.dtype)
        whole[np.ix_(~flat, ~flat)] = matrix
        matrix = whole
    edges = matrix.take(_lower_triangle(len(flat)))
    return (_fisher_z(edges) if measure == "fisher_z" else edges).astype(np.float32, copy=False)

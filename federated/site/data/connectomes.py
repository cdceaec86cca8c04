"""From time series or correlations to one value for each edge, in `numpy.tril_indices` order."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, lapack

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
    series *= len(series) ** -0.5  # so that seriesᵀ series is the matrix of correlations
    matrix = _partial(_shrunk_precision(series)) if measure == "partial_correlation" else series.T @ series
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
        matrix = _partial(
            (vectors / ((1 - MATRIX_SHRINKAGE) * spectrum.clip(0) + MATRIX_SHRINKAGE)) @ vectors.T
        )
    return _edges(matrix, flat, measure)


def _standardised(series: Floats, dtype: type[np.floating]) -> Floats:
    centred = series - series.mean(axis=0, dtype=np.float64)
    centred *= np.sqrt(len(series) / np.einsum("ij,ij->j", centred, centred))
    return centred.astype(dtype, copy=False)


def _shrunk_precision(series: Floats) -> Floats:
    """A multiple of the inverse of the shrunk correlations. Only the lower triangle is filled."""
    volumes, regions = series.shape
    gram = series.T @ series if volumes >= regions else series @ series.T  # the smaller of the two
    shrinkage = _ledoit_wolf(series, float(np.vdot(gram, gram)))
    gram *= 1 - shrinkage
    gram.flat[:: len(gram) + 1] += shrinkage
    factor, _ = lapack.dpotrf(gram.T, overwrite_a=True)
    if volumes >= regions:
        return lapack.dpotri(factor, overwrite_c=True)[0].T
    whitened = blas.dtrsm(1.0, factor, series.T, side=1)  # and then the inversion lemma
    precision = blas.dsyrk(shrinkage - 1, whitened).T
    precision.flat[:: regions + 1] += 1
    return precision


def _ledoit_wolf(series: Floats, squared_norm: float) -> float:
    """The shrinkage of Ledoit and Wolf (2004), given the squared norm of the matrix of correlations."""
    volumes, regions = series.shape
    noise = np.sum(np.einsum("ij,ij->i", series, series) ** 2) - squared_norm / volumes
    return float(np.clip(noise / max(squared_norm - regions, 1e-12), 1e-9, 1))


def _partial(precision: Floats) -> Floats:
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

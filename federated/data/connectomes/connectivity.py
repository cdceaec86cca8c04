"""From time series or correlations to one value for each edge, in `numpy.tril_indices` order."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from federated.features.edges import MATRIX_SHRINKAGE, lower_triangle, shrunk_spectrum
from federated.features.logarithm import shrunk_logarithm
from federated.settings.data import Connectivity

_NEARLY_ONE = 1 - 1e-7  # keeps Fisher z finite

Floats = NDArray[np.floating]


class Connectome(NamedTuple):
    edges: NDArray[np.float32]
    shrinkage: float = 0.0  # towards the identity, which plain correlations need before a logarithm is taken


def flat_regions(series: Floats) -> NDArray[np.bool_]:
    """Regions with a missing value, or with no more variation than rounding leaves."""
    high, low = series.max(axis=0), series.min(axis=0)
    with np.errstate(invalid="ignore"):
        return ~(high - low > 1e-10 * np.maximum(np.abs(high), np.abs(low)))


def from_series(runs: Sequence[Floats], flat: NDArray[np.bool_], measure: Connectivity) -> Connectome:
    """Each run, time × regions, is standardised and the runs are joined. A flat region's edges are 0."""
    # Single precision is enough once the mean is gone, except for a matrix that is to be inverted
    # or stretched near ±1.
    dtype = np.float32 if measure in ("correlation", "shrunk_correlation", "logarithm") else np.float64
    parts = [_standardised(run[:, ~flat] if flat.any() else run, dtype) for run in runs]
    series = parts[0] if len(parts) == 1 else np.concatenate(parts)
    series *= len(series) ** -0.5  # so that seriesᵀ series is the matrix of correlations
    if measure == "partial_correlation":
        return _connectome(_partial(_shrunk_precision(series)), flat, measure)
    matrix = series.T @ series
    if measure == "logarithm":
        return _connectome(shrunk_logarithm(matrix), flat, measure)
    return _connectome(matrix, flat, measure, _ledoit_wolf(series, float(np.vdot(matrix, matrix))))


def from_correlations(runs: Sequence[Floats], flat: NDArray[np.bool_], measure: Connectivity) -> Connectome:
    """Several runs are averaged as Fisher z."""
    matrix = runs[0] if len(runs) == 1 else np.tanh(np.mean([_fisher_z(run) for run in runs], axis=0))
    matrix = matrix[np.ix_(~flat, ~flat)] if flat.any() else matrix
    if measure == "partial_correlation":
        # Rounding, or fewer volumes than regions, leaves a stored matrix without an inverse.
        spectrum, vectors = shrunk_spectrum(matrix + np.eye(len(matrix)))
        return _connectome(_partial((vectors / spectrum) @ vectors.T), flat, measure)
    if measure == "logarithm":
        return _connectome(shrunk_logarithm(matrix + np.eye(len(matrix))), flat, measure)
    return _connectome(matrix, flat, measure, MATRIX_SHRINKAGE)


def from_weights(runs: Sequence[Floats]) -> NDArray[np.float32]:
    """Counts or other values that are used as they are. Several runs are averaged."""
    return np.mean([run.take(lower_triangle(len(run))) for run in runs], axis=0).astype(np.float32)


def _standardised(series: Floats, dtype: type[np.floating]) -> Floats:
    centred = series - series.mean(axis=0, dtype=np.float64)
    centred *= np.sqrt(len(series) / np.einsum("ij,ij->j", centred, centred))
    return centred.astype(dtype, copy=False)


def _shrunk_precision(series: Floats) -> Floats:
    """A multiple of the inverse of the shrunk correlations. Only the lower triangle is filled."""
    from scipy.linalg import blas, lapack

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


def _connectome(
    matrix: Floats, flat: NDArray[np.bool_], measure: Connectivity, shrinkage: float = 0.0
) -> Connectome:
    if flat.any():
        whole = np.zeros((len(flat), len(flat)), dtype=matrix.dtype)
        whole[np.ix_(~flat, ~flat)] = matrix
        matrix = whole
    edges = matrix.take(lower_triangle(len(flat)))
    if measure == "shrunk_correlation":
        edges, shrinkage = edges * (1 - shrinkage), 0.0
    elif measure == "fisher_z":
        edges = _fisher_z(edges)
    return Connectome(edges.astype(np.float32, copy=False), shrinkage)

"""k = constant + linear × xᵀx′ + matern × (1 + s + s²/3) exp(−s), where s² = 5 Σ (distance / length scale)².

The sum is over modalities.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from federated.analyses.gp.inference.geometry import Pairs
from federated.compiled import kernel

JITTER = 1e-8  # the share of each variance that samplers add to it, so that K can be factorised
_FAR = 100.0  # exp(-100) is nothing, and smaller numbers would end as slow subnormal ones
_LOG_2 = math.log(2)
_SERIES = tuple(1 / math.factorial(k) for k in range(12, -1, -1))


def hyperparameter_names(modalities: Sequence[object]) -> list[str]:
    lengths = [f"length_scale[{name}]" for name in modalities] if len(modalities) > 1 else ["length_scale"]
    return ["constant", "linear", "matern", *lengths]


def covariance(pairs: Pairs, hyperparameters: NDArray[np.float64]) -> NDArray[np.float64]:
    matrix = np.empty_like(pairs.inner)
    _fill(pairs.inner, pairs.squares, hyperparameters, matrix)
    return matrix


def jittered_covariance(pairs: Pairs, hyperparameters: NDArray[np.float64]) -> NDArray[np.float64]:
    matrix = covariance(pairs, hyperparameters)
    matrix.reshape(-1)[:: len(matrix) + 1] *= 1 + JITTER
    return matrix


def variances(pairs: Pairs, hyperparameters: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each subject's covariance with itself."""
    constant, linear, matern = hyperparameters[:3]
    return constant + matern + linear * pairs.own


def chain_rule(
    pairs: Pairs, hyperparameters: NDArray[np.float64], by_entry: NDArray[np.float64]
) -> NDArray[np.float64]:
    """From a derivative by each entry of the covariance to those by the hyperparameters' logarithms."""
    gradient = np.zeros(len(hyperparameters))
    _contract(pairs.inner, pairs.squares, hyperparameters, by_entry, gradient)
    return gradient


@kernel
def _decay(s: float) -> float:
    """exp(-s) for s from 0 to `_FAR`. The C library's would keep the loops around it from vectorising."""
    halvings = np.int32(s * (1 / _LOG_2) + 0.5)
    rest, value = halvings * _LOG_2 - s, 0.0
    for coefficient in _SERIES:
        value = value * rest + coefficient
    return value * np.int64((1023 - halvings) << 52).view(np.float64)


@kernel
def _scaled_distances(squares: np.ndarray, hyperparameters: np.ndarray, start: int, s: np.ndarray) -> None:
    for j in range(len(s)):
        s[j] = 0.0
    for modality in range(len(squares)):
        weight, values = 5 / hyperparameters[3 + modality] ** 2, squares[modality, start:]
        for j in range(len(s)):
            s[j] += weight * values[j]
    for j in range(len(s)):
        s[j] = min(math.sqrt(s[j]), _FAR)


@kernel
def _fill(inner: np.ndarray, squares: np.ndarray, hyperparameters: np.ndarray, matrix: np.ndarray) -> None:
    constant, linear, matern = hyperparameters[0], hyperparameters[1], hyperparameters[2]
    # Rows are joined, since short ones would spend their time at the ends of the vectorised loops.
    inner, matrix, squares = inner.reshape(-1), matrix.reshape(-1), squares.reshape(len(squares), -1)
    for start in range(0, len(matrix), 1024):
        s, products = matrix[start : start + 1024], inner[start : start + 1024]
        _scaled_distances(squares, hyperparameters, start, s)
        for j in range(len(s)):
            s[j] = (
                constant + linear * products[j] + matern * (1 + s[j] + s[j] * s[j] * (1 / 3)) * _decay(s[j])
            )


@kernel
def _contract(
    inner: np.ndarray, squares: np.ndarray, hyperparameters: np.ndarray, by_entry: np.ndarray, out: np.ndarray
) -> None:
    squares, s = squares.reshape(len(squares), -1), np.empty(inner.shape[1])
    for i in range(len(inner)):
        _scaled_distances(squares, hyperparameters, i * len(s), s)
        constant = linear = matern = 0.0
        for j in range(len(s)):
            decayed = by_entry[i, j] * _decay(s[j])
            constant += by_entry[i, j]
            linear += by_entry[i, j] * inner[i, j]
            matern += decayed * (1 + s[j] + s[j] * s[j] * (1 / 3))
            s[j] = decayed * (1 + s[j])
        out[0] += hyperparameters[0] * constant
        out[1] += hyperparameters[1] * linear
        out[2] += hyperparameters[2] * matern
        for modality in range(len(squares)):
            total, values = 0.0, squares[modality, i * len(s) :]
            for j in range(len(s)):
                total += s[j] * values[j]
            out[3 + modality] += total * hyperparameters[2] * 5 / (3 * hyperparameters[3 + modality] ** 2)

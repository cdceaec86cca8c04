"""The weighted Gram matrix X diag(steps) Xᵀ, as BBᵀ: whole, or estimated from a few thousand columns.

All is of the given rows of X, less `origin` if there is one, and less their own mean if `centred`.
"""

import numpy as np
from numpy.typing import NDArray

from federated.analyses.linear.kernels import simd
from federated.analyses.linear.kernels.products import AHEAD
from federated.compiled import kernel

_DRAWS = 1024
_DRAWS_PER_ROW = 12
_BLOCK = 2048  # columns


def sampled_factor(
    matrix: np.ndarray,
    rows: NDArray[np.intp],
    steps: np.ndarray,
    origin: np.ndarray | None,
    centred: bool,
    places: NDArray[np.intp] | None = None,
) -> np.ndarray:
    """B. With `places`, the columns of X are those rows of the matrix.

    Columns are drawn at even intervals along the running sum of the steps, so all with a long step are in.
    """
    draws = max(_DRAWS, _DRAWS_PER_ROW * len(rows))
    if len(steps) > draws:
        columns, steps = _draw(steps, float(steps.sum()) / draws, draws + 2)
    else:
        columns = np.arange(len(steps), dtype=np.uint32)
    shift = np.zeros_like(steps) if origin is None else origin[columns].astype(steps.dtype)
    if places is None:
        return _take(matrix, rows, columns, np.sqrt(steps), shift, centred)
    return _take_transposed(matrix, rows.astype(np.uint32), places[columns], np.sqrt(steps), shift, centred).T


def whole_gram(
    matrix: np.ndarray, rows: NDArray[np.intp], steps: np.ndarray, origin: np.ndarray | None, centred: bool
) -> NDArray[np.float64]:
    """From all columns, a block at a time."""
    gram, columns = np.zeros((len(rows), len(rows))), np.flatnonzero(steps).astype(np.uint32)
    for first in range(0, len(columns), _BLOCK):
        some = columns[first : first + _BLOCK]
        shift = np.zeros(len(some), steps.dtype) if origin is None else origin[some].astype(steps.dtype)
        block = _take(matrix, rows, some, np.sqrt(steps[some]), shift, centred)
        gram += block @ block.T
    return gram


@kernel
def _draw(steps: np.ndarray, stride: float, most: int) -> tuple[NDArray[np.uint32], np.ndarray]:
    columns, weights = np.empty(most, np.uint32), np.empty(most, steps.dtype)
    count, running, due = 0, 0.0, stride / 2
    for j in range(len(steps)):
        running += min(steps[j], stride)
        if running >= due and count < most:
            columns[count], weights[count] = j, max(steps[j], stride)
            count, due = count + 1, due + stride
    return columns[:count], weights[:count]


@kernel
def _take(
    matrix: np.ndarray,
    rows: NDArray[np.intp],
    columns: NDArray[np.uint32],
    scales: np.ndarray,
    shift: np.ndarray,
    centred: bool,
) -> np.ndarray:
    block, total = np.empty((len(rows), len(columns)), scales.dtype), np.zeros_like(shift)
    for i in range(len(rows)):
        row = matrix[rows[i]]
        for j in range(len(columns)):
            block[i, j] = row[columns[j]]
        for j in range(len(columns)):
            total[j] += block[i, j]
    if centred:
        shift = total / shift.dtype.type(len(rows))
    for i in range(len(rows)):
        for j in range(len(columns)):
            block[i, j] = (block[i, j] - shift[j]) * scales[j]
    return block


@kernel
def _take_transposed(
    table: np.ndarray,
    rows: NDArray[np.uint32],
    places: NDArray[np.intp],
    scales: np.ndarray,
    shift: np.ndarray,
    centred: bool,
) -> np.ndarray:
    block = np.empty((len(places), len(rows)), scales.dtype)
    for j in range(len(places)):
        total, soon = block.dtype.type(0), places[min(j + AHEAD, len(places) - 1)] * table.shape[1]
        for i in range(0, table.shape[1], simd.LINE):
            simd.prefetch(table, soon + i)
        for i in range(len(rows)):
            block[j, i] = table[places[j], rows[i]]
        for i in range(len(rows)):
            total += block[j, i]
        centre = total / block.dtype.type(len(rows)) if centred else shift[j]
        for i in range(len(rows)):
            block[j, i] = (block[j, i] - centre) * scales[j]
    return block

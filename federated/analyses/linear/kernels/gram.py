"""The weighted Gram matrix X diag(steps) Xᵀ, whole or estimated from a few thousand columns."""

import numpy as np
from numpy.typing import NDArray

from federated.compiled import kernel

_DRAWS = 1024
_DRAWS_PER_ROW = 12
_BLOCK = 2048  # columns


def sampled_gram(
    matrix: np.ndarray, rows: NDArray[np.intp], steps: np.ndarray, origin: np.ndarray | None, centred: bool
) -> NDArray[np.float64]:
    """Of these rows, less `origin` if there is one, and less their own mean if `centred`.

    Columns are drawn at even intervals along the running sum of the steps, so all with a long step are in.
    """
    draws = max(_DRAWS, _DRAWS_PER_ROW * len(rows))
    if len(steps) > draws:
        columns, steps = _draw(steps, float(steps.sum()) / draws, draws + 2)
    else:
        columns = np.arange(len(steps), dtype=np.uint32)
    return _gram(matrix, rows, columns, steps, origin, centred)


def whole_gram(
    matrix: np.ndarray, rows: NDArray[np.intp], steps: np.ndarray, origin: np.ndarray | None, centred: bool
) -> NDArray[np.float64]:
    """The same from all columns, a block at a time."""
    gram, columns = np.zeros((len(rows), len(rows))), np.flatnonzero(steps).astype(np.uint32)
    for first in range(0, len(columns), _BLOCK):
        block = columns[first : first + _BLOCK]
        gram += _gram(matrix, rows, block, steps[block], origin, centred)
    return gram


def _gram(
    matrix: np.ndarray,
    rows: NDArray[np.intp],
    columns: NDArray[np.uint32],
    steps: np.ndarray,
    origin: np.ndarray | None,
    centred: bool,
) -> NDArray[np.float64]:
    block = np.empty((len(rows), len(columns)), steps.dtype)
    shift = np.zeros_like(steps) if origin is None else origin[columns].astype(steps.dtype)
    _take(matrix, rows, columns, np.sqrt(steps), shift, centred, block)
    return (block @ block.T).astype(np.float64)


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
    block: np.ndarray,
) -> None:
    total = np.zeros_like(shift)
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

"""The weighted Gram matrix X diag(steps) Xᵀ, estimated from a few thousand columns."""

import numpy as np
from numpy.typing import NDArray

from federated.maths.compiled import kernel

_DRAWS = 1024
_DRAWS_PER_ROW = 12


def sample_columns(
    matrix: np.ndarray, rows: NDArray[np.intp], steps: np.ndarray
) -> tuple[np.ndarray, NDArray[np.uint32], np.ndarray]:
    """A block B of the matrix, its columns, and weights such that B diag(weights) Bᵀ is the estimate.

    Columns are drawn at even intervals along the running sum of the steps, so all with a long step are in.
    """
    columns, draws = np.arange(len(steps), dtype=np.uint32), max(_DRAWS, _DRAWS_PER_ROW * len(rows))
    if len(steps) > draws:
        columns, steps = _draw(steps, float(steps.sum()) / draws, draws + 2)
    block = np.empty((len(rows), len(columns)), steps.dtype)
    _take(matrix, rows, columns, block)
    return block, columns, steps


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
def _take(matrix: np.ndarray, rows: NDArray[np.intp], columns: NDArray[np.uint32], block: np.ndarray) -> None:
    for i in range(len(rows)):
        row = matrix[rows[i]]
        for j in range(len(columns)):
            block[i, j] = row[columns[j]]

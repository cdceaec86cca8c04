import numpy as np

from federated.maths.compiled import kernel
from federated.tune import T


def local_steps(weights, divergence, degrees, gamma, force):
    sizes = np.abs(weights)
    total = float(sizes.sum())
    fullness = np.minimum(np.abs(divergence) / (gamma * np.maximum(degrees, 1)), 1)
    for _ in range(int(np.log2(T.bp))): fullness *= fullness
    sizes += (T.bump * float(sizes @ sizes) / total) * fullness + T.leps * total / len(sizes)
    sizes *= float(T.lts / force)
    return sizes


def sampled_gram(matrix: np.ndarray, rows: np.ndarray, steps: np.ndarray, centred: bool) -> np.ndarray:
    """X diag(steps) Xᵀ, from edges drawn evenly along the running sum of the steps; long ones are all drawn."""
    edges, draws = np.arange(len(steps), dtype=np.uint32), max(T.M, 8 * len(rows))
    if len(steps) > draws:
        edges, steps = _draw(steps, float(steps.sum()) / draws, draws + 2)
    block = _submatrix(matrix, rows, edges, np.sqrt(steps), centred)
    return (block @ block.T).astype(np.float64)


@kernel
def _draw(steps: np.ndarray, stride: float, most: int) -> tuple[np.ndarray, np.ndarray]:
    edges, weights = np.empty(most, np.uint32), np.empty(most, steps.dtype)
    count, running, due = 0, 0.0, stride / 2
    for j in range(len(steps)):
        running += min(steps[j], stride)
        if running >= due and count < most:
            edges[count], weights[count] = j, max(steps[j], stride)
            count, due = count + 1, due + stride
    return edges[:count], weights[:count]


@kernel
def _submatrix(matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray, scales: np.ndarray, centred: bool) -> np.ndarray:
    block = np.empty((len(rows), len(columns)), scales.dtype)
    mean = np.zeros_like(scales)
    for i in range(len(rows)):
        row = matrix[rows[i]]
        for j in range(len(columns)):
            block[i, j] = row[columns[j]]
        if centred:
            for j in range(len(columns)):
                mean[j] += block[i, j]
    share = scales.dtype.type(1 / len(rows))
    for i in range(len(rows)):
        for j in range(len(columns)):
            block[i, j] = (block[i, j] - share * mean[j]) * scales[j]
    return block

"""Products of a wide matrix X with a few vectors, in one pass over a span of its columns.

BLAS first copies X into its own layout, which costs more than the product unless there are dozens of vectors,
and it cannot add up float32 entries in float64. These kernels work on tiles that fit the processor's
registers, in the precision of the vectors.
"""

import numpy as np

from federated.analyses.linear.kernels import simd
from federated.compiled import kernel

AHEAD = 12  # rows of a table, which are in no order that the processor could foresee
_BLOCK = 4096  # columns: a tile's rows of X stay in the cache while the vectors pass by


@kernel
def forward(matrix: np.ndarray, vectors: np.ndarray, first: int, last: int) -> np.ndarray:
    """Xv for each vector v, as vectors × rows."""
    n, count = len(matrix), len(vectors)
    out = np.zeros((count + 2, n + 3))  # tiles that overhang repeat the last row or vector
    zero = vectors.dtype.type(0)
    for start in range(first, last, _BLOCK):
        span = slice(start, min(start + _BLOCK, last))
        for i in range(0, n, 4):
            x0, x1 = matrix[i, span], matrix[min(i + 1, n - 1), span]
            x2, x3 = matrix[min(i + 2, n - 1), span], matrix[min(i + 3, n - 1), span]
            for k in range(0, count, 3):
                u = vectors[k, span]
                v, w = vectors[min(k + 1, count - 1), span], vectors[min(k + 2, count - 1), span]
                u0 = u1 = u2 = u3 = v0 = v1 = v2 = v3 = w0 = w1 = w2 = w3 = zero
                for j in range(len(u)):
                    u0, v0, w0 = u0 + x0[j] * u[j], v0 + x0[j] * v[j], w0 + x0[j] * w[j]
                    u1, v1, w1 = u1 + x1[j] * u[j], v1 + x1[j] * v[j], w1 + x1[j] * w[j]
                    u2, v2, w2 = u2 + x2[j] * u[j], v2 + x2[j] * v[j], w2 + x2[j] * w[j]
                    u3, v3, w3 = u3 + x3[j] * u[j], v3 + x3[j] * v[j], w3 + x3[j] * w[j]
                for at, value in enumerate((u0, u1, u2, u3, v0, v1, v2, v3, w0, w1, w2, w3)):
                    out[k + at // 4, i + at % 4] += value
    return out[:count, :n]


@kernel
def backward(matrix: np.ndarray, coefficients: np.ndarray, out: np.ndarray, first: int, last: int) -> None:
    """Xᵀa for each a, a row of `coefficients`, into the same row of `out`. Both matrices are contiguous.

    A tile of X, eight rows by two vectors, stays in the registers while the rows of `out` pass by.
    """
    n, count, size = len(matrix), len(out), simd.size(out)
    padded = np.zeros((count, n + 7), out.dtype)
    padded[:, :n] = coefficients
    starts = np.minimum(np.arange(n + 7), n - 1) * matrix.shape[1]  # of the rows
    tiled = last - (last - first) % (2 * size)
    for start in range(first, last, _BLOCK):
        out[:, start : min(start + _BLOCK, last)] = 0
        for i in range(0, n, 8):
            r0, r1, r2, r3, r4, r5, r6, r7 = starts[i : i + 8]
            for j in range(start, min(start + _BLOCK, tiled), 2 * size):
                h = j + size
                x0, y0 = simd.load_as(matrix, r0 + j, out), simd.load_as(matrix, r0 + h, out)
                x1, y1 = simd.load_as(matrix, r1 + j, out), simd.load_as(matrix, r1 + h, out)
                x2, y2 = simd.load_as(matrix, r2 + j, out), simd.load_as(matrix, r2 + h, out)
                x3, y3 = simd.load_as(matrix, r3 + j, out), simd.load_as(matrix, r3 + h, out)
                x4, y4 = simd.load_as(matrix, r4 + j, out), simd.load_as(matrix, r4 + h, out)
                x5, y5 = simd.load_as(matrix, r5 + j, out), simd.load_as(matrix, r5 + h, out)
                x6, y6 = simd.load_as(matrix, r6 + j, out), simd.load_as(matrix, r6 + h, out)
                x7, y7 = simd.load_as(matrix, r7 + j, out), simd.load_as(matrix, r7 + h, out)
                for k in range(count):
                    at, a = k * out.shape[1] + j, padded[k, i:]
                    u, v = simd.load(out, at), simd.load(out, at + size)
                    a0, a1 = simd.fill(out, a[0]), simd.fill(out, a[1])
                    a2, a3 = simd.fill(out, a[2]), simd.fill(out, a[3])
                    a4, a5 = simd.fill(out, a[4]), simd.fill(out, a[5])
                    a6, a7 = simd.fill(out, a[6]), simd.fill(out, a[7])
                    u = u + a0 * x0 + a1 * x1 + a2 * x2 + a3 * x3 + a4 * x4 + a5 * x5 + a6 * x6 + a7 * x7
                    v = v + a0 * y0 + a1 * y1 + a2 * y2 + a3 * y3 + a4 * y4 + a5 * y5 + a6 * y6 + a7 * y7
                    simd.store(out, at, u)
                    simd.store(out, at + size, v)
    for k in range(count):
        for i in range(n):
            for j in range(tiled, last):
                out[k, j] += padded[k, i] * matrix[i, j]


@kernel
def sparse_forward(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Xv, for a v that is mostly zeros."""
    edges, out = np.flatnonzero(vector).astype(np.uint32), np.zeros(len(matrix))
    values = vector[edges]
    for i, row in enumerate(matrix):
        total = 0.0
        for j in range(len(edges)):
            total += row[edges[j]] * values[j]
        out[i] = total
    return out


@kernel
def copy_columns(matrix: np.ndarray, edges: np.ndarray, table: np.ndarray) -> None:
    """Into the rows of a table, which are padded with zeros."""
    for first in range(0, len(edges), 64):
        table[first : first + 64] = 0
        for i, row in enumerate(matrix):
            for j in range(first, min(first + 64, len(edges))):
                table[j, i] = row[edges[j]]


@kernel
def columns_forward(table: np.ndarray, places: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Xv, for the columns of X that are in these rows of the table."""
    width, end = table.shape[1], len(places) - 1
    out = np.zeros(width, table.dtype)
    for j in range(0, len(places), 2):
        one, other = places[j] * width, places[min(j + 1, end)] * width
        u, v = simd.fill(table, vector[j]), simd.fill(table, vector[j + 1] if j < end else 0)
        soon, later = places[min(j + AHEAD, end)] * width, places[min(j + AHEAD + 1, end)] * width
        for i in range(0, width, simd.size(table)):
            simd.prefetch(table, soon + i)
            simd.prefetch(table, later + i)
            both = u * simd.load(table, one + i) + v * simd.load(table, other + i)
            simd.store(out, i, simd.load(out, i) + both)
    return out.astype(np.float64)


@kernel
def columns_backward(table: np.ndarray, places: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Xᵀa, for the same."""
    width, out = table.shape[1], np.empty(len(places), table.dtype)
    padded = np.zeros(width, table.dtype)
    padded[: len(coefficients)] = coefficients
    for j in range(len(places)):
        total = simd.fill(table, 0)
        for i in range(0, width, simd.size(table)):
            total = total + simd.load(padded, i) * simd.load(table, places[j] * width + i)
        out[j] = simd.total(total)
    return out

"""Products of a wide matrix X with a few vectors, in one pass over a span of its columns.

BLAS first copies X into its own layout, which costs more than the product unless there are dozens of vectors,
and it cannot add up float32 entries in float64. These kernels work on tiles that fit the processor's
registers, in the precision of the vectors.
"""

import numpy as np

from federated.compiled import kernel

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
    """Xᵀa for each a, a row of `coefficients`, into the same row of `out`."""
    n, count = len(matrix), len(out)
    padded = np.zeros((count + 1, n + 3), out.dtype)
    padded[:count, :n] = coefficients
    spare = np.zeros(_BLOCK, out.dtype)  # stands in for a missing second vector
    for start in range(first, last, _BLOCK):
        span = slice(start, min(start + _BLOCK, last))
        out[:, span] = 0
        for i in range(0, n, 4):
            x0, x1 = matrix[i, span], matrix[min(i + 1, n - 1), span]
            x2, x3 = matrix[min(i + 2, n - 1), span], matrix[min(i + 3, n - 1), span]
            for k in range(0, count, 2):
                a0, a1, a2, a3 = padded[k, i : i + 4]
                b0, b1, b2, b3 = padded[k + 1, i : i + 4]
                u, v = out[k, span], out[k + 1, span] if k + 1 < count else spare
                for j in range(len(u)):
                    y0, y1, y2, y3 = x0[j], x1[j], x2[j], x3[j]
                    u[j] = u[j] + a0 * y0 + a1 * y1 + a2 * y2 + a3 * y3
                    v[j] = v[j] + b0 * y0 + b1 * y1 + b2 * y2 + b3 * y3

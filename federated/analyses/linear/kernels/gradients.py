"""The compiled steps of the solver for smooth losses. See `losses` for the terms."""

import numpy as np

from federated.analyses.linear.kernels.loss_steps import Form, _dual
from federated.compiled import kernel

_MOST_SWEEPS = 200


@kernel
def one_pass(
    form: Form,
    matrix: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    intercept: float,
    targets: np.ndarray,
    shares: np.ndarray,
    factors: tuple[float, float],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Xw, the duals there, and Xᵀa, in float64. `factors` multiply the positive and the negative duals.

    A single product is bound by memory, so each row is used twice while it is in the cache.
    """
    count, residual = len(rows), np.zeros(len(weights))
    products, duals, a = np.empty(count), np.empty(count), np.empty(4)
    for first in range(0, count, 4):  # the last tile repeats its last row
        x0, x1 = matrix[rows[first]], matrix[rows[min(first + 1, count - 1)]]
        x2, x3 = matrix[rows[min(first + 2, count - 1)]], matrix[rows[min(first + 3, count - 1)]]
        p0 = p1 = p2 = p3 = 0.0
        for j in range(len(weights)):
            w = weights[j]
            p0, p1, p2, p3 = p0 + x0[j] * w, p1 + x1[j] * w, p2 + x2[j] * w, p3 + x3[j] * w
        a[:], tile = 0, (p0, p1, p2, p3)
        for i in range(first, min(first + 4, count)):
            products[i] = tile[i - first]
            dual = _dual(form, targets[i], products[i] + intercept, 0.0, 0.0)
            duals[i] = dual * (factors[0] if dual > 0 else factors[1])
            a[i - first] = shares[i] * duals[i]
        a0, a1, a2, a3 = a[0], a[1], a[2], a[3]
        for j in range(len(weights)):
            residual[j] += a0 * x0[j] + a1 * x1[j] + a2 * x2[j] + a3 * x3[j]
    return products, duals, residual


@kernel
def ascend(
    form: Form,
    factor: np.ndarray,
    places: np.ndarray,
    orders: np.ndarray,
    ridge: float,
    steps: np.ndarray,
    intercept_step: float,
    decisions: np.ndarray,
    multipliers: np.ndarray,
    targets: np.ndarray,
    shares: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Dual coordinate ascent (Hsieh and others, 2008), with the intercept by the method of multipliers."""
    imbalance, offset, gained = multipliers.sum(), 0.0, 0.0
    for sweep in range(_MOST_SWEEPS):
        gain = 0.0
        for i in orders[sweep % len(orders)]:
            row, decision = factor[places[i]], decisions[i] + offset + intercept_step * imbalance
            for j in range(len(row)):
                decision += row[j] * weights[j]
            now = multipliers[i] / shares[i]
            move = shares[i] * (_dual(form, targets[i], decision, now, steps[i] * shares[i]) - now)
            if move != 0:
                multipliers[i] += move
                imbalance += move
                gain += move * move
                for j in range(len(row)):
                    weights[j] += move / ridge * row[j]
        offset += intercept_step * imbalance
        gained += gain
        if sweep and gain <= 1e-6 * gained:
            break

"""Steps 1 to 5 on a working set, in one call. They are so short that Python would take longer than they do.

Without a spatial penalty, σ is τ and r is Xᵀa, so that x = v2 + τ(r − s). `fast/site.py` has the symbols.
"""

import numpy as np

from federated.analyses.linear.kernels.loss_steps import Form, dual_step, step_length
from federated.analyses.linear.kernels.products import columns_backward, columns_forward
from federated.compiled import kernel


@kernel
def narrow_steps(
    table: np.ndarray,
    places: np.ndarray,
    rows: np.ndarray,
    form: Form,
    targets: np.ndarray,
    shares: np.ndarray,
    gram: np.ndarray,
    tol: float,
    intercept_step: float,
    offset: float,
    relaxation: float,
    v2: np.ndarray,
    tau: np.ndarray,
    a: np.ndarray,
    r: np.ndarray,
    s: np.ndarray,
) -> float:
    """Moves a and r, and turns s into the dual target. Returns the site's own intercept, if it has a step."""
    count, real, x = len(rows), s.dtype.type, np.empty_like(s)
    for j in range(len(x)):
        x[j] = v2[j] + tau[j] * (r[j] - s[j])
    products, decisions = columns_forward(table, places, x), np.empty(count)
    mean = before = 0.0
    for i in range(count):
        mean, before = mean + products[rows[i]] / count, before + a[i]
    for i in range(count):
        decisions[i] = products[rows[i]] + (
            offset - mean + intercept_step * before if intercept_step else 0.0
        )

    change, promised = dual_step(form, gram, decisions, a, targets, shares, tol)
    moved, coefficients = 0.0, np.zeros(table.shape[1])
    for i in range(count):
        moved += change[i]
    for i in range(count):
        coefficients[rows[i]] = a[i] + change[i] - ((before + moved) / count if intercept_step else 0.0)
    descent = columns_backward(table, places, coefficients)

    length = step_length(descent, r, tau, intercept_step * moved * moved, promised)
    for i in range(count):
        a[i] += length * change[i]
    for j in range(len(s)):
        r[j] += real(length) * (descent[j] - r[j])
        s[j] += v2[j] / tau[j] + real(relaxation) * (r[j] - s[j])
    return offset + intercept_step * relaxation * (before + length * moved)

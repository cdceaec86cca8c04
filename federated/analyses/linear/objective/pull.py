"""The shared coupling's penalty on one edge's weights w across the sites:

    h(w) = λ‖w‖ + c‖w‖²/2 + μ‖w − w̄‖²/2.

It treats a vector's part *along* (1, …, 1) and its part *across* that differently, and nothing else about the
vector matters. Both norms follow from the sum and the sum of squares.
"""

import numpy as np

from federated.analyses.linear.objective.duality import ROUNDING
from federated.compiled import kernel

_BLOCK = 128  # edges that take their Newton steps together
_MOST_STEPS = 60


def split(squares: np.ndarray, sums: np.ndarray, n_sites: int) -> tuple[np.ndarray, np.ndarray]:
    """The norms along and across, in float64."""
    along = np.abs(sums, dtype=np.float64) / n_sites**0.5
    return along, np.sqrt(np.maximum(squares - along * along, 0))


@kernel
def shrink(
    along: np.ndarray, across: np.ndarray, lam: float, curvature: np.ndarray, mu: float
) -> tuple[np.ndarray, np.ndarray]:
    """For the w that maximises f·w − h(w), with c = `curvature`: w̄ over the mean of f, and r = ‖w‖.

    r solves (along/(cr + λ))² + (across/((c + μ)r + λ))² = 1. The left side to the power −½ is concave in
    r, so Newton's method from below never overshoots.
    """
    gains, sizes = np.zeros(len(along)), np.zeros(len(along))
    for first in range(0, len(along), _BLOCK):
        span = slice(first, first + _BLOCK)
        p, q, c, r = along[span], across[span], curvature[span], sizes[span]
        for j in range(len(r)):
            r[j] = max((np.sqrt(p[j] ** 2 + q[j] ** 2) - lam) / (c[j] + mu), (p[j] - lam) / c[j], 0.0)
        for _ in range(_MOST_STEPS):
            unsettled = 0
            for j in range(len(r)):
                u, v = 1 / max(c[j] * r[j] + lam, 1e-100), 1 / max((c[j] + mu) * r[j] + lam, 1e-100)
                pu, qv = (p[j] * u) ** 2, (q[j] * v) ** 2
                slope = pu * u * c[j] + qv * v * (c[j] + mu)
                change = max((pu + qv) * (np.sqrt(pu + qv) - 1), 0.0) / max(slope, 1e-100)
                r[j] += change
                unsettled += change > 1e-5 * r[j]  # the next change would be about the square of this
            if not unsettled:
                break
    for j in range(len(along)):
        gains[j] = sizes[j] / max(curvature[j] * sizes[j] + lam, 1e-100)
    return gains, sizes


@kernel
def own_weights(target: np.ndarray, gains: np.ndarray, mean: np.ndarray, mu: float) -> np.ndarray:
    """One site's entries of that w. They are w̄ to the last digit when μ is large enough."""
    weights = np.empty_like(target)
    for j in range(len(target)):
        weights[j] = mean[j] + (gains[j] * target[j] - mean[j]) / (1 + mu * gains[j])
    return weights


def conjugate(along: np.ndarray, across: np.ndarray, lam: float, ridge: float, mu: float) -> float:
    """At least Σ h*(r), with c = `ridge`. Without a ridge, `along` must be at most λ.

    λ‖w‖ takes up any part u of r with ‖u‖ ≤ λ, and the squares pay for the rest. So the result errs
    upwards, however inexactly the best u is found.
    """
    taken, cost = along, 0.0
    if ridge:
        _, sizes = shrink(along, across, lam, np.full(len(along), ridge), mu)
        taken = np.minimum(along * lam / np.maximum(ridge * sizes + lam, 1e-100), lam)
        cost = float((along - taken) @ (along - taken)) / (2 * ridge)
    left = np.maximum(across - np.sqrt((lam - taken) * (lam + taken)), 0)
    return cost + float(left @ left) / (2 * (ridge + mu))


def lower_bound(
    mass: float,
    quadratic: float,
    along: np.ndarray,
    across: np.ndarray,
    lam: float,
    ridge: float,
    mu: float,
    enough: float,
) -> float:
    """As `duality.lower_bound`, with h* for its last term. The best factor is sought only if need be."""
    squares = along * along + across * across
    outside = squares > lam * lam * (1 - ROUNDING)
    # `across` comes from a difference, so its rounding is relative to the whole residual.
    along, across = along[outside], np.sqrt(across * across + ROUNDING * squares)[outside]
    largest = 1.0
    if not ridge and (worst := along.max(initial=0) * (1 + ROUNDING)) > lam:
        largest = lam / worst

    def at(factor: float) -> float:
        cost = conjugate(factor * along, factor * across, lam, ridge, mu)
        return (factor * mass - factor**2 * quadratic - cost) * (1 - ROUNDING)

    if (bound := at(largest)) >= enough:
        return bound
    from scipy.optimize import minimize_scalar  # slow to import, and most fits never come here

    # The best factor may be very near either end of its range, hence the logistic scale.
    best = minimize_scalar(
        lambda x: -at(largest / (1 + np.exp(x))), bounds=(-20, 20), method="bounded", options={"xatol": 0.01}
    )
    return max(bound, -float(best.fun))

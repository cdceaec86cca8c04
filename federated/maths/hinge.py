"""The hinge loss max(0, 1 − y·decision), and the steps that solvers take on it.

A *multiplier* is a subject's signed dual variable a = yα, with α from 0 to its share of the loss.
"""

import numpy as np

from federated.maths.compiled import kernel

_MOST_SWEEPS = 100


def loss(decisions: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Summed over the last axis."""
    return np.maximum(1 - labels * decisions, 0).sum(axis=-1)


def prox(margins: np.ndarray, step: float) -> np.ndarray:
    """Algorithm 1, line 6."""
    return margins + np.clip(1 - margins, 0, step)


def best_intercept(decisions: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The middle of the offsets with the least loss, per row. With one class, the end of that half-line."""
    cases = int((labels > 0).sum())
    kinks = np.sort(labels - decisions, axis=-1)
    return (kinks[..., max(cases - 1, 0)] + kinks[..., min(cases, len(labels) - 1)]) / 2


def balancing_shares(case_mass: float, control_mass: float) -> tuple[float, float]:
    """Factors for each class's multipliers that make them sum to zero, as an intercept demands."""
    least = min(case_mass, control_mass)
    return (least / case_mass, least / control_mass) if least > 0 else (0.0, 0.0)


def confine(multipliers: np.ndarray, labels: np.ndarray, share: float) -> np.ndarray:
    return labels * np.clip(labels * multipliers, 0, share)


@kernel
def dual_step(
    gram: np.ndarray, shortfall: np.ndarray, multipliers: np.ndarray, labels: np.ndarray, share: float
) -> np.ndarray:
    """The change d of the multipliers that maximises shortfall·d − ½dᵀGd and leaves them feasible.

    Coordinate ascent in shuffled order, which a few dominant directions in G do not slow down.
    """
    n = len(labels)
    change, gradient, order = np.zeros(n), shortfall.copy(), np.arange(n)
    state, gained = 1, 0.0
    for _ in range(_MOST_SWEEPS):
        gain = 0.0
        for k in range(n):
            state = state * 48271 % 2147483647  # its own generator, so that threads do not share one
            other = k + (state * (n - k) >> 31)
            order[k], order[other] = order[other], order[k]
            i = order[k]
            now = multipliers[i] + change[i]
            move = labels[i] * min(max(labels[i] * (now + gradient[i] / gram[i, i]), 0.0), share) - now
            if move != 0:
                change[i] += move
                gain += move * move * gram[i, i]
                for j in range(n):
                    gradient[j] -= move * gram[i, j]
        gained += gain
        if gain <= 1e-5 * gained:
            break
    return change

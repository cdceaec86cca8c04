"""Closed forms that only the plain hinge loss, max(0, 1 − y·decision), has."""

import numpy as np

from federated.compiled import kernel


def prox(margins: np.ndarray, step: np.ndarray | float) -> np.ndarray:
    """Algorithm 1, line 6."""
    return margins + np.clip(1 - margins, 0, step)


def best_intercepts(decisions: np.ndarray, labels: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The middle of the offsets with the least loss, for each row. There must be two classes."""
    kinks = labels - decisions
    return _level_between(kinks, np.argsort(kinks), shares, float(shares @ (labels > 0)))


@kernel
def _level_between(kinks: np.ndarray, orders: np.ndarray, shares: np.ndarray, cases: float) -> np.ndarray:
    """The slope starts at minus the cases' shares, and rises by each subject's share at their kink."""
    middles = np.empty(len(kinks))
    for row, order in enumerate(orders):
        risen, low, high = 0.0, 0.0, 0.0
        for i in order:
            if risen < cases * (1 - 1e-10):
                low = kinks[row, i]
            high, risen = kinks[row, i], risen + shares[i]
            if risen > cases * (1 + 1e-10):
                break
        middles[row] = (low + high) / 2
    return middles

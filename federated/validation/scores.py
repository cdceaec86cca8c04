"""Scores that are the same for any outcome, and need only counts or supports."""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray


def binomial_p(correct: int, subjects: int) -> float:
    """The chance that tossing a coin gets at least this many right."""
    from scipy.special import bdtrc  # slow to import, and sites never need it

    return float(bdtrc(correct - 1, subjects, 0.5))


def stability(packed_supports: NDArray[np.uint8], n_features: int) -> float:
    """The mean overlap of pairs of supports, less what chance gives. Rows are from `numpy.packbits`."""

    def overlap(a: NDArray[np.uint8], b: NDArray[np.uint8]) -> float:
        size_a, size_b, common = (int(np.bitwise_count(bits).sum()) for bits in (a, b, a & b))
        return (common - size_a * size_b / n_features) / max(size_a, size_b, 1)

    return float(np.mean([overlap(a, b) for a, b in combinations(packed_supports, 2)]))

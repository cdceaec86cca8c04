"""Scores that need only counts or supports."""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

ROC_RATES = np.linspace(0, 1, 101)  # the false-positive rates at which curves are given

# Common to all sites and fixed in advance, so it says nothing of the data. Steps are about 1% of the
# score from 0.001 to 100, since the scale of the scores changes that much over a grid.
_SCORE_STEPS = 1e-3 * np.sinh(np.linspace(-12.2, 12.2, 2047))


def merged_bins(
    scores: NDArray[np.floating], is_case: NDArray[np.bool_], min_count: int
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Each bin's mean score, ascending, and its controls and cases as 2 × bins.

    No bin has fewer than `min_count` subjects, and equal scores share a bin.
    """
    order = np.argsort(scores, kind="stable")
    ranked = scores[order]
    if len(ranked) < max(min_count, 1):
        return np.zeros(0), np.zeros((2, 0), dtype=np.int64)
    starts = [0]
    for start in (np.flatnonzero(np.diff(ranked)) + 1).tolist():
        if min(start - starts[-1], len(ranked) - start) >= min_count:
            starts.append(start)
    sizes = np.diff([*starts, len(ranked)])
    cases = np.add.reduceat(is_case[order].astype(np.int64), starts)
    return np.add.reduceat(ranked, starts) / sizes, np.stack([sizes - cases, cases])


def common_histogram(scores: NDArray[np.float64], counts: NDArray[np.int64]) -> NDArray[np.int64]:
    """Enter bins on the scale that all sites share."""
    steps = np.searchsorted(_SCORE_STEPS, scores)
    return np.stack([np.bincount(steps, row, len(_SCORE_STEPS) + 1) for row in counts]).astype(np.int64)


def auc_from_counts(counts: NDArray[np.integer]) -> float | None:
    """`counts` is controls and cases by ascending score. A pair in one bin counts half."""
    controls, cases = counts
    if not (controls.any() and cases.any()):
        return None
    return float(cases @ (np.cumsum(controls) - controls / 2) / (cases.sum() * controls.sum()))


def roc_from_counts(counts: NDArray[np.integer]) -> NDArray[np.float64] | None:
    """The true-positive rate at each of `ROC_RATES`."""
    if not counts.any(axis=1).all():
        return None
    called = np.cumsum(np.pad(counts[:, ::-1], ((0, 0), (1, 0))), axis=1)
    return np.interp(ROC_RATES, *(called / called[:, -1:]))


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

"""The AUC and accuracy of many models under many weightings of the subjects, and ROC curves from bins."""

import numpy as np
from numpy.typing import NDArray

from federated.compiled import kernel

ROC_RATES = np.linspace(0, 1, 101)  # the false-positive rates at which curves are given

# Common to all sites and fixed in advance, so it says nothing of the data. Steps are about 1% of the
# score from 0.001 to 100, since the scale of the scores changes that much over a grid.
_SCORE_STEPS = 1e-3 * np.sinh(np.linspace(-12.2, 12.2, 2047))


def resampled_scores(
    decisions: NDArray[np.float64],
    is_case: NDArray[np.bool_],
    folds: NDArray[np.intp],
    draws: NDArray[np.uint8],
) -> NDArray[np.float64]:
    """AUC and accuracy, as 2 × resamples × models; NaN where one is not defined.

    `decisions` is models × subjects, and `draws` (subjects × resamples) says how often each subject
    counts. The AUC is the mean over those folds that hold both classes: scores from different folds
    come from different fits, so are never compared.
    """
    auc, correct = np.zeros((2, len(decisions), draws.shape[1]))
    scored_folds = np.zeros(draws.shape[1])
    for fold in np.unique(folds):
        (rows,) = np.nonzero(folds == fold)
        scores, cases, weights = np.ascontiguousarray(decisions[:, rows]), is_case[rows], draws[rows]
        pairs = weights[cases].sum(axis=0, dtype=np.float64) * weights[~cases].sum(axis=0)
        scored_folds += pairs > 0
        _add_fold(scores, np.argsort(scores, axis=1), cases, weights, 1 / np.maximum(pairs, 1), auc, correct)
    with np.errstate(invalid="ignore"):
        return np.stack([(auc / scored_folds).T, (correct / draws.sum(axis=0)).T])


@kernel
def _add_fold(
    scores: NDArray[np.float64],
    order: NDArray[np.intp],
    is_case: NDArray[np.bool_],
    draws: NDArray[np.uint8],
    per_pair: NDArray[np.float64],
    auc: NDArray[np.float64],
    correct: NDArray[np.float64],
) -> None:
    """Walk up each model's ranking once, carrying all resamples along in the innermost loops."""
    subjects, resamples = draws.shape
    below, tied_controls, tied_cases, ordered_pairs = np.zeros((4, resamples))
    for model in range(len(scores)):
        below[:] = 0
        ordered_pairs[:] = 0
        for rank in range(subjects):
            row = order[model, rank]
            tied = tied_cases if is_case[row] else tied_controls
            for b in range(resamples):
                tied[b] += draws[row, b]
            if (scores[model, row] > 0) == is_case[row]:
                for b in range(resamples):
                    correct[model, b] += draws[row, b]
            if rank + 1 == subjects or scores[model, order[model, rank + 1]] != scores[model, row]:
                for b in range(resamples):
                    ordered_pairs[b] += tied_cases[b] * (below[b] + 0.5 * tied_controls[b])
                    below[b] += tied_controls[b]
                    tied_cases[b] = tied_controls[b] = 0
        for b in range(resamples):
            auc[model, b] += ordered_pairs[b] * per_pair[b]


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

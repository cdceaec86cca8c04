"""AUC and accuracy of many models under many weightings of the subjects, in linear time."""

import numpy as np
from numpy.typing import NDArray

from federated.compiled import kernel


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

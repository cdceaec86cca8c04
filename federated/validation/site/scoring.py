"""Predictions for single subjects go in; only counts and means over many come out."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from federated.protocol.counts import TallyCounts
from federated.validation.intervals import Terms, accuracy_terms, auc_terms
from federated.validation.resampled import resampled_scores
from federated.validation.scores import ROC_RATES, common_histogram, merged_bins, roc_from_counts


@dataclass(frozen=True)
class Predictions:
    """Decisions about subjects whom the deciding fit did not see."""

    decisions: NDArray[np.float64]  # models × subjects
    is_case: NDArray[np.bool_]
    groups: NDArray[np.intp]
    folds: NDArray[np.intp]

    def pick(self, model_of_fold: NDArray[np.intp]) -> "Predictions":
        chosen = self.decisions[model_of_fold[self.folds], np.arange(len(self.folds))]
        return replace(self, decisions=chosen[None])

    def scores(self, draws: NDArray[np.uint8] | None = None) -> list[NDArray[np.float64]]:
        """The site's part in size-weighted means of AUC and accuracy: weighted scores, and weights."""
        if draws is None:
            draws = np.ones((len(self.folds), 1), dtype=np.uint8)
        values = resampled_scores(self.decisions, self.is_case, self.folds, draws)
        subjects = float(len(self.folds))
        return [subjects * np.nan_to_num(values), subjects * ~np.isnan(values[..., :1])]

    def terms(self, shares: NDArray[np.float64]) -> list[Terms]:
        """Each subject's part in the AUC and in accuracy, averaged over the models with these shares."""
        correct = shares @ ((self.decisions > 0) == self.is_case)
        return [auc_terms(self.decisions, shares, self.is_case, self.folds), accuracy_terms(correct)]

    def has_auc(self) -> bool:
        return bool(np.intersect1d(self.folds[self.is_case], self.folds[~self.is_case]).size)

    def tally(self, training_share: float, min_count: int) -> list[np.ndarray]:
        """The fields of the Tally message, for one model."""
        (decisions,), is_case = self.decisions, self.is_case
        histogram = common_histogram(*merged_bins(decisions, is_case, min_count))
        curve = roc_from_counts(merged_bins(self._ranks(decisions), is_case, min_count)[1])
        return [
            np.array(self._counts(decisions > 0, training_share), dtype=np.float64),
            histogram,
            np.zeros_like(ROC_RATES) if curve is None else len(is_case) * curve,
        ]

    def _counts(self, called: NDArray[np.bool_], training_share: float) -> TallyCounts:
        subjects, cases = len(called), int(self.is_case.sum())
        if not subjects:
            return TallyCounts()
        controls = subjects - cases
        true_cases, true_controls = int((called & self.is_case).sum()), int((~called & ~self.is_case).sum())
        weight = subjects if cases and controls else 0
        auc_sum, auc_weight = (part[0, 0, 0] for part in self.scores())
        return TallyCounts(
            subjects=subjects,
            cases=cases,
            true_cases=true_cases,
            true_controls=true_controls,
            in_majority=cases if training_share > 0.5 else controls,
            sites=1,
            balanced_weight=weight,
            balanced_sum=weight and weight * (true_cases / cases + true_controls / controls) / 2,
            auc_weight=auc_weight,
            auc_sum=auc_sum,
        )

    def _ranks(self, decisions: NDArray[np.float64]) -> NDArray[np.float64]:
        """Each decision's place in its own fold, from 0 to 1, which puts the folds on one scale."""
        ranks = np.empty(len(decisions))
        for fold in np.unique(self.folds):
            scores = decisions[self.folds == fold]
            ranked = np.sort(scores)
            twice = np.searchsorted(ranked, scores) + np.searchsorted(ranked, scores, side="right")
            ranks[self.folds == fold] = twice / (2 * len(scores))
        return ranks

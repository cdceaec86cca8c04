"""A study of several classes: one of two classes for each, on the same folds, and scored together."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from federated.data.cohort import Cohort
from federated.outcomes.outcome import Predictions
from federated.outcomes.several_classes import OneAgainstRest
from federated.protocol.scoring_pb2 import SearchRequest
from federated.validation.layout import FINAL
from federated.validation.site.evaluation import Evaluation
from federated.validation.site.grouping import Grouping
from federated.validation.site.search import Search


class EvaluationOfClasses(Evaluation):
    """Fits are of the class `in_hand`. Scores are of all classes."""

    def __init__(self, cohort: Cohort, min_count: int, secret: bytes, grouping: Grouping) -> None:
        super().__init__(cohort, min_count, secret, grouping)
        labels, size = cohort.labels, cohort.outcome.n_models
        cohorts = (
            replace(cohort, labels=np.where(labels == c + 1, labels, -labels), outcome=OneAgainstRest())
            for c in range(size)
        )
        self._each = [Evaluation(own, min_count, secret, grouping) for own in cohorts]
        self._finals, self._new_site = np.full((2, len(labels), size), np.nan)

    @property
    def in_hand(self) -> Evaluation:
        return self._each[self.model]

    def start_search(self, request: SearchRequest) -> list[np.ndarray]:
        for each in self._each:
            each.start_search(request)
        self.search = _Searches([each.started for each in self._each])
        return [np.array([self.outcome.can_score(self.search.outer)], dtype=np.int64)]

    def training_labels(self, split: int) -> np.ndarray:
        return np.sign(self.in_hand.training_labels(split))

    def record(self, key: int, support: NDArray[np.uint8], decisions: NDArray[np.float64]) -> None:
        if key != FINAL:
            self.in_hand.record(key, support, decisions)
            return
        # A saved model gives all classes at once.
        self._finals[:, self.model if decisions.ndim == 1 else slice(None)] = decisions
        super().record(key, support, self._finals)

    def record_as_new_site(self, decisions: NDArray[np.float64]) -> None:
        self._new_site[:, self.model] = decisions
        super().record_as_new_site(self._new_site)


class _Searches(Search):
    """The classes' searches, as one whose decisions have a last axis of classes."""

    def __init__(self, each: list[Search]) -> None:
        self._each, first = each, each[0]
        self.layout, self.inner = first.layout, first.inner
        self.outer = replace(first.outer, targets=np.abs(first.outer.targets))

    def grid(self, outer_fold: int | None = None) -> tuple[Predictions, NDArray[np.int64]]:
        predictions, nonzero = zip(*(search.grid(outer_fold) for search in self._each), strict=True)
        return _joined(predictions), np.sum(nonzero, axis=0)

    def permuted(self) -> tuple[list[Predictions], NDArray[np.int64]]:
        predictions, nonzero = zip(*(search.permuted() for search in self._each), strict=True)
        return [_joined(each) for each in zip(*predictions, strict=True)], np.sum(nonzero, axis=0)

    def separations(self, points: NDArray[np.intp]) -> NDArray[np.float64]:
        return np.sum([search.separations(points) for search in self._each], axis=0)

    def supports(self, point_of_fold: NDArray[np.intp]) -> NDArray[np.uint8]:
        return np.bitwise_or.reduce([search.supports(point_of_fold) for search in self._each])


def _joined(each: Sequence[Predictions]) -> Predictions:
    decisions = np.stack([own.decisions for own in each], axis=-1)
    return replace(each[0], decisions=decisions, targets=np.abs(each[0].targets))

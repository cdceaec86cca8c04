"""A site's answers to the requests in scoring.proto."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from federated.data.cohort import Cohort
from federated.protocol import scoring_pb2 as messages
from federated.protocol.arrays import pack
from federated.protocol.envelope_pb2 import Release
from federated.validation.calibration import separations
from federated.validation.intervals import Terms, sums
from federated.validation.layout import FINAL, Layout
from federated.validation.site.draws import bootstrap, draw_folds, generator
from federated.validation.site.grouping import Grouping
from federated.validation.site.scoring import Predictions
from federated.validation.site.search import Search


class Evaluation:
    """Knows which subjects train in each split, and holds the predictions for the others."""

    def __init__(
        self, cohort: Cohort, min_count: int, secret: bytes, grouping: Grouping | None = None
    ) -> None:
        subjects, self._n_features = cohort.features.shape
        self.trains = np.ones(subjects, dtype=bool) if cohort.held_out is None else ~cohort.held_out
        self.search: Search | None = None
        self._is_case = cohort.labels > 0
        self.grouping = grouping or Grouping(cohort)
        self._min_count = min_count
        self._secret = secret
        self._final_decisions: NDArray[np.float64] | None = None
        self._as_new_site: NDArray[np.float64] | None = None
        self._baselines: dict[str, list[Terms]] = {}

    @property
    def _groups(self) -> NDArray[np.intp]:
        return self.grouping.codes

    def start_search(self, request: messages.SearchRequest) -> list[np.ndarray]:
        layout = Layout(request.folds, request.cells, request.nested, request.permutations)
        is_case, groups = self._is_case[self.trains], self._groups[self.trains]
        self.search = Search(
            layout, is_case, groups, self._n_features, self._secret, self.grouping.given[self.trains]
        )
        return [np.array([self.search.outer.has_auc()], dtype=np.int64)]

    def training_rows(self, split: int) -> NDArray[np.bool_]:
        rows = self.trains.copy()
        if split > FINAL:
            rows[self.trains] = self.started.training_rows(split)
        elif split < FINAL:
            halves = draw_folds(self._is_case[rows], self._groups[rows], 2, self._secret, f"half {split}")
            rows[self.trains] = halves == (0 if (halves == 0).any() else 1)
        return rows

    def training_labels(self, split: int) -> NDArray[np.int8]:
        """+1 for a case and -1 for a control, and 0 for a subject who does not train."""
        is_case = self._is_case.copy()
        if split > FINAL:
            is_case[self.trains] = self.started.is_case(split)
        return (np.where(is_case, 1, -1) * self.training_rows(split)).astype(np.int8)

    def record(self, key: int, support: NDArray[np.uint8], decisions: NDArray[np.float64]) -> None:
        """`support` is packed; `decisions` are of all subjects."""
        if key == FINAL:
            self._final_decisions = decisions
        elif key > FINAL:
            self.started.record(key, support, decisions[self.trains])

    def record_as_new_site(self, decisions: NDArray[np.float64]) -> None:
        self._as_new_site = decisions

    def grid(self, request: messages.GridRequest) -> list[np.ndarray]:
        if request.permuted:
            return self.started.permuted_grids()
        predictions, nonzero = self.started.grid(
            request.outer_fold if request.HasField("outer_fold") else None
        )
        draws = self._draws(predictions, request.resamples) if request.resamples else None
        return [*predictions.scores(draws), nonzero]

    def resample(self, request: messages.ResampleRequest) -> list[np.ndarray]:
        cells, predictions = np.array(request.cell_of_resample, dtype=np.intp), self.started.grid()[0]
        totals, weights = predictions.scores((self._draws(predictions, len(cells)) == 0).view(np.uint8))
        return [totals[:, np.arange(len(cells)), cells, None], weights]

    def interval(self, request: messages.IntervalRequest) -> list[np.ndarray]:
        cells, counts = np.unique(np.array(request.cells, dtype=np.intp), return_counts=True)
        which, shares = request.predictions, counts / counts.sum()
        if request.HasField("predictions"):
            terms = (predictions := self.predictions(which)).terms(np.ones(1))
        else:
            every = self.started.grid()[0]
            terms = (predictions := replace(every, decisions=every.decisions[cells])).terms(shares)
        subjects = "new site" if which.as_new_site else "folds" if cells.size else "held out"
        if request.is_baseline:
            self._baselines[subjects] = terms
        others = self._baselines.get(subjects, terms)
        return [
            np.array([sums(*pair, predictions.groups) for pair in zip(terms, others, strict=True)]),
            shares @ separations(self.started.moments[cells]) if cells.size else np.zeros(2),
        ]

    def tally(self, request: messages.TallyRequest) -> list[np.ndarray]:
        return self.predictions(request.predictions).tally(self._training_share, self._min_count)

    def site_scores(self, request: messages.TallyRequest) -> Release:
        is_case = self.predictions(request.predictions).is_case
        if not is_case.size:
            return Release(withheld=f"fewer than {self._min_count} subjects to score")
        if any(0 < members.sum() < self._min_count for members in (is_case, ~is_case)):
            return Release(withheld=f"fewer than {self._min_count} subjects in a class")
        counts, histogram, curve = map(pack, self.tally(request))
        cells = np.array(request.predictions.cell_of_fold, dtype=np.intp)
        return Release(
            scores=messages.SiteScores(
                tally=messages.Tally(counts=counts, histogram=histogram, curve=curve),
                training_share=self._training_share,
                stability=self.started.stability(cells) if cells.size else None,
            )
        )

    @property
    def started(self) -> Search:
        if self.search is None:
            raise RuntimeError("No search has been started.")
        return self.search

    @property
    def _training_share(self) -> float:
        return float(self._is_case[self.trains].mean())

    def predictions(self, which: messages.Predictions) -> Predictions:
        if which.cell_of_fold:
            return self.started.grid()[0].pick(np.array(which.cell_of_fold, dtype=np.intp))
        everyone = self._as_new_site if which.as_new_site else self._final_decisions
        if everyone is None:
            raise RuntimeError("There is no model to score yet.")
        # Someone who trained the model is no test of it, whichever of their scans is held out.
        (rows,) = np.nonzero(self.trains if which.as_new_site else self.grouping.unseen(self.trains))
        if len(rows) < self._min_count:
            # Out of the sums too: a total less the other sites' figures would give these few away.
            rows = rows[:0]
        decisions = everyone[None, rows]
        return Predictions(decisions, self._is_case[rows], self._groups[rows], np.zeros_like(rows))

    def _draws(self, predictions: Predictions, resamples: int) -> NDArray[np.uint8]:
        return bootstrap(predictions.groups, resamples, generator(self._secret, "bootstrap"))

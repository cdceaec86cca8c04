"""A site's answers to the requests in scoring.proto."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from federated.data.cohort import Cohort
from federated.errors import InputError
from federated.outcomes import Continuous
from federated.outcomes.outcome import Predictions
from federated.protocol import scoring_pb2 as messages
from federated.protocol.arrays import pack
from federated.protocol.envelope_pb2 import Release
from federated.validation.layout import FINAL, Layout
from federated.validation.scores import stability
from federated.validation.site.draws import bootstrap, draw_folds, generator
from federated.validation.site.grouping import Grouping
from federated.validation.site.membership import membership_sums
from federated.validation.site.search import Search

_TRIES = 64  # of which a resample leaves a subject out in over a third


class Evaluation:
    """Knows which subjects train in each split, and holds the predictions for the others."""

    def __init__(
        self, cohort: Cohort, min_count: int, secret: bytes, grouping: Grouping | None = None
    ) -> None:
        subjects, self._n_features = cohort.features.shape
        self.trains = np.ones(subjects, dtype=bool) if cohort.held_out is None else ~cohort.held_out
        self.search: Search | None = None
        self.model = 0  # which of the outcome's is being fitted
        self.outcome, self._targets = cohort.outcome, cohort.labels
        self.grouping = grouping or Grouping(cohort)
        self._min_count = min_count
        self._secret = secret
        self._scale: tuple[float, float] | None = None
        self.final_decisions: NDArray[np.float64] | None = None
        self._as_new_site: NDArray[np.float64] | None = None
        # By way of scoring: the covariates' predictions, and what the model's estimate was made of.
        self.baselines: dict[str, Predictions] = {}
        self._rival: Predictions | None = None
        self.estimated: dict[str, messages.IntervalRequest] = {}
        self.probabilities: dict[int, NDArray[np.float64]] = {}  # by fit, if a model gives them as they are

    @property
    def in_hand(self) -> "Evaluation":
        """That of the model that is being fitted."""
        return self

    @property
    def _groups(self) -> NDArray[np.intp]:
        return self.grouping.codes

    def standardise(self, centre: float, deviation: float) -> None:
        """All decisions are in these units from now on. They are set once, since they decide every fit."""
        if self._scale is None and isinstance(self.outcome, Continuous):
            self._scale, self._targets = (centre, deviation), (self._targets - centre) / deviation
            self._targets[self._targets == 0] = 1e-300  # 0 stands for a subject who does not train
        if self._scale != (centre, deviation):
            raise InputError(
                "It refuses a scale for the target that is not the study's. Run the study again."
            )

    def in_units(self, model: NDArray[np.float64]) -> NDArray[np.float64]:
        """Weights and then an intercept, for the target as it was read."""
        centre, deviation = self._scale or (0.0, 1.0)
        return np.append(deviation * model[:-1], deviation * model[-1] + centre)

    def start_search(self, request: messages.SearchRequest) -> list[np.ndarray]:
        layout = Layout(request.folds, request.points, request.nested, request.permutations)
        targets, groups, given = (
            each[self.trains] for each in (self._targets, self._groups, self.grouping.given)
        )
        self.search = Search(layout, self.outcome, targets, groups, self._n_features, self._secret, given)
        return [np.array([self.outcome.can_score(self.search.outer)], dtype=np.int64)]

    def training_rows(self, split: int) -> NDArray[np.bool_]:
        rows = self.trains.copy()
        if split > FINAL:
            rows[self.trains] = self.started.training_rows(split)
        elif split < FINAL:
            strata = self.outcome.strata(self._targets[rows])
            halves = draw_folds(strata, self._groups[rows], 2, self._secret, f"half {split}")
            rows[self.trains] = halves == (0 if (halves == 0).any() else 1)
        return rows

    def training_labels(self, split: int) -> np.ndarray:
        """The targets, of which none is 0; and 0 for a subject who does not train."""
        targets = self._targets.copy()
        if split > FINAL:
            targets[self.trains] = self.started.targets(split)
        return targets * self.training_rows(split)

    def record(self, key: int, support: NDArray[np.uint8], decisions: NDArray[np.float64]) -> None:
        """`support` is packed; `decisions` are of all subjects."""
        self.probabilities.pop(key, None)
        if key == FINAL:
            self.final_decisions = decisions
        elif key > FINAL:
            self.started.record(key, support, decisions[self.trains])

    def record_probabilities(self, key: int, probabilities: NDArray[np.float64] | None) -> None:
        """Of all subjects, once the fit's decisions are recorded."""
        if probabilities is not None:
            self.probabilities[key] = probabilities

    def as_read(self, decisions: NDArray[np.float64]) -> NDArray[np.float64]:
        centre, deviation = self._scale or (0.0, 1.0)
        return centre + deviation * decisions

    def record_as_new_site(self, decisions: NDArray[np.float64]) -> None:
        """These come from a model `in_units`."""
        centre, deviation = self._scale or (0.0, 1.0)
        self._as_new_site = (decisions - centre) / deviation

    def grid(self, request: messages.GridRequest) -> list[np.ndarray]:
        if request.permuted:
            shuffled, nonzero = self.started.permuted()
            sums = zip(*map(self.outcome.score_sums, shuffled), strict=True)
            return [*(np.concatenate(part, axis=1) for part in sums), nonzero]
        predictions, nonzero = self.started.grid(
            request.outer_fold if request.HasField("outer_fold") else None
        )
        draws = self._draws(predictions, request.resamples) if request.resamples else None
        return [*self.outcome.score_sums(predictions, draws), nonzero]

    def resample(self, request: messages.ResampleRequest) -> list[np.ndarray]:
        points, predictions = np.array(request.point_of_resample, dtype=np.intp), self.started.grid()[0]
        left_out = (self._draws(predictions, len(points)) == 0).view(np.uint8)
        parts = self.outcome.score_sums(predictions, left_out)
        return [part[:, np.arange(len(points)), points % part.shape[2], None] for part in parts]

    def interval(self, request: messages.IntervalRequest) -> list[np.ndarray]:
        (points, shares), which = _chosen(request), request.predictions
        if request.HasField("predictions"):
            predictions = self.predictions(which)
        else:
            every = self.started.grid()[0]
            predictions = replace(every, decisions=every.decisions[points], shares=shares)
        part = "leave_site_out" if which.as_new_site else "cross_validation" if points.size else "held_out"
        self.estimated[part] = request
        if request.is_baseline:
            self.baselines[part] = predictions
        sums = self.outcome.interval_sums(predictions, self._rival or self.baselines.get(part, predictions))
        self._rival = predictions if request.is_rival else None
        return [sums, self.separations(request)]

    def separations(self, request: messages.IntervalRequest) -> NDArray[np.float64]:
        points, shares = _chosen(request)
        return shares @ self.started.separations(points) if points.size else np.zeros(2)

    def unbiased(self, part: str) -> tuple[NDArray[np.intp], Predictions, NDArray[np.intp] | None]:
        """The rows that were scored, and a prediction for each that no choice has seen.

        In cross-validation, each row's grid point comes too: the winner of a resample that left it out.
        """
        request = self.estimated[part]
        if part != "cross_validation":
            return self.scored_rows(request.predictions), self.predictions(request.predictions), None
        every, winners = self.started.grid()[0], np.array(request.points, dtype=np.intp)
        if request.HasField("predictions"):
            points = winners[every.folds]
        else:
            starts = generator(self._secret, "winners").integers(len(winners), size=len(every.folds))
            tried = (starts[:, None] + np.arange(_TRIES)) % len(winners)
            drawn = np.take_along_axis(self._draws(every, len(winners)), tried, axis=1)
            points = winners[tried[np.arange(len(tried)), drawn.argmin(axis=1)]]
        decisions = every.decisions[points, np.arange(len(points))]
        return np.flatnonzero(self.trains), replace(every, decisions=decisions[None]), points

    def tally(self, request: messages.TallyRequest, least: int = 0) -> list[np.ndarray]:
        """`least` replaces the minimum count of an ROC curve's bins, for one that stays at the site."""
        predictions = self.predictions(request.predictions)
        return self.outcome.tally(predictions, self._training, least or self._min_count)

    def membership(self, request: messages.TallyRequest) -> list[np.ndarray]:
        if self.final_decisions is None:
            raise RuntimeError("There is no model to score yet.")
        members = self._targets[self.trains], self.final_decisions[self.trains]
        return [membership_sums(self.outcome, *members, self.predictions(request.predictions))]

    def site_scores(self, request: messages.TallyRequest) -> Release:
        targets = self.predictions(request.predictions).targets
        if not targets.size:
            return Release(withheld=f"fewer than {self._min_count} subjects to score")
        if any(0 < size < self._min_count for size in self.outcome.sizes_of(targets)):
            return Release(withheld=f"fewer than {self._min_count} subjects in a class")
        counts, histogram, curve = map(pack, self.tally(request))
        points = np.array(request.predictions.point_of_fold, dtype=np.intp)
        return Release(
            scores=messages.SiteScores(
                tally=messages.Tally(counts=counts, histogram=histogram, curve=curve),
                training_share=self.outcome.figures_of(self._training).get("cases", 0) / len(self._training),
                stability=stability(self.started.supports(points), self._n_features) if points.size else None,
            )
        )

    @property
    def started(self) -> Search:
        if self.search is None:
            raise RuntimeError("No search has been started.")
        return self.search

    def predictions(self, which: messages.Predictions) -> Predictions:
        if which.point_of_fold:
            return self.started.grid()[0].pick(np.array(which.point_of_fold, dtype=np.intp))
        everyone = self._as_new_site if which.as_new_site else self.final_decisions
        if everyone is None:
            raise RuntimeError("There is no model to score yet.")
        rows = self.scored_rows(which)
        return Predictions(everyone[None, rows], self._targets[rows], self._groups[rows], np.zeros_like(rows))

    def scored_rows(self, which: messages.Predictions) -> NDArray[np.intp]:
        # Someone who trained the model is no test of it, whichever of their scans is held out.
        (rows,) = np.nonzero(self.trains if which.as_new_site else self.grouping.unseen(self.trains))
        # Too few stay out of the sums too: a total less the other sites' figures would give them away.
        return rows if len(rows) >= self._min_count else rows[:0]

    @property
    def _training(self) -> np.ndarray:
        """What knowing only the site goes by. Where nobody trains, that is everybody's targets."""
        return self._targets[self.trains] if self.trains.any() else self._targets

    def _draws(self, predictions: Predictions, resamples: int) -> NDArray[np.uint8]:
        return bootstrap(predictions.groups, resamples, generator(self._secret, "bootstrap"))


def _chosen(request: messages.IntervalRequest) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """The grid points, and their shares of the choices."""
    points, counts = np.unique(np.array(request.points, dtype=np.intp), return_counts=True)
    return points, counts / counts.sum()

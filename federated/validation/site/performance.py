"""A site's answers to the requests in performance.proto."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from federated.analyses.saved import check_model_id
from federated.data.tables.cells import csv_text
from federated.errors import InputError
from federated.outcomes import TwoClasses
from federated.outcomes.outcome import Floats, Predictions
from federated.protocol import scoring_pb2
from federated.protocol.arrays import unpack
from federated.protocol.performance_pb2 import KeepPredictionsRequest, PerformanceRequest
from federated.protocol.thresholds import MAX_THRESHOLD, Threshold
from federated.results.fields import PARTS
from federated.site.privacy.operation import UNKNOWN, Operation, Output, Ranges, no_choices
from federated.site.site import Site
from federated.storage.files import write_file
from federated.text import csv_bytes
from federated.validation import calibration, subgroups
from federated.validation.layout import FINAL
from federated.validation.plan import MAX_FOLDS, MAX_POINTS
from federated.validation.site.operations import SCORES

BINS = 100
_HEADER = "id scored_in fold outcome decision prediction corrected_prediction probability"

PERFORMANCE = Output(
    title="Sums of scores by subgroup, and for calibration",
    holds="The site counts its right and wrong answers for each diagnosis, and gives its scores for each sex "
    "and for fixed bands of age. It counts its subjects and its cases in each band of predicted "
    "probability. It also gives the scores of the model and the covariates when they are used together.",
    consent="always",
    since=2,
)


@dataclass(frozen=True)
class Assessed:
    """The subjects of one way of scoring, each with one prediction that no choice has seen."""

    rows: NDArray[np.intp]  # in the cohort
    predictions: Predictions
    scores: Floats  # the decisions, on a scale that all fits share
    log_odds: Floats  # of a case among those who trained; NaN if there is nothing to calibrate by
    own: Floats | None  # the probabilities, if the model gives them as they are
    levels: NDArray[np.intp]

    def probabilities(self, slope: float | None) -> Floats:
        if self.own is not None:
            return np.where(np.isnan(self.log_odds), np.nan, self.own)
        if slope is None:
            return np.full(len(self.rows), np.nan)
        return calibration.probability(slope * self.scores + self.log_odds)


def _tested(site: Site, part: str, point: int) -> Assessed:
    evaluation, coded = site.evaluation, site.preparer.columns.rows
    rows, predictions, points = evaluation.unbiased(part)
    levels = subgroups.levels_of(coded.covariates, coded.covariate_names, len(evaluation.trains))[:, rows]
    scores, log_odds, own = predictions.decisions[0], np.full(len(rows), np.nan), None
    if scores.ndim > 1 and points is not None:  # each grid point's decisions have a scale of their own
        deviations = evaluation.started.grid()[0].decisions.std(axis=1)[points]
        scores = scores / np.where(deviations > 0, deviations, np.inf)
    if not isinstance(evaluation.outcome, TwoClasses) or part == "leave_site_out":
        return Assessed(rows, predictions, scores, log_odds, None, levels)
    search, folds, given = evaluation.search, predictions.folds, evaluation.probabilities
    keys = folds + 1 if points is not None else np.full(len(rows), FINAL)
    if given and set(keys.tolist()) <= set(given):
        own = np.array([given[key][row] for key, row in zip(keys.tolist(), rows.tolist(), strict=True)])
    if search and points is not None:
        found = (search.scales or calibration.scales(search.moments)).of_fits((points, folds))
        raw = search.clipped(points)
    elif evaluation.trains.any() and evaluation.final_decisions is not None:
        trained = evaluation.final_decisions[evaluation.trains]
        is_case = site.cohort.labels[evaluation.trains] > 0
        limits = calibration.bulk(trained)
        final = calibration.moments(trained.clip(*limits), np.ones_like(is_case), is_case)
        fits = np.vstack([*([search.moments[point]] if search else ()), final])
        found = calibration.scales(fits).of_fits(-1)
        raw = scores.clip(*limits)
    else:  # a site that did not train can be compared only with its own share of cases
        cases = np.count_nonzero(predictions.targets > 0)
        if own is not None and 0 < cases < len(rows):
            log_odds[:] = np.log(cases / (len(rows) - cases))
        return Assessed(rows, predictions, scores, log_odds, own, levels)
    scores = (raw - found.midpoint) / np.where(found.deviation > 0, found.deviation, np.inf)
    log_odds = np.where(found.has_both, found.log_odds, log_odds)
    return Assessed(rows, predictions, scores, log_odds, own, levels)


class _SitePerformance:
    def __init__(self, site: Site) -> None:
        self._site, self._outcome = site, site.cohort.outcome
        self.tested: dict[str, Assessed] = {}

    def handle(self, request: PerformanceRequest) -> list[np.ndarray] | Threshold:
        step, part = request.WhichOneof("step"), request.part
        if step == "begin" and part in PARTS:
            self.tested[part] = _tested(self._site, part, request.point)
            return self._begin(part, self.tested[part])
        if not (step and (tested := self.tested.get(part))):
            raise InputError(UNKNOWN)
        if step == "levels":
            return self._levels(tested, request.levels)
        chances = tested.probabilities(request.slope if request.HasField("slope") else None)
        bins = np.nan_to_num(np.minimum(chances * BINS, BINS - 1), nan=-1).astype(np.intp)
        if step == "bins":
            counts, least = np.bincount(bins[bins >= 0], minlength=BINS), request.bins.least
            return Threshold(counts[request.bins.start :].cumsum(), least) if least else [counts]
        group_of = np.reshape(request.scores.group_of_level, (2, -1))
        of_subjects = np.take_along_axis(group_of, tested.levels, axis=1)
        groups = [(of_subjects == group).any(axis=0) for group in range(group_of.max() + 1)]
        # Few of a subgroup share a fold, so its subjects are compared across folds.
        mixed = replace(tested.predictions, decisions=tested.scores[None], folds=np.zeros_like(tested.rows))
        sums = [each for rows in groups for each in self._sums(mixed.take(rows))]
        if request.scores.HasField("weights"):
            sums += self._together(part, tested, unpack(request.scores.weights))
        if isinstance(self._outcome, TwoClasses):
            merged = np.where(bins < 0, -1, np.digitize(bins, request.scores.cuts))
            in_bins = [merged == each for each in range(len(request.scores.cuts) + 1)]
            sums.append(_rate_sums(tested, chances, groups, in_bins))
        return sums

    def _begin(self, part: str, tested: Assessed) -> list[np.ndarray]:
        evaluation, predictions = self._site.evaluation, tested.predictions
        counts = np.array([np.bincount(levels, minlength=subgroups.LEVELS) for levels in tested.levels])
        counts *= self._site.policy.simulated
        sums = [counts, evaluation.separations(evaluation.estimated[part]), np.zeros(0), np.zeros((0, 3, 3))]
        if part != "cross_validation":
            return sums
        if isinstance(self._outcome, TwoClasses):
            rows = ~np.isnan(tested.log_odds)
            is_case = predictions.targets[rows] > 0
            sums[2] = calibration.slope_sums(tested.scores[rows], tested.log_odds[rows], is_case)
        if (baseline := evaluation.baselines.get(part)) and tested.scores.ndim == 1:
            columns = np.array([baseline.decisions[0], tested.scores, predictions.targets])
            folds = (columns[:, predictions.folds == fold] for fold in range(evaluation.started.layout.folds))
            centred = [each - each.mean(axis=1, keepdims=True) if each.size else each for each in folds]
            sums[3] = np.array([each @ each.T for each in centred])
        return sums

    def _levels(self, tested: Assessed, request: PerformanceRequest.Levels) -> list[np.ndarray] | Threshold:
        labels = self._site.cohort.labels
        n_classes = len(self._outcome.class_sizes(self._outcome.figures_of(labels)))
        levels = np.take_along_axis(np.reshape(request.hosts, (2, -1)), tested.levels, axis=1)
        cells, size = levels * n_classes + self._outcome.class_of(labels[tested.rows]), subgroups.LEVELS
        counts = np.reshape([np.bincount(own, minlength=size * n_classes) for own in cells], (2, size, -1))
        totals = counts.sum(axis=2)
        return Threshold(np.dstack([counts, totals]), request.least) if request.least else [totals]

    def _sums(self, own: Predictions, baseline: Predictions | None = None) -> list[np.ndarray]:
        return [*self._outcome.score_sums(own), self._outcome.interval_sums(own, baseline or own)]

    def _together(self, part: str, tested: Assessed, weights: Floats) -> list[np.ndarray]:
        """The two decisions are weighted as the other folds found best, about those folds' mean target."""
        evaluation, predictions = self._site.evaluation, tested.predictions
        baseline, trained, folds = evaluation.baselines[part], evaluation.started.outer, predictions.folds
        left_out = range(len(weights)) if part == "cross_validation" else [-1]
        centres = np.array([trained.targets[trained.folds != fold].mean() for fold in left_out])[folds]
        columns = np.column_stack([baseline.decisions[0], tested.scores]) - centres[:, None]
        decisions = centres + (columns * weights[folds]).sum(axis=1)
        return self._sums(replace(predictions, decisions=decisions[None]), baseline)


def _rate_sums(tested: Assessed, chances: Floats, groups: list[np.ndarray], bins: list[np.ndarray]) -> Floats:
    is_case, called = tested.predictions.targets > 0, tested.predictions.decisions[0] > 0
    is_right = called == is_case
    has_chance = ~np.isnan(chances)
    shares = calibration.probability(tested.log_odds)
    sets = [(rows, is_right) for rows in (is_case, ~is_case, called, ~called)]
    sets += [(has_chance, (each - is_case) ** 2) for each in (chances, shares)]
    sets += [(rows & own, is_right) for rows in groups for own in (is_case, ~is_case)]
    sets += [(rows, values) for rows in bins for values in (is_case, chances)]
    terms = np.array([(np.where(rows, values, 0), rows) for rows, values in sets], dtype=np.float64)
    if len(is_case):  # relatives count as one
        order = np.argsort(codes := tested.predictions.groups, kind="stable")
        terms = np.add.reduceat(terms[..., order], np.unique(codes[order], return_index=True)[1], axis=2)
    values, sizes = terms[:, 0], terms[:, 1]
    return np.array([values, sizes, values**2, values * sizes, sizes**2]).sum(axis=2).T


def _keep_predictions(site: Site, request: KeepPredictionsRequest) -> list[np.ndarray]:
    check_model_id(request.model_id)
    if not (site.setup.folder and request.parts):
        return []
    evaluation, call, ids = site.evaluation, site.cohort.outcome.call, site.cohort.ids
    lines: list[Sequence[object]] = [_HEADER.split()]
    for part in (part for part in PARTS if part in request.parts):
        tested = site.part(_SitePerformance).tested.get(part) or _tested(site, part, request.point)
        is_folds = part == "cross_validation"
        which = scoring_pb2.Predictions(point_of_fold=request.point_of_fold)
        chosen = evaluation.predictions(which) if is_folds else tested.predictions
        decisions, corrected = (
            evaluation.as_read(each.decisions[0]) for each in (chosen, tested.predictions)
        )
        chances = tested.probabilities(request.slope if request.HasField("slope") else None)
        for place, row in enumerate(tested.rows.tolist()):
            fold, decision = chosen.folds[place] + 1 if is_folds else "", decisions[place].tolist()
            calls = (
                call(site.cohort.labels[row].item()),
                np.max(decision).item(),  # of several classes, that of the one that is called
                call(decision),
                call(corrected[place].tolist()),
            )
            chance = "" if np.isnan(chances[place]) else chances[place].item()
            cells = (ids[row], part, fold, *calls, chance)
            lines.append([csv_text(cell) if isinstance(cell, str) else cell for cell in cells])
    write_file(site.setup.folder / f"predictions-{request.model_id}.csv", csv_bytes(lines), durable=False)
    return []


def _limits(request: PerformanceRequest) -> Ranges:
    yield "a grid point", request.point, 0, MAX_POINTS - 1
    yield "a threshold", max(request.levels.least, request.bins.least), 0, MAX_THRESHOLD
    if request.HasField("scores"):
        levels = request.scores.group_of_level
        yield "levels", len(levels), 2 * subgroups.LEVELS, 2 * subgroups.LEVELS
        yield "a group", max(levels), -1, 2 * subgroups.LEVELS - 1
        yield "bins", len(request.scores.cuts) + 1, 1, 10


OPERATIONS = (
    Operation(
        name="performance",
        sends=PERFORMANCE,
        limits=_limits,
        as_approved=no_choices,
        answer=lambda site, request: site.part(_SitePerformance).handle(request),
    ),
    Operation(
        name="keep_predictions",
        sends=SCORES,
        limits=lambda request: [("folds", len(request.point_of_fold), 0, MAX_FOLDS)],
        as_approved=no_choices,
        answer=_keep_predictions,
    ),
)

"""Choose a grid point by its cross-validated scores, and estimate how well it does on new subjects."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import cast

import numpy as np
from numpy.typing import NDArray

from federated.coordinator.cohorts import Cohorts
from federated.coordinator.federation import Federation
from federated.errors import InputError
from federated.outcomes import Continuous, Outcome
from federated.protocol.cohort_pb2 import TargetsRequest
from federated.protocol.envelope_pb2 import Request
from federated.protocol.scoring_pb2 import (
    GridRequest,
    IntervalRequest,
    Predictions,
    ResampleRequest,
    SearchRequest,
)
from federated.results.fields import Intervals, PermutationTest, Scores, SearchSummary
from federated.validation.coordinator.scores import RESAMPLES, intervals, score
from federated.validation.plan import HYPERPARAMETERS, Plan, Point
from federated.validation.scores import stability


@dataclass(frozen=True)
class Selection:
    plan: Plan  # with its grid scaled to the features
    point: Point
    search: SearchSummary
    estimate: Intervals
    permutation_test: PermutationTest | None
    overall: Scores
    sites: dict[str, Scores]
    supports: NDArray[np.uint8]  # of each fold's fit of this grid point, packed


@dataclass(frozen=True)
class Grid:
    plan: Plan
    scores: NDArray[np.float64]  # the outcome's scores × resamples × grid points
    nonzero: NDArray[np.int64]  # per grid point, or per permutation and grid point; over sites and folds

    @classmethod
    def ask(cls, federation: Federation, plan: Plan, request: GridRequest) -> "Grid":
        *sums, nonzero = federation.total(Request(grid=request))
        return cls(plan, plan.outcome.score_values(sums), nonzero)

    @property
    def merits(self) -> NDArray[np.float64]:
        """Those that the plan chooses by."""
        place, outcome = self.plan.criteria.index(self.plan.criterion), self.plan.outcome
        return self.scores[place] / (-outcome.deviation if outcome.scores[place].is_error else 1)

    def winners(self) -> list[int]:
        return best_points(self.merits, self.nonzero, self.plan.points).tolist()

    def summary(
        self, names: Sequence[str], n_weights: int, convergence: SearchSummary, point_of_fold: list[int]
    ) -> SearchSummary:
        """`names` are the hyperparameters that the model has. `n_weights` are of one model at all sites."""
        plan, (best,) = self.plan, self.winners()
        keys = [*names, *(score.key for score in plan.outcome.scores), "sparsity"]
        sparsity = self.nonzero / (plan.folds * plan.outcome.n_models * n_weights)
        columns = [*np.transpose(plan.points)[: len(names)], *self.scores[:, 0], sparsity]
        search: SearchSummary = {"folds": plan.folds, "criterion": plan.criterion, "nested": plan.nested}
        return (search | convergence) | {
            "best_cell": best,
            "on_edge": _on_edge(plan, best, self.merits[0]),
            "cell_of_fold": point_of_fold,
            "cells": [dict(zip(keys, row, strict=True)) for row in np.transpose(columns).tolist()],
        }


def best_points(
    scores: NDArray[np.float64], nonzero: NDArray[np.int64], points: list[Point]
) -> NDArray[np.intp]:
    """The best of each row. Ties go to the sparser model, and then to the stronger penalties."""
    nonzero, hyperparameters = np.broadcast_to(nonzero, scores.shape), np.transpose(points)
    preferred = np.lexsort(-hyperparameters[::-1])
    scores = np.nan_to_num(scores[:, preferred])
    # Equal scores that were added up in a different order can differ in their last digits.
    is_best = scores >= scores.max(axis=1, keepdims=True) - 1e-12
    return preferred[np.where(is_best, nonzero[:, preferred], np.inf).argmin(axis=1)]


def winner(federation: Federation, plan: Plan, outer_fold: int | None = None) -> int:
    return Grid.ask(federation, plan, GridRequest(outer_fold=outer_fold)).winners()[0]


def select(
    federation: Federation,
    plan: Plan,
    names: Sequence[str],
    supports: NDArray[np.uint8],
    n_features: int,
    convergence: SearchSummary,
    baseline: Intervals | None = None,
) -> Selection:
    """From fits that the sites hold. `names` are the hyperparameters that the model has, and `supports` the
    outer fits' packed supports, as folds × grid points × bytes.
    """
    grid = Grid.ask(federation, plan, GridRequest())
    (best,) = grid.winners()
    point_of_fold = [winner(federation, plan, fold) if plan.nested else best for fold in range(plan.folds)]
    predictions = Predictions(point_of_fold=point_of_fold)
    overall, sites = score(federation, plan.outcome, predictions)
    overall["stability"] = stability(supports[np.arange(plan.folds), point_of_fold], n_features)
    search = grid.summary(names, federation.n_sites * n_features, convergence, point_of_fold)
    found = estimate(federation, plan, predictions, overall, baseline)
    test = _permutation_test(federation, plan, grid.scores[0, 0, best]) if plan.permutations else None
    return Selection(plan, plan.points[best], search, found, test, overall, sites, supports[:, best])


def for_cohorts(federation: Federation, cohorts: Cohorts, plan: Plan, *, centred: bool = True) -> Plan:
    """With the sites' outcome, and having set its units there. Centring it needs an intercept."""
    plan.outcome.require(outcome := cohorts.outcome)
    if isinstance(outcome, Continuous):
        scale = TargetsRequest(centre=outcome.centre * centred, deviation=outcome.deviation)
        federation.total(Request(targets=scale))
    return replace(plan, outcome=outcome)


def each_model(federation: Federation, outcome: Outcome) -> Iterator[int]:
    """Has the sites take up each of the outcome's models in turn."""
    for model in range(outcome.n_models):
        if outcome.n_models > 1:
            federation.total(Request(targets=TargetsRequest(model=model)))
        yield model


def draw_folds(federation: Federation, plan: Plan) -> None:
    (scored_sites,) = federation.total(Request(search=SearchRequest(**asdict(plan.layout))))
    chooses_by_headline = plan.criterion == plan.criteria[0] and len(plan.points) > 1
    if not scored_sites.item() and (plan.permutations or chooses_by_headline):
        raise InputError(plan.outcome.unscorable)


def _on_edge(plan: Plan, best: int, scores: NDArray[np.float64]) -> dict[str, str]:
    """The hyperparameters whose best value may lie beyond the grid. Of two values, either is at its edge."""
    edges, points = {}, np.array(plan.points)
    as_good = points[scores >= scores[best] - 1e-12]
    for axis, (name, value) in enumerate(zip(HYPERPARAMETERS, points[best], strict=True)):
        tried = points[np.delete(points == points[best], axis, axis=1).all(axis=1), axis]
        if (
            len(tried) > 2
            and value
            and value in (min(tried), max(tried))
            and (as_good[:, axis] == value).all()
        ):
            edges[name] = "least" if value == min(tried) else "greatest"
    return edges


def _permutation_test(federation: Federation, plan: Plan, observed: float) -> PermutationTest:
    """The winner's headline against those of the winners under shuffled labels, so the choice is paid for."""
    grid = Grid.ask(federation, plan, GridRequest(permuted=True))
    return permutation_test(plan, observed, grid.scores[0, np.arange(plan.permutations), grid.winners()])


def permutation_test(plan: Plan, observed: float, null: NDArray[np.float64]) -> PermutationTest:
    as_good = int((null >= observed - 1e-12).sum())
    test = {
        "permutations": plan.permutations,
        plan.outcome.scores[0].key: float(observed),
        "p": (1 + as_good) / (1 + plan.permutations),
        "null": np.sort(null).round(3).tolist(),
    }
    return cast(PermutationTest, test)


def corrected_scores(federation: Federation, outcome: Outcome, winners: Sequence[int]) -> Scores:
    """The mean scores of each resample's winner, on the subjects whom that resample left out."""
    sums, values = federation.total(Request(resample=ResampleRequest(point_of_resample=winners))), Scores()
    for each, row in zip(outcome.scores, outcome.score_values(sums), strict=True):
        defined = row[~np.isnan(row)]
        values[each.key] = float(defined.mean()) if defined.size else None
    return values


def estimate(
    federation: Federation, plan: Plan, predictions: Predictions, overall: Scores, baseline: Intervals | None
) -> Intervals:
    """`baseline` is the estimate of the covariates alone, if the study has them."""
    request, values = IntervalRequest(is_baseline=plan.preparation.covariates_only), overall
    if plan.layout.points > 1 and not plan.nested:
        # Bootstrap bias correction: choose again on each resample, and score on those it left out.
        method = "bias_corrected"
        request.points[:] = Grid.ask(federation, plan, GridRequest(resamples=RESAMPLES)).winners()
        values = corrected_scores(federation, plan.outcome, request.points)
    else:  # no choice has seen these predictions, so they need no correction
        method = "nested" if plan.nested else "single_model"
        request.MergeFrom(IntervalRequest(predictions=predictions, points=predictions.point_of_fold))
    return {
        "method": method,
        **intervals(federation, plan.outcome, request, values, baseline, plan.folds, overall),
    }

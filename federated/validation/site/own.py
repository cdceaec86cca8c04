"""A site's scores for its own page: the study's ways of scoring, with this site's subjects alone."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from federated.outcomes import Continuous, Outcome
from federated.outcomes.outcome import UNDEFINED
from federated.protocol.performance_pb2 import KeepPredictionsRequest
from federated.protocol.scoring_pb2 import Predictions, TallyRequest
from federated.results.fields import PARTS, Intervals, Results
from federated.site.own import Alone
from federated.validation.coordinator.performance import add_performance
from federated.validation.coordinator.scores import intervals
from federated.validation.coordinator.selection import corrected_scores
from federated.validation.intervals import noise_share
from federated.validation.site.evaluation import Evaluation

if TYPE_CHECKING:
    from federated.site.site import Site


def own_scores(site: "Site", request: KeepPredictionsRequest) -> Results:
    """The hyperparameters are those that all sites chose, in the whole study and in each resample."""
    evaluation, outcome = site.evaluation, site.cohort.outcome
    if isinstance(outcome, Continuous):
        centre, next_up = evaluation.as_read(np.array([0.0, 1.0])).tolist()
        outcome = replace(outcome, centre=centre, deviation=next_up - centre)
    alone = Alone(site, site.cohort, evaluation)
    federation, results = alone.federation, alone.described(outcome, request.model_id)
    baselines = {part: _covariates_alone(evaluation, outcome, part) for part in evaluation.baselines}
    if baselines:
        results["confounds"] = {
            "estimate": baselines.get("cross_validation"),
            "held_out": baselines.get("held_out"),
        }
    for part in (part for part in PARTS if part in request.parts):
        asked, is_folds = evaluation.estimated[part], part == "cross_validation"
        which = Predictions(point_of_fold=request.point_of_fold) if is_folds else asked.predictions
        tally = evaluation.tally(TallyRequest(predictions=which), least=1)
        results[part] = chosen = outcome.figures(tally, not is_folds)
        is_corrected, folds = not asked.HasField("predictions"), len(which.point_of_fold)
        values = corrected_scores(federation, outcome, asked.points) if is_corrected else chosen
        found = intervals(federation, outcome, asked, values, baselines.get(part), folds, chosen)
        if is_folds:
            results["search"] = {"folds": folds, "best_cell": request.point}
            results["estimate"] = {"method": "bias_corrected" if is_corrected else "cross_validated", **found}
        else:
            chosen["intervals"] = found
    slope = request.slope if request.HasField("slope") else None
    add_performance(federation, alone.cohorts, outcome, results, slope)
    return results


def _covariates_alone(evaluation: Evaluation, outcome: Outcome, part: str) -> Intervals:
    """The interval allows for as much noise as the model learns, which is more than a few covariates do."""
    predictions, is_folds = evaluation.baselines[part], part == "cross_validation"
    values = outcome.named(outcome.score_values(outcome.score_sums(predictions)))
    noise = noise_share(*evaluation.separations(evaluation.estimated[part])) if is_folds else 0.0
    folds = evaluation.started.layout.folds if is_folds else 0
    found, _ = outcome.intervals(
        outcome.interval_sums(predictions, predictions), values, values, noise, folds
    )
    every: Any = {key: found.get(key, UNDEFINED) for key in values}
    return every

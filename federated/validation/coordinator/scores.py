"""From the sites' sums to the figures that are reported."""

from typing import cast

from federated.coordinator.federation import Federation
from federated.outcomes.outcome import UNDEFINED, Outcome
from federated.protocol.arrays import unpack
from federated.protocol.envelope_pb2 import Release, Request
from federated.protocol.scoring_pb2 import IntervalRequest, Predictions, TallyRequest
from federated.results.fields import Intervals, Scores
from federated.validation.intervals import difference, noise_share

RESAMPLES = 1000
_ACROSS_SITES = ("sites_scored", "subjects_in_auc", "auc", "roc", "confusion")
Scored = tuple[Scores, dict[str, Scores]]  # over all sites, and at each


def score(federation: Federation, outcome: Outcome, predictions: Predictions) -> Scored:
    """The overall figures, which come from sums, and those that each site releases."""
    request, is_held_out = TallyRequest(predictions=predictions), not predictions.point_of_fold
    totals = federation.total(Request(tally=request))
    overall = outcome.figures(totals, is_held_out)
    releases = federation.releases(Request(site_scores=request), totals)
    released = [release.scores for release in releases.values() if release.HasField("scores")]
    overall["baseline"] |= outcome.baseline_of_sites(released, overall["subjects"])
    return overall, {name: _site_figures(outcome, release, is_held_out) for name, release in releases.items()}


def score_with_intervals(
    federation: Federation, outcome: Outcome, request: IntervalRequest, baseline: Intervals | None = None
) -> Scored:
    """For subjects whom no choice has seen."""
    overall, sites = score(federation, outcome, request.predictions)
    overall["intervals"] = intervals(federation, outcome, request, overall, baseline)
    return overall, sites


def held_out_scores(
    federation: Federation, outcome: Outcome, baseline: Intervals | None = None, *, is_baseline: bool = False
) -> Scored:
    request = IntervalRequest(predictions=Predictions(), is_baseline=is_baseline)
    return score_with_intervals(federation, outcome, request, baseline)


def membership_auc(federation: Federation, point_of_fold: list[int]) -> float | None:
    """Of the better test of who trained. Those who did not are the folds left out, or else the held-out."""
    request = TallyRequest(predictions=Predictions(point_of_fold=point_of_fold))
    ((*aucs, weight),) = federation.total(Request(membership=request))
    return round(float(max(aucs) / weight), 2) if weight else None


def intervals(
    federation: Federation,
    outcome: Outcome,
    request: IntervalRequest,
    values: Scores,
    baseline: Intervals | None = None,
    folds: int = 0,
    uncorrected: Scores | None = None,
) -> Intervals:
    """Around these `values` of the outcome's scores, and around the headline's lead over a `baseline`."""
    sums, (left_out, trained) = federation.total(Request(interval=request))
    is_held_out = not (request.points or request.predictions.as_new_site)
    noise = 0.0 if is_held_out else noise_share(left_out, trained)
    defined, correlation = outcome.intervals(sums, values, uncorrected or values, noise, folds)
    found, headline = Intervals(), outcome.scores[0].key
    for key in (score.key for score in outcome.scores):
        found[key] = defined.get(key, UNDEFINED.copy())
    if headline in defined and baseline and baseline[headline]["value"] is not None:
        found["lead"] = difference(found[headline], baseline[headline], correlation)
    return found


def _site_figures(outcome: Outcome, release: Release, is_held_out: bool) -> Scores:
    if release.HasField("withheld"):
        return {"withheld": release.withheld}
    tally = release.scores.tally
    figures = outcome.figures(
        [unpack(tally.counts), unpack(tally.histogram), unpack(tally.curve)], is_held_out
    )
    figures = cast(Scores, {key: value for key, value in figures.items() if key not in _ACROSS_SITES})
    return figures if is_held_out else figures | {"stability": release.scores.stability}

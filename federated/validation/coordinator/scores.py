"""From the sites' sums to the figures that are reported."""

from federated.coordinator.federation import Federation
from federated.outcomes.outcome import Figures, Outcome
from federated.protocol.arrays import unpack
from federated.protocol.envelope_pb2 import Release, Request
from federated.protocol.scoring_pb2 import IntervalRequest, Predictions, TallyRequest
from federated.validation.intervals import difference, noise_share

RESAMPLES = 1000
_ACROSS_SITES = ("sites_scored", "subjects_in_auc", "auc", "roc")
Scored = tuple[Figures, dict[str, Figures]]  # over all sites, and at each


def score(federation: Federation, outcome: Outcome, predictions: Predictions) -> Scored:
    """The overall figures, which come from sums, and those that each site releases."""
    request, is_held_out = TallyRequest(predictions=predictions), not predictions.point_of_fold
    totals = federation.total(Request(tally=request))
    overall, releases = (
        outcome.figures(totals, is_held_out),
        federation.releases(Request(site_scores=request), totals),
    )
    released = [release.scores for release in releases.values() if release.HasField("scores")]
    overall["baseline"] |= outcome.baseline_of_sites(released, overall["subjects"])
    return overall, {name: _site_figures(outcome, release, is_held_out) for name, release in releases.items()}


def score_with_intervals(
    federation: Federation, outcome: Outcome, request: IntervalRequest, baseline: Figures | None = None
) -> Scored:
    """For subjects whom no choice has seen."""
    overall, sites = score(federation, outcome, request.predictions)
    return overall | {"intervals": intervals(federation, outcome, request, overall, baseline)}, sites


def held_out_scores(
    federation: Federation, outcome: Outcome, baseline: Figures | None = None, *, is_baseline: bool = False
) -> Scored:
    request = IntervalRequest(predictions=Predictions(), is_baseline=is_baseline)
    return score_with_intervals(federation, outcome, request, baseline)


def intervals(
    federation: Federation,
    outcome: Outcome,
    request: IntervalRequest,
    values: Figures,
    baseline: Figures | None = None,
    folds: int = 0,
    uncorrected: Figures | None = None,
) -> dict[str, Figures]:
    """Around these `values` of the outcome's scores, and around the headline's lead over a `baseline`."""
    sums, (left_out, trained) = federation.total(Request(interval=request))
    is_held_out = not (request.points or request.predictions.as_new_site)
    noise = 0.0 if is_held_out else noise_share(left_out, trained)
    defined, correlation = outcome.intervals(sums, values, uncorrected or values, noise, folds)
    found: Figures = {
        key: defined.get(key, dict.fromkeys(("value", "low", "high"))) for key, *_ in outcome.scores
    }
    if (
        (headline := outcome.scores[0].key) in defined
        and baseline
        and baseline[headline]["value"] is not None
    ):
        found["lead"] = difference(found[headline], baseline[headline], correlation)
    return found


def _site_figures(outcome: Outcome, release: Release, is_held_out: bool) -> Figures:
    if release.HasField("withheld"):
        return {"withheld": release.withheld}
    tally = release.scores.tally
    figures = outcome.figures(
        [unpack(tally.counts), unpack(tally.histogram), unpack(tally.curve)], is_held_out
    )
    figures = {key: value for key, value in figures.items() if key not in _ACROSS_SITES}
    return figures if is_held_out else figures | {"stability": release.scores.stability}

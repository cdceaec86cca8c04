"""From the sites' counts to the figures that are reported."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from federated.coordinator.federation import Federation
from federated.protocol.arrays import unpack
from federated.protocol.counts import TallyCounts
from federated.protocol.envelope_pb2 import Release, Request
from federated.protocol.scoring_pb2 import IntervalRequest, Predictions, TallyRequest
from federated.validation.intervals import Spread, difference, noise_share
from federated.validation.scores import auc_from_counts, binomial_p, roc_from_counts

RESAMPLES = 1000
BINS_PER_SITE = 4  # with fewer, ties within bins pull the mixed AUC far towards 0.5
SCORES = ("within_site_auc", "accuracy")

Figures = dict[str, Any]


def score(federation: Federation, predictions: Predictions) -> tuple[Figures, dict[str, Figures]]:
    """The overall figures, which come from sums, and those that each site releases."""
    request, is_held_out = TallyRequest(predictions=predictions), not predictions.cell_of_fold
    overall = _figures(federation.total(Request(tally=request)), is_held_out)
    releases = federation.releases(Request(site_scores=request))
    sites = {name: _site_figures(release, is_held_out) for name, release in releases.items()}
    overall["baseline"]["auc"] = _baseline_auc(releases, overall["subjects"])
    return overall, sites


def score_with_intervals(
    federation: Federation, request: IntervalRequest, baseline: Figures | None = None
) -> tuple[Figures, dict[str, Figures]]:
    """For subjects whom no choice has seen."""
    overall, sites = score(federation, request.predictions)
    return overall | {"intervals": intervals(federation, request, overall, baseline)}, sites


def held_out_scores(
    federation: Federation, baseline: Figures | None = None, *, is_baseline: bool = False
) -> tuple[Figures, dict[str, Figures]]:
    request = IntervalRequest(predictions=Predictions(), is_baseline=is_baseline)
    return score_with_intervals(federation, request, baseline)


def intervals(
    federation: Federation,
    request: IntervalRequest,
    values: Figures,
    baseline: Figures | None = None,
    folds: int = 0,
    uncorrected: Figures | None = None,
) -> dict[str, Figures]:
    """Around these `values` of the within-site AUC and of accuracy, and around the lead over a `baseline`."""
    totals, (left_out, trained) = federation.total(Request(interval=request))
    is_held_out = not (request.cells or request.predictions.as_new_site)
    noise = 0.0 if is_held_out else noise_share(left_out, trained)
    found: dict[str, Figures] = {}
    for name, classes, sums in zip(SCORES, (2, 1), totals, strict=True):
        if (value := values[name]) is None:
            found[name] = dict.fromkeys(("value", "low", "high"))
            continue
        spread, correction = Spread.of(sums, classes), (uncorrected or values)[name] - value
        found[name] = spread.estimate(value, noise, folds, correction)
        if name == "within_site_auc" and baseline and baseline[name]["value"] is not None:
            found["lead"] = difference(found[name], baseline[name], spread.correlation)
    return found


def weighted_means(sums: NDArray[np.float64], weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """NaN where no site could give the score."""
    return sums / np.where(weights > 0, weights, np.nan)


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _figures(tally: Sequence[np.ndarray], is_held_out: bool) -> Figures:
    totals, histogram, curve = tally
    counts = TallyCounts(*totals.tolist())
    subjects, correct = round(counts.subjects), round(counts.true_cases + counts.true_controls)
    fine_enough = np.count_nonzero(histogram.any(axis=0)) >= BINS_PER_SITE * round(counts.sites)
    fine_enough &= histogram.sum() == subjects  # a site may keep its part back
    mixed_curve = roc_from_counts(histogram) if fine_enough else None
    figures = {
        "sites_scored": round(counts.sites),
        "subjects": subjects,
        "cases": round(counts.cases),
        "subjects_in_auc": round(counts.auc_weight),
        "correct": correct,
        "accuracy": _ratio(correct, subjects),
        "sensitivity": _ratio(counts.true_cases, counts.cases),
        "specificity": _ratio(counts.true_controls, subjects - counts.cases),
        "balanced_score": _ratio(counts.balanced_sum, counts.balanced_weight),
        "within_site_auc": _ratio(counts.auc_sum, counts.auc_weight),
        "auc": auc_from_counts(histogram) if fine_enough else None,
        "baseline": {"accuracy": _ratio(counts.in_majority, subjects)},
        "roc": None if mixed_curve is None else mixed_curve.round(4).tolist(),
        "within_site_roc": (curve / counts.balanced_weight).round(4).tolist()
        if counts.balanced_weight
        else None,
    }
    if is_held_out:  # cross-validated predictions are not independent trials
        figures["binomial_p"] = binomial_p(correct, subjects) if subjects else None
    return figures


def _site_figures(release: Release, is_held_out: bool) -> Figures:
    if release.HasField("withheld"):
        return {"withheld": release.withheld}
    tally = release.scores.tally
    figures = _figures([unpack(tally.counts), unpack(tally.histogram), unpack(tally.curve)], is_held_out)
    for across_sites in ("sites_scored", "subjects_in_auc", "auc", "roc"):
        del figures[across_sites]
    return figures if is_held_out else figures | {"stability": release.scores.stability}


def _baseline_auc(releases: dict[str, Release], subjects: int) -> float | None:
    """The AUC, sites mixed, of scoring everybody by their site's share of cases. Needs all their counts."""
    released = [release.scores for release in releases.values() if release.HasField("scores")]
    shares, place = np.unique([scores.training_share for scores in released], return_inverse=True)
    counts = np.zeros((2, len(shares)), dtype=np.int64)
    for column, scores in zip(place, released, strict=True):
        counts[:, column] += unpack(scores.tally.histogram).sum(axis=1)
    return auc_from_counts(counts) if counts.sum() == subjects else None

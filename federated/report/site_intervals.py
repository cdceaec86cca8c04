"""Each site's interval, and how much the sites differ. They need no more than the sites' released scores."""

import math
from typing import Any, NamedTuple

import numpy as np

from federated.outcomes import outcome_of
from federated.results.fields import Estimate, Part, Results, Scores, scored_parts, site_scores
from federated.validation.intervals import Spread, Z


class SiteDifferences(NamedTuple):
    sites: int
    q: float
    p: float
    i_squared: float


def site_intervals(results: Results, part: Part) -> dict[str, Estimate]:
    """The overall interval, scaled to each site's numbers. So it allows for all that the overall one does."""
    outcome, overall = outcome_of(results), scored_parts(results)[part]
    key = outcome.scores[0].key
    if not (whole := _overall(results, part)):
        return {}
    optimism, found = max((overall[key] or 0) - whole["value"], 0), {}
    for name, own in site_scores(results, part).items():
        if (value := own.get(key)) is None:
            continue
        if outcome.chance:
            spread = _spread(results, part, own, _inflation(results, part, whole))
            low, high = spread.estimate(max(value - optimism, 0))["low"], spread.estimate(value)["high"]
        else:  # a share of the variance, which is nearer to normal as a logarithm
            reach = math.log((1 - whole["low"]) / max(1 - whole["high"], 1e-9)) / 2
            factor = math.exp(min(reach * math.sqrt(overall["subjects"] / own["subjects"]), 50))
            low, high = 1 - (1 - value + optimism) * factor, 1 - (1 - value) / factor
        found[name] = Estimate(value=value, low=low, high=high)
    return found


def _overall(results: Results, part: Part) -> Any:
    """The headline with its interval, if it has one."""
    intervals = scored_parts(results)[part].get("intervals") or results["estimate"] or {}
    found = intervals.get(outcome_of(results).scores[0].key)
    return found if found and None not in found.values() else None


def _inflation(results: Results, part: Part, whole: Any) -> float:
    """How many times the overall interval's variance is that of independent subjects."""
    nominal = _spread(results, part, scored_parts(results)[part]).variance((whole["high"] + whole["low"]) / 2)
    return max(((whole["high"] - whole["low"]) / (2 * Z)) ** 2 / float(nominal), 1) if nominal else 1


def _spread(results: Results, part: Part, scores: Scores, scale: float = 1.0) -> Spread:
    """Newcombe's, for the two smallest classes, which are compared only within a site and a fold."""
    few, many = (max(size, 1) for size in sorted(outcome_of(results).class_sizes(scores))[:2])
    folds = (results["search"] or {}).get("folds", 1) if part == "cross_validation" else 1
    sets = min(folds * scores.get("sites_scored", 1), few)
    return Spread(
        scale * sets / (few * many), scale * ((few + many) / 2 - sets) / (few * many), few + many, 0.0
    )


def heterogeneity(results: Results, part: Part) -> SiteDifferences | None:
    """Cochran's Q. Each variance is taken at the mean AUC, or a perfect site would outweigh all."""
    from scipy.special import chdtrc

    outcome = outcome_of(results)
    key = outcome.scores[0].key
    sites = [own for own in site_scores(results, part).values() if own.get(key) is not None]
    if len(sites) < 3 or not outcome.chance or not (whole := _overall(results, part)):
        return None
    values = np.array([own[key] for own in sites])
    if not 0 < (mean := float(np.average(values, weights=[own["subjects"] for own in sites]))) < 1:
        return None
    inflation = _inflation(results, part, whole)
    weights = np.array([1 / _spread(results, part, own, inflation).variance(mean) for own in sites])
    q, freedom = float(weights @ (values - np.average(values, weights=weights)) ** 2), len(sites) - 1
    return SiteDifferences(len(sites), q, float(chdtrc(freedom, q)), 1 - freedom / max(q, freedom))

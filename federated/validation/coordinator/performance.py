"""The scores beyond the headline: rates, calibration, subgroups, and what a model adds to the covariates."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from federated.coordinator.cohorts import Cohorts
from federated.coordinator.federation import Federation
from federated.outcomes import Outcome, TwoClasses
from federated.outcomes.outcome import UNDEFINED
from federated.protocol.arrays import pack
from federated.protocol.envelope_pb2 import Request
from federated.protocol.performance_pb2 import KeepPredictionsRequest, PerformanceRequest
from federated.protocol.thresholds import MAX_THRESHOLD
from federated.results.fields import (
    Calibration,
    Estimate,
    Part,
    Performance,
    Results,
    Subgroup,
    scored_parts,
)
from federated.validation import subgroups
from federated.validation.calibration import likeliest_slope
from federated.validation.intervals import Spread, difference, noise_share

RATES = ("sensitivity", "specificity", "positive_predictive_value", "negative_predictive_value")
_GROUP = 4  # times the minimum count: the fewest subjects in a subgroup, or in a bin of probability
_MOST_BINS = 10


def add_performance(
    federation: Federation, cohorts: Cohorts, outcome: Outcome, results: Results, slope: float | None = None
) -> float | None:
    """After the final fit, if every site has agreed. Returns the slope that gives probabilities, which is
    fitted unless it is given.
    """
    if "not_approved_at" in results["participants"]:
        return None
    assessor = _Assessor(federation, cohorts, outcome, results)
    assessor.slope = slope
    results["performance"] = {part: assessor.assess(part) for part in scored_parts(results)}
    return assessor.slope


def keep_predictions(federation: Federation, results: Results, slope: float | None) -> None:
    """Have each site write its own subjects' predictions. It is the last that is asked about a model."""
    search = results["search"] or {}
    request = KeepPredictionsRequest(
        model_id=results["model"]["id"],
        parts=scored_parts(results),
        point_of_fold=search.get("cell_of_fold", [0] * search.get("folds", 0)),
        point=search.get("best_cell", 0),
        slope=slope,
    )
    federation.total(Request(keep_predictions=request))


class _Assessor:
    """Cross-validation comes first, and gives the slope and the weights for the held-out subjects."""

    def __init__(self, federation: Federation, cohorts: Cohorts, outcome: Outcome, results: Results) -> None:
        self._federation, self._outcome, self._results = federation, outcome, results
        self._columns, self._headline = cohorts.covariate_columns, outcome.scores[0].key
        self._least = _GROUP * max(results["participants"]["min_count"], 5)
        self.point = (results["search"] or {}).get("best_cell", 0)
        self.slope: float | None = None
        self._products = np.zeros((0, 3, 3))

    def assess(self, part: Part) -> Performance:
        levels, separations, slope_sums, products = self._ask(part, begin={})
        self._allow_for(part, noise_share(*separations))
        if part == "cross_validation":
            self._products = products
            if self.slope is None and slope_sums.any():
                self.slope = likeliest_slope(slope_sums)
        is_binary, is_simulated, cuts = isinstance(self._outcome, TwoClasses), levels.any(), []
        if is_binary and part != "leave_site_out":
            cuts = self._cuts(part) if is_simulated else self._tested_cuts(part)
        if is_simulated:
            group_of = self._groups(levels)
        else:
            hosts = subgroups.hosts_of_levels(partial(self._are_few, part))
            (levels,) = self._ask(part, levels={"hosts": hosts.ravel().tolist()})
            group_of = np.take_along_axis(self._groups(levels), hosts, axis=1)
        request = PerformanceRequest.Scores(group_of_level=group_of.ravel().tolist(), cuts=cuts)
        confounds: Any = self._results["confounds"] or {}
        baseline = confounds.get("estimate" if part == "cross_validation" else part)
        if is_paired := bool(baseline and len(self._products)):
            others = self._products.sum(axis=0) - (self._products if part == "cross_validation" else 0)
            pack(np.array([_weights(each) for each in others.reshape(-1, 3, 3)]), request.weights)
        sums = self._ask(part, scores=request)
        rates = iter(sums.pop() if is_binary else ())
        found = Performance()
        if is_binary:
            found["rates"] = {name: self._rate(next(rates)) for name in RATES}
            errors = next(rates), next(rates)
        names = list(self._names(group_of, levels))
        width = len(sums) // max(len(names) + is_paired, 1)
        found["subgroups"] = [
            self._subgroup(name, size, sums[place * width : (place + 1) * width], rates)
            for place, (name, size) in enumerate(names)
        ]
        if is_binary and errors[0][1] >= self._least:
            found["calibration"] = self._calibration(*errors, list(rates))
        if is_paired:
            together, correlation = self._estimate(sums[-width:])
            if None not in (together["value"], (alone := baseline[self._headline])["value"]):
                found["with_covariates"] = {
                    "score": together,
                    "gain": difference(together, alone, correlation),
                }
        return found

    def _groups(self, counts: np.ndarray) -> np.ndarray:
        """None by a covariate that the sites write differently."""
        unmatched = self._results["participants"]["unmatched"]
        columns = subgroups.columns_of(self._columns)
        is_alike = [[all(self._columns[place] not in unmatched for place in own)] for own in columns]
        return subgroups.group_of_level(counts * is_alike, self._least)

    def _cuts(self, part: Part) -> list[int]:
        """Between the bins of probability, in hundredths."""
        (counts,) = self._ask(part, bins={})
        bins = subgroups.runs(counts, max(self._least, counts.sum() // (_MOST_BINS + 1) + 1))
        return (np.flatnonzero(np.diff(bins)) + 1).tolist()

    def _tested_cuts(self, part: Part) -> list[int]:
        """The same without the counts, which would give single subjects' probabilities."""
        least, ends = min(max(self._least, self._subjects // (_MOST_BINS + 1) + 1), MAX_THRESHOLD), [0]
        while len(ends) <= _MOST_BINS:
            request = self._request(part, bins={"start": ends[-1], "least": least})
            if (too_few := self._federation.are_below(request, least)).all():
                break
            ends.append(ends[-1] + int(too_few.sum()) + 1)
        return ends[1:-1]

    def _are_few(self, part: Part, hosts: np.ndarray) -> np.ndarray:
        least = min(self._least // _GROUP, MAX_THRESHOLD)
        request = self._request(part, levels={"hosts": hosts.ravel().tolist(), "least": least})
        return self._federation.are_below(request, least).reshape(*hosts.shape, -1)

    def _ask(self, part: Part, **step: Any) -> list[np.ndarray]:
        return self._federation.total(self._request(part, **step))

    def _request(self, part: Part, **step: Any) -> Request:
        return Request(performance=PerformanceRequest(part=part, point=self.point, slope=self.slope, **step))

    def _allow_for(self, part: Part, noise: float) -> None:
        """Intervals are widened as the headline's are."""
        scores, estimate = scored_parts(self._results)[part], self._results["estimate"]
        self._noise, self._folds, self._corrections = noise * (part != "held_out"), 0, [0.0, 0.0]
        self._subjects = scores["subjects"]
        if part == "cross_validation" and estimate and self._results["search"]:
            keys = (score.key for score in self._outcome.scores)
            self._folds = self._results["search"]["folds"]
            self._corrections = [(scores[key] or 0) - (estimate[key]["value"] or 0) for key in keys]

    def _estimate(self, sums: list[np.ndarray]) -> tuple[Estimate, float]:
        """The headline, and how its error follows the baseline's."""
        value = self._outcome.score_values(sums[:-1])[0].item()
        if np.isnan(value):
            return UNDEFINED, 0.0
        values: Any = dict.fromkeys(score.key for score in self._outcome.scores) | {self._headline: value}
        uncorrected = values | {self._headline: min(value + self._corrections[0], 1.0)}
        found, correlation = self._outcome.intervals(sums[-1], values, uncorrected, self._noise, self._folds)
        return found[self._headline], correlation

    def _rate(self, sums: np.ndarray, *, is_share: bool = True, is_score: bool = True) -> Estimate:
        """Wilson's interval, with the variance that the groups of relatives show."""
        total, n, squares, products, sizes = sums.tolist()
        if not n:
            return UNDEFINED
        value = round(total / n, 9)  # which the order of adding up the sites does not change
        variance = (squares - 2 * value * products + value**2 * sizes) / n**2
        binomial = variance / (value * (1 - value)) if 0 < value < 1 else sizes / n**2
        spread = Spread(max(binomial, is_share / n), 0.0, self._subjects, 0.0)
        return spread.estimate(value, self._noise, self._folds * is_score, self._corrections[1] * is_score)

    def _subgroup(
        self, name: str, size: int, sums: list[np.ndarray], rates: Iterator[np.ndarray]
    ) -> Subgroup:
        found = Subgroup(name=name, subjects=size, score=self._estimate(sums)[0])
        if isinstance(self._outcome, TwoClasses):
            cases, controls = next(rates), next(rates)
            found |= {
                "cases": round(cases[1]),
                "sensitivity": self._rate(cases),
                "specificity": self._rate(controls),
            }
        return found

    def _calibration(self, errors: np.ndarray, of_shares: np.ndarray, bins: list[np.ndarray]) -> Calibration:
        """A bin's figures have two decimals and no count, so they are the same on both pages."""
        points = []
        for cases, chances in zip(bins[::2], bins[1::2], strict=True):
            observed = self._rate(cases, is_score=False)
            values = [chances[0] / chances[1], observed["value"], observed["low"], observed["high"]]
            points.append([round(float(value or 0), 2) for value in values])
        return {
            "brier": self._rate(errors, is_share=False, is_score=False),
            "brier_of_sites": round(float(of_shares[0] / of_shares[1]), 9),
            "curve": points,
        }

    def _names(self, group_of: np.ndarray, counts: np.ndarray) -> Iterator[tuple[str, int]]:
        for group in range(group_of.max() + 1):
            is_age, own = int(group in group_of[1]), group_of == group
            levels = np.flatnonzero(own[is_age, :-1])
            name = subgroups.band_name(levels) if is_age else self._sex(levels[counts[0, levels].argmax()])
            yield name, int(counts[own].sum())

    def _sex(self, level: int) -> str:
        column = self._columns[subgroups.columns_of(self._columns)[0][0]]
        words = [row["level"] for row in self._results["participants"]["table"] if row["name"] == column]
        if words == ["female"]:
            return "Female" if level else "Male"
        return f"{column} = {words[level] if len(words) > 1 else level}"


def _weights(products: np.ndarray) -> np.ndarray:
    """Least squares, with no weight below 0: cross-validated noise is slightly against the target."""
    gram, target = products[:2, :2], products[:2, 2]
    if ((both := np.linalg.lstsq(gram, target, rcond=1e-10)[0]) >= 0).all():
        return both
    alone = target.clip(0) / np.maximum(gram.diagonal(), 1e-300)
    return alone * (np.arange(2) == np.argmax(alone * target))

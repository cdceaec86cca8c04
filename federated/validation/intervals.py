"""95% intervals of a score from sums over the sites. See docs/explanation/scores.md."""

import math
from collections.abc import Iterable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from federated.results.fields import Estimate

_NORMAL = NormalDist()
Z = _NORMAL.inv_cdf(0.975)
_SCORES = np.linspace(0, 1, 20_001)
_DIGITS = 5  # which the order of adding up the sites does not change
_TINY = 1e-9  # stands in for the residuals of a perfect score, which are all 0

# Each matters only as far as the fits learn noise. The values were chosen on simulations.
_OVERLAP, _OVERLAP_OF_FEW = 0.8, 45  # subjects who are scored also train the fits that score the others
_OPTIMISM = 1.5  # for the same reason, the bootstrap corrects too little
_LEARNING = 1.25  # the final model averages the noise over more subjects than a fold's fit did
_MOST_LEARNT = 0.2  # of the interval's width: with many features, fits seem all noise yet gain little


class ScoreTerms(NamedTuple):
    """A site's subjects in one score, which is Σ weight · value / Σ weight over all sites."""

    values: NDArray[np.float64]  # from 0 to 1
    weights: NDArray[np.float64]
    # Were the subjects independent, the variance of the site's weighted score at a true score θ would be
    # θ(1 − θ) · (binomial + ranked · ((1 − θ)/(2 − θ) + θ/(1 + θ))), as in Newcombe (2006).
    binomial: float
    ranked: float = 0.0
    twice: float = 0.0  # what the squared residuals count beyond that: each pair is in two subjects' values


def twice_below(values: np.ndarray, others: np.ndarray) -> NDArray[np.intp]:
    """For each value, twice the number of the others that are below it. A tie counts half."""
    ranked = np.sort(others)
    return np.searchsorted(ranked, values) + np.searchsorted(ranked, values, side="right")


def by_group(rows: Iterable[np.ndarray], groups: NDArray[np.intp]) -> NDArray[np.float64]:
    """From a column for each subject to a column of sums for each group."""
    group_of = np.unique(groups, return_inverse=True)[1]
    return np.array([np.bincount(group_of, row) for row in rows], dtype=np.float64)


def accuracy_terms(correct: NDArray[np.float64]) -> ScoreTerms:
    return ScoreTerms(correct, np.ones(len(correct)), len(correct))


def auc_terms(
    decisions: NDArray[np.float64], shares: NDArray[np.float64], is_case: NDArray[np.bool_], folds: np.ndarray
) -> ScoreTerms:
    """A subject's value is the share of the fold's other class that it is rightly ranked against.

    It is averaged over the models, which are the rows of `decisions`, with these `shares`.
    """
    values, weights, binomial, ranked = np.zeros(len(folds)), np.zeros(len(folds)), 0.0, 0.0
    scored = np.intersect1d(folds[is_case], folds[~is_case])
    for fold in scored:
        cases, controls = (np.flatnonzero((folds == fold) & own) for own in (is_case, ~is_case))
        weight, pairs = len(folds) / len(scored), len(cases) * len(controls)
        for own, others, sign in ((cases, controls, 1), (controls, cases, -1)):
            weights[own] = weight / len(own)
            for share, row in zip(shares, sign * decisions[:, np.append(own, others)], strict=True):
                values[own] += share * twice_below(row[: len(own)], row[len(own) :]) / (2 * len(others))
        binomial += weight**2 / pairs
        ranked += weight**2 / pairs * ((len(cases) + len(controls)) / 2 - 1)
    return ScoreTerms(values, weights, binomial, ranked, twice=binomial)


N_SUMS = 24


def sums(terms: ScoreTerms, baseline: ScoreTerms, groups: NDArray[np.intp]) -> NDArray[np.float64]:
    """What `Spread.of` needs from a site. `baseline` is the same subjects under another model."""
    columns = terms.weights * np.array([terms.values, baseline.values, np.ones(len(groups))])
    grouped = by_group(columns, groups)
    products = np.array([columns @ columns.T, grouped @ grouped.T])
    return np.concatenate([terms[2:], columns.sum(axis=1), products.ravel()])


class Spread(NamedTuple):
    """The variance of a score, as a function of its true value."""

    binomial: float
    ranked: float
    subjects: float  # in its sites' weights
    correlation: float  # of its error with the baseline's

    @classmethod
    def of(cls, totals: NDArray[np.float64], classes: int) -> "Spread":
        """Each of `classes` sets of subjects gives the whole score: 2 for an AUC, and 1 for accuracy."""
        (binomial, ranked, twice), (own, other, weight) = totals[:3], totals[3:6]
        residuals = np.array([[1, 0, -own / weight], [0, 1, -other / weight], [0, 0, math.sqrt(_TINY)]])
        single, grouped = residuals @ totals[6:].reshape(2, 3, 3) @ residuals.T
        design_effect = (grouped[0, 0] + grouped[2, 2]) / (single[0, 0] + single[2, 2])
        expected = cls(binomial + twice, ranked, weight, 0).variance(own / weight)
        # The residuals of a few subjects are a poor guide, and the formula's is only a model: go halfway.
        dispersion = (1 + (single[0, 0] + single[2, 2]) / (expected + single[2, 2])) / 2
        if single[0, 0] < _TINY * expected and 0 < own < weight * (1 - _TINY):
            dispersion = 0  # a model that gives everybody one decision has an AUC of exactly 0.5
        scale = design_effect * dispersion * (classes / weight) ** 2
        correlation = grouped[0, 1] / math.sqrt(np.prod(grouped.diagonal()[:2] + grouped[2, 2]))
        return cls(scale * binomial, scale * ranked, weight / classes, float(correlation))

    def variance(self, score: float | NDArray[np.float64]) -> NDArray[np.float64]:
        ties = (1 - score) / (2 - score) + score / (1 + score)
        return np.asarray(score * (1 - score) * (self.binomial + self.ranked * ties))

    def estimate(self, score: float, noise: float = 0.0, folds: int = 0, correction: float = 0.0) -> Estimate:
        """The true scores from which this one is within 1.96 standard errors, as in Wilson's interval.

        A held-out score needs no more. A cross-validated one gives its `noise_share`, its number of `folds`,
        and the `correction` that was taken off it for the choice of a model.
        """
        inflation, optimism, gain = allowances(noise, self.subjects, folds, correction)
        error = round(math.sqrt(inflation * self.variance(score)), _DIGITS)
        centre = max(score - min(optimism, error), 0)
        near = _SCORES[(centre - _SCORES) ** 2 <= Z**2 * inflation * self.variance(_SCORES)]
        low, high = float(near.min(initial=score)), float(near.max(initial=score))
        if folds and 0.5 < centre < 1:
            better = _NORMAL.cdf(gain * _NORMAL.inv_cdf(centre))
            high += round(min(better - centre, _MOST_LEARNT * (high - low)), _DIGITS)
        # Rounding drops the last bits of the grid's values and of their sum, but must keep the score inside.
        low, high = min(round(low, _DIGITS), score), max(round(float(high), _DIGITS), score)
        return {"value": float(score), "low": float(low), "high": float(min(high, 1.0))}


def allowances(noise: float, subjects: float, folds: int, correction: float) -> tuple[float, float, float]:
    """For cross-validation: a factor of the variance, the optimism that is left after a `correction`, and a
    factor by which the final model may do better than a fold's fit.
    """
    of_few = _OVERLAP_OF_FEW / subjects * (2 if correction else 1)
    gain = (folds / (folds - 1)) ** (_LEARNING * noise) if folds else 1.0
    return 1 + math.sqrt(noise) * (_OVERLAP + of_few), _OPTIMISM * noise**2 * max(correction, 0), gain


def noise_share(left_out: float, trained: float) -> float:
    """How much of the distance between the classes in training is not there among the subjects left out."""
    return 1 - min(max(left_out / trained, 0.0), 1.0) if trained > 0 else 1.0


def difference(first: Estimate, second: Estimate, correlation: float) -> Estimate:
    """By the method of variance estimates recovery, which keeps the two intervals' asymmetry."""
    (value, low, high), (other, other_low, other_high) = (
        np.array([each["value"], each["low"], each["high"]], dtype=float).tolist() for each in (first, second)
    )

    def reach(one: float, two: float) -> float:
        return round(math.sqrt(max(one**2 + two**2 - 2 * correlation * abs(one * two), 0)), _DIGITS)

    lead = value - other
    below, above = reach(value - low, other_high - other), reach(high - value, other - other_low)
    return {"value": lead, "low": lead - below, "high": lead + above}

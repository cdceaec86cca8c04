"""Thresholds and probabilities from out-of-fold decisions. docs/explanation/scores.md gives the method.

Every fit has its own offset and scale, so its decisions are first standardised over its training subjects.
How far apart the classes then lie is measured on subjects whom the fits did not see.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

N_MOMENTS = 9
SLOPES = 2.0 ** np.linspace(-10, 10, 161)  # log odds for each standard deviation
_ROUNDING = 1e-13  # of a variance, as a share of the mean square


class Link(NamedTuple):
    """The probability of a case is expit(slope · decision + offset)."""

    slope: float = 1.0
    offset: float = 0.0

    @classmethod
    def of(cls, slope: float, midpoint: float, deviation: float, log_odds: float) -> "Link":
        """`slope` is for each `deviation`. A decision at `midpoint` leaves the odds as they were."""
        slope /= deviation or 1.0
        return cls(float(slope), float(log_odds - slope * midpoint))

    def log_odds(self, decisions: Floats) -> Floats:
        return self.slope * decisions + self.offset


def probability(log_odds: Floats) -> Floats:
    """The logistic function, which cannot overflow in this form."""
    return (1 + np.tanh(log_odds / 2)) / 2


def class_probabilities(log_odds: Floats) -> Floats:
    """From each class's log odds against the rest, as subjects × classes. Each row adds up to 1."""
    logs = -np.logaddexp(0, -log_odds)
    shares = np.exp(logs - logs.max(axis=1, keepdims=True))
    return shares / shares.sum(axis=1, keepdims=True)


class Scales(NamedTuple):
    """Each has one entry for each fit."""

    midpoint: Floats  # the decision halfway between the mean new case and the mean new control
    deviation: Floats  # of the training subjects' decisions; 0 if they are all the same
    log_odds: Floats  # of a case among the training subjects
    has_both: NDArray[np.bool_]  # classes among them

    def of_fits(self, fits: int | NDArray[np.intp] | tuple[NDArray[np.intp], ...]) -> "Scales":
        return Scales(self.midpoint[fits], self.deviation[fits], self.log_odds[fits], self.has_both[fits])

    @property
    def threshold(self) -> Floats:
        """A fit that has nothing to tell the classes by keeps its own."""
        return np.where(self.has_both & (self.deviation > 0), self.midpoint, 0.0)


def bulk(decisions: Floats) -> tuple[float, float]:
    """Limits far outside most of these training decisions. Clipped to them, a wild value moves no mean."""
    ranked = np.sort(decisions)
    spare = 1 + len(ranked) // 50 if len(ranked) > 4 else 0
    low, high = ranked[spare], ranked[-1 - spare]
    return 2 * low - high, 2 * high - low


def moments(decisions: Floats, trains: NDArray[np.bool_], is_case: NDArray[np.bool_]) -> Floats:
    """Of one fit: how many controls and cases it trained on, and left out; the sum of each of those four's
    decisions; and the sum of the training decisions' squares. They add up over sites.
    """
    kinds = is_case + 2 * ~trains
    counts, sums = np.bincount(kinds, minlength=4), np.bincount(kinds, decisions, minlength=4)
    return np.concatenate([counts, sums, [decisions @ (decisions * trains)]])


def scales(moments: Floats) -> Scales:
    """From ... × fits × moments. A fit's classes are as far apart as the *other* fits found theirs."""
    counts, sums, mean, deviation = _standardised(moments)
    (controls, cases), has_both = counts[:2], np.minimum(counts[0], counts[1]) > 0.5
    left_out = (part[2:] * (has_both & (deviation > 0)) for part in (counts, sums))
    counts, sums = (part.sum(axis=-1, keepdims=True) - part for part in left_out)
    control, case = sums / np.maximum(counts, 1)
    distance = (counts > 0.5).all(axis=0) * np.maximum(case - control, 0)
    # The mean of all subjects is known far better than that of a few cases, so the midpoint starts from it.
    midpoint = mean + deviation * distance * (0.5 - cases / np.maximum(controls + cases, 1))
    return Scales(midpoint, deviation, np.log(cases.clip(0.5) / controls.clip(0.5)), has_both)


def separations(moments: Floats) -> Floats:
    """For each of grid points × folds × moments: Σ standardised decision × (label − share of cases), over the
    subjects whom the fits left out, and then over as many of those whom they trained on.
    """
    counts, sums, *_ = _standardised(moments)
    share = counts[1] / np.maximum(counts[0] + counts[1], 1)
    trained, left_out = (((1 - share) * sums[i + 1] - share * sums[i]).sum(axis=1) for i in (0, 2))
    return np.column_stack([left_out, trained / (moments.shape[1] - 1)])


def _standardised(moments: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """The four counts and the four sums of standardised decisions; the training mean and deviation."""
    counts, sums, (squares,) = np.split(np.moveaxis(moments, -1, 0), [4, 8])
    subjects = np.maximum(counts[0] + counts[1], 1)
    mean, mean_square = (sums[0] + sums[1]) / subjects, squares / subjects
    varies = mean_square - mean**2 > _ROUNDING * mean_square
    deviation = np.sqrt(varies * (mean_square - mean**2))
    return counts, varies * (sums - counts * mean) / np.where(varies, deviation, 1), mean, deviation


def slope_sums(standardised: Floats, log_odds: Floats, is_case: NDArray[np.bool_]) -> Floats:
    """Controls, cases, the sum of each one's decisions, and the sum of decision × probability at `SLOPES`."""
    expected = probability(SLOPES[:, None] * standardised + log_odds) @ standardised
    by_class = (np.bincount(is_case, weights, minlength=2) for weights in (None, standardised))
    return np.concatenate([*by_class, expected], dtype=np.float64)


def likeliest_slope(sums: Floats) -> float:
    """Logistic regression with half a subject of each class relabelled, so that the slope stays finite."""
    controls, cases, of_controls, of_cases = sums[:4]
    observed = of_controls * 0.5 / (controls + 1) + of_cases * (cases + 0.5) / (cases + 1)
    expected = np.maximum.accumulate(sums[4:])  # which rises with the slope, but for rounding
    return float(np.interp(observed, expected, SLOPES)) if observed > expected[0] else float(SLOPES[0])

"""Thresholds and probabilities from out-of-fold decisions. docs/scores.md gives the method.

Every fit has its own offset and scale, so its decisions are first standardised over its training subjects.
How far apart the classes then lie is measured on subjects whom the fits did not see.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

N_MOMENTS = 8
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


class Scales(NamedTuple):
    """Each has one entry for each fit."""

    midpoint: Floats  # the decision halfway between the mean new case and the mean new control
    deviation: Floats  # of the training subjects' decisions; 0 if they are all the same
    log_odds: Floats  # of a case among the training subjects
    has_both: NDArray[np.bool_]  # classes among them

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
    """Of one fit: its training controls and cases, and the sum and sum of squares of their decisions; then
    the controls and the cases that it left out, and the sum of the decisions of each. They add up over sites.
    """
    kinds = is_case + 2 * ~trains
    counts, sums = np.bincount(kinds, minlength=4), np.bincount(kinds, decisions, minlength=4)
    squares = decisions @ (decisions * trains)
    return np.array([*counts[:2], sums[0] + sums[1], squares, *counts[2:], *sums[2:]])


def scales(moments: Floats) -> Scales:
    """From ... × fits × moments. A fit's classes are as far apart as the *other* fits found theirs."""
    controls, cases, total, squares, *left_out = np.moveaxis(moments, -1, 0)
    subjects, has_both = np.maximum(controls + cases, 1), np.minimum(controls, cases) > 0.5
    mean, mean_square = total / subjects, squares / subjects
    variance = mean_square - mean**2
    deviation = np.sqrt(np.where(variance > _ROUNDING * mean_square, variance, 0))
    counts = np.array(left_out[:2]) * (has_both & (deviation > 0))
    sums = (counts > 0.5) * (left_out[2:] - counts * mean) / np.where(deviation > 0, deviation, 1)
    counts, sums = (part.sum(axis=-1, keepdims=True) - part for part in (counts, sums))
    control, case = sums / np.maximum(counts, 1)
    distance = (counts > 0.5).all(axis=0) * np.maximum(case - control, 0)
    # The mean of all subjects is known far better than that of a few cases, so the midpoint starts from it.
    midpoint = mean + deviation * distance * (0.5 - cases / subjects)
    return Scales(midpoint, deviation, np.log(cases.clip(0.5) / controls.clip(0.5)), has_both)


def slope_sums(standardised: Floats, log_odds: Floats, is_case: NDArray[np.bool_]) -> Floats:
    """Controls, cases, the sum of each one's decisions, and the sum of decision × probability at `SLOPES`."""
    expected = [standardised @ (1 + np.tanh((slope * standardised + log_odds) / 2)) / 2 for slope in SLOPES]
    by_class = (np.bincount(is_case, weights, minlength=2) for weights in (None, standardised))
    return np.concatenate([*by_class, expected], dtype=np.float64)


def likeliest_slope(sums: Floats) -> float:
    """Logistic regression with Platt's targets, which keep the slope finite when the classes separate."""
    controls, cases, of_controls, of_cases = sums[:4]
    observed = of_controls / (controls + 2) + of_cases * (cases + 1) / (cases + 2)
    expected = np.maximum.accumulate(sums[4:])  # which rises with the slope, but for rounding
    return float(np.interp(observed, expected, SLOPES)) if observed > expected[0] else float(SLOPES[0])

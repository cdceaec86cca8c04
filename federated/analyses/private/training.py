"""The coordinator's half: from noisy sums to a model. Nothing here can weaken the guarantee.

Every size and share follows from the precision, which is the noisy number of people divided by the noise
that the whole budget would leave in one sum.
"""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from federated.analyses.private.accounting import UNIT, WHOLE, Budget
from federated.analyses.private.modes import on_edges, roughness, smooth_modes
from federated.analyses.private.statistics import BINS, BINS_IN_OCTAVE, Floats
from federated.analyses.private.threshold import HALVINGS, bisected
from federated.coordinator.federation import Federation
from federated.protocol.arrays import pack
from federated.protocol.envelope_pb2 import Request
from federated.protocol.private_pb2 import NoisySumRequest as Query


class Level(NamedTuple):
    precision: float  # from which it applies
    modes: int
    steps: int


# Few and far apart, so that the noise in the count seldom changes the number or the size of messages.
LEVELS = (Level(0, 32, 3), Level(600, 64, 4), Level(2000, 128, 8))
_WIDE = 2500  # numbers in a row, beyond which the first level affords one step and one scale
_COUNTS, _CURVATURE = 0.015, 0.003  # shares of the budget
FOR_SCORES = 0.07
_LOCATING, _SLOPE = (0.012, 0.03), 0.04  # for a number: each of four sums that locate it, and the last
_MOST_FOR_A_CENTRE, _MOST_FOR_A_LENGTH, _MOST_FOR_A_HALVING = 0.055, 0.02, 0.015
# What is usual before any sum: of the decisions' correlation with a number, and of their mean less their
# median, in units of twice their spread.
_CORRELATION, _SKEW = 0.4, 0.1


class Noisy(NamedTuple):
    values: Floats
    deviation: float  # of the noise in each


class NoisySums:
    """The steps of one run, in order."""

    def __init__(self, federation: Federation, budget: Budget, tokens: Mapping[str, bytes]) -> None:
        self._federation, self._budget = federation, budget
        self._run: dict[str, Any] = {"tokens": tokens, "epsilon": budget.epsilon, "delta": budget.delta}
        self.window = (-1.0, 1.0)  # of the target
        self.masked_sites = federation.n_sites if federation.masked else 1
        self.pending: dict[str, Any] = {}  # fields that go with the next request only
        self.shares = Counter[str]()  # of the budget of those who train, by statistic
        self._step = 0

    def deviation(self, share: int = WHOLE) -> float:
        return self._budget.total_deviation(share, self._federation.n_sites, self.masked_sites)

    def left(self) -> float:
        return 1 - self.shares.total() / WHOLE

    def ask(self, statistic: Query.Statistic, fraction: float, **fields: Any) -> Noisy:
        fields, self.pending, share = fields | self.pending | self._run, {}, max(1, int(fraction * WHOLE))
        fields |= {k: pack(v.astype(np.float32)) for k, v in fields.items() if isinstance(v, np.ndarray)}
        low, high = self.window
        query = Query(step=self._step, share=share, statistic=statistic, low=low, high=high, **fields)
        (total,) = self._federation.total(Request(noisy_sum=query))
        self.shares[Query.Statistic.Name(statistic).lower()] += share * (not query.held_out)
        self._step += 1
        return Noisy(total / UNIT, self.deviation(share))


@dataclass(frozen=True)
class Target:
    """A number's mean, and the mean distance from that."""

    mean: float
    distance: float

    @property
    def deviation(self) -> float:
        """If it is normal."""
        return self.distance * math.sqrt(math.pi / 2)

    @property
    def reach(self) -> float:
        """From the mean to nearly every target."""
        return 3.5 * self.distance

    def within(self, reach: float) -> tuple[float, float]:
        return self.mean - reach, self.mean + reach


@dataclass(frozen=True)
class NoisyModel:
    weights: Floats  # one for each feature
    intercept: float
    decision: dict[str, Any]  # the same model, as the fields of a request
    path: dict[str, Any]  # the fields that take a person's own part out of it
    spreads: Floats | None  # each feature's usual deviation, if they are in mixed units
    knows_units: bool  # whether those are sure enough to tell other units by
    counts: Noisy  # of controls and cases
    modes: int | None
    steps: int
    target: Target | None


def train(
    sums: NoisySums,
    n_features: int,
    centres: np.ndarray | None,
    mixed_units: bool,
    target_range: tuple[float, float] | None = None,
) -> NoisyModel:
    """`centres` are the atlas's. Features in `mixed_units` each get a scale of their own."""
    sums.window = target_range or sums.window
    counts = sums.ask(Query.COUNTS, _COUNTS)
    classes = np.maximum(counts.values, max(counts.deviation, 1))
    precision = classes.sum() / sums.deviation()
    level = [level for level in LEVELS if precision >= level.precision][-1]
    modes = None if centres is None else smooth_modes(centres, level.modes)
    scale = np.ones(n_features)
    if modes is not None:
        sums.pending = {"modes": modes}
        scale = np.exp(-roughness(modes.shape[1]) / (precision / 4 + 10))
    steps = level.steps
    if level is LEVELS[0] and len(scale) > _WIDE:
        steps, mixed_units = 1, False
    fit = _Trainer(sums, classes, precision, scale)
    fit.standardise(mixed_units)
    target = fit.locate_target() if target_range else None
    weights, intercept, path = fit.descend(steps, target)
    origin, unit = (target.mean, target.reach) if target else (0.0, 1.0)
    per_unit = unit * weights * fit.scale / fit.radius
    return NoisyModel(
        per_unit if modes is None else on_edges(per_unit, modes),
        origin + unit * intercept - math.fsum(per_unit * fit.centre),
        fit.frame() | {"weights": weights, "intercept": intercept},
        path,
        1 / fit.scale if mixed_units else None,
        mixed_units and precision**2 * _MOST_FOR_A_CENTRE > 6 * len(scale),
        counts,
        None if modes is None else modes.shape[1],
        steps,
        target,
    )


class _Trainer:
    def __init__(self, sums: NoisySums, classes: Floats, precision: float, scale: Floats) -> None:
        self._sums, self._classes, self._people, self._precision = sums, classes, classes.sum(), precision
        self.centre, self.scale, self.radius = np.zeros(len(scale)), scale, math.sqrt(len(scale))

    def frame(self, in_octaves: bool = False) -> dict[str, Any]:
        return {"centre": self.centre, "scale": self.scale, "radius": self.radius, "in_octaves": in_octaves}

    def standardise(self, mixed_units: bool) -> None:
        """No bounds are known, so each round corrects what the last one left."""
        if mixed_units:
            for doubt in (2, 1.5, 1.5):
                self._rescale(doubt)
        self._recentre(2 if mixed_units else 12)
        self._recentre(2)
        if mixed_units:
            self._rescale(1.5)
            self._rescale(1.5)
            self._recentre(2)

    def _recentre(self, doubt: float) -> None:
        shift, deviation = self._mean(doubt, in_octaves=False)
        self.centre = self.centre + _denoised(shift, deviation) / self.scale

    def _rescale(self, doubt: float) -> None:
        """By each feature's geometric mean size. Features that noise cannot tell apart get the same scale."""
        self.radius = 2 * math.sqrt(len(self.scale))
        octaves, deviation = self._mean(doubt, in_octaves=True)
        octaves = octaves.mean() + _denoised(octaves - octaves.mean(), deviation)
        self.scale = np.exp2((np.log2(self.scale) - octaves).clip(-100, 100))
        self.radius = math.sqrt(len(self.scale))

    def _mean(self, doubt: float, in_octaves: bool) -> Noisy:
        self.radius = 1.15 * self._usual_length(doubt, in_octaves)
        share = min(25 * len(self.scale) / self._precision**2 + 0.004, _MOST_FOR_A_CENTRE)
        total, deviation = self._sums.ask(Query.ROWS, share, **self.frame(in_octaves))
        return Noisy(total * self.radius / self._people, deviation * self.radius / self._people)

    def _usual_length(self, doubt: float, in_octaves: bool = False) -> float:
        """The likeliest peak of the histogram, which is expected within `doubt` octaves of the radius."""
        share = min((20 / self._precision) ** 2, _MOST_FOR_A_LENGTH) * (3 if doubt > 2 else 1)
        counts, deviation = self._sums.ask(Query.LENGTHS, share, **self.frame(in_octaves))
        bins = (np.arange(BINS) - BINS // 2) / BINS_IN_OCTAVE
        peaks = np.arange(bins[0] + 2, bins[-1] - 2, 1 / 8)
        shapes = np.exp(-2 * (peaks[:, None] - bins) ** 2)
        matches = (shapes * counts).sum(axis=1) / shapes.sum(axis=1)
        likeliest = peaks[np.argmax(matches * self._people / deviation**2 - (peaks / doubt) ** 2 / 2)]
        return float(np.clip(self.radius * 2**likeliest, 1e-30, 1e30))

    def locate_target(self) -> Target:
        """A range that is stated in advance is wide, and would leave the signal small beside the noise."""
        (low, high), nothing = self._sums.window, np.zeros(len(self.scale))
        mean, reach = low + (high - low) * self._classes[1] / self._people, (high - low) / 2
        # When the noise is large, the mean is of targets that are cut nearer to it.
        share = float(np.clip((18 / self._precision) ** 2, *_LOCATING))
        distances = float(np.clip(self._precision / 100, 2, 3.5))
        for _ in range(2):
            self._sums.window = mean - reach, mean + reach
            (error, _), deviation = self._sums.ask(Query.ERRORS, share, weights=nothing, **self.frame())
            # Even without noise, one round narrows it only so far that its ends stay apart.
            target = Target(mean, reach * float(np.clip(max(error, deviation) / self._people, 1e-3, 0.5)))
            reach, cut = target.reach, distances * target.distance
            self._sums.window = target.within(cut)
            below, above = self._sums.ask(Query.COUNTS, share).values
            mean = float(np.clip(mean + cut * (above - below) / self._people, low, high))
        self._classes = np.full(2, self._people / 2)
        return replace(target, mean=mean)

    def descend(self, steps: int, target: Target | None) -> tuple[Floats, float, dict[str, Any]]:
        """Gradient descent, which goes only as far as the noise and the number of people make worthwhile.

        For a `target`, the decisions that it returns are in units of its reach, from its mean.
        """
        self.radius = 0.85 * self._usual_length(2)
        halving = min((15 / self._precision) ** 2 + 0.003, _MOST_FOR_A_HALVING)
        last = HALVINGS * halving + (_SLOPE if target else 0)
        if target:  # most people then add nearly all that they may
            self._sums.window = target.within(1.2 * target.deviation)
        targets = list(self._classes[::-1] * [-1, 1] / self._classes.max())  # whose mean is zero
        share = (self._sums.left() - last - FOR_SCORES) / steps - _CURVATURE - 1 / WHOLE
        longest = 1 / (30 / self._precision + 8 / self._people) / steps
        weights, spreads = np.zeros(len(self.scale)), [1.5 / math.sqrt(len(self.scale))]
        starts, step_sizes = [], list[float]()
        for _ in range(steps):
            total = self._sums.ask(Query.GRADIENT, share, weights=weights, targets=targets, **self.frame())
            sizes, deviation = self._decisions(_CURVATURE, total.values / _length(total.values))
            to_spread = math.sqrt(math.pi / 2) / self._people
            spreads.append((sizes[2] - 2 * deviation) * to_spread)  # the least that it can be
            size = min(longest, 1 / (max(sizes[2], deviation) * to_spread) ** 2)
            # A step undoes some of what a person added to earlier ones. About half the residuals are cut.
            kept = max(0.0, 1 - size / len(weights) / 2)
            starts.append(weights)
            step_sizes = [*(kept * earlier for earlier in step_sizes), size / self._people]
            weights = weights + step_sizes[-1] * total.values

        def path(gain: float) -> dict[str, Any]:
            return {
                "path": np.array(starts),
                "step_sizes": [gain * s for s in step_sizes],
                "targets": targets,
            }

        def decision(middle: float, unit: float) -> dict[str, Any]:
            return {"weights": weights / unit, "intercept": -middle / unit, **path(1 / unit)}

        spread, gain = max(spreads) * _length(weights), 1.0
        ramp = spread * float(np.clip(self._precision / 600, 0.25, 1))  # a soft edge finds a gap's middle

        def lead_at(middle: float, lean: float) -> float:
            fields = self.frame() | decision(middle * spread, ramp)
            return self._sums.ask(Query.SIDES, halving, lean=lean, **fields).values[0]

        middle = spread * bisected(lead_at, self._classes, self._sums.deviation(int(halving * WHOLE)))
        if target:
            totals = self._decisions(_SLOPE, **decision(middle, 2 * spread))
            gain = _slope(totals, self._people) * target.deviation / target.reach / (2 * spread)
            # From the median to the mean, as far as the noise lets them be told apart.
            skew, noise = totals.values[:2].sum() / self._people, 2 * (totals.deviation / self._people) ** 2
            middle += 2 * spread * skew * _SKEW**2 / (_SKEW**2 + noise)
        return gain * weights, -gain * middle, path(gain)

    def _decisions(self, share: float, weights: Floats, **fields: Any) -> Noisy:
        totals, deviation = self._sums.ask(Query.DECISIONS, share, weights=weights, **self.frame(), **fields)
        return Noisy(totals * math.sqrt(2), deviation * math.sqrt(2))


def _slope(totals: Noisy, people: float) -> float:
    """Of the standardised target on the decision, as if both were normal. Noise shrinks it, never to 0."""
    below, above, sizes = totals.values
    spread = max(sizes, totals.deviation) / people * math.sqrt(math.pi / 2)
    covariance = (above - below) / people * 1.2 / 0.77  # of which a window of 1.2 deviations keeps 77%
    noise = math.sqrt(2) * totals.deviation / people * 1.2 / 0.77 / spread
    return float(np.clip(covariance / spread / (1 + (noise / _CORRELATION) ** 2), 0.01, 1) / spread)


def _length(vector: Floats) -> float:
    return math.sqrt(np.square(vector).sum()) or 1.0


def _denoised(values: Floats, deviation: float) -> Floats:
    """Shrinks each value by how much of its neighbours is noise, unless it stands out by itself."""
    from scipy.ndimage import uniform_filter1d

    squares = (values / deviation) ** 2
    signal = np.maximum(uniform_filter1d(np.minimum(squares, 9), 101) - 1, 0) + np.maximum(squares - 9, 0)
    return values * signal / (signal + 1)

"""Scores from two noisy sums. Their intervals allow for the sample and for the noise."""

from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from federated.analyses.private.statistics import MOST_BLOCKS, OF_A_NUMBER, RANK_SCALES
from federated.analyses.private.training import FOR_SCORES, Noisy, NoisyModel, NoisySums
from federated.protocol.private_pb2 import NoisySumRequest as Query
from federated.validation.intervals import Z

_FOR_AUC = 0.8  # of what is spent on scores
_CANDIDATES = np.linspace(0, 1, 1001)
DEPENDENCE = 2  # see `less_own_parts`
_BLOCK = 100  # people, of whom every case is compared with every control


@dataclass(frozen=True)
class NoisyScore:
    value: float | None  # None if noise hides whether anybody was scored
    low: float
    high: float


@dataclass(frozen=True)
class NoisyScores:
    people: int
    within_site_auc: NoisyScore  # for a number, the share of pairs that it puts in the right order
    sensitivity: NoisyScore | None = None
    specificity: NoisyScore | None = None
    mean_error: NoisyScore | None = None


def less_own_parts(sums: NoisySums, trained: NoisyModel, n_sites: int) -> NoisyScores:
    """Those who trained are scored by the model less their own parts in every step.

    Their errors are not independent, since each helps to score the others. That can double the variance.
    """
    return _scores(sums, trained, n_sites, FOR_SCORES, trained.path, DEPENDENCE)[0]


def held_out(sums: NoisySums, trained: NoisyModel, n_sites: int) -> NoisyScores | None:
    """With the whole budget, since these people are in no other sum. None if there seem to be none."""
    scores, deviation = _scores(sums, trained, n_sites, 1, {"held_out": True}, dependence=1)
    return scores if scores.people > 4 * deviation else None


def _scores(
    sums: NoisySums,
    trained: NoisyModel,
    n_sites: int,
    share: float,
    fields: dict[str, Any],
    dependence: float,
) -> tuple[NoisyScores, float]:
    """With the deviation of the noise in their number of people."""
    fields = trained.decision | fields
    target, rest = trained.target, share * (1 - _FOR_AUC)
    if target:
        sums.window = target.within(target.reach)
    counts, deviation = sums.ask(Query.ERRORS if target else Query.CALLS, rest, **fields)
    people = max(0, round(counts.sum()))
    blocks = min(1 + people // (n_sites * _BLOCK), MOST_BLOCKS)
    ranks = sums.ask(Query.RANKS, share * _FOR_AUC, blocks=blocks, **fields)
    reach = target.reach if target else None
    found = scores_from(Noisy(counts, deviation), ranks, n_sites * blocks, reach, dependence)
    return found, deviation * len(counts) ** 0.5


def scores_from(
    calls: Noisy, ranks: Noisy, blocks: int, reach: float | None, dependence: float
) -> NoisyScores:
    """For a number, `calls` are the errors, in units of the target's `reach`."""
    (counts, deviation), scales = calls, RANK_SCALES * (OF_A_NUMBER if reach else 1)
    people = max(0, round(counts.sum()))
    ordered = auc(ranks.values / scales, ranks.deviation / scales, blocks, dependence)
    if reach:
        error = astuple(proportion(counts[0], counts[1], deviation, dependence))
        return NoisyScores(people, ordered, mean_error=NoisyScore(*(x and x * reach for x in error)))
    true_controls, false_cases, false_controls, true_cases = counts
    sensitivity = proportion(true_cases, false_controls, deviation, dependence)
    specificity = proportion(true_controls, false_cases, deviation, dependence)
    return NoisyScores(people, ordered, sensitivity, specificity)


def auc(totals: np.ndarray, deviations: np.ndarray, blocks: int, dependence: float = 1) -> NoisyScore:
    """The sample's variance is that of the Mann–Whitney statistic under chance, and is less elsewhere."""
    (balance, pairs), lead = totals, 2 * _CANDIDATES - 1
    of_sample = dependence * (max(pairs, 0) + blocks / 4) / 3
    variance = of_sample + deviations[0] ** 2 + (lead * deviations[1]) ** 2
    return _inverted(balance - lead * pairs, variance, pairs > deviations[1])


def proportion(right: float, wrong: float, deviation: float, dependence: float = 1) -> NoisyScore:
    shares, people = _CANDIDATES, right + wrong
    of_sample = dependence * max(people, 0) * shares * (1 - shares)
    variance = of_sample + deviation**2 * (shares**2 + (1 - shares) ** 2)
    return _inverted(right - shares * people, variance, people > deviation * np.sqrt(2))


def _inverted(misfit: np.ndarray, variance: np.ndarray, is_known: bool) -> NoisyScore:
    """Fieller's interval for a ratio: every candidate that a test at 5% would keep."""
    if not is_known:
        return NoisyScore(None, 0.0, 1.0)
    distances = np.abs(misfit) / np.sqrt(variance)
    # Noise can put the ratio outside 0 to 1, and the test is then made against the nearest end.
    kept = _CANDIDATES[distances <= np.hypot(Z, distances.min())]
    best = _CANDIDATES[np.abs(misfit).argmin()]
    return NoisyScore(*(round(float(x), 3) for x in (best, kept[0], kept[-1])))

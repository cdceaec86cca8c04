"""Scores from two noisy sums. Their intervals allow for the sample and for the noise."""

from dataclasses import astuple, dataclass
from typing import Any, NamedTuple

import numpy as np

from federated.analyses.private.statistics import MOST_BLOCKS, OF_A_NUMBER, RANK_SCALES
from federated.analyses.private.training import FOR_SCORES, Noisy, NoisyModel, NoisySums, Target
from federated.protocol.private_pb2 import NoisySumRequest as Query
from federated.validation.intervals import Z

_FOR_AUC = 0.8  # of what is spent on scores
_CANDIDATES = np.linspace(0, 1, 1001)
DEPENDENCE = 2  # see `less_own_parts`
_BLOCK = 100  # people, of whom every case is compared with every control
_PAIRS_DOUBT = 0.2  # how far the pairs may be from what the counts suggest, as a share of that
_WIDEST = 10 / 3  # deviations of the prior: a wider interval says little that was not known before


class Prior(NamedTuple):
    """What a score is likely to be, before any sum."""

    mean: float
    deviation: float


_CHANCE = Prior(0.5, 0.15)
_GUESSING = Prior(1 / Target(0, 1).reach, 0.1)  # the mean error, in units of the target's reach


@dataclass(frozen=True)
class NoisyScore:
    value: float | None  # None if the noise hides it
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
    # Each pair is divided by the number of people.
    pairs = people / 2 if reach else counts.reshape(2, 2).sum(axis=1).clip(0).prod() / max(people, 1)
    ordered = auc(ranks.values / scales, ranks.deviation / scales, blocks, dependence, pairs)
    if reach:
        error = astuple(proportion(counts[0], counts[1], deviation, dependence, _GUESSING))
        return NoisyScores(people, ordered, mean_error=NoisyScore(*(x and x * reach for x in error)))
    true_controls, false_cases, false_controls, true_cases = counts
    sensitivity = proportion(true_cases, false_controls, deviation, dependence)
    specificity = proportion(true_controls, false_cases, deviation, dependence)
    return NoisyScores(people, ordered, sensitivity, specificity)


def auc(
    totals: np.ndarray,
    deviations: np.ndarray,
    blocks: int,
    dependence: float = 1,
    most_pairs: float | None = None,
) -> NoisyScore:
    """The sample's variance is that of the Mann–Whitney statistic under chance, and is less elsewhere.

    `most_pairs` is what other sums give for the second total, if all sites have one balance of the classes.
    """
    (balance, pairs), lead = totals, 2 * _CANDIDATES - 1
    of_sample = dependence * (max(pairs, 0) + blocks / 4) / 3
    of_noise = deviations[0] ** 2 + (lead * deviations[1]) ** 2
    ends = _inverted(balance - lead * pairs, of_sample + of_noise, pairs > deviations[1])
    if most_pairs:  # a divisor that the noise has made too small would flatter the score
        pairs += (most_pairs - pairs) / (1 + (_PAIRS_DOUBT * most_pairs / deviations[1]) ** 2)
    return _shrunk(_CHANCE, balance / 2, pairs, deviations[0] / 2, ends, deviations[0] ** 2 > of_sample)


def proportion(
    right: float, wrong: float, deviation: float, dependence: float = 1, prior: Prior = _CHANCE
) -> NoisyScore:
    shares, people = _CANDIDATES, right + wrong
    of_sample = dependence * max(people, 0) * shares * (1 - shares)
    of_noise = deviation**2 * (shares**2 + (1 - shares) ** 2)
    ends = _inverted(right - shares * people, of_sample + of_noise, people > deviation * np.sqrt(2))
    noise = deviation * np.hypot(prior.mean, 1 - prior.mean)
    return _shrunk(prior, right - prior.mean * people, people, noise, ends, noise**2 > of_sample.max())


def _inverted(misfit: np.ndarray, variance: np.ndarray, is_known: bool) -> tuple[float, float] | None:
    """Fieller's interval for a ratio: every candidate that a test at 5% would keep."""
    if not is_known:
        return None
    distances = np.abs(misfit) / np.sqrt(variance)
    # Noise can put the ratio outside 0 to 1, and the test is then made against the nearest end.
    kept = _CANDIDATES[distances <= np.hypot(Z, distances.min())]
    return round(float(kept[0]), 3), round(float(kept[-1]), 3)


def _shrunk(
    prior: Prior,
    excess: float,
    divisor: float,
    noise: float,
    ends: tuple[float, float] | None,
    is_noisy: bool,
) -> NoisyScore:
    """The prior's mean plus `excess` ÷ `divisor`, less what the `noise` in `excess` is likely to have added.

    `is_noisy` says that the noise outweighs the sample's own variance.
    """
    low, high = ends or (0.0, 1.0)
    if not ends or (is_noisy and high - low > _WIDEST * prior.deviation):
        return NoisyScore(None, low, high)
    value = prior.mean + excess * divisor / (divisor**2 + (noise / prior.deviation) ** 2)
    return NoisyScore(round(float(np.clip(value, low, high)), 3), low, high)

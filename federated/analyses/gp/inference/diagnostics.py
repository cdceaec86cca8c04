"""Rank-normalised split R-hat and bulk effective sample size (Vehtari and others, 2021).

Each takes one quantity's draws, as chains × draws.
"""

import numpy as np
from scipy.special import ndtri

from federated.analyses.gp.inference.gaussian import Matrix


def r_hat(draws: Matrix) -> float:
    """Near 1 when the halves of all chains agree, in location and in spread."""
    halves = _halves(draws)
    both = (_variances(_normal_scores(values)) for values in (halves, np.abs(halves - np.median(halves))))
    return float(np.sqrt(max(total / within for within, total in both)))


def effective_size(draws: Matrix) -> float:
    """How many independent draws would locate the distribution as well."""
    scores = _normal_scores(_halves(draws))
    length, (within, total) = scores.shape[1], _variances(scores)
    power = np.abs(np.fft.rfft(scores - scores.mean(axis=1, keepdims=True), 2 * length)) ** 2
    correlations = 1 - (within - np.fft.irfft(power.mean(axis=0))[:length] / length) / total
    correlations[0] = 1
    # Geyer's rule: the true sums of neighbouring lags are positive and falling, and the rest is noise.
    sums = np.minimum.accumulate(correlations[: length // 2 * 2].reshape(-1, 2).sum(axis=1))
    return float(scores.size / max(2 * sums[sums > 0].sum() - 1, 1 / np.log10(scores.size)))


def _halves(draws: Matrix) -> Matrix:
    half = draws.shape[1] // 2
    return np.concatenate([draws[:, :half], draws[:, -half:]])


def _normal_scores(values: Matrix) -> Matrix:
    ranked = np.sort(values, axis=None)
    ranks = (np.searchsorted(ranked, values) + np.searchsorted(ranked, values, side="right") + 1) / 2
    return ndtri((ranks - 3 / 8) / (values.size + 1 / 4))


def _variances(scores: Matrix) -> tuple[float, float]:
    """Within chains, and in all."""
    within = scores.var(axis=1, ddof=1).mean()
    return within, scores.var(axis=1).mean() + scores.mean(axis=1).var(ddof=1)

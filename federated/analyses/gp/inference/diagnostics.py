"""What a sampler's chains say about their own reliability.

The figures are rank-normalised split R-hat and the bulk effective sample size (Vehtari and others, 2021).
Each takes one quantity's draws, as chains × draws.
"""

import numpy as np
from scipy.special import ndtri

from federated.analyses.gp.inference.chains import Chains
from federated.analyses.gp.inference.gaussian import Matrix, Vector
from federated.analyses.gp.inference.prior import Prior

MOST_R_HAT = 1.05
SITTING = 0.25  # of one chain's draws on a bound; a posterior that is flat between the bounds has 0.05

Diagnostics = dict[str, dict[str, float]]


def summarise(chains: Chains, prior: Prior, names: list[str]) -> tuple[Diagnostics, dict[str, str]]:
    """Figures for each sampled hyperparameter and for the worst latent value; and the bounds sat on."""
    sampled = np.array(names)[prior.free].tolist()
    shares = {side: on.mean(axis=1).max(axis=0) for side, on in prior.on_bounds(chains.logs).items()}
    low, median, high = np.exp(np.quantile(np.concatenate(chains.logs), [0.05, 0.5, 0.95], axis=0))
    r_hats, sizes = diagnose(chains.logs)
    columns = {
        "low": low,
        "median": median,
        "high": high,
        "r_hat": r_hats,
        "effective_size": sizes,
        "on_bound": np.maximum(*shares.values()),
    }
    figures = {name: {key: float(row[i]) for key, row in columns.items()} for i, name in enumerate(sampled)}
    r_hats, sizes = diagnose(chains.latent)
    figures["latent"] = {"r_hat": float(r_hats.max()), "effective_size": float(sizes.min())}
    return figures, {sampled[i]: side for side, row in shares.items() for i in np.flatnonzero(row > SITTING)}


def chain_problems(diagnostics: Diagnostics, on_bounds: dict[str, str]) -> list[str]:
    found = [
        f"A chain sits on the {side} bound of {name}, for {diagnostics[name]['on_bound']:.0%} of its draws. "
        "The bound, not the data, sets that value, so do not interpret it."
        for name, side in on_bounds.items()
    ]
    worst = max(diagnostics, key=lambda name: diagnostics[name]["r_hat"])
    if (highest := diagnostics[worst]["r_hat"]) > MOST_R_HAT:
        found.append(
            f"The chains have not mixed: R-hat is {highest:.2f} for {worst}, over {MOST_R_HAT}. Raise draws."
        )
    return found


def diagnose(values: np.ndarray) -> tuple[Vector, Vector]:
    """Both figures for each quantity of `Chains.logs`, or of `Chains.latent`."""
    each = np.moveaxis(values, 2, 0)
    return np.array([r_hat(draws) for draws in each]), np.array([effective_size(draws) for draws in each])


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

"""The paper's inference: from a Laplace start, sample the latent values and the hyperparameters in turn."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from federated.analyses.gp.inference import laplace
from federated.analyses.gp.inference.covariance import jittered_covariance
from federated.analyses.gp.inference.diagnostics import effective_size, r_hat
from federated.analyses.gp.inference.elliptical import update_latent
from federated.analyses.gp.inference.gaussian import Vector
from federated.analyses.gp.inference.geometry import Pairs
from federated.analyses.gp.inference.prior import Prior
from federated.analyses.gp.inference.quantiles import move_at_fixed_quantiles
from federated.analyses.gp.inference.surrogate import move_with_surrogate_data

THINNING = 10
_SCATTER = 2.0  # of the later chains' starts, in logarithms; R-hat says little of chains that start together


@dataclass(frozen=True)
class Chains:
    """The draws after the first tenth, as chains × draws × values."""

    logs: np.ndarray
    latent: np.ndarray

    def thinned(self) -> tuple[np.ndarray, np.ndarray]:
        """Of 1,000 draws, numbers 100, 110, … 1,000; the chains one after another."""
        return np.concatenate(self.logs[:, ::THINNING]), np.concatenate(self.latent[:, ::THINNING])

    def diagnose(self, values: np.ndarray) -> tuple[Vector, Vector]:
        """R-hat and the effective sample size of each of `logs`, or of `latent`."""
        each = np.moveaxis(values, 2, 0)
        return np.array([r_hat(draws) for draws in each]), np.array([effective_size(draws) for draws in each])


def sample(
    pairs: Pairs,
    labels: Vector,
    prior: Prior,
    start: Vector,
    *,
    chains: int,
    draws: int,
    seed: int,
    tick: Callable[[], None],
) -> Chains:
    """`start` is in logarithms. `tick` is called first, and after each draw."""
    tick()
    kept_logs, kept_latent = np.empty((chains, draws, len(start))), np.empty((chains, draws, len(labels)))
    for chain, rng in enumerate(np.random.default_rng(seed).spawn(chains)):
        logs = np.clip(start + bool(chain) * rng.normal(0, _SCATTER, len(start)), prior.low, prior.high)
        matrix = jittered_covariance(pairs, prior.hyperparameters(logs))
        latent = matrix @ laplace.approximate(matrix, labels).weights
        for draw in range(draws):
            latent = update_latent(latent, matrix, labels, rng)
            if len(logs):
                for move in (move_with_surrogate_data, move_at_fixed_quantiles):
                    logs, latent = move(logs, latent, pairs, labels, prior, rng)
                matrix = jittered_covariance(pairs, prior.hyperparameters(logs))
            kept_logs[chain, draw], kept_latent[chain, draw] = logs, latent
            tick()
    first = draws // 10 - 1
    return Chains(kept_logs[:, first:], kept_latent[:, first:])

"""The paper's inference: from a Laplace start, sample the latent values and the hyperparameters in turn."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from federated.analyses.gp.inference import laplace
from federated.analyses.gp.inference.covariance import jittered_covariance
from federated.analyses.gp.inference.gaussian import Matrix, Vector
from federated.analyses.gp.inference.geometry import Pairs
from federated.analyses.gp.inference.prior import Prior
from federated.analyses.gp.inference.probit import log_cdf
from federated.analyses.gp.inference.slices import move_at_fixed_quantiles, move_with_surrogate_data
from federated.compiled import kernel

THINNING = 10
_JOINT_STEPS = 20
_SWEEPS = 4
_SCATTER = 2.0  # of the later chains' starts, in logarithms; R-hat says little of chains that start together


@dataclass(frozen=True)
class Chains:
    """The draws after the first tenth, as chains × draws × values."""

    logs: np.ndarray
    latent: np.ndarray

    def thinned(self) -> tuple[np.ndarray, np.ndarray]:
        """Of 1,000 draws, numbers 100, 110, … 1,000; the chains one after another."""
        return np.concatenate(self.logs[:, ::THINNING]), np.concatenate(self.latent[:, ::THINNING])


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


def update_latent(latent: Vector, prior: Matrix, labels: Vector, rng: np.random.Generator) -> Vector:
    """Elliptical slice sampling (Murray, Adams and MacKay, 2010) of all values, then of each given the rest.

    Every label confines a joint step, so with many features, which leave the values nearly independent,
    single steps go much further. With few features it is the other way round.
    """
    latent = latent.copy()
    factor = lapack.dpotrf(prior.T, lower=True)[0]
    joint_steps(latent, rng.standard_normal((_JOINT_STEPS, len(latent))) @ factor.T, labels, rng)
    upper = lapack.dpotri(factor, lower=True)[0].T
    single_steps(latent, upper + np.triu(upper, 1).T, labels, _SWEEPS, rng)
    return latent


@kernel
def joint_steps(latent: Vector, prior_draws: Matrix, labels: Vector, rng: np.random.Generator) -> None:
    for i in range(len(prior_draws)):
        _step(latent, 0.0, prior_draws[i], labels, rng)


@kernel
def single_steps(
    latent: Vector, inverse: Matrix, labels: Vector, sweeps: int, rng: np.random.Generator
) -> None:
    """`inverse` is the prior's precision matrix."""
    draw = np.empty(1)
    for _ in range(sweeps):
        for i in range(len(latent)):
            product = 0.0
            for j in range(len(latent)):
                product += inverse[i, j] * latent[j]
            draw[0] = rng.standard_normal() / math.sqrt(inverse[i, i])
            _step(latent[i : i + 1], latent[i] - product / inverse[i, i], draw, labels[i : i + 1], rng)


@kernel
def _step(latent: Vector, mean: float, draw: Vector, labels: Vector, rng: np.random.Generator) -> None:
    """Move along the ellipse around the prior's `mean` through `latent` and `mean + draw`."""
    level = math.log(1 - rng.random())
    for i in range(len(latent)):
        level += log_cdf(labels[i] * latent[i])
    angle = 2 * math.pi * rng.random()
    low, high = angle - 2 * math.pi, angle
    while high - low > 1e-12:  # rounding must not keep it from ending where it began
        cosine, sine, total = math.cos(angle), math.sin(angle), 0.0
        for i in range(len(latent)):
            total += log_cdf(labels[i] * (mean + (latent[i] - mean) * cosine + draw[i] * sine))
            if total < level:  # and it can only fall
                break
        if total >= level:
            for i in range(len(latent)):
                latent[i] = mean + (latent[i] - mean) * cosine + draw[i] * sine
            return
        low, high = (angle, high) if angle < 0 else (low, angle)
        angle = low + (high - low) * rng.random()

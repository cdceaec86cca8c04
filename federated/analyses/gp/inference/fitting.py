"""From one set of subjects to their posterior, by any of the three inferences."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from federated.analyses.gp.inference import ep, laplace
from federated.analyses.gp.inference.chains import Chains, sample
from federated.analyses.gp.inference.covariance import JITTER, chain_rule, covariance, variances
from federated.analyses.gp.inference.gaussian import Approximation, Gaussian, Vector
from federated.analyses.gp.inference.geometry import Geometry, Pairs
from federated.analyses.gp.inference.model import GpModel, check_subjects
from federated.analyses.gp.inference.posterior import Posterior
from federated.analyses.gp.inference.prior import Optimum, Prior, optimise
from federated.errors import InputError

MAX_CHAINS = 16
MAX_DRAWS = 20_000


@dataclass(frozen=True)
class Sampling:
    chains: int
    draws: int
    seed: int

    def __post_init__(self) -> None:
        for name, value, least, most in (
            ("chains", self.chains, 1, MAX_CHAINS),
            ("draws", self.draws, 20, MAX_DRAWS),
        ):
            if not isinstance(value, Integral) or not least <= value <= most:
                raise InputError(f"{name} must be a whole number from {least} to {most:,}; got {value!r}.")


@dataclass(frozen=True)
class GpFit:
    posterior: Posterior
    prior: Prior
    optimum: Optimum  # for a sampler, Laplace's, where it started
    chains: Chains | None
    hyperparameters: Vector  # for a sampler, the medians
    log_marginal_likelihood: float  # at those; for a sampler, EP's
    converged: bool


def fit(
    geometry: Geometry, labels: Vector, model: GpModel, sampling: Sampling, tick: Callable[[], None]
) -> GpFit:
    """`tick` is a sampler's."""
    check_subjects(len(labels), model.inference)
    pairs = geometry.pairs()
    medians = pairs.median_distances() if model.length_scale is None else np.ones(model.n_modalities)
    prior = model.prior(geometry.rows.shape[1], medians)
    if model.inference == "mcmc":
        optimum = optimise(Evidence(pairs, labels, "laplace"), prior)
        chains = sample(pairs, labels, prior, optimum.logs, **vars(sampling), tick=tick)
        values = prior.hyperparameters(np.median(np.concatenate(chains.logs), axis=0))
        at_medians = Evidence(pairs, labels, "ep").fit(values).log_marginal_likelihood
        return GpFit(
            _of_draws(geometry, pairs, prior, chains), prior, optimum, chains, values, at_medians, True
        )
    evidence = Evidence(pairs, labels, model.inference)
    optimum = optimise(evidence, prior)
    values = prior.hyperparameters(optimum.logs)
    found = evidence.fit(values)
    posterior, converged = Posterior.of(geometry, values, found), optimum.converged and found.converged
    return GpFit(posterior, prior, optimum, None, values, found.log_marginal_likelihood, converged)


def _of_draws(geometry: Geometry, pairs: Pairs, prior: Prior, chains: Chains) -> Posterior:
    """The jitter is what a draw of f is observed with."""
    logs, latent = chains.thinned()
    hyperparameters = np.array([prior.hyperparameters(draw) for draw in logs])
    precisions = np.array([1 / (JITTER * variances(pairs, values)) for values in hyperparameters])
    weights = [
        Gaussian(covariance(pairs, values), terms).solve(draw)
        for values, terms, draw in zip(hyperparameters, precisions, latent, strict=True)
    ]
    return Posterior(geometry, hyperparameters, precisions, np.array(weights))


APPROXIMATIONS = {"ep": ep, "laplace": laplace}


class Evidence:
    def __init__(self, pairs: Pairs, labels: Vector, inference: str) -> None:
        self._pairs, self._labels, self._method = pairs, labels, APPROXIMATIONS[inference]
        self._latest: Approximation | None = None

    def fit(self, hyperparameters: Vector) -> Approximation:
        """From scratch, so that the result does not depend on what was tried before."""
        return self._method.approximate(covariance(self._pairs, hyperparameters), self._labels)

    def __call__(self, hyperparameters: Vector) -> tuple[float, Vector]:
        """Its logarithm, and the gradient by the hyperparameters' logarithms. Starts from the last call."""
        prior = covariance(self._pairs, hyperparameters)
        self._latest = fit = self._method.approximate(prior, self._labels, self._latest)
        by_entry = self._method.sensitivity(fit, self._labels)
        return fit.log_marginal_likelihood, chain_rule(self._pairs, hyperparameters, by_entry)

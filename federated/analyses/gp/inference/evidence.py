"""One set of subjects' marginal likelihood, as a function of the hyperparameters."""

from federated.analyses.gp.inference import ep, laplace
from federated.analyses.gp.inference.covariance import chain_rule, covariance
from federated.analyses.gp.inference.gaussian import Approximation, Vector
from federated.analyses.gp.inference.geometry import Pairs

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

"""Meta-analysis of the sites' own estimates, by DerSimonian and Laird's method, from sums alone."""

from typing import NamedTuple, Self

import numpy as np

from federated.analyses.statistics.regression import EdgewiseFit, Floats

PLOTTED = 4  # features, for which a site gives its own estimates
FEWEST_DF = 5  # with fewer, a variance is so often near 0 that its site would outweigh all the others
_LEAST_SPREAD = 1e-4  # of a site's residuals, as a share of the variance at all sites


class Estimates(NamedTuple):
    """One site's, in units of each column's pooled deviation. One that it cannot make has no weight."""

    values: Floats
    weights: Floats

    @classmethod
    def of(cls, fit: EdgewiseFit) -> Self:
        usable = (fit.groups - fit.parameters >= FEWEST_DF) & (fit.variance * fit.information > _LEAST_SPREAD)
        return cls(np.where(usable, fit.estimate, 0), np.where(usable, 1 / fit.variance, 0))

    def fixed_sums(self) -> list[Floats]:
        values, weights = self
        return [weights, weights**2, weights * values, weights * values**2]

    def random_sums(self, tau2: np.ndarray, centre: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Both are near 1, so single precision will do."""
        weights = variance * self.weights / (1 + tau2 * self.weights)
        shifts = (self.values - centre) / np.sqrt(variance, dtype=np.float64)
        return np.array([weights, weights * shifts], dtype=np.float32)


class FixedEffect(NamedTuple):
    """Where fewer than two sites have an estimate, `q` is NaN."""

    q: Floats
    tau2: Floats
    centre: np.ndarray
    variance: np.ndarray  # about that of the random-effects estimate, times 1 to the number of sites

    @classmethod
    def of(cls, sites: np.ndarray, sums: list[Floats]) -> Self:
        weights, squared_weights, weighted, squares = sums
        several = sites > 1
        weights = np.where(several, weights, np.nan)
        q = np.maximum(squares - weighted**2 / weights, 0)
        tau2 = np.nan_to_num(np.maximum(q - (sites - 1), 0) / (weights - squared_weights / weights))
        centre, variance = np.where(several, weighted / weights, 0), np.where(several, 1 / weights + tau2, 1)
        return cls(q, tau2, centre.astype(np.float32), variance.astype(np.float32))

    def random_effects(self, sums: np.ndarray) -> tuple[Floats, Floats]:
        """The estimate and its standard error."""
        weights = np.where(np.isnan(self.q), np.nan, sums[0].astype(float))
        variance = self.variance.astype(float)
        return self.centre + np.sqrt(variance) * sums[1] / weights, np.sqrt(variance / weights)

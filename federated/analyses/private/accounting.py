"""How much noise a guarantee needs, and what guarantee several studies leave.

A sum of vectors no longer than 1, with Gaussian noise of deviation 1/μ, is μ-GDP (Gaussian differential
privacy). The μ² of several sums add up, so μ² is the budget that is shared out.
"""

import math
from dataclasses import dataclass
from functools import cache
from numbers import Real

from federated.errors import InputError

UNIT = 1 << 20  # the integer that stands for 1
WHOLE = 10_000  # shares of a budget
EPSILONS, DELTAS = (0.01, 1e6), (1e-30, 0.1)
_MARGIN = 1e-6  # of μ, for the rounding of floats and the factor of 1 ± 10⁻²⁰ in the proof
_DISCRETISING = 4  # the variance that turns a continuous Gaussian into a discrete one


def log_delta(epsilon: float, mu: float) -> float:
    """The logarithm of the least δ at which μ-GDP gives (ε, δ)."""
    from scipy.special import log_ndtr

    first, second = log_ndtr(mu / 2 - epsilon / mu), epsilon + log_ndtr(-mu / 2 - epsilon / mu)
    return float(first) + math.log(-math.expm1(second - first)) if second < first else -math.inf


@cache
def mu_for(epsilon: float, delta: float) -> float:
    from scipy.optimize import bisect

    return float(bisect(lambda mu: log_delta(epsilon, mu) - math.log(delta), 1e-4, 1e4, xtol=1e-15))


def epsilon_for(mu: float, delta: float) -> float:
    from scipy.optimize import bisect

    if not mu or log_delta(0, mu) <= math.log(delta):
        return 0.0
    return float(bisect(lambda epsilon: log_delta(epsilon, mu) - math.log(delta), 0, mu * (mu + 20)))


def honest_sites(masked_sites: int) -> int:
    """How many sites' noise must be enough, among those whose terms are seen only as one sum."""
    return max(1, masked_sites - max(1, masked_sites // 4))


@dataclass(frozen=True)
class Budget:
    epsilon: float = 2.0
    delta: float = 1e-5

    def __post_init__(self) -> None:
        for name, (least, most) in (("epsilon", EPSILONS), ("delta", DELTAS)):
            value = getattr(self, name)
            if isinstance(value, bool) or not isinstance(value, Real) or not least <= float(value) <= most:
                raise InputError(f"{name} must be a number from {least:g} to {most:g}; got {value!r}.")

    @property
    def mu(self) -> float:
        return mu_for(self.epsilon, self.delta) * (1 - _MARGIN)

    def site_deviation(self, share: int, masked_sites: int) -> float:
        """Of the noise that one site adds to each integer of a sum."""
        needed = (UNIT / self.mu) ** 2 * WHOLE / share + _DISCRETISING
        return math.sqrt(needed / honest_sites(masked_sites))

    def total_deviation(self, share: int, sites: int, masked_sites: int) -> float:
        """Of the noise in a total, where one person adds at most 1."""
        return self.site_deviation(share, masked_sites) * math.sqrt(sites) / UNIT

    def epsilon_among(self, remaining: int, masked_sites: int) -> float:
        """What is left of the guarantee if only that many sites keep their noise to themselves."""
        weakening = max(1.0, honest_sites(masked_sites) / remaining)
        variance = (UNIT / self.mu) ** 2 / weakening - _DISCRETISING * (1 - 1 / weakening)
        return epsilon_for(UNIT / math.sqrt(variance), self.delta)

"""How the sites' weights are tied together: what each site adds to a sum, and what comes back.

The cross-site step takes each site's *force* f = t/τ, where t is Algorithm 1's w + u2 and τ = 1/ρ. Unlike t,
a force has about the same size on every edge that matters, so it loses nothing as a fixed-point number.

A separate model needs no entry: it is a multitask model of one site, at every site.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from federated.analyses.linear.objective import pull
from federated.analyses.linear.objective.duality import lower_bound

Totals = list[np.ndarray]  # of the sites' `summands`


@dataclass(frozen=True)
class Multitask:
    """An edge's weights w across the sites cost lam·‖w‖ + ridge·‖w‖²/2 + mu·‖w − w̄‖²/2."""

    n_sites: int
    lam: float
    ridge: float = 0.0
    mu: float = 0.0

    one_model: ClassVar = False  # all sites hold copies of the same weights and intercept
    averaged: ClassVar = False  # the objective is a mean over all subjects and sites, not a sum over sites
    n_summands: ClassVar = 1  # and as many rows in the answer

    @classmethod
    def of(cls, n_sites: int, lam: float, ridge: float = 0.0, mu: float = 0.0) -> "Multitask":
        """From the strengths as the objective states them."""
        return cls(n_sites, lam, ridge, mu)

    @property
    def copies(self) -> int:
        """How many sites hold each weight."""
        return self.n_sites if self.one_model else 1

    def summands(self, values: np.ndarray) -> list[np.ndarray]:
        return [np.square(values)]

    def size(self, totals: Totals) -> np.ndarray:
        """The norm that is held against lam."""
        return np.sqrt(totals[0])

    def step(self, totals: Totals, steps: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """The answer to the sites' forces, and the sizes of the weights that it gives (vsoft, line 10)."""
        force = self.size(totals)
        sizes = steps * np.maximum(force - self.lam, 0) / (self.copies + self.ridge * steps)
        return (sizes / np.maximum(force, 1e-30))[None], sizes

    def weights(self, force: np.ndarray, answer: np.ndarray) -> np.ndarray:
        """A site's v2."""
        return force * answer[0]

    def centre(self, answer: np.ndarray) -> np.ndarray | None:
        """What the weights are pulled towards."""
        return None

    def bound(self, mass: float, conjugate: float, residuals: Totals, enough: float) -> float:
        """See `duality`. A bound as high as `enough` need not be improved."""
        return lower_bound(mass, conjugate, self.size(residuals), self.lam, self.ridge)


class Pooled(Multitask):
    one_model = averaged = True

    def summands(self, values: np.ndarray) -> list[np.ndarray]:
        return [values]

    def size(self, totals: Totals) -> np.ndarray:
        return np.abs(totals[0])

    def step(self, totals: Totals, steps: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        _, sizes = super().step(totals, steps)
        return np.copysign(sizes, totals[0])[None], sizes

    def weights(self, force: np.ndarray, answer: np.ndarray) -> np.ndarray:
        return answer[0].copy()


class Shared(Multitask):
    """The answer has two rows: w̄ per unit of the mean force, and w̄."""

    averaged = True
    n_summands = 2

    @classmethod
    def of(cls, n_sites: int, lam: float, ridge: float = 0.0, mu: float = 0.0) -> "Shared":
        return cls(n_sites, lam / n_sites**0.5, ridge / n_sites, mu / n_sites)

    def summands(self, values: np.ndarray) -> list[np.ndarray]:
        return [np.square(values), values]

    def step(self, totals: Totals, steps: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        squares, sums = totals
        stiffness = np.broadcast_to(self.ridge + 1 / steps, sums.shape).astype(np.float64)
        gains, sizes = pull.shrink(*pull.split(squares, sums, self.n_sites), self.lam, stiffness, self.mu)
        return np.array([gains, gains * sums / self.n_sites], sums.dtype), sizes.astype(sums.dtype)

    def weights(self, force: np.ndarray, answer: np.ndarray) -> np.ndarray:
        return pull.own_weights(force, answer[0], answer[1], self.mu)

    def centre(self, answer: np.ndarray) -> np.ndarray | None:
        return answer[1] if self.mu else None

    def bound(self, mass: float, conjugate: float, residuals: Totals, enough: float) -> float:
        plain = super().bound(mass, conjugate, residuals, enough)  # a pull cannot lower the optimum
        if not self.mu or plain >= enough:
            return plain
        along, across = pull.split(residuals[0], residuals[1], self.n_sites)
        return max(
            plain, pull.lower_bound(mass, conjugate, along, across, self.lam, self.ridge, self.mu, enough)
        )


Coupling = Multitask
CROSS_SITE: dict[str, type[Coupling]] = {"multitask": Multitask, "pooled": Pooled, "shared": Shared}

"""How the sites' weights are tied together. Each class has all that the package knows about one coupling.

An instance takes the cross-site step (Algorithm 1, line 10). Its input is each site's *dual target* ρt, with
t = w + u2. Unlike t, that has about the same size on every edge that matters, so it loses nothing as a
fixed-point number.
"""

import math
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from federated.analyses.linear.objective import pull
from federated.analyses.linear.objective.duality import lower_bound
from federated.analyses.linear.objective.penalties import Penalty

Totals = list[np.ndarray]  # of the sites' `summands`
PAPER_GRID = tuple(2.0**power for power in range(-13, -2))
_USUAL_SPREAD = 0.2  # of a correlation between subjects


@dataclass(frozen=True)
class Coupling:
    """An edge's weights w across the sites cost lam·‖w‖ + ridge·‖w‖²/2 + mu·‖w − w̄‖²/2."""

    n_sites: int
    lam: float
    ridge: float = 0.0
    mu: float = 0.0

    name: ClassVar[str]
    label: ClassVar[str]  # in the paper's Table 1
    approval: ClassVar[str]  # what a site reads before it approves a study
    methods: ClassVar[str]  # for the report's methods paragraph
    hyperparameters: ClassVar[tuple[str, ...]] = ("lam", "gamma")
    in_paper: ClassVar = True
    has_mean: ClassVar = False  # the sites' mean weights are a model, which can predict at a new site
    plain_sums: ClassVar = False  # the solver adds up the sites' vectors, and not only their squares
    one_model: ClassVar = False  # all sites hold copies of the same weights and intercept
    alone: ClassVar = False  # each site solves by itself
    averaged: ClassVar = False  # the objective is a mean over all subjects and sites, not a sum over sites
    n_summands: ClassVar = 1  # and as many rows in the answer

    @staticmethod
    def grid(penalty: Penalty, recommended_loss: bool) -> dict[str, tuple[float, ...]]:
        """The values that are tried when none are given."""
        return {"lam": PAPER_GRID, "gamma": PAPER_GRID, "mu": (0.0,)}

    @staticmethod
    def grid_unit(spread: float, n_features: int, subjects: float) -> float:
        """The paper's grid is wide enough for any correlations, so they get it as printed."""
        power = round(math.log2(spread / _USUAL_SPREAD))
        return 2.0**power if abs(power) > 1 else 1.0

    @staticmethod
    def lam_unit(unit: float, n_features: int) -> float:
        return unit

    @classmethod
    def of(cls, n_sites: int, lam: float, ridge: float = 0.0, mu: float = 0.0) -> Self:
        """From the hyperparameters as the objective states them."""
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
        """The answer to the sites' dual targets, and the sizes of the weights that it gives (vsoft)."""
        norms = self.size(totals)
        sizes = steps * np.maximum(norms - self.lam, 0) / (self.copies + self.ridge * steps)
        return (sizes / np.maximum(norms, 1e-30))[None], sizes

    def weights(self, target: np.ndarray, answer: np.ndarray) -> np.ndarray:
        """A site's v2."""
        return target * answer[0]

    def centre(self, answer: np.ndarray) -> np.ndarray | None:
        """What the weights are pulled towards."""
        return None

    def bound(self, mass: float, conjugate: float, residuals: Totals, enough: float) -> float:
        """See `duality`. A bound as high as `enough` need not be improved."""
        return lower_bound(mass, conjugate, self.size(residuals), self.lam, self.ridge)


class Multitask(Coupling):
    name, label = "multitask", "ℓ1/ℓ2"
    approval = "Each site gets weights of its own, and all select the same features."
    methods = "Each site had its own weights, and an ℓ1/ℓ2 penalty made all select the same features."


class Separate(Coupling):
    """A multitask model of one site, at every site."""

    name, label = "separate", "ℓ1/ℓ1"
    approval = "Each site trains by itself, and only the scores are combined."
    methods = "Each site trained its own weights, under an ℓ1 penalty."
    alone = True


class Pooled(Coupling):
    name, label = "pooled", "ℓ1"
    approval = "All sites train one set of weights."
    methods = "All sites trained one set of weights, under an ℓ1 penalty."
    has_mean = plain_sums = one_model = averaged = True

    def summands(self, values: np.ndarray) -> list[np.ndarray]:
        return [values]

    def size(self, totals: Totals) -> np.ndarray:
        return np.abs(totals[0])

    def step(self, totals: Totals, steps: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        _, sizes = super().step(totals, steps)
        return np.copysign(sizes, totals[0])[None], sizes

    def weights(self, target: np.ndarray, answer: np.ndarray) -> np.ndarray:
        return answer[0].copy()


class Shared(Coupling):
    """The answer has two rows: w̄ per unit of the mean target, and w̄."""

    name = label = "shared"
    approval = "Each site gets weights of its own, which are pulled towards the sites' mean."
    methods = (
        "Each site had its own weights, under an ℓ1/ℓ2 penalty. A pull towards the sites' mean "
        "weights was added, which that paper does not have."
    )
    hyperparameters = ("lam", "gamma", "mu")
    in_paper = False
    has_mean = plain_sums = averaged = True
    n_summands = 2

    @staticmethod
    def grid(penalty: Penalty, recommended_loss: bool) -> dict[str, tuple[float, ...]]:
        # With a third hyperparameter the steps must be wide. They run from a sparse model to a dense one, and
        # from loosely tied sites to nearly one model. A larger gamma would keep the AUC, but shrink the
        # decisions until each site called everybody its larger class.
        gamma = (-6, -4, -2) if not penalty.spatial else (-8, -5, -2) if penalty.smooth else (-16, -13, -10)
        powers = {"lam": (-9, -5, -2), "gamma": gamma, "mu": (-1, 2, 5)}
        if recommended_loss:
            # This intercept stays midway between the classes however far the decisions shrink, so the grid
            # can go on to the stronger penalties that rank best when the signal is weak.
            gamma = (-5, -1, 2) if penalty.smooth else (-14, -11, -8)
            powers = {"lam": (-6, -1, 2), "gamma": gamma, "mu": (2, 6, 9)}
        return {name: tuple(2.0**power for power in values) for name, values in powers.items()}

    @staticmethod
    def grid_unit(spread: float, n_features: int, subjects: float) -> float:
        """The square of this is about the ridge at which margins begin to give way."""
        return 2.0 ** round(math.log2(spread * math.sqrt(n_features / subjects)))

    @staticmethod
    def lam_unit(unit: float, n_features: int) -> float:
        """lam acts on each feature alone, so it follows the noise in one feature's mean."""
        return unit / 2.0 ** round(math.log2(n_features) / 2)

    @classmethod
    def of(cls, n_sites: int, lam: float, ridge: float = 0.0, mu: float = 0.0) -> Self:
        return cls(n_sites, lam / n_sites**0.5, ridge / n_sites, mu / n_sites)

    def summands(self, values: np.ndarray) -> list[np.ndarray]:
        return [np.square(values), values]

    def step(self, totals: Totals, steps: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        squares, sums = totals
        curvature = np.broadcast_to(self.ridge + 1 / steps, sums.shape).astype(np.float64)
        gains, sizes = pull.shrink(*pull.split(squares, sums, self.n_sites), self.lam, curvature, self.mu)
        return np.array([gains, gains * sums / self.n_sites], sums.dtype), sizes.astype(sums.dtype)

    def weights(self, target: np.ndarray, answer: np.ndarray) -> np.ndarray:
        return pull.own_weights(target, answer[0], answer[1], self.mu)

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


COUPLINGS = {coupling.name: coupling for coupling in (Multitask, Separate, Pooled, Shared)}
IN_TABLE_ORDER = (Pooled, Separate, Multitask, Shared)  # that of the paper's Table 1
# For a message that tells how to get a model for new sites.
WITH_A_MEAN = " or ".join(f'"{name}"' for name, coupling in reversed(COUPLINGS.items()) if coupling.has_mean)

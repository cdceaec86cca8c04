"""What is fitted: the form of the objective, and one instance of it."""

import math
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from federated.analyses.linear.objective.couplings import COUPLINGS
from federated.analyses.linear.objective.losses import LOSSES, ClassWeight
from federated.analyses.linear.objective.neighbours import Neighbourhood
from federated.analyses.linear.objective.penalties import PENALTIES
from federated.errors import InputError, check_groups_within_sites

SOLVERS = ("auto", "paper")


@dataclass(frozen=True)
class Problem:
    """One fit. Each site decides for itself which of its subjects train in `split`."""

    key: int
    lam: float
    gamma: float
    split: int
    mu: float = 0.0  # the pull towards the sites' mean, under the shared coupling

    @property
    def regularisation(self) -> float:
        """Problems that are multiples of one another are so by the ratio of this."""
        return self.lam + self.gamma

    def multiples_of(self, earlier: "Problem") -> tuple[float, float]:
        """How many times greater than in an earlier problem of its path λ is, and how many γ and μ are."""
        if self.lam and self.gamma:
            return self.lam / earlier.lam, self.gamma / earlier.gamma
        return (self.regularisation / earlier.regularisation,) * 2


@dataclass(frozen=True)
class Model:
    """The objective, less its hyperparameters. Refuses settings that cannot be fitted."""

    n_features: int
    penalty: str
    coupling: str
    fit_intercept: bool = True
    solver: str = "auto"
    centres: NDArray[np.float64] | None = None
    loss: str = "hinge"
    class_weight: ClassWeight = None

    def __post_init__(self) -> None:
        choices: tuple[Collection[str], ...] = PENALTIES, COUPLINGS, SOLVERS, LOSSES
        for name, known in zip(("penalty", "coupling", "solver", "loss"), choices, strict=True):
            if getattr(self, name) not in tuple(known):
                raise InputError(f"Unknown {name} {getattr(self, name)!r}. Use one of: {', '.join(known)}.")
        if not isinstance(self.class_weight, tuple) and self.class_weight not in (None, "balanced"):
            raise InputError(f'Unknown class_weight {self.class_weight!r}. Use "balanced", or leave it out.')
        if self.class_weight and LOSSES[self.loss].two_sided:
            raise InputError(
                f"The {self.loss} loss predicts a number, which has no classes. Remove class_weight."
            )
        if self.solver == "paper":
            self._check_paper()
        if self.is_spatial:
            self._check_atlas()

    @property
    def is_spatial(self) -> bool:
        return PENALTIES[self.penalty].spatial

    @property
    def has_mean(self) -> bool:
        """Whether the sites' mean weights are a model, and so can predict at a site that did not train."""
        return COUPLINGS[self.coupling].has_mean

    @property
    def hyperparameters(self) -> tuple[str, ...]:
        return COUPLINGS[self.coupling].hyperparameters

    def check_hyperparameters(self, lam: float, gamma: float, mu: float = 0.0) -> None:
        if not (0 <= lam < np.inf and 0 <= gamma < np.inf):
            raise InputError(f"lam and gamma must be finite and not negative; got lam={lam}, gamma={gamma}.")
        if not 0 <= mu < np.inf:
            raise InputError(f"mu must be finite and not negative; got mu={mu}.")
        if mu and "mu" not in self.hyperparameters:
            raise InputError(f'mu={mu} has no meaning for a {self.coupling} model. Use coupling "shared".')
        if lam == 0 and (self.is_spatial or gamma == 0):
            raise InputError(
                f"With lam=0, {self.penalty} at gamma={gamma} leaves some weights unpenalised, so no fit "
                "can be certified. Use a small positive lam, such as 1e-4."
            )

    def check_groups(self, members: Iterable[tuple[Hashable, Hashable]]) -> None:
        if self.has_mean:
            harm = f"a {self.coupling} model would be tested on groups that it trained on"
            check_groups_within_sites(members, f"Each site draws its own folds, so {harm}")

    def _check_paper(self) -> None:
        for name, is_new in (
            ("coupling", not COUPLINGS[self.coupling].in_paper),
            ("loss", not LOSSES[self.loss].in_paper),
            ("class_weight", self.class_weight is not None),
        ):
            if is_new:
                raise InputError(f'The paper has no {name} {getattr(self, name)!r}. Use solver "auto".')

    def _check_atlas(self) -> None:
        if self.centres is None:
            raise InputError(
                f"The {self.penalty} penalty needs to know where the regions are. Give an atlas, "
                'or use penalty "elastic_net", which needs none.'
            )
        neighbourhood = Neighbourhood.from_centres(self.centres)
        regions = neighbourhood.n_regions
        if (edges := math.comb(regions, 2)) != self.n_features:
            raise InputError(
                f"The atlas has {regions} regions, which make {edges} edges, but the data have "
                f"{self.n_features} features. Give the atlas that the connectomes were made with."
            )
        if self.solver == "paper" and neighbourhood.points is None:
            raise InputError(
                f'Solver "paper" takes an FFT for {self.penalty}, which needs regions on a regular lattice, '
                'and this atlas is not one. Use solver "auto".'
            )

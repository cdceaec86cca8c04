"""Which models to try, how to choose between them, and how to test the choice."""

import itertools
from dataclasses import dataclass, field
from numbers import Integral, Real

from federated.errors import InputError
from federated.features.preparation import Preparation
from federated.outcomes import Outcome, TwoClasses
from federated.validation.layout import Layout

HYPERPARAMETERS = ("lam", "gamma", "mu")
SEARCH_TOL = 1e-2
MAX_POINTS = 2_500
MAX_FOLDS = 100
MAX_FITS = 250_000
MAX_REFITS = 1_000

Point = tuple[float, float, float]  # a value of each of HYPERPARAMETERS


@dataclass(frozen=True)
class Plan:
    """With no folds there is no search, only the one fit."""

    lam: tuple[float, ...]
    gamma: tuple[float, ...]
    mu: tuple[float, ...] = (0.0,)
    folds: int = 5
    criterion: str = "auc"
    nested: bool = False
    tol: float = 1e-3
    max_iter: int | None = None
    preparation: Preparation = field(default_factory=Preparation)
    permutations: int = 0
    refits: int = 0
    leave_site_out: bool = False
    relative: tuple[str, ...] = ()  # the hyperparameters that have yet to be scaled to the features
    is_ladder: bool = False  # each positive lam is tried only with the least gamma and the greatest mu
    outcome: Outcome = field(default_factory=TwoClasses)

    def __post_init__(self) -> None:
        if not 0 < (points := self._n_points) <= MAX_POINTS:
            raise InputError(f"The grid has {points:,} points. Give from 1 to {MAX_POINTS:,}.")
        if not isinstance(self.folds, Integral) or not (self.folds == 0 or 2 <= self.folds <= MAX_FOLDS):
            raise InputError(f"The number of folds must be from 2 to {MAX_FOLDS}; got {self.folds!r}.")
        if not self.folds and (points > 1 or self.nested):
            raise InputError(
                "With no folds nothing can be chosen. Give one lam and one gamma (and, if shared, one mu), "
                "or use folds."
            )
        for name, most in (("permutations", MAX_FITS), ("refits", MAX_REFITS)):
            if not isinstance(count := getattr(self, name), Integral) or not 0 <= int(count) <= most:
                raise InputError(f"{name} must be a whole number from 0 to {most:,}; got {count!r}.")
        if self.permutations and not self.folds:
            raise InputError("A permutation test repeats the cross-validation. Use folds.")
        if self.layout.n_fits > MAX_FITS:
            raise InputError(
                f"The search would take {self.layout.n_fits:,} fits, and the limit is {MAX_FITS:,}. "
                "Use fewer folds or permutations, or a smaller grid."
            )
        if self.criterion not in self.criteria:
            raise InputError(f"Unknown criterion {self.criterion!r}. Use one of: {', '.join(self.criteria)}.")
        if not isinstance(self.tol, Real) or not 0 < self.tol < 1:
            raise InputError(
                f"tol is a relative duality gap above 0 and below 1, such as 1e-3; got {self.tol!r}."
            )
        if self.max_iter is not None and (not isinstance(self.max_iter, Integral) or self.max_iter < 1):
            raise InputError(f"max_iter must be a whole number of rounds, at least 1; got {self.max_iter!r}.")

    @property
    def criteria(self) -> list[str]:
        return [score.criterion for score in self.outcome.scores]

    @property
    def points(self) -> list[Point]:
        if not self.is_ladder:
            return list(itertools.product(self.lam, self.gamma, self.mu))
        dense = itertools.product([0.0], filter(None, self.gamma), self.mu)
        return [*dense, *((lam, min(self.gamma), max(self.mu)) for lam in self.lam if lam)]

    @property
    def _n_points(self) -> int:
        """Without listing them, since there may be far too many."""
        pairs = len(self.gamma) * len(self.mu)
        return len(self.points) if self.is_ladder and 0 < pairs <= MAX_POINTS else len(self.lam) * pairs

    @property
    def layout(self) -> Layout:
        return Layout(self.folds, self._n_points, self.nested, self.permutations)

    @property
    def search_tol(self) -> float:
        return max(SEARCH_TOL, self.tol)

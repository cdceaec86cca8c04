"""Which models to try, and how to choose between them."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real

from federated.errors import InputError
from federated.maths.model import Model
from federated.protocol.counts import CRITERIA
from federated.protocol.layout import Layout

PAPER_GRID = tuple(2.0**power for power in range(-13, -2))
SEARCH_TOL = 1e-2
MAX_CELLS = 2_500
MAX_FOLDS = 100
MAX_FITS = 100_000

Progress = Callable[[str, int, int], None]  # a stage's name, the steps done and the steps in all


def no_progress(stage: str, done: int, total: int) -> None:
    pass


@dataclass(frozen=True)
class Plan:
    """With no folds there is no search, only the one fit."""

    lam: tuple[float, ...] = PAPER_GRID
    gamma: tuple[float, ...] = PAPER_GRID
    folds: int = 5
    criterion: str = "auc"
    nested: bool = False
    tol: float = 1e-3
    max_iter: int | None = None

    def __post_init__(self) -> None:
        if not 0 < (cells := len(self.lam) * len(self.gamma)) <= MAX_CELLS:
            raise InputError(f"lam and gamma make {cells:,} pairs. Give from 1 to {MAX_CELLS:,}.")
        if not isinstance(self.folds, Integral) or not (self.folds == 0 or 2 <= self.folds <= MAX_FOLDS):
            raise InputError(f"The number of folds must be from 2 to {MAX_FOLDS}; got {self.folds!r}.")
        if not self.folds and (cells > 1 or self.nested):
            raise InputError("With no folds nothing can be chosen. Give one lam and one gamma, or use folds.")
        if self.layout.n_fits > MAX_FITS:
            raise InputError(
                f"The search would take {self.layout.n_fits:,} fits, and the limit is {MAX_FITS:,}. "
                "Use fewer folds or a smaller grid."
            )
        if self.criterion not in CRITERIA:
            raise InputError(f"Unknown criterion {self.criterion!r}. Use one of: {', '.join(CRITERIA)}.")
        if not isinstance(self.tol, Real) or not 0 < self.tol < 1:
            raise InputError(
                f"tol is a relative duality gap above 0 and below 1, such as 1e-3; got {self.tol!r}."
            )
        if self.max_iter is not None and (not isinstance(self.max_iter, Integral) or self.max_iter < 1):
            raise InputError(f"max_iter must be a whole number of rounds, at least 1; got {self.max_iter!r}.")

    @property
    def cells(self) -> list[tuple[float, float]]:
        """Every (lam, gamma)."""
        return list(itertools.product(self.lam, self.gamma))

    @property
    def layout(self) -> Layout:
        return Layout(self.folds, len(self.lam) * len(self.gamma), self.nested)

    def check(self, model: Model) -> None:
        for lam, gamma in self.cells:
            model.check_strengths(lam, gamma)

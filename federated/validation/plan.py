"""Which models to try, how to choose between them, and how to test the choice."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any, Self

from federated.analyses.linear.grids import STRENGTHS, default_grid, factor
from federated.analyses.linear.objective.model import Model
from federated.errors import InputError
from federated.features.preparation import Preparation
from federated.protocol.counts import CRITERIA
from federated.validation.layout import Layout

SEARCH_TOL = 1e-2
MAX_CELLS = 2_500
MAX_FOLDS = 100
MAX_FITS = 250_000
MAX_REFITS = 1_000

Cell = tuple[float, float, float]  # lam, gamma and mu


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
    relative: tuple[str, ...] = ()  # the strengths that have yet to be scaled to the features

    @classmethod
    def for_model(cls, model: Model, strengths: Mapping[str, Sequence[float] | None], **others: Any) -> Self:
        """A strength that is None gets the default grid."""
        given = {
            name: tuple(dict.fromkeys(values)) for name, values in strengths.items() if values is not None
        }
        grid = default_grid(model)
        relative = tuple(name for name in STRENGTHS if name not in given and any(grid[name]))
        others.update(grid | given)
        plan = cls(**others, relative=relative)
        plan.check(model)
        return plan

    def __post_init__(self) -> None:
        if not 0 < (cells := len(self.lam) * len(self.gamma) * len(self.mu)) <= MAX_CELLS:
            raise InputError(f"The grid has {cells:,} cells. Give from 1 to {MAX_CELLS:,}.")
        if not isinstance(self.folds, Integral) or not (self.folds == 0 or 2 <= self.folds <= MAX_FOLDS):
            raise InputError(f"The number of folds must be from 2 to {MAX_FOLDS}; got {self.folds!r}.")
        if not self.folds and (cells > 1 or self.nested):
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
        if self.criterion not in CRITERIA:
            raise InputError(f"Unknown criterion {self.criterion!r}. Use one of: {', '.join(CRITERIA)}.")
        if not isinstance(self.tol, Real) or not 0 < self.tol < 1:
            raise InputError(
                f"tol is a relative duality gap above 0 and below 1, such as 1e-3; got {self.tol!r}."
            )
        if self.max_iter is not None and (not isinstance(self.max_iter, Integral) or self.max_iter < 1):
            raise InputError(f"max_iter must be a whole number of rounds, at least 1; got {self.max_iter!r}.")

    @property
    def cells(self) -> list[Cell]:
        return list(itertools.product(self.lam, self.gamma, self.mu))

    @property
    def layout(self) -> Layout:
        cells = len(self.lam) * len(self.gamma) * len(self.mu)
        return Layout(self.folds, cells, self.nested, self.permutations)

    @property
    def search_tol(self) -> float:
        return max(SEARCH_TOL, self.tol)

    def scaled(self, model: Model, unit: float, n_features: int) -> Self:
        """With the default grids multiplied out; see `grids.unit`."""
        grids: dict[str, Any] = {
            name: tuple(value * factor(model, name, unit, n_features) for value in getattr(self, name))
            for name in self.relative
        }
        return replace(self, relative=(), **grids)

    def check(self, model: Model) -> None:
        for cell in self.cells:
            model.check_strengths(*cell)
        if self.leave_site_out and not model.has_mean:
            raise InputError(
                f"A {model.coupling} model has no weights for a site that did not train, so none can be left "
                'out. Use coupling "shared" or "pooled".'
            )

"""A site's side of cross-validation: its folds, and what it keeps of each fit."""

import numpy as np
from numpy.typing import NDArray

from federated.errors import InputError
from federated.maths.scores import stability
from federated.protocol.layout import Layout
from federated.site.draws import generator, stratified_folds
from federated.site.scoring import Predictions


class Search:
    """Subjects are numbered among those who train; the held-out ones play no part."""

    def __init__(
        self,
        layout: Layout,
        is_case: NDArray[np.bool_],
        groups: NDArray[np.intp],
        n_features: int,
        secret: bytes,
    ) -> None:
        self.layout = layout
        self._n_features = n_features

        def level(rows: NDArray[np.bool_], purpose: str) -> Predictions:
            if len(np.unique(groups[rows])) < layout.folds:
                raise InputError(
                    f"It has too few training subjects (or groups of subjects) for {layout.folds} "
                    f"{'nested ' if layout.nested else ''}folds. Use fewer folds, or leave the site out."
                )
            folds = stratified_folds(is_case[rows], groups[rows], layout.folds, generator(secret, purpose))
            return Predictions(
                np.full((layout.cells, len(folds)), np.nan), is_case[rows], groups[rows], folds
            )

        self.outer = level(np.ones_like(is_case), "folds")
        self.inner = [
            level(self.outer.folds != fold, f"folds without {fold}")
            for fold in range(layout.folds if layout.nested else 0)
        ]
        # Non-zero weights per cell: a row for each fold's inner search, and last the outer search.
        self._nonzero = np.zeros((len(self.inner) + 1, layout.cells), dtype=np.int64)
        self._supports = np.zeros((layout.folds, layout.cells, (n_features + 7) // 8), dtype=np.uint8)
        self._awaited = set(layout.keys)

    def training_rows(self, split: int) -> NDArray[np.bool_]:
        fold, inner = self.layout.left_out(split)
        rows = self.outer.folds != fold
        if inner is not None:
            rows[np.flatnonzero(rows)] = self.inner[fold].folds != inner
        return rows

    def record(self, key: int, weights: NDArray[np.float64], decisions: NDArray[np.float64]) -> None:
        self._awaited.remove(key)
        fold, inner, cell = self.layout.place(key)
        support = weights != 0
        if inner is None:
            level, tested = self.outer, self.outer.folds == fold
            self._supports[fold, cell] = np.packbits(support)
        else:
            level, tested = self.inner[fold], self.inner[fold].folds == inner
            decisions = decisions[self.outer.folds != fold]
        level.decisions[cell, tested] = decisions[tested]
        self._nonzero[-1 if inner is None else fold, cell] += np.count_nonzero(support)

    def grid(self, outer_fold: int | None = None) -> tuple[Predictions, NDArray[np.int64]]:
        """Every cell's predictions and its count of non-zero weights."""
        if self._awaited:
            raise RuntimeError("Scores were asked for before every fit had finished.")
        if outer_fold is None:
            return self.outer, self._nonzero[-1]
        return self.inner[outer_fold], self._nonzero[outer_fold]

    def stability(self, cell_of_fold: NDArray[np.intp]) -> float:
        return stability(self._supports[np.arange(self.layout.folds), cell_of_fold], self._n_features)

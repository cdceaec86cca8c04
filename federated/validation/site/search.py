"""A site's side of cross-validation: its folds, and what it keeps of each fit."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from federated.errors import InputError
from federated.validation.calibration import N_MOMENTS, bulk, moments
from federated.validation.layout import Layout
from federated.validation.scores import stability
from federated.validation.site.draws import draw_folds, generator, shuffled
from federated.validation.site.scoring import Predictions


class Search:
    """Subjects are numbered among those who train; the held-out ones play no part."""

    def __init__(
        self,
        layout: Layout,
        is_case: NDArray[np.bool_],
        groups: NDArray[np.intp],
        n_features: int,
        secret: bytes,
        given: NDArray[np.intp] | None = None,
    ) -> None:
        """`given` is the groups before repeat scans were joined."""
        self.layout = layout
        self._n_features = n_features
        given = groups if given is None else given

        def level(rows: NDArray[np.bool_], purpose: str) -> Predictions:
            # If repeats leave fewer groups than folds, the site has nobody to test in some folds.
            if len(np.unique(given[rows])) < layout.folds or len(np.unique(groups[rows])) < 2:
                raise InputError(
                    f"It has too few training subjects (or groups of subjects) for {layout.folds} "
                    f"{'nested ' if layout.nested else ''}folds. Use fewer folds, or leave the site out."
                )
            folds = draw_folds(is_case[rows], groups[rows], layout.folds, secret, purpose)
            return Predictions(
                np.full((layout.cells, len(folds)), np.nan), is_case[rows], groups[rows], folds
            )

        self.outer = level(np.ones_like(is_case), "folds")
        self.inner = [
            level(self.outer.folds != fold, f"folds without {fold}")
            for fold in range(layout.folds if layout.nested else 0)
        ]
        self.shuffled = [
            replace(
                self.outer,
                decisions=self.outer.decisions.copy(),
                is_case=shuffled(
                    is_case, groups, self.outer.folds, generator(secret, f"permutation {number}")
                ),
            )
            for number in range(layout.permutations)
        ]
        self.moments = np.zeros((layout.cells, layout.folds, N_MOMENTS))
        self.thresholds = np.zeros((layout.cells, layout.folds))
        self._limits = np.zeros((layout.cells, layout.folds, 2))
        self._nonzero = np.zeros((layout.n_splits, layout.cells), dtype=np.int64)
        self._supports = np.zeros((layout.folds, layout.cells, (n_features + 7) // 8), dtype=np.uint8)
        self._awaited = set(layout.keys)

    def training_rows(self, split: int) -> NDArray[np.bool_]:
        fold, inner = self.layout.left_out(split)
        rows = self.outer.folds != fold
        if inner is not None:
            rows[np.flatnonzero(rows)] = self.inner[fold].folds != inner
        return rows

    def is_case(self, split: int) -> NDArray[np.bool_]:
        return self._level(split).is_case

    def record(self, key: int, support: NDArray[np.uint8], decisions: NDArray[np.float64]) -> None:
        """`support` is packed. A fit may come again, after some other site has lost it."""
        self._awaited.discard(key)
        split, (fold, inner, cell) = self.layout.split(key), self.layout.place(key)
        if inner is None:
            level, tested = self._level(split), self.outer.folds == fold
            if level is self.outer:
                self._supports[fold, cell] = support
                self._limits[cell, fold] = limits = bulk(decisions[~tested])
                self.moments[cell, fold] = moments(decisions.clip(*limits), ~tested, level.is_case)
        else:
            level, tested = self.inner[fold], self.inner[fold].folds == inner
            decisions = decisions[self.outer.folds != fold]
        level.decisions[cell, tested] = decisions[tested]
        self._nonzero[split - 1, cell] = np.bitwise_count(support).sum()

    def grid(self, outer_fold: int | None = None) -> tuple[Predictions, NDArray[np.int64]]:
        """Every cell's predictions and its count of non-zero weights."""
        nonzero = self._finished_counts()
        if outer_fold is None:
            decisions = self.outer.decisions - self.thresholds[:, self.outer.folds]
            return replace(self.outer, decisions=decisions), nonzero[0].sum(axis=0)
        return self.inner[outer_fold], nonzero[1 : 1 + self.layout.folds, outer_fold].sum(axis=0)

    def clipped(self, cell: int) -> NDArray[np.float64]:
        """A cell's out-of-fold decisions, as its `moments` count them."""
        return self.outer.decisions[cell].clip(*self._limits[cell, self.outer.folds].T)

    def permuted_grids(self) -> list[np.ndarray]:
        """Scores, their weights and counts of non-zero weights, with a row for each permutation."""
        nonzero = self._finished_counts()[-self.layout.permutations :].sum(axis=1)
        scores = zip(*(predictions.scores() for predictions in self.shuffled), strict=True)
        return [*(np.concatenate(part, axis=1) for part in scores), nonzero]

    def stability(self, cell_of_fold: NDArray[np.intp]) -> float:
        return stability(self._supports[np.arange(self.layout.folds), cell_of_fold], self._n_features)

    def _level(self, split: int) -> Predictions:
        number = self.layout.permutation(split)
        return self.outer if number is None else self.shuffled[number]

    def _finished_counts(self) -> NDArray[np.int64]:
        if self._awaited:
            raise RuntimeError("Scores were asked for before every fit had finished.")
        return self._nonzero.reshape(-1, self.layout.folds, self.layout.cells)

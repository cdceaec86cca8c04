"""A site's side of cross-validation: its folds, and what it keeps of each fit."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from federated.errors import InputError
from federated.outcomes.outcome import Outcome, Predictions
from federated.validation.calibration import Scales, bulk
from federated.validation.layout import Layout
from federated.validation.site.draws import draw_folds, generator, shuffled


class Search:
    """Subjects are numbered among those who train; the held-out ones play no part."""

    def __init__(
        self,
        layout: Layout,
        outcome: Outcome,
        targets: np.ndarray,
        groups: NDArray[np.intp],
        n_features: int,
        secret: bytes,
        given: NDArray[np.intp] | None = None,
    ) -> None:
        """`given` is the groups before repeat scans were joined."""
        self.layout, self._outcome = layout, outcome
        given = groups if given is None else given

        def level(rows: NDArray[np.bool_], purpose: str) -> Predictions:
            # If repeats leave fewer groups than folds, the site has nobody to test in some folds.
            if len(np.unique(given[rows])) < layout.folds or len(np.unique(groups[rows])) < 2:
                raise InputError(
                    f"It has too few training subjects (or groups of subjects) for {layout.folds} "
                    f"{'nested ' if layout.nested else ''}folds. Use fewer folds, or leave the site out."
                )
            folds = draw_folds(outcome.strata(targets[rows]), groups[rows], layout.folds, secret, purpose)
            return Predictions(
                np.full((layout.points, len(folds)), np.nan), targets[rows], groups[rows], folds
            )

        self.outer = level(np.ones(len(targets), dtype=bool), "folds")
        self.inner = [
            level(self.outer.folds != fold, f"folds without {fold}")
            for fold in range(layout.folds if layout.nested else 0)
        ]
        self.shuffled = [
            replace(
                self.outer,
                decisions=self.outer.decisions.copy(),
                targets=shuffled(
                    targets, groups, self.outer.folds, generator(secret, f"permutation {number}")
                ),
            )
            for number in range(layout.permutations)
        ]
        self.moments = np.zeros((layout.points, layout.folds, outcome.n_moments))
        self.thresholds = np.zeros((layout.points, layout.folds))
        self.scales: Scales | None = None  # behind the thresholds
        self.fitted = np.zeros((layout.points, layout.folds, len(targets)))  # for those who trained too
        self._limits = np.zeros((layout.points, layout.folds, 2))
        self._nonzero = np.zeros((layout.n_splits, layout.points), dtype=np.int64)
        self._supports = np.zeros((layout.folds, layout.points, (n_features + 7) // 8), dtype=np.uint8)
        self._awaited = set(layout.keys)

    def training_rows(self, split: int) -> NDArray[np.bool_]:
        fold, inner = self.layout.left_out(split)
        rows = self.outer.folds != fold
        if inner is not None:
            rows[np.flatnonzero(rows)] = self.inner[fold].folds != inner
        return rows

    def targets(self, split: int) -> np.ndarray:
        return self._level(split).targets

    def record(self, key: int, support: NDArray[np.uint8], decisions: NDArray[np.float64]) -> None:
        """`support` is packed. A fit may come again, after some other site has lost it."""
        self._awaited.discard(key)
        split, (fold, inner, point) = self.layout.split(key), self.layout.place(key)
        if inner is None:
            level, tested = self._level(split), self.outer.folds == fold
            if level is self.outer:
                self._supports[fold, point], self.fitted[point, fold] = support, decisions
                self._limits[point, fold] = limits = bulk(decisions[~tested])
                self.moments[point, fold] = self._outcome.moments(
                    decisions.clip(*limits), ~tested, level.targets
                )
        else:
            level, tested = self.inner[fold], self.inner[fold].folds == inner
            decisions = decisions[self.outer.folds != fold]
        level.decisions[point, tested] = decisions[tested]
        self._nonzero[split - 1, point] = np.bitwise_count(support).sum()

    def grid(self, outer_fold: int | None = None) -> tuple[Predictions, NDArray[np.int64]]:
        """Every grid point's predictions and its count of non-zero weights."""
        nonzero = self._finished_counts()
        if outer_fold is None:
            decisions = self.outer.decisions - self.thresholds[:, self.outer.folds]
            return replace(self.outer, decisions=decisions), nonzero[0].sum(axis=0)
        return self.inner[outer_fold], nonzero[1 : 1 + self.layout.folds, outer_fold].sum(axis=0)

    def clipped(self, point: int | NDArray[np.intp]) -> NDArray[np.float64]:
        """The out-of-fold decisions of a grid point, or of one for each subject, as `moments` has them."""
        decisions = self.outer.decisions[point, np.arange(len(self.outer.folds))]
        return decisions.clip(*self._limits[point, self.outer.folds].T)

    def permuted(self) -> tuple[list[Predictions], NDArray[np.int64]]:
        """The same as `grid`, for each permutation."""
        return self.shuffled, self._finished_counts()[-self.layout.permutations :].sum(axis=1)

    def separations(self, points: NDArray[np.intp]) -> NDArray[np.float64]:
        return self._outcome.separations(self.moments[points])

    def supports(self, point_of_fold: NDArray[np.intp]) -> NDArray[np.uint8]:
        return self._supports[np.arange(self.layout.folds), point_of_fold]

    def _level(self, split: int) -> Predictions:
        number = self.layout.permutation(split)
        return self.outer if number is None else self.shuffled[number]

    def _finished_counts(self) -> NDArray[np.int64]:
        if self._awaited:
            raise RuntimeError("Scores were asked for before every fit had finished.")
        return self._nonzero.reshape(-1, self.layout.folds, self.layout.points)

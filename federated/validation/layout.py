"""How the fits of a search are numbered, which the coordinator and the sites must agree on.

The splits are the folds; then, if nested, the folds within each; then the folds again for each permutation.
A negative key, and the split of that number, is a refit to half of the subjects.
"""

from dataclasses import dataclass
from typing import NamedTuple

FINAL = 0  # the key of the final model, and the split that holds every training subject


class Place(NamedTuple):
    """A fit trains without `fold`, and in a nested search also without `inner` of the rest."""

    fold: int
    inner: int | None
    point: int


@dataclass(frozen=True)
class Layout:
    folds: int
    points: int
    nested: bool = False
    permutations: int = 0

    @property
    def n_splits(self) -> int:
        return self.folds * (self._real_levels + self.permutations)

    @property
    def n_fits(self) -> int:
        return self.points * self.n_splits

    @property
    def keys(self) -> range:
        return range(1, self.n_fits + 1)

    def split(self, key: int) -> int:
        return (key - 1) // self.points + 1

    def permutation(self, split: int) -> int | None:
        """Which shuffle of the labels a split trains on; None for the real ones."""
        beyond = (split - 1) // self.folds - self._real_levels
        return beyond if beyond >= 0 else None

    def unshuffled(self, split: int) -> int:
        """The split that has the same subjects, with their real labels."""
        return split if self.permutation(split) is None else (split - 1) % self.folds + 1

    def left_out(self, split: int) -> tuple[int, int | None]:
        """The fold and the inner fold that a split does not train on."""
        level, fold = divmod(self.unshuffled(split) - 1, self.folds)
        return fold, level - 1 if level else None

    def place(self, key: int) -> Place:
        return Place(*self.left_out(self.split(key)), (key - 1) % self.points)

    @property
    def _real_levels(self) -> int:
        return 1 + self.folds * self.nested

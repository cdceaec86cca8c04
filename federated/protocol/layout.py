"""How the fits of a search are numbered, which the coordinator and the sites must agree on."""

from dataclasses import dataclass
from typing import NamedTuple

FINAL = 0  # the key of the final model, and the split that holds every training subject


class Place(NamedTuple):
    """A fit trains without `fold`, and in a nested search also without `inner` of the rest."""

    fold: int
    inner: int | None
    cell: int


@dataclass(frozen=True)
class Layout:
    folds: int
    cells: int
    nested: bool = False

    @property
    def n_fits(self) -> int:
        return self.cells * self.folds * (1 + self.folds * self.nested)

    @property
    def keys(self) -> range:
        return range(1, self.n_fits + 1)

    def split(self, key: int) -> int:
        return (key - 1) // self.cells + 1

    def left_out(self, split: int) -> tuple[int, int | None]:
        """The fold and the inner fold that a split does not train on."""
        level, fold = divmod(split - 1, self.folds)
        return fold, level - 1 if level else None

    def place(self, key: int) -> Place:
        return Place(*self.left_out(self.split(key)), (key - 1) % self.cells)

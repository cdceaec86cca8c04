"""The regions of one atlas."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Volume:
    values: NDArray[np.int32]  # 0 is the background
    affine: NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Atlas:
    """Item i of every field is the same region, in the order that features use."""

    centres: NDArray[np.float64]  # regions × 3, MNI millimetres
    names: tuple[str, ...] | None = None
    networks: tuple[str, ...] | None = None
    labels: tuple[int, ...] | None = None  # the numbers by which an image or a file's header knows them
    volume: Volume | None = None  # without one, a region is a sphere around its centre

    @property
    def n_regions(self) -> int:
        return len(self.centres)

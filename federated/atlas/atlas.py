"""The regions of one atlas."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Volume:
    values: NDArray[np.int32]  # 0 is the background
    affine: NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Grayordinates:
    """The labels of a CIFTI atlas, with 0 for none."""

    surfaces: dict[str, NDArray[np.int32]]  # for each vertex of each surface's mesh
    volume: Volume | None

    def arrays(self) -> list[NDArray[np.number]]:
        """All that decides which vertex or voxel is in which region."""
        meshes: list[NDArray[np.number]] = [self.surfaces[name] for name in sorted(self.surfaces)]
        return meshes + ([self.volume.values, self.volume.affine] if self.volume else [])


@dataclass(frozen=True, eq=False)
class Atlas:
    """Item i of every field is the same region, in the order that features use."""

    centres: NDArray[np.float64] | None  # regions × 3, MNI millimetres; a CIFTI atlas may have none
    names: tuple[str, ...] | None = None
    networks: tuple[str, ...] | None = None
    labels: tuple[int, ...] | None = None  # the numbers by which an image or a file's header knows them
    volume: Volume | None = None  # without one, a region is a sphere around its centre
    grayordinates: Grayordinates | None = None
    # A study of blocks has no regions of its own, but each block's atlas, by name.
    blocks: "dict[str, Atlas | None]" = field(default_factory=dict)

    @property
    def n_regions(self) -> int:
        return len(self.labels or ()) if self.centres is None else len(self.centres)

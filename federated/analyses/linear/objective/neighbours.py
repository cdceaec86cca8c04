"""Which regions are adjacent, and so which edges are neighbours."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from federated.errors import InputError

_LATTICE_SLACK = 0.01  # of a step: centres written with few decimals still lie on their lattice


@dataclass(frozen=True)
class Neighbourhood:
    """An atlas's regions in rank order (z, then y, then descending x), with their adjacency."""

    rank: NDArray[np.intp]  # of each region, as the atlas numbers them
    links: NDArray[np.intp]  # adjacent regions as (lower rank, higher rank), sorted
    points: NDArray[np.intp] | None  # lattice position (z, y, -x) by rank; None off a lattice

    @classmethod
    def from_centres(cls, centres: ArrayLike) -> "Neighbourhood":
        """Regions one lattice step apart are adjacent; off a lattice, those joined in the Gabriel graph."""
        xyz = np.asarray(centres, dtype=np.float64)
        if xyz.ndim != 2 or xyz.shape[1] != 3 or len(xyz) < 2 or not np.isfinite(xyz).all():
            raise InputError(
                f"An atlas needs finite x, y and z for at least two regions; got an array of shape "
                f"{xyz.shape}. Give one row of three coordinates per region."
            )
        position = xyz[:, ::-1] * [1, 1, -1]
        points = _lattice_points(position)
        keys = position if points is None else points
        order = np.lexsort(keys.T[::-1])
        repeated = np.flatnonzero((keys[order[1:]] == keys[order[:-1]]).all(axis=1))
        if repeated.size:
            first, second = sorted(order[repeated[0] : repeated[0] + 2] + 1)
            raise InputError(
                f"Regions {first} and {second} of the atlas have the same centre, so they cannot be "
                "ordered by position. Give each region its own centre."
            )
        if points is None:
            return cls(np.argsort(order), _gabriel_links(position[order]), None)
        return cls(np.argsort(order), _lattice_links(points[order]), points[order])

    @property
    def n_regions(self) -> int:
        return len(self.rank)

    @cached_property
    def edge_ranks(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The higher and the lower rank of each edge's regions, in `numpy.tril_indices` order."""
        a, b = (self.rank[index] for index in np.tril_indices(self.n_regions, -1))
        return np.maximum(a, b), np.minimum(a, b)


def _lattice_points(position: NDArray[np.float64]) -> NDArray[np.intp] | None:
    """Whole-number coordinates, if the centres fill a regular axis-parallel grid."""
    offset = position - position.min(axis=0)
    steps = np.ones(3)
    for axis, extent in enumerate(offset.max(axis=0)):
        gaps = np.diff(np.sort(offset[:, axis]))
        gaps = gaps[gaps > 1e-3 * extent]
        if gaps.size:
            steps[axis] = extent / np.rint(extent / gaps.min())
    points = np.rint(offset / steps).astype(np.intp)
    if np.abs(offset / steps - points).max() > _LATTICE_SLACK:
        return None
    # Any centres rounded to millimetres lie on a grid, but few of them are one step from another.
    linked = np.unique(_lattice_links(points))
    return points if 2 * len(linked) > len(points) else None


def _lattice_links(points: NDArray[np.intp]) -> NDArray[np.intp]:
    index = {(z, y, x): i for i, (z, y, x) in enumerate(points.tolist())}
    links = [
        (i, index[ahead])
        for (z, y, x), i in index.items()
        for ahead in ((z, y, x + 1), (z, y + 1, x), (z + 1, y, x))
        if ahead in index
    ]
    return np.array(links, dtype=np.intp).reshape(-1, 2)


def _gabriel_links(position: NDArray[np.float64]) -> NDArray[np.intp]:
    """Pairs with no third centre in or on the ball that has the pair as its diameter."""
    squared = np.asarray(sum((axis[:, None] - axis) ** 2 for axis in position.T))
    np.fill_diagonal(squared, np.inf)
    links: list[tuple[int, int]] = []
    for a, row in enumerate(squared):
        # The nearest few centres rule out nearly every pair, which keeps this quadratic.
        nearest = np.argsort(row)[:16]
        bound = row * (1 + 1e-9)
        (rest,) = np.nonzero((row[nearest, None] + squared[nearest]).min(axis=0) > bound)
        links += [(a, b) for b in rest.tolist() if b > a and (row + squared[b]).min() > bound[b]]
    return np.array(links, dtype=np.intp).reshape(-1, 2)

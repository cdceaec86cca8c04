"""Atlases that need no file, made from data that is installed with nilearn."""

from collections.abc import Callable
from functools import cache

import numpy as np

from federated.atlas.atlas import Atlas, Volume
from federated.atlas.images import labels_at

_SPACING = 18  # mm
_THROUGH = (9, 0, 0)  # a point of the paper's lattice, which has no node on the midline


@cache
def _grid() -> Atlas:
    """The points of the paper's lattice that lie in the MNI152 brain mask, ordered by z, y and -x."""
    from nilearn.datasets import load_mni152_brain_mask

    mask = load_mni152_brain_mask()
    steps = _SPACING * np.arange(-6.0, 7.0)
    z, y, x = np.meshgrid(steps, steps, -steps, indexing="ij")
    points = np.column_stack([x.ravel(), y.ravel(), z.ravel()]) + _THROUGH
    inside = labels_at(Volume(np.asarray(mask.dataobj, dtype=np.int32), mask.affine), points)
    return Atlas(points[inside != 0])


def _power() -> Atlas:
    from nilearn.datasets import fetch_coords_power_2011

    return Atlas(fetch_coords_power_2011().rois[["x", "y", "z"]].to_numpy(np.float64))


def _dosenbach() -> Atlas:
    from nilearn.datasets import fetch_coords_dosenbach_2010

    found = fetch_coords_dosenbach_2010(ordered_regions=False)
    centres = found.rois[["x", "y", "z"]].to_numpy(np.float64)
    return Atlas(centres, tuple(map(str, found.labels)), tuple(map(str, found.networks)))


def _seitzman() -> Atlas:
    from nilearn.datasets import fetch_coords_seitzman_2018

    found = fetch_coords_seitzman_2018(ordered_regions=False)
    return Atlas(found.rois[["x", "y", "z"]].to_numpy(np.float64), networks=tuple(map(str, found.networks)))


BUILT_IN: dict[str, Callable[[], Atlas]] = {
    "grid": _grid,
    "power": _power,
    "dosenbach": _dosenbach,
    "seitzman": _seitzman,
}

"""From what the user wrote after `atlas =` to an Atlas. The built-in ones are installed with nilearn."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from federated.atlas.archive import SUFFIX, read_archive
from federated.atlas.atlas import Atlas, Volume
from federated.atlas.centres import read_centres
from federated.atlas.images import is_cifti, is_image, labels_at, networks_at, read_label_image
from federated.errors import InputError
from federated.protocol.limits import MAX_REGIONS
from federated.text import did_you_mean

_SPACING = 18  # mm
_THROUGH = (9, 0, 0)  # a point of the paper's lattice, which has no node on the midline


def load_atlas(
    spec: str | Path | ArrayLike | Atlas, base: Path = Path(), *, networks: str | Path | None = None
) -> Atlas:
    """`spec` is a built-in name, a table of centres, a NIfTI or CIFTI label image, or a regions × 3 array.

    `networks` is a label image, such as Yeo's, that gives each region its network.
    Relative paths start at `base`.
    """
    if isinstance(spec, Atlas):
        atlas = spec
    elif isinstance(spec, str | Path):
        atlas = _named(spec, base)
    else:
        atlas = _from_array(spec)
    if not 2 <= atlas.n_regions <= MAX_REGIONS:
        raise InputError(
            f"The atlas has {atlas.n_regions} regions; from 2 to {MAX_REGIONS} are supported. "
            "Check that it is the right file."
        )
    if networks is not None:
        atlas = replace(atlas, networks=networks_at(atlas, _resolved(networks, base)))
    return atlas


def _named(spec: str | Path, base: Path) -> Atlas:
    if str(spec).lower() in BUILT_IN:
        return BUILT_IN[str(spec).lower()]()
    path = _resolved(spec, base)
    if not path.is_file():
        raise InputError(
            f"The atlas {path} does not exist. Give a table of centres, a label image or one of: "
            f"{', '.join(BUILT_IN)}.{did_you_mean(path.name, BUILT_IN)}"
        )
    if path.suffix == SUFFIX:
        return read_archive(path)
    if is_cifti(path):
        from federated.atlas.cifti import read_dlabel

        return read_dlabel(path)
    return read_label_image(path) if is_image(path) else read_centres(path)


def _resolved(path: str | Path, base: Path) -> Path:
    # Path's own method would raise a RuntimeError for a slip such as ~data/nodes.csv.
    return base / os.path.expanduser(path)  # noqa: PTH111


def _from_array(spec: ArrayLike) -> Atlas:
    remedy = "Give one row of three finite coordinates per region."
    try:
        centres = np.array(spec, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"The atlas is not an array of numbers. {remedy}") from None
    if centres.ndim != 2 or centres.shape[1] != 3 or not np.isfinite(centres).all():
        raise InputError(f"The atlas has shape {centres.shape}, or a missing value. {remedy}")
    return Atlas(centres)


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


def _published(fetcher: str, **options: bool) -> Atlas:
    from nilearn import datasets

    found = getattr(datasets, fetcher)(**options)
    names, networks = (tuple(map(str, found.get(part, ()))) or None for part in ("labels", "networks"))
    return Atlas(found.rois[["x", "y", "z"]].to_numpy(np.float64), names, networks)


BUILT_IN: dict[str, Callable[[], Atlas]] = {
    "grid": _grid,
    "power": partial(_published, "fetch_coords_power_2011"),
    "dosenbach": partial(_published, "fetch_coords_dosenbach_2010", ordered_regions=False),
    "seitzman": partial(_published, "fetch_coords_seitzman_2018", ordered_regions=False),
}

"""CIFTI: parcellated time series and matrices, and the parcels' means of a dense time series."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from nibabel import cifti2
from nibabel.affines import apply_affine
from numpy.typing import NDArray

from federated.atlas import Atlas
from federated.atlas.cifti import open_cifti, surfaces
from federated.atlas.images import labels_at
from federated.data.readers.arrays import Array, as_table, check_size
from federated.errors import fault

_CHUNK_BYTES = 4 << 20


def read(path: Path, variable: str | None) -> Array:
    """A .ptseries.nii, .pconn.nii or .pscalar.nii file."""
    stored, axes = open_cifti(path)
    names = [(tuple(map(str, a.name)),) if isinstance(a, cifti2.ParcelsAxis) else () for a in axes]
    if not any(names) or any(isinstance(axis, cifti2.BrainModelAxis) for axis in axes):
        cause = 'A CIFTI file is not parcellated. Set kind = "nifti", and give a .dlabel.nii atlas.'
        raise fault(path, cause)
    check_size(path, math.prod(stored.shape))
    values = as_table(path, np.asarray(stored)).reshape(stored.shape)
    return Array(values, names[1], names[0], "columns" if names[1] else "rows", t_r=_repetition_time(axes))


def parcel_means(path: Path, atlas: Atlas) -> Array:
    """Time × regions, with NaN for a parcel that the scan does not cover.

    The file holds one vertex's whole series after another, so it is read a few vertices at a time.
    """
    stored, axes = open_cifti(path)
    if not isinstance(axes[0], cifti2.SeriesAxis) or not isinstance(axes[1], cifti2.BrainModelAxis):
        raise fault(path, "A CIFTI file is not a dense time series. Check `files` and `kind`.")
    volumes, size = stored.shape
    check_size(path, volumes * atlas.n_regions)
    regions = _regions(path, axes[1], atlas)
    sums, counts = np.zeros((2, atlas.n_regions, volumes))
    step = max(1, _CHUNK_BYTES // (max(1, volumes) * stored.dtype.itemsize))
    for start in range(0, size, step):
        chunk, own = stored[:, start : start + step].T, regions[start : start + step]
        for region in np.unique(own[own >= 0]):
            values = chunk[own == region]
            known = np.isfinite(values)
            complete = known.all()
            sums[region] += (values if complete else np.where(known, values, 0)).sum(axis=0, dtype=np.float64)
            counts[region] += len(values) if complete else known.sum(axis=0)
    with np.errstate(invalid="ignore"):
        return Array((sums / counts).T, t_r=_repetition_time(axes))


def _regions(path: Path, models: Any, atlas: Atlas) -> NDArray[np.intp]:
    """Of each vertex and voxel, or -1. A scan may lack some of the atlas's, such as the medial wall."""
    assert atlas.grayordinates is not None and atlas.labels is not None
    meshes, volume = atlas.grayordinates.surfaces, atlas.grayordinates.volume
    labels = np.zeros(len(models), np.int32)
    for name, place, vertices, size in surfaces(models):
        if name in meshes:
            if size != len(meshes[name]) or vertices.max() >= size:
                cause = "A scan and the atlas are on different meshes. Give the atlas at the scans' density."
                raise fault(
                    path, cause, f"A surface has {size:,} vertices, and the atlas's {len(meshes[name]):,}."
                )
            labels[place] = meshes[name][vertices]
    if volume is not None and (voxels := models.volume_mask).any():
        labels[voxels] = labels_at(volume, apply_affine(models.affine, models.voxel[voxels]))
    if 2 * (covered := len(np.unique(labels[labels != 0]))) < atlas.n_regions:
        cause = "A scan does not overlap the atlas. Give an atlas of the same surfaces."
        raise fault(path, cause, f"It covers {covered} regions.")
    return np.where(labels != 0, np.searchsorted(atlas.labels, labels), -1)


def _repetition_time(axes: list[Any]) -> float | None:
    return next(
        (float(a.step) for a in axes if isinstance(a, cifti2.SeriesAxis) and a.unit == "SECOND"), None
    )

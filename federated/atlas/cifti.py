"""CIFTI files, opened by nibabel; and a .dlabel.nii file as an atlas."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.parsers.expat import ExpatError

import nibabel
import numpy as np
from nibabel import cifti2, imageglobals
from numpy.typing import NDArray

from federated.atlas.atlas import Atlas, Grayordinates, Volume
from federated.atlas.images import MAX_VOXELS, described, whole_labels
from federated.errors import InputError

_UNLABELLED = "???"
_MALFORMED = (
    *(ExpatError, ValueError, LookupError, AttributeError, TypeError),
    *(
        cifti2.Cifti2HeaderError,
        nibabel.filebasedimages.ImageFileError,
        nibabel.spatialimages.HeaderDataError,
    ),
)


def open_cifti(path: Path) -> tuple[Any, list[Any]]:
    """The values, not yet read, and their axes. Raises OSError if the file is not sound CIFTI-2."""
    try:
        with imageglobals.LoggingOutputSuppressor():  # nibabel remarks on the voxel sizes, which CIFTI lacks
            image = nibabel.load(path, mmap=False)
        if not isinstance(image, cifti2.Cifti2Image) or image.ndim != 2:
            raise ValueError("not a CIFTI-2 matrix")
        axes = [image.header.get_axis(i) for i in range(2)]
    except _MALFORMED as error:
        raise OSError(str(error)) from None
    stored: Any = image.dataobj
    if tuple(map(len, axes)) != image.shape or stored.dtype.kind not in "fiu":
        raise OSError("its header does not describe its values")
    if path.stat().st_size < stored.offset + math.prod(image.shape) * stored.dtype.itemsize:
        raise OSError("the file ends early")
    return stored, axes


def surfaces(models: Any) -> Iterator[tuple[str, slice, NDArray[np.int64], int]]:
    """Of each surface along an axis: its name, its place on the axis, the vertices, and the mesh's size."""
    for name, place, part in models.iter_structures():
        if name in models.nvertices:
            yield str(name), place, part.vertex, models.nvertices[name]


def read_dlabel(path: Path) -> Atlas:
    """The parcels of the first map in the order of their labels, as Connectome Workbench takes them."""
    try:
        stored, (maps, models) = open_cifti(path)
        if not isinstance(maps, cifti2.LabelAxis) or not isinstance(models, cifti2.BrainModelAxis):
            raise InputError(f"{path} is a CIFTI file without labels. Give a .dlabel.nii file as the atlas.")
        if max(math.prod(models.volume_shape or ()), *models.nvertices.values(), len(models)) > MAX_VOXELS:
            raise InputError(
                f"{path} has over {MAX_VOXELS:,} vertices or voxels. Check that it is the atlas."
            )
        values, table = whole_labels(stored[0], path), maps.label[0]
        values[np.isin(values, [key for key, (name, _) in table.items() if name == _UNLABELLED])] = 0
        grayordinates = _placed(values, models)
    except (OSError, IndexError):
        raise InputError(f"{path} is not a readable CIFTI file. Check the path, or copy it again.") from None
    labels = tuple(np.unique(values[values != 0]).tolist())
    names = tuple(str(table.get(label, (label,))[0]) for label in labels)
    beside = described(path, labels)
    return Atlas(beside.centres, names, beside.networks, labels, grayordinates=grayordinates)


def _placed(values: NDArray[np.int32], models: Any) -> Grayordinates:
    meshes: dict[str, NDArray[np.int32]] = {}
    for name, place, vertices, size in surfaces(models):
        meshes.setdefault(name, np.zeros(size, np.int32))[vertices] = values[place]
    if not (voxels := models.volume_mask).any():
        return Grayordinates(meshes, None)
    volume = np.zeros(models.volume_shape, np.int32)
    volume[tuple(models.voxel[voxels].T)] = values[voxels]
    return Grayordinates(meshes, Volume(volume, np.array(models.affine, dtype=np.float64)))

"""Atlases and network maps given as label images."""

import math
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from federated.atlas.atlas import Atlas, Volume
from federated.errors import InputError
from federated.protocol.limits import MAX_REGIONS
from federated.tables.cells import code
from federated.tables.table import open_table

MAX_VOXELS = 100_000_000
NO_NETWORK = "none"
_NETWORK_REACH = 9.0  # mm: network maps cover a thin ribbon of cortex, which a centre can just miss


def is_image(path: Path) -> bool:
    return path.name.lower().endswith((".nii", ".nii.gz"))


def sidecar(path: Path, suffix: str) -> Path:
    """The file that BIDS keeps beside `path`."""
    return (path.with_suffix("") if path.suffix.lower() == ".gz" else path).with_suffix(suffix)


def read_label_image(path: Path) -> Atlas:
    """Regions in the order of their labels, each centred on its centre of mass."""
    volume = _read_volume(path)
    positions, values = _labelled_voxels(volume)
    labels, region, sizes = np.unique(values, return_inverse=True, return_counts=True)
    centres = np.column_stack([np.bincount(region, axis) for axis in positions.T]) / sizes[:, None]
    known = tuple(labels[: MAX_REGIONS + 1].tolist())
    names = _lookup(path, known, "name") or _lookup(path, known, "label")
    networks = _lookup(path, known, "network") or _lookup(path, known, "network_label")
    return Atlas(centres, names, networks, known, volume)


def networks_at(atlas: Atlas, path: Path) -> tuple[str, ...]:
    """The commonest label in each region; for a sphere, near its centre."""
    from scipy.spatial import KDTree

    volume = _read_volume(path)
    if atlas.volume is None:
        positions, values = _labelled_voxels(volume)
        votes = [values[near] for near in KDTree(positions).query_ball_point(atlas.centres, _NETWORK_REACH)]
    else:
        positions, regions = _labelled_voxels(atlas.volume)
        values = labels_at(volume, positions)
        votes = [values[(regions == label) & (values != 0)] for label in atlas.labels or ()]
    winners = []
    for vote in votes:
        labels, counts = np.unique(vote, return_counts=True)
        winners.append(int(labels[counts.argmax()]) if len(vote) else 0)
    found = tuple(sorted(set(winners) - {0}))
    if not found:
        raise InputError(f"The network image {path} does not overlap the atlas. Both must be in MNI space.")
    names = dict(zip(found, _lookup(path, found, "name") or map(str, found), strict=True))
    return tuple(names.get(winner, NO_NETWORK) for winner in winners)


def labels_at(volume: Volume, positions: NDArray[np.float64]) -> NDArray[np.int32]:
    """The label of the voxel nearest to each position; 0 outside the image."""
    from nibabel.affines import apply_affine
    from scipy.ndimage import map_coordinates

    voxels = apply_affine(np.linalg.inv(volume.affine), positions).round(6)
    return map_coordinates(volume.values, voxels.T, order=0)


def _labelled_voxels(volume: Volume) -> tuple[NDArray[np.float64], NDArray[np.int32]]:
    from nibabel.affines import apply_affine

    inside = volume.values != 0
    return apply_affine(volume.affine, np.argwhere(inside)), volume.values[inside]


def _read_volume(path: Path) -> Volume:
    import nibabel

    try:
        image = nibabel.load(path)
        if not isinstance(image, nibabel.Nifti1Image):
            raise nibabel.filebasedimages.ImageFileError
        if len(image.shape) < 3 or math.prod(image.shape[3:]) != 1 or math.prod(image.shape) > MAX_VOXELS:
            raise InputError(
                f"{path} has shape {image.shape}. A label image is one volume, of at most {MAX_VOXELS:,} "
                "voxels, with a whole number for each region."
            )
        values = np.nan_to_num(np.asarray(image.dataobj)).reshape(image.shape[:3])
    except (OSError, EOFError, zlib.error, nibabel.filebasedimages.ImageFileError):
        raise InputError(f"{path} is not a readable NIfTI image. Check the path, or copy it again.") from None
    labels = np.rint(values).astype(np.int32)
    if not labels.any() or np.abs(values - labels).max() > 0.01:
        raise InputError(
            f"{path} is not a label image: it needs a whole number for each region. "
            "If it was resampled, do so again with nearest-neighbour interpolation."
        )
    return Volume(labels, np.array(image.affine, dtype=np.float64))


def _lookup(image: Path, labels: tuple[int, ...], column: str) -> tuple[str, ...] | None:
    """A column of the BIDS table beside the image, if there is one."""
    path = sidecar(image, ".tsv")
    if not path.is_file():
        return None
    table = open_table(path, "index")
    index, wanted = table.find("index"), table.find(column)
    if index is None or wanted is None:
        return None
    text = {code(row.cells[index]): row.cells[wanted].strip() for row in table.rows}
    return tuple(text.get(str(label), str(label)) for label in labels)

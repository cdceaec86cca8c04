"""Atlases and network maps given as label images."""

import math
import re
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from federated.atlas.atlas import Atlas, Volume
from federated.data.tables.cells import code, number
from federated.data.tables.table import open_table
from federated.errors import InputError
from federated.protocol.limits import MAX_REGIONS

MAX_VOXELS = 100_000_000
NO_NETWORK = "none"
_CIFTI = re.compile(r"[._]([dp])(tseries|conn|scalar|label)\.nii$", re.IGNORECASE)
_NETWORK_REACH = 9.0  # mm: network maps cover a thin ribbon of cortex, which a centre can just miss


def is_cifti(path: Path) -> bool:
    return bool(_CIFTI.search(path.name))


def is_dense(path: Path) -> bool:
    """A CIFTI file with a value for every vertex."""
    return bool((found := _CIFTI.search(path.name)) and found[1].lower() == "d")


def is_image(path: Path) -> bool:
    """Of voxels or vertices, and so not a parcellated CIFTI file."""
    return is_dense(path) if is_cifti(path) else path.name.lower().endswith((".nii", ".nii.gz"))


def has_position(image: Any) -> bool:
    """Without one in the header nibabel makes one up, in which left and right may be swapped."""
    return (
        bool(image.header["sform_code"] or image.header["qform_code"])
        and abs(np.linalg.det(image.affine)) > 0
    )


def read_label_image(path: Path) -> Atlas:
    """Regions in the order of their labels, each centred on its centre of mass."""
    volume = _read_volume(path)
    positions, values = _labelled_voxels(volume)
    labels, region, sizes = np.unique(values, return_inverse=True, return_counts=True)
    centres = np.column_stack([np.bincount(region, axis) for axis in positions.T]) / sizes[:, None]
    known = tuple(labels[: MAX_REGIONS + 1].tolist())
    beside = described(path, known)
    return Atlas(centres, beside.names, beside.networks, known, volume)


def networks_at(atlas: Atlas, path: Path) -> tuple[str, ...]:
    """The commonest label in each region; for a sphere, near its centre."""
    from scipy.spatial import KDTree

    if atlas.centres is None:
        raise InputError(f"The atlas has no positions to look up in {path}. Remove `networks`.")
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
    names = dict(zip(found, described(path, found).names or map(str, found), strict=True))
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
        if not has_position(image):
            raise InputError(
                f"The header of {path} has no position, so left and right cannot be told apart. "
                "Use a copy whose sform or qform places it in MNI space."
            )
        values = np.asarray(image.dataobj).reshape(image.shape[:3])
    except (OSError, EOFError, zlib.error, nibabel.filebasedimages.ImageFileError):
        raise InputError(f"{path} is not a readable NIfTI image. Check the path, or copy it again.") from None
    return Volume(whole_labels(values, path), np.array(image.affine, dtype=np.float64))


def whole_labels(values: NDArray[Any], path: Path) -> NDArray[np.int32]:
    values = np.nan_to_num(values)
    labels = np.rint(values).astype(np.int32)
    if not labels.any() or np.abs(values - labels).max() > 0.01:
        raise InputError(
            f"{path} is not a label image: it needs a whole number for each region. "
            "If it was resampled, do so again with nearest-neighbour interpolation."
        )
    return labels


class Description(NamedTuple):
    names: tuple[str, ...] | None = None
    networks: tuple[str, ...] | None = None
    centres: NDArray[np.float64] | None = None


def described(image: Path, labels: tuple[int, ...]) -> Description:
    """What the BIDS table beside an image says of these labels, if there is one."""
    path = image.with_name(re.sub(r"(?i)(\.dlabel)?\.nii(\.gz)?$", "", image.name) + ".tsv")
    if not path.is_file():
        return Description()
    table = open_table(path, "index")
    rows = {code(row.cells[table.find("index") or 0]): row.cells for row in table.rows}

    def column(*names: str) -> tuple[str, ...] | None:
        place = next((found for name in names if (found := table.find(name)) is not None), None)
        if place is None:
            return None
        return tuple(rows[key][place].strip() if key in rows else key for key in map(str, labels))

    centres = np.array(
        [[number(cell) for cell in column(axis) or [""] * len(labels)] for axis in "xyz"], float
    ).T
    is_placed = np.isfinite(centres).all() and rows.keys() >= set(map(str, labels))
    return Description(
        column("name", "label"), column("network", "network_label"), centres if is_placed else None
    )

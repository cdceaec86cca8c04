"""From a 4-D image to the mean signal of each region, a few volumes at a time."""

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import nibabel
import numpy as np
from isal import igzip, isal_zlib
from nibabel.affines import apply_affine
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError
from numpy.typing import NDArray

from federated.atlas import Atlas
from federated.atlas.images import MAX_VOXELS, has_position, is_cifti, is_dense, labels_at
from federated.data.files import bids
from federated.data.readers import cifti
from federated.data.readers.arrays import Array
from federated.errors import fault

MAX_VOLUMES = 50_000
_CHUNK_BYTES = 4 << 20
_DAMAGE: tuple[Any, ...] = (OSError, EOFError, zlib.error, isal_zlib.error, ImageFileError, HeaderDataError)
_SECONDS = {8: 1.0, 16: 1e-3, 24: 1e-6}  # by NIfTI's code for the unit of time


@dataclass(frozen=True)
class _RegionVoxels:
    """The voxels of each region on one grid."""

    voxels: NDArray[np.intp]  # positions within a stored volume, region after region
    sizes: NDArray[np.intp]

    def means(self, volumes: NDArray[Any]) -> NDArray[np.float64]:
        values = volumes.take(self.voxels, axis=1)
        values[~np.isfinite(values)] = 0  # SPM writes NaN outside the brain
        inside = self.sizes > 0
        starts = (np.cumsum(self.sizes) - self.sizes)[inside]
        means = np.full((len(volumes), len(self.sizes)), np.nan)
        means[:, inside] = np.add.reduceat(values, starts, axis=1, dtype=np.float64) / self.sizes[inside]
        return means


class RegionSignals:
    """Finds the regions' voxels once for all scans that share a grid."""

    def __init__(self, atlas: Atlas, radius: float) -> None:
        self._atlas = atlas
        self._radius = radius
        self._last: tuple[bytes, _RegionVoxels] | None = None

    def read(self, path: Path) -> Array:
        """Time × regions, with NaN for a region outside the image."""
        if is_cifti(path) and not is_dense(path):
            raise fault(
                path, 'A CIFTI file is parcellated already. Set kind = "timeseries" or "correlation".'
            )
        if is_dense(path) != (self._atlas.grayordinates is not None):
            cause = (
                "The atlas does not suit a scan. Give a .dlabel.nii atlas for CIFTI scans, and only for them."
            )
            raise fault(path, cause)
        with _damage_reported(path):
            if is_dense(path):
                return cifti.parcel_means(path, self._atlas)
            image = _open(path)
            members = self._members(image.shape[:3], image.affine)
            if 2 * np.count_nonzero(members.sizes) < self._atlas.n_regions:
                cause = "An image does not overlap the atlas. Use scans that are normalised to MNI space."
                raise fault(path, cause, f"It covers {np.count_nonzero(members.sizes)} regions.")
            with igzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
                series = np.concatenate([members.means(chunk) for chunk in _chunks(file, image.dataobj)])
        return Array(series * image.dataobj.slope + image.dataobj.inter, t_r=_repetition_time(image.header))

    def _members(self, shape: tuple[int, ...], affine: NDArray[np.float64]) -> _RegionVoxels:
        grid = np.array(shape).tobytes() + affine.tobytes()
        if self._last is None or self._last[0] != grid:
            if self._atlas.volume is None:
                assert self._atlas.centres is not None
                members = _spheres(self._atlas.centres, self._radius, shape, affine)
            else:
                members = _parcels(self._atlas, shape, affine)
            self._last = grid, members
        return self._last[1]


@contextmanager
def _damage_reported(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        cause = "A scan is damaged, or is not a NIfTI image. Copy it again, or check `files` and `kind`."
        raise fault(path, cause, f"({error})") from None


def _open(path: Path) -> Any:
    image = nibabel.load(path)
    if isinstance(image, nibabel.Cifti2Image):
        cause = "A CIFTI file's name does not say what it holds. End it in .dtseries.nii or .ptseries.nii."
        raise fault(path, cause)
    if not isinstance(image, nibabel.Nifti1Image):
        raise ImageFileError("not a .nii or .nii.gz volume")
    shape = image.shape
    if len(shape) != 4 or not min(shape) or image.get_data_dtype().kind not in "fiu":
        raise fault(path, "An image is not a 4-D scan. Check `files`.", f"It has shape {shape}.")
    if math.prod(shape[:3]) > MAX_VOXELS or shape[3] > MAX_VOLUMES:
        raise fault(path, f"A scan has over {MAX_VOXELS:,} voxels or {MAX_VOLUMES:,} volumes. Check `files`.")
    if not has_position(image) or bids.in_native_space(path):
        raise fault(
            path, "An image is not in MNI space, or its header has no position. Use normalised scans."
        )
    return image


def _repetition_time(header: Any) -> float | None:
    """Without a unit, the size tells: no scan takes a volume in under 50 ms, or in over 50 s."""
    step = float(header["pixdim"][4])
    return step * _SECONDS.get(int(header["xyzt_units"]) & 0x38, 1 if step < 50 else 1e-3) or None


def _chunks(file: IO[bytes], stored: Any) -> Iterator[NDArray[Any]]:
    """Volumes × voxels, unscaled. The buffer is used again for the next chunk."""
    voxels, volumes = math.prod(stored.shape[:3]), stored.shape[3]
    buffer = np.empty((max(1, _CHUNK_BYTES // (voxels * stored.dtype.itemsize)), voxels), dtype=stored.dtype)
    file.seek(stored.offset)
    for start in range(0, volumes, len(buffer)):
        chunk = buffer[: volumes - start]
        if file.readinto(chunk.view(np.uint8).data.cast("B")) != chunk.nbytes:  # type: ignore[attr-defined]
            raise EOFError("the file ends early")
        yield chunk
    file.read(1)  # gzip tests its checksum on reaching the end


def _spheres(
    centres: NDArray[np.float64], radius: float, shape: tuple[int, ...], affine: NDArray[np.float64]
) -> _RegionVoxels:
    """The voxels whose centres lie within `radius`, and always the nearest one."""
    inverse = np.linalg.inv(affine)
    reach = np.ceil(radius * np.linalg.norm(inverse[:3, :3], axis=1)).astype(int) + 1
    found = []
    for centre, nearest in zip(centres, np.rint(apply_affine(inverse, centres)).astype(int), strict=True):
        low, high = np.maximum(nearest - reach, 0), np.minimum(nearest + reach + 1, shape)
        box = np.indices(np.maximum(high - low, 0)).reshape(3, -1).T + low
        distance = np.linalg.norm(apply_affine(affine, box) - centre, axis=1)
        inside = box[(distance <= radius + 1e-9) | (box == nearest).all(axis=1)]
        found.append(np.sort(np.ravel_multi_index(tuple(inside.T), shape, order="F")))
    return _RegionVoxels(np.concatenate(found), np.array([len(voxels) for voxels in found]))


def _parcels(atlas: Atlas, shape: tuple[int, ...], affine: NDArray[np.float64]) -> _RegionVoxels:
    """Each voxel of the scan takes the label that is nearest to it."""
    assert atlas.volume is not None and atlas.labels is not None
    labels = labels_at(atlas.volume, apply_affine(affine, np.indices(shape[::-1]).reshape(3, -1)[::-1].T))
    (voxels,) = np.nonzero(labels)
    region = np.searchsorted(atlas.labels, labels[voxels])
    sizes = np.bincount(region, minlength=atlas.n_regions)
    return _RegionVoxels(voxels[np.argsort(region, kind="stable")], sizes)

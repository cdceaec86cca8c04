"""An atlas as one file of plain arrays, which is how a coordinator hands it to the sites."""

import io
import json
from pathlib import Path
from typing import Any

import numpy as np

from federated.atlas.atlas import Atlas, Grayordinates, Volume
from federated.atlas.images import MAX_VOXELS
from federated.storage.formats import open_archive

FORMAT = 1
SUFFIX = ".atlas"
_MAX_BYTES = 1 << 30


def archived(atlas: Atlas) -> bytes:
    cifti = atlas.grayordinates
    surfaces = cifti.surfaces if cifti else {}
    about = {
        "format": FORMAT,
        "names": atlas.names,
        "networks": atlas.networks,
        "labels": atlas.labels,
        "surfaces": list(surfaces) if cifti else None,
    }
    arrays: dict[str, Any] = {f"surface_{i}": values for i, values in enumerate(surfaces.values())}
    if atlas.centres is not None:
        arrays["centres"] = atlas.centres
    if volume := cifti.volume if cifti else atlas.volume:
        arrays |= {"volume": volume.values, "affine": volume.affine}
    np.savez_compressed(file := io.BytesIO(), about=json.dumps(about), **arrays)
    return file.getvalue()


def read_archive(path: Path) -> Atlas:
    """It comes from another institution, so every part is checked."""
    with open_archive(path, FORMAT, _MAX_BYTES, "`federated site`", "an atlas") as (about, arrays):

        def array(name: str, dtype: type, *shape: int | None) -> np.ndarray:
            values = arrays[name]
            fits = all(size in (None, found) for size, found in zip(shape, values.shape, strict=True))
            if not (
                fits and values.dtype == dtype and values.size <= MAX_VOXELS and np.isfinite(values).all()
            ):
                raise ValueError(f"its {name} is malformed")
            return values

        centres = array("centres", np.float64, None, 3) if "centres" in arrays else None
        n_regions = len(about["labels"] if centres is None else centres)

        def listed(name: str, kind: type, length: int | None = n_regions) -> Any:
            if (values := about[name]) is None:
                return None
            if length not in (None, len(values)) or any(type(each) is not kind for each in values):
                raise ValueError(f"its {name} are malformed")
            return tuple(values)

        names, networks, labels = listed("names", str), listed("networks", str), listed("labels", int)
        surfaces, volume = listed("surfaces", str, None), None
        if "volume" in arrays:
            volume = Volume(array("volume", np.int32, None, None, None), array("affine", np.float64, 4, 4))
            np.linalg.inv(volume.affine)
        if labels is None and (volume or surfaces is not None):
            raise ValueError("it has no labels")
        if surfaces is None:
            return Atlas(array("centres", np.float64, None, 3), names, networks, labels, volume)
        meshes = {name: array(f"surface_{i}", np.int32, None) for i, name in enumerate(surfaces)}
        return Atlas(centres, names, networks, labels, grayordinates=Grayordinates(meshes, volume))

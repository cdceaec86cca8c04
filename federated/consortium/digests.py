"""Digests, and the form in which people compare them."""

import hashlib
import json
import re

import numpy as np

from federated.atlas import Atlas
from federated.consortium.certificates import public_key

_SPOKEN_BYTES = 20  # too many for whoever makes a roster to find two that sound alike


def digest(purpose: str, content: object) -> bytes:
    """Of anything that can be written as JSON."""
    return hashlib.sha256(json.dumps([purpose, content], sort_keys=True).encode()).digest()


def key_digest(item: bytes) -> bytes:
    """The same for a private key, its signing request and each of its certificates."""
    return digest("key", public_key(item).decode())


def atlas_digest(atlas: Atlas | None) -> bytes:
    """Of the content, however its file is named or saved. Networks only label pictures, and are left out."""
    if atlas is None:
        return digest("atlas", None)
    if atlas.blocks:
        return digest("blocks", {name: atlas_digest(own).hex() for name, own in atlas.blocks.items()})
    volume = atlas.volume and [
        atlas.volume.values.shape,
        hashlib.sha256(atlas.volume.values.astype("<i4").tobytes()).hexdigest(),
        _rounded(atlas.volume.affine),
    ]
    centres = None if atlas.centres is None else _rounded(atlas.centres)
    cifti = atlas.grayordinates.arrays() if atlas.grayordinates else []
    parcels = [hashlib.sha256(np.rint(1e4 * part).astype("<i8").tobytes()).hexdigest() for part in cifti]
    return digest("atlas", [centres, atlas.names, atlas.labels, volume, *parcels])


def _rounded(millimetres: np.ndarray) -> object:
    """Centres that are computed from an image may differ between machines in their last bits."""
    return np.rint(millimetres * 1e4).astype(np.int64).tolist()


def spoken(value: bytes) -> str:
    return value[:_SPOKEN_BYTES].hex("-", 2)


def matches(typed: str, value: bytes) -> bool:
    """Capitals and the marks between groups do not matter."""
    return re.sub(r"[\W_]", "", typed).lower() == value[:_SPOKEN_BYTES].hex()

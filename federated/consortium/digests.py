"""Digests, and the form in which people compare them."""

import base64
import hashlib
import json
import re
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from federated.atlas import Atlas
from federated.consortium.certificates import public_key

if TYPE_CHECKING:
    from federated.consortium.roster import Roster

_SPOKEN_BYTES = 20  # too many for whoever makes a roster to find two that sound alike
# Two fingerprints collide after 2^60 tries of 2^20 hash blocks each: the 2^80 that _SPOKEN_BYTES cost.
_FINGERPRINT_BYTES, _STRETCH = 15, 1 << 19
FINGERPRINT_LENGTH = 8 * _FINGERPRINT_BYTES // 5  # characters
_CROCKFORD = str.maketrans("ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", "0123456789ABCDEFGHJKMNPQRSTVWXYZ")
_LOOK_ALIKE = str.maketrans("OIL", "011")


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


def atlases_by_block(atlas: Atlas | None) -> dict[str, Atlas]:
    """That of a study without blocks is under the empty name."""
    found = atlas.blocks if atlas and atlas.blocks else {"": atlas}
    return {name: own for name, own in found.items() if own}


def _rounded(millimetres: np.ndarray) -> object:
    """Centres that are computed from an image may differ between machines in their last bits."""
    return np.rint(millimetres * 1e4).astype(np.int64).tolist()


def study_hash(terms: object, atlas: bytes, sites: "Roster") -> bytes:
    return digest("study", [terms, atlas.hex(), sites.digest().hex()])


@cache
def fingerprint(roster: bytes, study: bytes) -> str:
    """What the sites compare on their call, from the whole roster's digest and a study's hash.

    It is slow to compute, so that it can be short.
    """
    content = digest("fingerprint", [roster.hex(), study.hex()])
    stretched = hashlib.pbkdf2_hmac(
        "sha256", content, b"federated fingerprint 1", _STRETCH, _FINGERPRINT_BYTES
    )
    return "-".join(re.findall("....", base64.b32encode(stretched).decode().translate(_CROCKFORD)))


def as_fingerprint(typed: str) -> str:
    """Capitals and the marks between groups do not matter, nor does an O for a 0, or an I or L for a 1."""
    return "-".join(re.findall(".{1,4}", re.sub(r"[\W_]", "", typed).upper().translate(_LOOK_ALIKE)))


def spoken(value: bytes) -> str:
    return value[:_SPOKEN_BYTES].hex("-", 2)


def matches(typed: str, value: bytes) -> bool:
    """Capitals and the marks between groups do not matter."""
    return re.sub(r"[\W_]", "", typed).lower() == value[:_SPOKEN_BYTES].hex()

"""How many scans two sites share, by commutative blinding on Curve25519.

Each site hashes its scans' tokens to points, multiplies them by a secret, and offers them to the other. That
one multiplies them by its own secret and sends them back shuffled. Equal tokens are then equal points, but
neither site can tell which of its scans a point came from, or blind a token of its choice without the other.
"""

import hashlib
import secrets
from collections.abc import Iterable, Sequence

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from numpy.typing import NDArray

from federated.errors import InputError

_FIELD, _CURVE = 2**255 - 19, 486662  # v² = u³ + 486662 u² + u
_POINT_BYTES = 32
_TAG = np.dtype("<u8")  # as much of a point as is compared
_MALFORMED = "It refuses another site's malformed tokens. Install the same release of federated everywhere."

Points = Sequence[Sequence[X25519PublicKey]]  # scans × tokens


def padded_points(tokens: Sequence[Sequence[bytes]], size: int, width: int) -> Points:
    """Random ones fill up to `size` scans. They also replace a token that repeats, or it would show."""
    seen = {b""}

    def point(token: bytes) -> X25519PublicKey:
        own = secrets.token_bytes(_POINT_BYTES) if token in seen else token
        seen.add(token)
        return _on_curve(own)

    return [[*map(point, scan or [b""] * width)] for scan in (*tokens, *[()] * (size - len(tokens)))]


def _on_curve(token: bytes) -> X25519PublicKey:
    """Half of all numbers are on the curve's twist. Blinding keeps them there, and so gives a bit away."""
    while True:
        token = hashlib.sha256(token).digest()
        u = int.from_bytes(token) % _FIELD
        if pow(u * (u * (u + _CURVE) + 1), _FIELD // 2, _FIELD) == 1:
            return X25519PublicKey.from_public_bytes(u.to_bytes(_POINT_BYTES, "little"))


class Intersection:
    """One site's side with one partner: `offer`, `answer` the partner's offer, and `count`."""

    def __init__(self, points: Points) -> None:
        self._points, self._shape = points, (len(points), len(points[0]))
        self._key = X25519PrivateKey.generate()
        self._order = _shuffle(len(points))
        self._theirs: NDArray[np.uint64] | None = None

    def offer(self) -> bytes:
        return b"".join(self._blind(point for scan in self._order for point in self._points[scan]))

    def answer(self, offer: bytes, *, names_scans: bool) -> bytes:
        """With `names_scans` the order is kept, so that the partner learns which of its scans are here."""
        if self._theirs is not None or len(offer) != _POINT_BYTES * self._shape[0] * self._shape[1]:
            raise InputError(_MALFORMED)
        starts = range(0, len(offer), _POINT_BYTES)
        points = self._blind(X25519PublicKey.from_public_bytes(offer[i : i + _POINT_BYTES]) for i in starts)
        tags = b"".join(hashlib.sha256(point).digest()[: _TAG.itemsize] for point in points)
        self._theirs = theirs = np.frombuffer(tags, _TAG).reshape(self._shape)
        return bytes([names_scans]) + (theirs if names_scans else theirs[_shuffle(len(theirs))]).tobytes()

    def count(self, answer: bytes) -> tuple[int, list[int]]:
        """How many of this site's scans have a token in common with the partner's; and which, if it tells."""
        if self._theirs is None or len(answer) != 1 + self._theirs.nbytes:
            raise InputError(_MALFORMED)
        own = np.frombuffer(answer[1:], _TAG).reshape(self._shape)
        (shared,) = np.nonzero(np.isin(own, self._theirs).any(axis=1))
        return len(shared), sorted(self._order[place] for place in shared) if answer[0] else []

    def _blind(self, points: Iterable[X25519PublicKey]) -> list[bytes]:
        try:
            return [*map(self._key.exchange, points)]
        except ValueError:  # a point of small order
            raise InputError(_MALFORMED) from None


def _shuffle(size: int) -> list[int]:
    return secrets.SystemRandom().sample(range(size), size)

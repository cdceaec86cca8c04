"""The random numbers that hide a site's summands, and cancel in the sum over all sites."""

import hashlib
import hmac
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes

from federated.protocol.fixed_point import wrapped
from federated.protocol.thresholds import PRIME, RESIDUE, residues_of

_BLOCK = 1 << 17  # bytes; the words, the zeros and a mask then stay in a core's own cache
_ZEROS = memoryview(bytes(_BLOCK))
_AES_BYTES = 16
_FROM_ZERO = modes.CTR(bytes(_AES_BYTES))  # no key is used twice


class Pair(NamedTuple):
    """What the site shares with one other site."""

    key: bytes
    adds: bool  # the other site subtracts


class Masks:
    """Each message has masks of its own, from the pair's key, a counter and every request so far.

    So no mask is used twice, and the replies of sites that were asked different things do not add up.
    """

    def __init__(self, pairs: Sequence[Pair]) -> None:
        self._pairs = pairs
        self._heard = hashlib.sha256()
        self._used = 0

    @property
    def n_sites(self) -> int:
        return len(self._pairs) + 1

    def hear(self, request: bytes) -> None:
        self._heard.update(len(request).to_bytes(8))
        self._heard.update(request)

    def next(self) -> "Mask":
        self._used += 1
        return Mask([(self.stream(pair.key), pair.adds) for pair in self._pairs])

    def stream(self, key: bytes) -> CipherContext:
        """Random bytes for the message in hand, which are the same at all sites that have this key."""
        own = hmac.digest(key, self._used.to_bytes(8) + self._heard.digest(), "sha256")
        return Cipher(algorithms.AES(own), _FROM_ZERO).encryptor()


class Mask(NamedTuple):
    """The streams of one message. Each use takes new numbers from them."""

    streams: list[tuple[CipherContext, bool]]

    def hide_number(self, number: int, length: int) -> bytes:
        zeros = bytes(length)
        for stream, adds in self.streams:
            mask = int.from_bytes(stream.update(zeros), "little")
            number = number + mask if adds else number - mask
        return wrapped(number, length)

    def hide_residues(self, residues: np.ndarray) -> bytes:
        zeros = bytes(8 * len(residues))
        for stream, adds in self.streams:
            residues = residues + (1 if adds else -1) * residues_of(stream.update(zeros))
        return (residues % PRIME).astype(RESIDUE).tobytes()

    def hide_words(self, runs: Sequence[np.ndarray]) -> None:
        """In place."""
        scratch = np.empty(_BLOCK + _AES_BYTES, np.uint8)
        for run in runs:
            step = _BLOCK // run.itemsize
            for start in range(0, len(run), step):
                block = run[start : start + step]
                zeros, mask = _ZEROS[: block.nbytes], scratch[: block.nbytes].view(run.dtype)
                for stream, adds in self.streams:
                    stream.update_into(zeros, scratch.data)
                    (np.add if adds else np.subtract)(block, mask, out=block)

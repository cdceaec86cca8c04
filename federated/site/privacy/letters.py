"""What one site writes to another through the coordinator, which can neither read nor change it."""

import secrets
from collections.abc import Mapping

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from federated.errors import InputError

_NONCE_BYTES = 12


class Seals:
    """`keys` are those that this site shares with each other one. A letter opens only under its `subject`."""

    def __init__(self, name: str, keys: Mapping[str, bytes]) -> None:
        self._name, self._keys = name, keys
        self.others = sorted(keys)

    def seal(self, recipient: str, subject: str, text: bytes) -> bytes:
        nonce = secrets.token_bytes(_NONCE_BYTES)
        return nonce + self._cipher(recipient).encrypt(nonce, text, f"{subject} {self._name}".encode())

    def open(self, sender: str, subject: str, letter: bytes) -> bytes:
        cipher, nonce, text = self._cipher(sender), letter[:_NONCE_BYTES], letter[_NONCE_BYTES:]
        try:
            return cipher.decrypt(nonce, text, f"{subject} {sender}".encode())
        except (InvalidTag, ValueError):
            raise InputError(
                f"It refuses a message from site {sender!r} that was changed on the way. Run the study again."
            ) from None

    def _cipher(self, other: str) -> AESGCM:
        if other not in self._keys:
            raise InputError("It refuses to exchange messages with a site that is not on its roster.")
        return AESGCM(self._keys[other])

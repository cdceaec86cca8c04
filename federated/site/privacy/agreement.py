"""How the sites come to share keys, through a coordinator that must not learn them."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from federated.errors import InputError, sites_by
from federated.protocol.fixed_point import FEWEST_SITES
from federated.protocol.limits import MAX_SITES
from federated.site.privacy.letters import Seals
from federated.site.privacy.masks import Masks, Pair

_PURPOSE = b"federated masks 1"
_KEY_BYTES = 32
_ECDSA = ec.ECDSA(hashes.SHA256())


@dataclass(frozen=True)
class Identity:
    """Who a consortium site is, and whom it has agreed to add up its numbers with."""

    key: bytes = field(repr=False)  # the site's private P-256 key, as PEM
    roster: Mapping[str, bytes]  # every site's public key as PEM, its own too, by name
    study: bytes  # the hash of the study that it approved


class Agreement:
    """One attempt: offer `key`, `sign` everybody's keys, then `conclude`.

    What a site signs holds the new key of every other site, so no earlier signature can stand in for it.
    Without an identity, as in simulation, nothing is signed and the keys are taken on trust.
    """

    def __init__(self, name: str, identity: Identity | None) -> None:
        self._name, self._identity = name, identity
        self._private = X25519PrivateKey.generate()
        self.key = self._private.public_key().public_bytes_raw()
        self.is_signed = False

    def sign(self, keys: Mapping[str, bytes]) -> bytes:
        identity = self._identity
        if identity and set(keys) != set(identity.roster):
            raise InputError(
                "It refuses a sum over other sites than those of the roster that it accepted. "
                "Have every site accept the same roster."
            )
        if not FEWEST_SITES <= len(keys) <= MAX_SITES:
            raise InputError(f"It masks sums over {FEWEST_SITES} to {MAX_SITES} sites, not {len(keys)}.")
        if keys.get(self._name) != self.key or len(set(keys.values())) < len(keys):
            raise InputError("It refuses keys that lack the one that it has just made, or hold one twice.")
        self._keys, self.is_signed = dict(keys), True
        listed = [part for name in sorted(keys) for part in (name.encode(), keys[name])]
        self._transcript = _digest(identity.study if identity else b"", *listed)
        if identity is None:
            return b""
        private = serialization.load_pem_private_key(identity.key, None)
        assert isinstance(private, ec.EllipticCurvePrivateKey)
        return private.sign(self._statement(self._name), _ECDSA)

    def conclude(self, signatures: Mapping[str, bytes]) -> tuple[Masks, Seals]:
        if identity := self._identity:
            valid = {
                name: self._is_valid(name, public, signatures.get(name, b""))
                for name, public in sorted(identity.roster.items())
            }
            if wrong := sites_by(valid).get(False):
                raise InputError(
                    f"It refuses the keys, since it has no signature on them from {wrong}. "
                    "Check that every site approved the same study and accepted the same roster."
                )
        shared = {name: self._shared_with(name) for name in self._keys if name != self._name}
        masks = Masks([Pair(keys[:_KEY_BYTES], adds=self._name < name) for name, keys in shared.items()])
        return masks, Seals(self._name, {name: keys[_KEY_BYTES:] for name, keys in shared.items()})

    def _statement(self, signer: str) -> bytes:
        return _digest(b"signed", self._transcript, signer.encode())

    def _is_valid(self, signer: str, public_key: bytes, signature: bytes) -> bool:
        public = serialization.load_pem_public_key(public_key)
        assert isinstance(public, ec.EllipticCurvePublicKey)
        try:
            public.verify(signature, self._statement(signer), _ECDSA)
        except InvalidSignature:
            return False
        return True

    def _shared_with(self, other: str) -> bytes:
        """A key for masks, and one for letters."""
        try:
            secret = self._private.exchange(X25519PublicKey.from_public_bytes(self._keys[other]))
        except ValueError:
            raise InputError(f"It refuses the key of site {other!r}, which is not a valid one.") from None
        names = [name.encode() for name in sorted((self._name, other))]
        derivation = HKDF(
            hashes.SHA256(), 2 * _KEY_BYTES, salt=self._transcript, info=_digest(b"pair", *names)
        )
        return derivation.derive(secret)


def _digest(*parts: bytes) -> bytes:
    """With each part's length, so that different lists never read the same."""
    return hashlib.sha256(b"".join(len(part).to_bytes(8) + part for part in (_PURPOSE, *parts))).digest()

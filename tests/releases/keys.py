"""The private keys of a stored consortium. They follow from small numbers, so that no archive holds one."""

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

# In the order in which the commands make them.
_FILES = (
    "coordinator/consortium/authority.key",
    "coordinator/consortium/coordinator.key",
    *(f"{name}/state/private-1.key" for name in ("north", "south", "west")),
)
KEYS = {
    name: ec.derive_private_key(number, ec.SECP256R1()).private_bytes(
        Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()
    )
    for number, name in enumerate(_FILES, 1)
}

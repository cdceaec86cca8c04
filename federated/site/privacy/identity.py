"""Who a consortium site is, and whom it has agreed to add up its numbers with."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Identity:
    key: bytes = field(repr=False)  # the site's private P-256 key, as PEM
    roster: Mapping[str, bytes]  # every site's public key as PEM, its own too, by name
    study: bytes  # the hash of the study that it approved

"""Threshold tests: whether a total of counts is below some number, with nothing more about it.

For each value that the total would then have, the sites add up a secret multiple of the total less that
value, modulo a prime. One of these sums is zero if the total is below. The others are uniformly random.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

PRIME = 2**31 - 1
RESIDUE = np.dtype("<u4")
MAX_THRESHOLD = 10_000


class Threshold(NamedTuple):
    """An operation's answer, if the coordinator is to learn only which totals are below `least`."""

    counts: NDArray[np.integer]
    least: int


def residues_of(random: bytes) -> NDArray[np.int64]:
    """One from every 8 bytes, and never zero."""
    return (np.frombuffer(random, "<u8") % (PRIME - 1)).astype(np.int64) + 1


def blinded(test: Threshold, random: bytes, subtracts: bool) -> NDArray[np.int64]:
    """A site's terms. Exactly one site `subtracts`. `random` is `random_bytes` long."""
    drawn = residues_of(random).reshape(-1, test.least + 1)
    values = (drawn[:, :1] + np.arange(test.least)) % test.least  # so that a zero's place tells nothing
    return (test.counts.reshape(-1, 1) - subtracts * values) * drawn[:, 1:] % PRIME


def random_bytes(test: Threshold) -> int:
    return 8 * test.counts.size * (test.least + 1)

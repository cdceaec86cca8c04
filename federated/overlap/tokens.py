"""A few tokens for each scan, of which a copy very likely has one too, and another person's scan none.

A copy is rarely the same bytes. So a token is the cell of a coarse grid in which some fixed random
projections of the scan fall (locality-sensitive hashing). Two scans at distance d have the same token with
a chance of about exp(−d × rate), and the fineness of the grid sets that rate.
"""

import hashlib
from functools import cache, cached_property

import numpy as np
import scipy  # which loads its parts only when they are used
from numpy.typing import NDArray

from federated.protocol.limits import FINENESSES, TOKENS

_COLUMNS, _PROJECTIONS = 2_048, 64  # a sample of the columns is enough
_STEPS = 2 ** (16 - np.arange(FINENESSES) / 2)
_RATES = _PROJECTIONS * np.sqrt(2 / np.pi) / _STEPS
_CHANCE = 1e-10  # that two strangers have the same token
_BITS = 40  # that a scan must hold, for an equal one to be no coincidence
_SAMPLE, _NEAR = 512, 0.1  # scans whose distances are measured, and the share of their pairs that are near


class Scans:
    """One block of a site's features. A token depends on its own scan and the fineness alone."""

    def __init__(self, features: np.ndarray, *, is_connectome: bool) -> None:
        width = features.shape[1]
        taken = min(width, _COLUMNS)
        sample = features[:, np.arange(taken) * width // taken].astype(np.float32)
        # Ranks are the same after Fisher's z or shrinkage. A table's columns have units of all sizes.
        self.values: NDArray[np.float64] = (
            _places(sample).mean(axis=0) / taken if is_connectome else np.arcsinh(sample, dtype=float)
        )
        below, up_to = _places(self.values.T)
        bits = np.log2(len(sample) / (up_to - below)).sum(axis=0)
        self._is_distinctive = (bits >= _BITS) & (sample != sample[:, :1]).any(axis=1)

    @cached_property
    def fineness(self) -> int:
        """The least that keeps strangers apart.

        The nearest strangers among all sites are far nearer than any here. So squared distances are taken to
        follow a chi-squared law, whose degrees of freedom come from how near this site's nearer pairs are.
        """
        rows = self.values[self._is_distinctive]
        rows = np.unique(rows[:: 1 + len(rows) // _SAMPLE], axis=0)
        if len(rows) < 3:
            return 0
        rows -= np.median(rows, axis=0)
        products = rows @ rows.T
        squares = products.diagonal() + products.diagonal()[:, None] - 2 * products
        near, median = np.quantile(squares[np.triu_indices(len(rows), 1)], [_NEAR, 0.5])
        quantile, shapes = scipy.special.gammaincinv, np.geomspace(1, max(rows.shape[1] / 2, 1), 100)
        shape = np.interp(near / median, quantile(shapes, _NEAR) / quantile(shapes, 0.5), shapes)
        shares = np.geomspace(_CHANCE / 100, 1, 200)
        distances = np.sqrt(median * quantile(shape, shares[:-1]) / quantile(shape, 0.5))
        chances = np.exp(-np.outer(_RATES, distances)) @ np.diff(shares)
        return min(int(np.count_nonzero(chances > _CHANCE)), FINENESSES - 1)

    def tokens(self, fineness: int, block: int = 0) -> list[list[bytes]]:
        """Scans × TOKENS. They are empty for a row that somebody else could have by chance."""
        directions, offsets = _grid(self.values.shape[1])
        cells = np.floor(self.values @ directions / _STEPS[fineness] + offsets).astype("<f8")
        return [
            [
                f"{block} {place} ".encode() + cell.tobytes() if counts else b""
                for place, cell in enumerate(scan)
            ]
            for scan, counts in zip(cells.reshape(len(cells), TOKENS, -1), self._is_distinctive, strict=True)
        ]


def _places(rows: np.ndarray) -> NDArray[np.intp]:
    """For each entry, how many of its row are below it, and how many are not above it."""
    pairs = list(zip(np.sort(rows, axis=1), rows, strict=True))
    return np.array([[each.searchsorted(row, side) for each, row in pairs] for side in ("left", "right")])


@cache
def _grid(columns: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """From a hash, since NumPy's generators may change between the sites' releases."""
    stream = hashlib.shake_256(b"federated tokens 1").digest(4 * (columns + 1) * TOKENS * _PROJECTIONS)
    uniform = (np.frombuffer(stream, "<u4").reshape(columns + 1, -1) + 0.5) / 2**32
    return scipy.special.ndtri(uniform[1:]), uniform[0]

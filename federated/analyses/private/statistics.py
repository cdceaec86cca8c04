"""A site's exact term of each sum. Adding or removing one person moves it by a length of at most UNIT.

That holds whatever the request and the rows contain. Rows are handled entry by entry and never by a matrix
product, whose rounding could depend on how many other rows there are.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from federated.analyses.private.accounting import UNIT
from federated.protocol.arrays import unpack
from federated.protocol.private_pb2 import NoisySumRequest as Query

BINS, BINS_IN_OCTAVE = 160, 2  # of LENGTHS; a length of 1 is in the middle
RANK_SCALES = np.array([7 / 8, 7 / 16])  # of the two numbers of RANKS
OF_A_NUMBER = 2 / 3  # a further factor, since more of its pairs differ
MOST_BLOCKS = 1 << 20
_JUST_UNDER = 1 - 1e-6  # more than a length's rounding error
_AT_ONCE = 1 << 17  # numbers

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class People:
    """One person's rows lie together."""

    rows: np.ndarray
    targets: Floats  # -1 for a control and 1 for a case, or a number
    person: NDArray[np.intp]
    lot: NDArray[np.int64]  # a random number for each row, drawn without regard to the data
    is_number: bool = False

    def take(self, which: np.ndarray | slice) -> Self:
        return replace(
            self, **{name: getattr(self, name)[which] for name in ("rows", "targets", "person", "lot")}
        )

    @cached_property
    def starts(self) -> NDArray[np.intp]:
        return np.flatnonzero(np.diff(self.person, prepend=-1))

    @cached_property
    def sizes(self) -> NDArray[np.intp]:
        return np.diff(self.starts, append=len(self.person))

    def means(self, vectors: Floats) -> Floats:
        """From a vector for each row to one for each person."""
        if len(self.starts) == len(vectors):
            return vectors
        return np.add.reduceat(vectors, self.starts) / self.sizes[:, None]


def exact_term(people: People, query: Query) -> NDArray[np.int64]:
    with np.errstate(all="ignore"):
        if query.statistic == Query.RANKS:
            block_of = np.repeat(people.lot[people.starts] % query.blocks, people.sizes)
            return np.sum(
                [_ranks(people.take(block_of == b), query) for b in {0, *block_of.tolist()}], axis=0
            )
        at_once = max(1, _AT_ONCE // people.rows.shape[1])
        cuts = [0, *people.starts[at_once::at_once], len(people.rows)]
        parts = (people.take(slice(*cut)) for cut in pairwise(cuts))
        return np.sum([_bounded_sum(_OF_ROWS[query.statistic](part, query), part) for part in parts], axis=0)


def _bounded_sum(vectors: Floats, people: People) -> NDArray[np.int64]:
    """Each person's mean vector is cut to length 1, and then rounded towards zero."""
    return (_clipped(people.means(vectors)) * (UNIT * _JUST_UNDER)).astype(np.int64).sum(axis=0)


def _clipped(vectors: Floats) -> Floats:
    """No longer than 1. One whose length is not finite becomes zero."""
    lengths = _lengths(vectors)
    clipped = vectors / np.maximum(lengths, 1)[:, None]
    clipped[~np.isfinite(lengths)] = 0
    return clipped


def _lengths(vectors: Floats) -> Floats:
    return np.sqrt(np.square(vectors).sum(axis=1))


def _standardised(people: People, query: Query) -> Floats:
    rows = people.rows.astype(np.float64, order="C")
    rows -= unpack(query.centre)
    rows *= unpack(query.scale)
    if query.in_octaves:
        np.log2(np.abs(rows), out=rows, where=rows != 0)
    rows /= query.radius
    return rows


def _residuals(rows: Floats, people: People, weights: np.ndarray, query: Query) -> Floats:
    wanted = (_counts(people, query) * list(query.targets)).sum(axis=1)
    return (wanted - (rows * weights).sum(axis=1)).clip(-1, 1)[:, None]


def _own_parts(rows: Floats, people: People, query: Query) -> Floats:
    """What each person added to the weights in the steps of training, if the request gives those."""
    clipped, path = _clipped(rows), unpack(query.path) if query.step_sizes else ()
    steps = zip(query.step_sizes, path, strict=True)
    return people.means(clipped * sum(size * _residuals(clipped, people, at, query) for size, at in steps))


def _decisions(people: People, query: Query) -> Floats:
    rows, weights = _standardised(people, query), unpack(query.weights)
    if query.step_sizes:
        weights = weights - np.repeat(_own_parts(rows, people, query), people.sizes, axis=0)
    return np.nan_to_num((rows * weights).sum(axis=1) + query.intercept)


def _places(people: People, query: Query) -> Floats:
    """From -1 to 1 inside the window."""
    return (2 * people.targets - query.low - query.high) / (query.high - query.low)


def _counts(people: People, query: Query) -> Floats:
    return (1 + _places(people, query).clip(-1, 1)[:, None] * [-1, 1]) / 2


def _histogram(people: People, query: Query) -> Floats:
    bins = np.rint(BINS_IN_OCTAVE * np.log2(_lengths(_standardised(people, query)))) + BINS // 2
    return (bins[:, None] == np.arange(BINS)).astype(np.float64)


def _gradients(people: People, query: Query) -> Floats:
    rows = _clipped(_standardised(people, query))
    return rows * _residuals(rows, people, unpack(query.weights), query)


def _by_class(people: People, query: Query) -> Floats:
    decisions = _decisions(people, query).clip(-1, 1)[:, None]
    return np.hstack([_counts(people, query) * decisions, np.abs(decisions)]) / np.sqrt(2)


def _sides(people: People, query: Query) -> Floats:
    weights = (1 + np.where(people.targets > 0, query.lean, -query.lean)) / (1 + abs(query.lean))
    return (weights * _decisions(people, query).clip(-1, 1))[:, None]


def _calls(people: People, query: Query) -> Floats:
    return np.eye(4)[2 * (people.targets > 0) + (_decisions(people, query) > 0)]


def _errors(people: People, query: Query) -> Floats:
    errors = np.abs(_decisions(people, query) - _places(people, query)).clip(0, 1)
    return np.column_stack([errors, 1 - errors])


_OF_ROWS: dict[int, Callable[[People, Query], Floats]] = {
    Query.COUNTS: _counts,
    Query.LENGTHS: _histogram,
    Query.ROWS: lambda people, query: _clipped(_standardised(people, query)),
    Query.GRADIENT: _gradients,
    Query.DECISIONS: _by_class,
    Query.SIDES: _sides,
    Query.CALLS: _calls,
    Query.ERRORS: _errors,
}


def _ranks(people: People, query: Query) -> NDArray[np.int64]:
    """Pairs whose targets differ: those in the right order less those in the wrong, and all of them.

    Each is divided by the number of people, and so one more person moves it by less than 1, or 3/2 if the
    target is a number. A pair is ordered by the weights without both. Leaving out one at a time would
    understate the AUC, by about 0.05 on connectomes.
    """
    rows = _standardised(people, query)
    own, rows, targets = _own_parts(rows, people, query), rows[people.starts], people.targets[people.starts]
    without, balance, pairs = unpack(query.weights) - own, 0, 0
    for row, part, target in zip(rows, own, targets, strict=True):
        leads = ((row - rows[targets < target]) * (without[targets < target] - part)).sum(axis=1)
        balance += int(np.count_nonzero(leads > 0) - np.count_nonzero(leads < 0))
        pairs += len(leads)
    scales = RANK_SCALES * (OF_A_NUMBER if people.is_number else 1)
    return (np.array([balance, pairs]) / max(len(rows), 1) * scales * UNIT).astype(np.int64)

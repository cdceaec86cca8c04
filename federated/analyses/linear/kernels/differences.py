"""The operator C, laid out so that its kernels run over contiguous memory.

Picture the edges as a triangle with a row per region. Two adjacent regions pair their rows entry by entry,
which is one *run*. The pairs that move an edge's higher region are runs when each row holds a region's edges
to lower ranks; the pairs that move its lower region, when it holds those to higher ranks. These two
orderings of the edges are the *halves*. A *flow* z has one entry per pair, half after half and run after run.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from federated.analyses.linear.objective.neighbours import Neighbourhood
from federated.analyses.linear.objective.penalties import Penalty
from federated.compiled import kernel

Halves = tuple[np.ndarray, np.ndarray]  # one array over the edges, in the order of each half


@dataclass(frozen=True)
class Half:
    edges: NDArray[np.uint32]  # at each position
    positions: NDArray[np.uint32]  # of each edge
    from_other: NDArray[np.uint32]  # for each position, that edge's position in the other half
    runs: NDArray[np.uint64]  # per run: first position of its starts and of its ends, first pair, length


class Differences:
    def __init__(self, neighbourhood: Neighbourhood) -> None:
        last = neighbourhood.n_regions - 1
        high, low = neighbourhood.edge_ranks
        rows_and_columns = (high, low), (last - low, last - high)
        positions = [(_row_start(row) + column).astype(np.uint32) for row, column in rows_and_columns]
        edges = [_inverse(position) for position in positions]
        self.count = 0
        self.halves: list[Half] = []
        for half, rows in enumerate((neighbourhood.links, last - neighbourhood.links)):
            lengths = rows.min(axis=1)
            first_pairs = self.count + np.cumsum(lengths) - lengths
            self.count += int(lengths.sum())
            runs = np.column_stack([_row_start(rows), first_pairs, lengths]).astype(np.uint64)
            self.halves.append(Half(edges[half], positions[half], positions[1 - half][edges[half]], runs))

    @cached_property
    def degrees(self) -> NDArray[np.float32]:
        """How many neighbours each edge has."""
        counts = np.zeros((2, len(self.halves[0].edges) + 1), np.float32)
        for half, changes in zip(self.halves, counts, strict=True):
            firsts = half.runs[:, :2]
            np.add.at(changes, firsts, 1)
            np.add.at(changes, firsts + half.runs[:, 3:], -1)
        return self.merge(counts.cumsum(axis=1))

    @cached_property
    def members(self) -> np.ndarray:
        """In two rows: the edge at which each pair starts, and the edge at which it ends."""
        blocks = [
            half.edges[run[:2, None] + np.arange(run[3])]
            for half in self.halves
            for run in half.runs.astype(np.intp)
        ]
        return np.hstack([np.empty((2, 0), np.intp), *blocks])

    def arrange(self, values: np.ndarray) -> Halves:
        first, second = self.halves
        return gather(values, first.edges), gather(values, second.edges)

    def value(self, penalty: Penalty, weights: np.ndarray) -> float:
        """R(w), in the precision of the weights."""
        sums = np.zeros((2, len(weights)), weights.dtype)
        for half, arranged, out in zip(self.halves, self.arrange(weights), sums, strict=True):
            _add_differences(half.runs, arranged, penalty.smooth or penalty.grouped, out)
        if penalty.grouped:
            return float(np.sqrt(self.merge(sums)).sum())
        return float(sums.sum()) / penalty.degree

    def divergence(self, flow: np.ndarray) -> np.ndarray:
        """Cᵀz."""
        sums = np.zeros((2, len(self.halves[0].edges)), flow.dtype)
        for half, out in zip(self.halves, sums, strict=True):
            _add_divergence(half.runs, flow, out)
        return self.merge(sums)

    def confine(self, penalty: Penalty, flow: np.ndarray, bound: float) -> None:
        """Project z, in place, on the set where the conjugate of `bound` times R is finite."""
        if penalty.grouped:
            squares = np.zeros((2, len(self.halves[0].edges)), flow.dtype)
            for half, out in zip(self.halves, squares, strict=True):
                add_squares(half.runs, flow, out)
            factors = bound / np.maximum(np.sqrt(self.merge(squares)), bound)
            for half, arranged in zip(self.halves, self.arrange(factors), strict=True):
                _scale_groups(half.runs, arranged, flow)
        elif not penalty.smooth:
            np.clip(flow, -bound, bound, out=flow)

    def merge(self, sums: np.ndarray) -> np.ndarray:
        """Add up the two halves' arrays, in the order of the edges."""
        return gather(sums[0], self.halves[0].positions) + gather(sums[1], self.halves[1].positions)


def _row_start(row: NDArray[np.intp]) -> NDArray[np.intp]:
    return row * (row - 1) // 2


def _inverse(permutation: NDArray[np.uint32]) -> NDArray[np.uint32]:
    inverse = np.empty_like(permutation)
    inverse[permutation] = np.arange(len(permutation))
    return inverse


@kernel
def gather(values: np.ndarray, index: NDArray[np.uint32]) -> np.ndarray:
    out = np.empty(len(index), values.dtype)
    for i in range(len(index)):
        out[i] = values[index[i]]
    return out


@kernel
def _add_differences(runs: np.ndarray, weights: np.ndarray, squared: bool, out: np.ndarray) -> None:
    for start, end, _, length in runs:
        for i in range(length):
            difference = abs(weights[end + i] - weights[start + i])
            out[start + i] += difference * difference if squared else difference


@kernel
def _add_divergence(runs: np.ndarray, flow: np.ndarray, out: np.ndarray) -> None:
    for start, end, pair, length in runs:
        for i in range(length):
            out[end + i] += flow[pair + i]
        for i in range(length):
            out[start + i] -= flow[pair + i]


@kernel
def add_squares(runs: np.ndarray, flow: np.ndarray, out: np.ndarray) -> None:
    for start, _, pair, length in runs:
        for i in range(length):
            out[start + i] += flow[pair + i] * flow[pair + i]


@kernel
def _scale_groups(runs: np.ndarray, factors: np.ndarray, flow: np.ndarray) -> None:
    for start, _, pair, length in runs:
        for i in range(length):
            flow[pair + i] *= factors[start + i]

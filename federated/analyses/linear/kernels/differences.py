"""The operator C, laid out so that its kernels run over contiguous memory.

Picture the edges as a triangle with a row per region. Two adjacent regions pair their rows entry by entry,
which is one *run*. The pairs that move an edge's higher region are runs when each row holds a region's edges
to lower ranks; the pairs that move its lower region, when it holds those to higher ranks. These two
orderings of the edges are the *halves*. A *flow* z has one entry per pair, half after half and run after run.
Each row and each run starts on a cache line. What lies between rows is unused, and between runs z is 0.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from federated.analyses.linear.kernels import simd
from federated.analyses.linear.objective.neighbours import Neighbourhood
from federated.analyses.linear.objective.penalties import Penalty
from federated.compiled import kernel

Halves = tuple[np.ndarray, np.ndarray]  # one array over the edges, in the order of each half


@dataclass(frozen=True)
class Half:
    edges: NDArray[np.uint32]  # at each position; 0 between the rows
    positions: NDArray[np.uint32]  # of each edge
    runs: NDArray[np.uint64]  # per run: first position of its starts and of its ends, first pair, length


class Differences:
    def __init__(self, neighbourhood: Neighbourhood) -> None:
        last = neighbourhood.n_regions - 1
        high, low = neighbourhood.edge_ranks
        rows_and_columns = (high, low), (last - low, last - high)
        self._starts = starts = np.append(0, np.cumsum(_padded(np.arange(last + 1))))  # of the rows
        positions = [(starts[row] + column).astype(np.uint32) for row, column in rows_and_columns]
        edges = [_inverse(position, starts[-1]) for position in positions]
        self.count = self.size = 0  # the pairs, and the entries of a flow
        self.halves: list[Half] = []
        for half, rows in enumerate((neighbourhood.links, last - neighbourhood.links)):
            lengths = rows.min(axis=1)
            first_pairs = self.size + np.cumsum(_padded(lengths)) - _padded(lengths)
            self.count, self.size = self.count + int(lengths.sum()), self.size + int(_padded(lengths).sum())
            runs = np.column_stack([starts[rows], first_pairs, lengths]).astype(np.uint64)
            self.halves.append(Half(edges[half], positions[half], runs))

    @cached_property
    def degrees(self) -> NDArray[np.float32]:
        """How many neighbours each edge has."""
        counts = np.zeros((2, len(self.halves[0].edges) + 1), np.float32)
        for half, changes in zip(self.halves, counts, strict=True):
            firsts = half.runs[:, :2]
            np.add.at(changes, firsts, 1)
            np.add.at(changes, firsts + half.runs[:, 3:], -1)
        return self.merge(counts.cumsum(axis=1)[:, :-1].copy())

    @cached_property
    def members(self) -> np.ndarray:
        """In two rows: the edges at which each pair starts and ends. Both are 0 between the runs."""
        members = np.zeros((2, self.size), np.intp)
        for half in self.halves:
            for *firsts, pair, length in half.runs.astype(np.intp):
                members[:, pair : pair + length] = half.edges[np.add.outer(firsts, np.arange(length))]
        return members

    def arrange(self, values: np.ndarray) -> Halves:
        first = gather(values, self.halves[0].edges)
        return first, self.transpose(first)

    def transpose(self, values: np.ndarray) -> np.ndarray:
        """From the order of either half to that of the other."""
        return _transpose(values, self._starts)

    def value(self, penalty: Penalty, weights: np.ndarray) -> float:
        """R(w), in the precision of the weights."""
        sums = np.zeros((2, len(self.halves[0].edges)), weights.dtype)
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
        return gather(sums[0] + self.transpose(sums[1]), self.halves[0].positions)


def _padded(lengths: NDArray[np.intp]) -> NDArray[np.intp]:
    return -(-lengths // simd.LINE) * simd.LINE


def _inverse(positions: NDArray[np.uint32], length: int) -> NDArray[np.uint32]:
    edges = np.zeros(length, np.uint32)
    edges[positions] = np.arange(len(positions))
    return edges


@kernel
def gather(values: np.ndarray, index: NDArray[np.unsignedinteger]) -> np.ndarray:
    out = simd.aligned(len(index), values)
    for i in range(len(index)):
        out[i] = values[index[i]]
    return out


@kernel
def _transpose(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Row r and column c come from row last − c and column last − r, a square of vectors at a time."""
    last, size = len(starts) - 2, simd.size(values)
    out, square = simd.aligned(len(values), values), simd.aligned(size * size, values)
    sources = np.empty(size, np.int64)
    for end in starts[2:]:  # so that what lies between the rows is like the rest
        for at in range(end - simd.LINE, end, size):
            simd.store(out, at, simd.fill(out, values[0]))
    for column in range(0, last, size):
        for i in range(size):
            sources[i] = starts[max(last - column - i, 0)]
        for source in range(0, last - column, size):
            simd.transpose(values, sources, source, square)
            for i in range(min(size, last - column - source)):
                simd.store(out, starts[last - source - i] + column, simd.load(square, i * size))
    return out


@kernel
def run_at(runs: np.ndarray, run: int) -> tuple[np.int64, np.int64, np.int64, np.int64]:
    return np.int64(runs[run, 0]), np.int64(runs[run, 1]), np.int64(runs[run, 2]), np.int64(runs[run, 3])


@kernel
def _add_differences(runs: np.ndarray, weights: np.ndarray, squared: bool, out: np.ndarray) -> None:
    for run in range(len(runs)):
        start, end, _, length = run_at(runs, run)
        for i in range(0, length, simd.size(out)):
            rise = simd.first(simd.load(weights, end + i) - simd.load(weights, start + i), length - i)
            cost = rise * rise if squared else simd.maximum(rise, simd.fill(out, 0) - rise)
            simd.store(out, start + i, simd.load(out, start + i) + cost)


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

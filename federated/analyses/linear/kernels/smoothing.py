"""The proximal step of a spatial penalty, by coordinate ascent on its dual.

It minimises γR(x) + Σ (x − q)²/2τ, where x = q − τCᵀz. A few entries of the flow z move at a time, and the x
of their edges move with them. Because z is kept, a sweep or two per round is enough.
"""

import numpy as np

from federated.analyses.linear.kernels import simd
from federated.analyses.linear.kernels.differences import Differences, add_squares, gather, run_at
from federated.analyses.linear.objective.penalties import Penalty
from federated.compiled import kernel

_GROUP_RATE = 1.3  # over a bound on the curvature; 2 is the limit of stability for a group on its own


class Flow:
    """z for GraphNet and the fused lasso, whose pairs can move one by one."""

    def __init__(self, differences: Differences, penalty: Penalty, real: type[np.floating]) -> None:
        self.z = simd.aligned(differences.size, np.empty(0, real))
        self.z[:] = 0
        self._differences, self._penalty, self._real = differences, penalty, real

    def set_steps(self, steps: np.ndarray) -> None:
        self._steps = self._differences.arrange(steps)

    def smooth(self, x: np.ndarray, gamma: float, sweeps: int, relaxation: float = 1.0) -> np.ndarray:
        """Improve z, given the x that it makes now, and return the new x."""
        for count in range(2 * sweeps):
            x = self._differences.transpose(x) if count else gather(x, self._differences.halves[0].edges)
            self._sweep(count % 2, x, gamma, relaxation)
        return gather(x, self._differences.halves[1].positions)

    def _sweep(self, side: int, x: np.ndarray, gamma: float, relaxation: float) -> None:
        bound, resistance = (np.inf, 1 / gamma) if self._penalty.smooth else (gamma, 0)
        runs, real = self._differences.halves[side].runs, self._real
        _sweep_pairs(runs, x, self._steps[side], self.z, real(bound), real(resistance), real(relaxation))


class GroupedFlow(Flow):
    """z for total variation. An edge's forward pairs share one bound, but lie in both halves.

    Each half takes a projected gradient step, sharing the bound with the other half's latest proposal.
    """

    _proposed: np.ndarray | None = None  # squared norms, in the order of the half that went last

    def set_steps(self, steps: np.ndarray) -> None:
        super().set_steps(steps)
        first, second = self._differences.halves
        curvatures = [
            _group_curvature(half.runs, arranged)
            for half, arranged in zip((first, second), self._steps, strict=True)
        ]
        rates = _GROUP_RATE / np.maximum(curvatures[0], self._differences.transpose(curvatures[1]))
        self._rates = rates, self._differences.transpose(rates)

    def _sweep(self, side: int, x: np.ndarray, gamma: float, relaxation: float) -> None:
        half, other = self._differences.halves[side], self._differences.halves[1 - side]
        if self._proposed is None:
            self._proposed = np.zeros_like(x)
            add_squares(other.runs, self.z, self._proposed)
        self._proposed = self._differences.transpose(self._proposed)
        self._proposed = _sweep_groups(
            half.runs, x, self._steps[side], self._rates[side], self.z, self._proposed, self._real(gamma)
        )


def new_flow(differences: Differences, penalty: Penalty, real: type[np.floating]) -> Flow:
    return (GroupedFlow if penalty.grouped else Flow)(differences, penalty, real)


@kernel
def _sweep_pairs(
    runs: np.ndarray,
    x: np.ndarray,
    steps: np.ndarray,
    z: np.ndarray,
    bound: np.floating,
    resistance: np.floating,
    relaxation: np.floating,
) -> None:
    high, low = simd.fill(x, bound), simd.fill(x, -bound)
    resisting, relaxing = simd.fill(x, resistance), simd.fill(x, relaxation)
    for run in range(len(runs)):
        start, end, pair, length = run_at(runs, run)
        for i in range(0, length, simd.size(x)):
            xa, xb, old = simd.load(x, start + i), simd.load(x, end + i), simd.load(z, pair + i)
            ta, tb = simd.load(steps, start + i), simd.load(steps, end + i)
            new = old + relaxing * (xb - xa - resisting * old) / (ta + tb + resisting)
            change = simd.first(simd.minimum(simd.maximum(new, low), high) - old, length - i)
            simd.store(z, pair + i, old + change)
            simd.store(x, start + i, xa + ta * change)
            simd.store(x, end + i, xb - tb * change)


@kernel
def _group_curvature(runs: np.ndarray, steps: np.ndarray) -> np.ndarray:
    own, widest = np.zeros_like(steps), steps.copy()
    for start, end, _, length in runs:
        for i in range(length):
            own[start + i] += steps[start + i]
            widest[start + i] = max(widest[start + i], steps[end + i])
    return own + widest


@kernel
def _sweep_groups(
    runs: np.ndarray,
    x: np.ndarray,
    steps: np.ndarray,
    rates: np.ndarray,
    z: np.ndarray,
    proposed: np.ndarray,
    bound: np.floating,
) -> np.ndarray:
    """`proposed` holds the other half's squared norms. Returns this half's."""
    first, size, limit, own = 0, simd.size(x), simd.fill(x, bound), simd.aligned(len(x), x)
    own[:] = 0
    widest = int(np.sqrt(2 * len(x))) + 2
    factors, before = simd.aligned(widest, x), simd.aligned(widest, x)
    while first < len(runs):  # over the rows, each with all the runs that start from it
        row, last, width = np.int64(runs[first, 0]), first, 0
        while last < len(runs) and runs[last, 0] == runs[first, 0]:
            _, end, pair, length = run_at(runs, last)
            for i in range(0, length, size):
                rise = simd.load(x, end + i) - simd.load(x, row + i)
                u = simd.first(simd.load(z, pair + i) + simd.load(rates, row + i) * rise, length - i)
                simd.store(own, row + i, simd.load(own, row + i) + u * u)
            width, last = max(width, length), last + 1
        for i in range(0, width, size):
            norms = simd.sqrt(simd.load(own, row + i) + simd.load(proposed, row + i))
            simd.store(factors, i, limit / simd.maximum(norms, limit))
            simd.store(before, i, simd.load(x, row + i))
        for run in range(first, last):
            _, end, pair, length = run_at(runs, run)
            for i in range(0, length, size):
                old, ahead = simd.load(z, pair + i), simd.load(x, end + i)
                u = old + simd.load(rates, row + i) * (ahead - simd.load(before, i))
                change = simd.first(simd.load(factors, i) * u - old, length - i)
                simd.store(z, pair + i, old + change)
                simd.store(x, end + i, ahead - simd.load(steps, end + i) * change)
                simd.store(x, row + i, simd.load(x, row + i) + simd.load(steps, row + i) * change)
        first = last
    return own

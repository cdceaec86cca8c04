"""The proximal step of a spatial penalty, by coordinate ascent on its dual.

It minimises γR(x) + Σ (x − q)²/2τ, where x = q − τCᵀz. A few entries of the flow z move at a time, and the x
of their edges move with them. Because z is kept, a sweep or two per round is enough.
"""

import numpy as np

from federated.analyses.linear.kernels.differences import Differences, add_squares, gather
from federated.analyses.linear.objective.penalties import Penalty
from federated.compiled import kernel

_GROUP_RATE = 1.3  # over a bound on the curvature; 2 is the limit of stability for a group on its own


class Flow:
    """z for GraphNet and the fused lasso, whose pairs can move one by one."""

    def __init__(self, differences: Differences, penalty: Penalty, real: type[np.floating]) -> None:
        self.z = np.zeros(differences.count, real)
        self._differences, self._penalty, self._real = differences, penalty, real

    def set_steps(self, steps: np.ndarray) -> None:
        self._steps = self._differences.arrange(steps)

    def smooth(self, x: np.ndarray, gamma: float, sweeps: int, relaxation: float = 1.0) -> np.ndarray:
        """Improve z, given the x that it makes now, and return the new x."""
        first, second = self._differences.halves
        for sweep in range(sweeps):
            x = gather(x, first.from_other if sweep else first.edges)
            self._sweep(0, x, gamma, relaxation)
            x = gather(x, second.from_other)
            self._sweep(1, x, gamma, relaxation)
        return gather(x, second.positions)

    def _sweep(self, side: int, x: np.ndarray, gamma: float, relaxation: float) -> None:
        bound, resistance = (np.inf, 1 / gamma) if self._penalty.smooth else (gamma, 0)
        runs, real = self._differences.halves[side].runs, self._real
        _sweep_pairs(runs, x, self._steps[side], self.z, real(bound), real(resistance), real(relaxation))


class GroupedFlow(Flow):
    """z for total variation. An edge's forward pairs share one bound, but lie in both halves.

    Each half takes a projected gradient step, sharing the bound with the other half's latest proposal.
    """

    def __init__(self, differences: Differences, penalty: Penalty, real: type[np.floating]) -> None:
        super().__init__(differences, penalty, real)
        self._proposed: np.ndarray | None = None  # squared norms, in the order of the half that went last

    def set_steps(self, steps: np.ndarray) -> None:
        super().set_steps(steps)
        first, second = self._differences.halves
        curvatures = [
            _group_curvature(half.runs, arranged)
            for half, arranged in zip((first, second), self._steps, strict=True)
        ]
        rates = _GROUP_RATE / np.maximum(curvatures[0], gather(curvatures[1], first.from_other))
        self._rates = rates, gather(rates, second.from_other)

    def _sweep(self, side: int, x: np.ndarray, gamma: float, relaxation: float) -> None:
        half, other = self._differences.halves[side], self._differences.halves[1 - side]
        if self._proposed is None:
            self._proposed = np.zeros_like(x)
            add_squares(other.runs, self.z, self._proposed)
        self._proposed = gather(self._proposed, half.from_other)
        _sweep_groups(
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
    for start, end, pair, length in runs:
        for i in range(length):
            a, b, old = start + i, end + i, z[pair + i]
            xa, xb, ta, tb = x[a], x[b], steps[a], steps[b]
            new = old + relaxation * (xb - xa - resistance * old) / (ta + tb + resistance)
            new = min(max(new, -bound), bound)
            z[pair + i] = new
            x[a] = xa + ta * (new - old)
            x[b] = xb - tb * (new - old)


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
) -> None:
    """On entry `proposed` holds the other half's squared norms, and on exit this half's."""
    other = proposed.copy()
    proposed[:] = 0
    first = 0
    buffer = np.empty((2, int(np.sqrt(2 * len(x))) + 2), x.dtype)
    factors, before = buffer[0], buffer[1]
    while first < len(runs):
        row, last, width = runs[first, 0], first, runs[first, 3]
        while last < len(runs) and runs[last, 0] == row:
            _, end, pair, length = runs[last]
            for i in range(length):
                u = z[pair + i] + rates[row + i] * (x[end + i] - x[row + i])
                proposed[row + i] += u * u
            width, last = max(width, length), last + 1
        for i in range(width):
            factors[i] = bound / max(np.sqrt(proposed[row + i] + other[row + i]), bound)
            before[i] = x[row + i]
        for _, end, pair, length in runs[first:last]:
            for i in range(length):
                old = z[pair + i]
                new = factors[i] * (old + rates[row + i] * (x[end + i] - before[i]))
                z[pair + i] = new
                x[end + i] -= steps[end + i] * (new - old)
                x[row + i] += steps[row + i] * (new - old)
        first = last

"""The proximal step of a spatial penalty, by over-relaxed coordinate ascent on its dual.

It minimises γR(x) + Σ (x − q)²/2τ, where x = q − τCᵀz. One pair's z moves at a time, and the x of its two
edges move with it. The cost of z is a *resistance* r, as in ½rz²: 1/γ for GraphNet, none for the fused lasso,
whose z is clipped to ±γ instead, and for total variation the multiplier of each group's ‖z‖ ≤ γ.
"""

import numpy as np

from federated.maths.compiled import kernel
from federated.maths.pairs import Halves, Pairs, gather
from federated.maths.penalties import Penalty
from federated.tune import T


class Flow:
    """The spatial dual z, which is kept from one proximal step to the next."""

    def __init__(self, pairs: Pairs, penalty: Penalty, dtype: type[np.floating]) -> None:
        self.pairs, self.penalty = pairs, penalty
        self.z = np.zeros(pairs.count, dtype)
        # Of each group, in the order of the first half, as a share of the step size there.
        self.resistance = np.zeros(len(pairs.halves[0].edges) if penalty.grouped else 0, dtype)
        self.fullness = np.zeros_like(self.resistance)

    def smooth(self, x: np.ndarray, steps: Halves, gamma: float, sweeps: int, relaxation: float) -> np.ndarray:
        """Improve z, given the x that it makes now, and return the new x."""
        real, halves = self.z.dtype.type, self.pairs.halves
        grouped = self.penalty.grouped
        bound = real(np.inf if self.penalty.smooth else gamma)
        resistance = real(1 / gamma if self.penalty.smooth else 0)
        side = 0
        x = gather(x, halves[side].edges)
        for _ in range(sweeps):
            resistances = squares = [None, None]
            if grouped:
                first = self.resistance * steps[0]
                resistances = [first, gather(first, halves[1].from_other)]
                squares = np.zeros((2, len(x)), real)
            for turn in range(2):
                if turn or (T.cyc and side):
                    side = 1 - side
                    x = gather(x, halves[side].from_other)
                _sweep(halves[side].runs, x, steps[side], self.z, bound, resistance, real(relaxation), resistances[side], squares[side])
            if grouped:
                _adjust(self.resistance, self.fullness, real(T.hd), squares[0], gather(squares[1], halves[0].from_other), real(gamma), real(T.h))
        return gather(x, halves[side].positions)


@kernel
def _sweep(runs, x, steps, z, bound, resistance, relaxation, resistances, squares) -> None:
    for start, end, pair, length in runs:
        for i in range(length):
            a, b, old = start + i, end + i, z[pair + i]
            r = resistance if resistances is None else resistances[a]
            xa, xb, ta, tb = x[a], x[b], steps[a], steps[b]
            new = old + relaxation * (xb - xa - r * old) / (ta + tb + r)
            new = min(max(new, -bound), bound)
            z[pair + i] = new
            x[a] = xa + ta * (new - old)
            x[b] = xb - tb * (new - old)
            if squares is not None:
                squares[a] += new * new


@kernel
def _adjust(resistance, fullness, hd, first, second, gamma, h) -> None:
    for i in range(len(resistance)):
        now = np.sqrt(first[i] + second[i]) / gamma
        resistance[i] = max((resistance[i] + h) * now - h + hd * (now - fullness[i]), h - h)
        fullness[i] = now

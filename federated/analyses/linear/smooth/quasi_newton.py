"""L-BFGS (Liu and Nocedal, 1989), kept within an orthant under an ℓ1 penalty (Andrew and Gao, 2007)."""

from collections import deque
from typing import NamedTuple

import numpy as np

_MEMORY = 20  # pairs


class Steep(NamedTuple):
    """A direction that is known to be more curved than the others, and need not be learnt by overshooting."""

    direction: np.ndarray  # of length 1
    times: float


class QuasiNewton:
    """Minimises a smooth convex function plus λ‖x‖₁, with one evaluation for each step.

    There is no line search, which would cost exchanges. A point that is no better is not moved to, but still
    teaches the curvature in its direction.
    """

    def __init__(self, lam: float, curvature: float, steep: Steep | None = None) -> None:
        """`curvature` is a guess, for the first step. `steep` is only for λ = 0."""
        self._steep = steep
        self._lam, self._scale, self._length = lam, 1 / curvature, 1.0
        self._pairs: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=_MEMORY)
        self._last: tuple[np.ndarray, np.ndarray] | None = None
        self.value = np.inf

    def tell(self, point: np.ndarray, value: float, gradient: np.ndarray) -> None:
        """`value` is the whole objective, and `gradient` that of its smooth part."""
        if self._last:
            step, change = point - self._last[0], gradient - self._last[1]
            if (curvature := step @ change) > 0:
                self._pairs.append((step, change, curvature))
        self._last = point, gradient
        if value <= self.value:
            self.best, self.value, self._gradient, self._length = point, value, gradient, 1.0
        else:
            self._length /= 2

    def ask(self) -> np.ndarray:
        """The next point to try."""
        point, length = self.best, min(1.0, 2 * self._length)
        if not self._lam:
            return point - length * self._solve(self._gradient, list(self._pairs))
        signs = np.where(point, np.sign(point), -np.sign(self._gradient))
        free = np.flatnonzero((point != 0) | (np.abs(self._gradient) > self._lam))
        pairs = [(step[free], change[free]) for step, change, _ in self._pairs]
        curved = [(step, change, curvature) for step, change in pairs if (curvature := step @ change) > 0]
        moved = point.copy()
        moved[free] -= length * self._solve((self._gradient + self._lam * signs)[free], curved)
        return np.where(moved * signs > 0, moved, 0.0)

    def _solve(self, gradient: np.ndarray, pairs: list[tuple[np.ndarray, np.ndarray, float]]) -> np.ndarray:
        """The two-loop recursion: the inverse of the estimated Hessian, times the gradient."""
        direction, amounts = gradient.copy(), []
        for step, change, curvature in reversed(pairs):
            amounts.append(step @ direction / curvature)
            direction -= amounts[-1] * change
        if pairs:
            _, change, curvature = pairs[-1]
            self._scale = curvature / (change @ self._damped(change))
        direction = self._scale * self._damped(direction)
        for step, change, curvature in pairs:
            direction += (amounts.pop() - change @ direction / curvature) * step
        return direction

    def _damped(self, vector: np.ndarray) -> np.ndarray:
        """Times the inverse Hessian that is assumed before any pair, but for its scale."""
        if self._steep is None:
            return vector
        direction, times = self._steep
        return vector - (1 - 1 / times) * (direction @ vector) * direction

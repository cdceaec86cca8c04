"""How the variables of a Douglas–Rachford iteration move, which the sites and the coordinator do alike."""

import numpy as np

ANCHORED = 2.0


class RelaxedIterate:
    """Overshoots by `relaxation`. At ANCHORED it is Halpern's iteration, which averages with the start.

    That is slower at first, but it cuts short the long spirals of problems that are nearly linear programs.
    """

    def __init__(self, start: np.ndarray, relaxation: float) -> None:
        self.value = self._start = start
        self._relaxation, self._moves = relaxation, 0

    def move(self, residual: np.ndarray) -> None:
        self.value = self.value + self._relaxation * residual
        self._moves += 1
        if self._relaxation == ANCHORED:
            self.value += (self._start - self.value) / (self._moves + 1)

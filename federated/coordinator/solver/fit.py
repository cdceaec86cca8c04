"""What the coordinator learns of one fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from federated.maths.duality import relative_gap
from federated.maths.model import Problem
from federated.protocol.solver_pb2 import SolverRequest

Total = Callable[[SolverRequest], list[np.ndarray]]  # asks every site and adds up their answers


@dataclass(frozen=True)
class Fit:
    problem: Problem
    objective: float
    bound: float  # no weights have a lower objective
    rounds: int
    converged: bool
    support: NDArray[np.bool_]  # the edges that any site selected
    trace: Sequence[Sequence[float]] = ()  # at each review: the round, and the estimated objective

    @property
    def gap(self) -> float:
        return relative_gap(self.objective, self.bound)

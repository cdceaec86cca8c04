"""What the coordinator learns of one fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from federated.analyses.linear.objective.couplings import Coupling, Totals
from federated.analyses.linear.objective.duality import relative_gap
from federated.analyses.linear.objective.model import Problem
from federated.protocol.solver_pb2 import SolverRequest

Total = Callable[[SolverRequest], list[np.ndarray]]  # asks every site and adds up their answers
MOST_RANKED = 500


@dataclass(frozen=True)
class Fit:
    problem: Problem
    objective: float
    bound: float  # no weights have a lower objective
    rounds: int
    converged: bool
    support: NDArray[np.bool_]  # the edges that any site selected
    trace: Sequence[Sequence[float]] = ()  # at each review: the round, and the estimated objective
    largest: Sequence[Sequence[int]] = ()  # of a final fit: its strongest edges in order, each with its sign

    @property
    def gap(self) -> float:
        return relative_gap(self.objective, self.bound)


def largest(coupling: Coupling, totals: Totals, edges: NDArray[np.intp]) -> list[list[int]]:
    """From the sums of the weights on `edges`. Sums of squares tell no sign, which is then 0."""
    sizes = np.abs(totals[-1])
    order = np.argsort(-sizes, kind="stable")[: min(MOST_RANKED, np.count_nonzero(sizes))]
    signs = np.sign(totals[-1][order]).astype(int) * coupling.averaged
    return np.column_stack([edges[order], signs]).tolist()

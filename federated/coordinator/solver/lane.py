"""What both solvers do for one problem: the cross-site step, and the certificate.

A solver is a generator that yields each step for the sites and is sent the sums that they answer with.
"""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from dataclasses import dataclass

import numpy as np

from federated.coordinator.solver.fit import Fit
from federated.coordinator.solver.scale import Scale
from federated.maths import hinge, penalties
from federated.maths.couplings import CROSS_SITE
from federated.maths.duality import ROUNDING, lower_bound, relative_gap
from federated.maths.model import Problem
from federated.protocol.arrays import pack
from federated.protocol.solver_pb2 import Certify, Setup, Start, Step, Task
from federated.protocol.solver_setup import precision
from federated.protocol.solver_sums import Assessment, Evidence, Progress

Sums = tuple[np.ndarray, np.ndarray]  # per edge, and scalars
Steps = Generator[Step, Sums, list[Fit]]


@dataclass(frozen=True)
class Estimate:
    """A quick look at the gap, which takes the dual point to be feasible."""

    sums: Assessment
    objectives: np.ndarray  # at each scale of the weights

    @classmethod
    def read(cls, scalars: np.ndarray) -> "Estimate":
        named = len(Assessment._fields)
        return cls(Assessment(*scalars[:named]), scalars[named:])

    @property
    def objective(self) -> float:
        return float(self.objectives.min())

    @property
    def bound(self) -> float:
        return self.sums.case_mass + self.sums.control_mass - self.sums.conjugate

    def is_promising(self, tol: float) -> bool:
        """A bound well above the objective shows that the dual point is far from feasible."""
        return self.objective / (1 + tol) <= self.bound <= self.objective * (1 + 2 * tol)

    def slack(self, tol: float) -> float:
        """The share of the bound that could be given up with the gap still just within `tol`."""
        needed = self.objective / (1 + tol)
        return min(0.95 * (1 - needed / self.bound), 0.1) if self.bound > needed else 0.0


class Lane(ABC):
    """Problems of one split, solved one after another."""

    def __init__(self, setup: Setup, scale: Scale, subjects: int) -> None:
        self.setup, self.subjects, self.real = setup, subjects, precision(setup)
        self.n_edges, self.mean_square, self._mean = scale.n_edges, scale.mean_square, scale.mean
        self.coupling = CROSS_SITE[setup.coupling]
        self.copies = self.coupling.copies(setup.n_sites)

    @abstractmethod
    def solve(self, problem: Problem, multiples: Sequence[Problem]) -> Steps:
        """Returns the problem's fit, then fits for those of its `multiples` that the same weights solve."""

    def start(self, problem: Problem, growth: float = 0.0) -> Start:
        task = Task(key=problem.key, lam=problem.lam, gamma=problem.gamma, split=problem.split)
        mean = None if self._mean is None else pack(self._mean.astype(self.real))
        return Start(
            task=task, growth=growth, subjects=self.subjects, mean_square=self.mean_square, mean=mean
        )

    def answer(self, step: Step, total: np.ndarray, factors: np.ndarray, progress: Progress) -> None:
        pack(self.coupling.answer(total, factors), step.answer)
        step.intercept = progress.intercept / self.setup.n_sites

    def ridge(self, problem: Problem) -> float:
        return 0.0 if penalties.PENALTIES[self.setup.penalty].spatial else problem.gamma

    def finish(
        self,
        step: Step,
        problems: Sequence[Problem],
        edges: np.ndarray | slice,
        rounds: int,
        bound: float = 0.0,
    ) -> Steps:
        """Certify the weights as they are after `step`, however far from the optimum."""
        step.assess = True
        _, scalars = yield step
        return (yield from self.certify(Step(), problems, Estimate.read(scalars), edges, rounds, bound))

    def certify(
        self,
        step: Step,
        problems: Sequence[Problem],
        estimate: Estimate,
        edges: np.ndarray | slice,
        rounds: int,
        known_bound: float = 0.0,
    ) -> Steps:
        """Judge the weights that `estimate` is about, for the first problem and for its multiples.

        Multiplying λ, γ and the dual point by one number multiplies the bound by it, as long as the
        multipliers stay in their box. On separable data they do, so one fit serves many cells of a grid.
        """
        problem = problems[0]
        multiples = np.array([(p.lam + p.gamma) / (problem.lam + problem.gamma) for p in problems])
        case_share, control_share = hinge.balancing_shares(
            estimate.sums.case_mass, estimate.sums.control_mass
        )
        step.certify.CopyFrom(
            Certify(
                scale=int(estimate.objectives.argmin()),
                case_share=case_share,
                control_share=control_share,
                multiples=multiples[1:],
                slack=estimate.slack(self.setup.tol),
            )
        )
        per_edge, scalars = yield step
        sums, too_large = Evidence(*scalars[: len(Evidence._fields)]), scalars[len(Evidence._fields) :]
        weights, residuals = np.split(self.coupling.size(per_edge), [-self.n_edges])
        support = np.zeros(self.n_edges, dtype=bool)
        support[edges] = weights > 0
        objectives = sums.loss + multiples * (sums.penalty + problem.lam * weights.sum() / self.copies)
        bound = lower_bound(sums.mass, sums.conjugate, residuals, problem.lam, self.ridge(problem))
        if self.setup.fit_intercept and abs(sums.imbalance) > ROUNDING * sums.mass:
            bound = 0.0
        bounds = multiples * bound * (np.append(0, too_large) == 0)
        bounds = np.maximum.accumulate(np.maximum(bounds, known_bound))  # stronger penalties cannot cost less
        return [
            Fit(p, objective, bound, rounds, relative_gap(objective, bound) <= self.setup.tol, support)
            for p, objective, bound in zip(problems, objectives.tolist(), bounds.tolist(), strict=True)
        ]

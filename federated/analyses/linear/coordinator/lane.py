"""What both solvers do for one problem: the cross-site step, and the certificate.

A solver is a generator that yields each step for the sites and is sent the sums that they answer with.
"""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from federated.analyses.linear.coordinator.fit import Fit, largest
from federated.analyses.linear.coordinator.scale import Scale
from federated.analyses.linear.messages import (
    Assessment,
    Evidence,
    Progress,
    as_task,
    coupling_of,
    precision,
    refits_weights,
)
from federated.analyses.linear.objective import pull
from federated.analyses.linear.objective.couplings import Coupling
from federated.analyses.linear.objective.duality import ROUNDING, relative_gap
from federated.analyses.linear.objective.losses import balancing_shares
from federated.analyses.linear.objective.model import Problem
from federated.protocol.arrays import pack
from federated.protocol.solver_pb2 import Certify, Setup, Start, Step
from federated.validation.layout import FINAL

Sums = list[np.ndarray]  # any arrays over the edges, then the scalars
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
        return self.sums.worth - self.sums.conjugate - self.sums.pull

    def is_promising(self, tol: float) -> bool:
        """A bound well above the objective shows that the dual point is far from feasible."""
        return self.objective / (1 + tol) <= self.bound <= self.objective * (1 + 2 * tol)

    def slack(self, tol: float) -> float:
        """The share of the bound that could be given up with the gap still just within `tol`."""
        needed = self.objective / (1 + tol)
        return min(0.95 * (1 - needed / self.bound), 0.1) if self.bound > needed else 0.0


class Lane(ABC):
    """Problems of one split, solved one after another."""

    imbalance = 0.0  # the Σ yα that a pooled certificate aims for

    def __init__(self, setup: Setup, scale: Scale, subjects: int) -> None:
        self.setup, self.subjects, self.real = setup, subjects, precision(setup)
        self.scale, self.n_edges = scale, scale.n_edges

    @abstractmethod
    def solve(self, problem: Problem, multiples: Sequence[Problem]) -> Steps:
        """Returns the problem's fit, then fits for those of its `multiples` that the same weights solve."""

    def start(self, problem: Problem, growth: float = 0.0) -> Start:
        mean = None if self.scale.mean is None else pack(self.scale.mean.astype(self.real))
        return Start(
            task=as_task(problem),
            growth=growth,
            subjects=self.subjects,
            mean_square=self.scale.mean_square,
            mean=mean,
        )

    def answer(
        self, step: Step, coupling: Coupling, totals: Sums, steps: np.ndarray | float, progress: Progress
    ) -> np.ndarray:
        """Take the cross-site step, and return the sizes of the weights."""
        answer, sizes = coupling.step(totals, steps)
        pack(answer, step.answer)
        step.intercept = progress.intercept / self.setup.n_sites
        return sizes

    def evidence(self, sums: Evidence, per_edge: Sums) -> tuple[Evidence, Sums]:
        """The sites' evidence, with any terms that the coordinator holds."""
        return sums, per_edge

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
        (scalars,) = yield step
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

        Multiplying the strengths and the dual point by one number multiplies the hinge's bound by it, as long
        as the multipliers stay in their box. On separable data they do, so one fit serves many cells of a
        grid. Under other losses the bound falls short of that, by an amount that the sites report.
        """
        coupling = coupling_of(self.setup, problems[0])
        multiples = np.array([p.strength / problems[0].strength for p in problems])
        masses = estimate.sums.case_mass, estimate.sums.control_mass
        case_share, control_share = balancing_shares(*masses, self.imbalance)
        step.certify.CopyFrom(
            Certify(
                scale=int(estimate.objectives.argmin()),
                case_share=case_share,
                control_share=control_share,
                multiples=multiples[1:],
                slack=estimate.slack(self.setup.tol),
            )
        )
        *per_edge, scalars = yield step
        named = len(Evidence._fields)
        sums, (too_large, shortfalls) = Evidence(*scalars[:named]), scalars[named:].reshape(2, -1)
        sums, per_edge = self.evidence(sums, per_edge)
        weights, residuals = coupling.size(per_edge[: coupling.n_summands]), per_edge[coupling.n_summands :]
        support = np.zeros(self.n_edges, dtype=bool)
        support[edges] = weights > 0
        penalty = sums.penalty + coupling.lam * weights.sum() / coupling.copies
        if coupling.mu and refits_weights(self.setup):  # the sites no longer know their mean
            squares, totals = per_edge[: coupling.n_summands]
            penalty += coupling.mu * np.square(pull.split(squares, totals, coupling.n_sites)[1]).sum() / 2
        objectives = sums.loss + multiples * penalty
        enough = objectives[0] / (1 + self.setup.tol)
        bound = coupling.bound(sums.worth, sums.conjugate, residuals, enough)
        if self.setup.fit_intercept and abs(sums.imbalance) > ROUNDING * sums.mass:
            bound = 0.0
        bounds = multiples * np.append(bound, (bound - shortfalls) * (too_large == 0))
        bounds = np.maximum.accumulate(np.maximum(bounds, known_bound))  # stronger penalties cannot cost less
        fits = [
            Fit(p, objective, bound, rounds, relative_gap(objective, bound) <= self.setup.tol, support)
            for p, objective, bound in zip(problems, objectives.tolist(), bounds.tolist(), strict=True)
        ]
        if problems[0].key == FINAL:
            ranked = largest(coupling, per_edge[: coupling.n_summands], np.arange(self.n_edges)[edges])
            fits[0] = replace(fits[0], largest=ranked)
        return fits

"""One fit at the coordinator: its result, and the cross-site step and certificate that all solvers share.

A solver is a generator that yields each step for the sites and is sent the sums that they answer with.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np
from numpy.typing import NDArray

from federated.analyses.linear.coordinator.scale import Scale
from federated.analyses.linear.messages import (
    CertificateSums,
    GapSums,
    StepSums,
    as_task,
    coupling_of,
    decode_squares,
    encode_factors,
    precision,
    refits_weights,
    sends_short_answers,
)
from federated.analyses.linear.objective import pull
from federated.analyses.linear.objective.couplings import Coupling, Totals
from federated.analyses.linear.objective.duality import ROUNDING, relative_gap
from federated.analyses.linear.objective.losses import balancing_shares
from federated.analyses.linear.objective.model import Problem
from federated.analyses.linear.objective.penalties import PENALTIES
from federated.protocol.arrays import pack
from federated.protocol.solver_pb2 import Certify, Setup, Start, Step
from federated.validation.layout import FINAL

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

    @staticmethod
    def joined(fits: Sequence["Fit"]) -> "Fit":
        """Of each class against the rest. Objectives add up, and the classes' largest edges take turns."""
        if len(fits) == 1:
            return fits[0]
        ranked = (entry for rank in zip_longest(*(fit.largest for fit in fits)) for entry in rank if entry)
        return Fit(
            fits[0].problem,
            sum(fit.objective for fit in fits),
            sum(fit.bound for fit in fits),
            sum(fit.rounds for fit in fits),
            all(fit.converged for fit in fits),
            np.logical_or.reduce([fit.support for fit in fits]),
            largest=[[edge, 0] for edge in dict.fromkeys(edge for edge, _ in ranked)][:MOST_RANKED],
        )


def largest(coupling: Coupling, totals: Totals, edges: NDArray[np.intp]) -> list[list[int]]:
    """From the sums of the weights on `edges`. Sums of squares tell no sign, which is then 0."""
    sizes = np.abs(totals[-1])
    least = np.partition(sizes, -MOST_RANKED)[-MOST_RANKED] if len(sizes) > MOST_RANKED else 0
    (large,) = np.nonzero((sizes >= least) & (sizes > 0))
    order = large[np.argsort(-sizes[large], kind="stable")[:MOST_RANKED]]
    signs = np.sign(totals[-1][order]).astype(int) * coupling.averaged
    return np.column_stack([edges[order], signs]).tolist()


Sums = list[np.ndarray]  # any arrays over the edges, then the scalars
Steps = Generator[Step, Sums, list[Fit]]


@dataclass(frozen=True)
class GapEstimate:
    """A quick look at the gap, which takes the dual point to be feasible."""

    sums: GapSums
    objectives: np.ndarray  # at each scale of the weights

    @classmethod
    def read(cls, scalars: np.ndarray) -> "GapEstimate":
        named = len(GapSums._fields)
        return cls(GapSums(*scalars[:named]), scalars[named:])

    @property
    def objective(self) -> float:
        return float(self.objectives.min())

    @property
    def bound(self) -> float:
        return self.sums.dual_loss - self.sums.conjugate - self.sums.pull

    def is_promising(self, tol: float) -> bool:
        """A bound well above the objective shows that the dual point is far from feasible."""
        return self.objective / (1 + tol) <= self.bound <= self.objective * (1 + 2 * tol)

    def slack(self, tol: float) -> float:
        """The share of the bound that could be given up with the gap still just within `tol`."""
        needed = self.objective / (1 + tol)
        return min(0.95 * (1 - needed / self.bound), 0.1) if self.bound > needed else 0.0


class PathSolver(ABC):
    """Solves the problems of one regularisation path, one after another."""

    imbalance = 0.0  # the Σ yα that a pooled certificate aims for

    residuals: Sums  # of the last certificate
    loss_share = 0.0  # of its objective
    penalty_share = 0.0  # of γR(w) in the slope of all the penalties along its weights

    def __init__(self, setup: Setup, scale: Scale, subjects: int) -> None:
        self.setup, self.subjects, self.real = setup, subjects, precision(setup)
        self.scale, self.n_edges = scale, scale.n_edges
        self.bounds: dict[Problem, float] = defaultdict(float)  # the best so far, on the path

    @abstractmethod
    def solve(self, problem: Problem, later: Sequence[Problem]) -> Steps:
        """Returns the problem's fit, then fits for those `later` on its path that the same weights solve."""

    def start(self, problem: Problem) -> Start:
        mean = None if self.scale.mean is None else pack(self.scale.mean.astype(self.real))
        return Start(
            task=as_task(problem),
            subjects=self.subjects,
            mean_square=self.scale.mean_square,
            mean=mean,
        )

    def answer(
        self, step: Step, coupling: Coupling, totals: Sums, steps: np.ndarray | float, step_sums: StepSums
    ) -> np.ndarray:
        """Take the cross-site step, and return the sizes of the weights."""
        answer, sizes = coupling.step(totals, steps)
        if isinstance(steps, np.ndarray) and len(steps) and sends_short_answers(self.setup):
            step.short_answer = encode_factors(answer[0], steps)
        else:
            pack(answer, step.answer)
        step.intercept = step_sums.intercept / self.setup.n_sites
        return sizes

    def complete(self, sums: CertificateSums, per_edge: Sums) -> tuple[CertificateSums, Sums]:
        """The sites' sums for a certificate, with any terms that the coordinator holds."""
        return sums, per_edge

    def finish(
        self,
        step: Step,
        problems: Sequence[Problem],
        edges: np.ndarray | slice,
        rounds: int,
    ) -> Steps:
        """Certify the weights as they are after `step`, however far from the optimum."""
        step.assess = True
        (scalars,) = yield step
        return (yield from self.certify(Step(), problems, GapEstimate.read(scalars), edges, rounds))

    def certify(
        self,
        step: Step,
        problems: Sequence[Problem],
        estimate: GapEstimate,
        edges: np.ndarray | slice,
        rounds: int,
        bound_first: bool = False,
    ) -> Steps:
        """Judge the weights that `estimate` is about, for the first problem and for the others.

        Multiplying the hyperparameters and the dual point by one number multiplies the hinge's bound by it,
        as long as the multipliers stay in their box. On separable data they do, so one fit serves many grid
        points. Under other losses the bound falls short of that, by an amount that the sites report.

        With `bound_first`, the weights are not asked about unless the bound is high enough.
        """
        coupling = coupling_of(self.setup, problems[0])
        of_lam, of_others = np.transpose([p.multiples_of(problems[0]) for p in problems])
        multiples = np.minimum(of_lam, of_others)
        masses = estimate.sums.case_mass, estimate.sums.control_mass
        case_share, control_share = balancing_shares(*masses, self.imbalance)
        request = Certify(
            scale=int(estimate.objectives.argmin()),
            case_share=case_share,
            control_share=control_share,
            multiples=np.maximum(multiples[1:], 1),
            slack=estimate.slack(self.setup.tol),
            weights=not bound_first,
            bound=True,
        )
        step.certify.MergeFrom(request)
        *per_edge, scalars = yield step
        if step.ceiling:
            per_edge[-1] = decode_squares(per_edge[-1], step.ceiling, self.setup.n_sites, np.float64)
        per_edge = [values.astype(np.float64, copy=False) for values in per_edge]
        named = len(CertificateSums._fields)
        sums, (too_large, shortfalls) = CertificateSums(*scalars[:named]), scalars[named:].reshape(2, -1)
        if bound_first:
            enough = estimate.objective / (1 + self.setup.tol)
            if (
                bound := self._raise_bound(problems[0], sums, self._bound(coupling, sums, per_edge, enough))
            ) < enough:
                return [Fit(problems[0], np.inf, bound, rounds, False, np.zeros(0, bool))]
            *of_weights, (loss, penalty) = yield Step(
                certify=Certify(
                    scale=request.scale, weights=True, rounded_weights=step.certify.rounded_weights
                )
            )
            sums, per_edge = (
                sums._replace(loss=loss, penalty=penalty),
                [*(w.astype(np.float64) for w in of_weights), *per_edge],
            )
        sums, per_edge = self.complete(sums, per_edge)
        weights, residuals = coupling.size(per_edge[: coupling.n_summands]), per_edge[coupling.n_summands :]
        support = np.zeros(self.n_edges, dtype=bool)
        support[edges] = weights > 0
        sparsity, penalty = coupling.lam * weights.sum() / coupling.copies, sums.penalty
        if coupling.mu and refits_weights(self.setup):  # the sites no longer know their mean
            squares, totals = per_edge[: coupling.n_summands]
            penalty += coupling.mu * np.square(pull.split(squares, totals, coupling.n_sites)[1]).sum() / 2
        objectives = sums.loss + of_lam * sparsity + of_others * penalty
        bound = self._bound(coupling, sums, residuals, objectives[0] / (1 + self.setup.tol))
        slope = PENALTIES[self.setup.penalty].degree * penalty
        self.penalty_share = float(slope / (slope + sparsity)) if slope else 0.0
        self.loss_share = float(sums.loss / (objectives[0] or 1))
        # The optimum is concave in the hyperparameters, and grows with each.
        kept = np.minimum(multiples, 1) * self._raise_bound(problems[0], sums, bound)
        grown = multiples * np.append(bound, (bound - shortfalls) * (too_large == 0))
        fits = []
        for problem, objective, bound in zip(
            problems, objectives.tolist(), np.maximum(kept, grown).tolist(), strict=True
        ):
            bound = self.bounds[problem] = max(self.bounds[problem], bound)
            fits.append(
                Fit(
                    problem,
                    objective,
                    bound,
                    rounds,
                    relative_gap(objective, bound) <= self.setup.tol,
                    support,
                )
            )
        if problems[0].key == FINAL:
            ranked = largest(coupling, per_edge[: coupling.n_summands], np.arange(self.n_edges)[edges])
            fits[0] = replace(fits[0], largest=ranked)
        return fits

    def _bound(self, coupling: Coupling, sums: CertificateSums, residuals: Sums, enough: float) -> float:
        self.residuals = residuals
        if sums.cut_off or (self.setup.fit_intercept and abs(sums.imbalance) > ROUNDING * sums.mass):
            return 0.0
        return coupling.bound(sums.dual_loss, sums.conjugate, residuals, enough)

    def _raise_bound(self, problem: Problem, sums: CertificateSums, bound: float) -> float:
        """The best that is known for the problem, given a new one.

        Under a non-smooth penalty the dual point is feasible, unshrunk, for a greater λ. The optimum is
        concave in λ, so it is above the chord from there to any fit with a smaller λ.
        """
        bounds = [self.bounds[problem], bound]
        if 0 < bound < sums.dual_loss and not (PENALTIES[self.setup.penalty].smooth or problem.mu):
            greater = problem.lam * sums.dual_loss / bound
            bounds += [
                (known + (sums.dual_loss - known) * (problem.lam - other.lam) / (greater - other.lam))
                * (1 - ROUNDING)
                for other, known in self.bounds.items()
                if other.gamma == problem.gamma != 0 and other.lam < problem.lam
            ]
        self.bounds[problem] = max(bounds)
        return self.bounds[problem]

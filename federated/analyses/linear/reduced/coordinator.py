"""A pooled model on columns of very different scales, by transpose reduction (Goldstein and others, 2016).

A wide column is hardly penalised, and sites that each fit their own copy of such weights take tens of
thousands of rounds to agree. So here the constraint is on the decisions instead: v = Aw, with v at the sites.
Given the sum of AᵀA, the coordinator solves for w exactly, whatever the columns' scales. It also holds the
penalties, each with a copy of its own: the sparse weights, and the differences Cw.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy  # which loads its parts only when they are used

from federated.analyses.linear.coordinator.fit import GapEstimate, PathSolver, Steps, Sums
from federated.analyses.linear.kernels.differences import Differences
from federated.analyses.linear.messages import ALL_EDGES, CertificateSums, StepSums
from federated.analyses.linear.objective import penalties
from federated.analyses.linear.objective.duality import trial_scales
from federated.analyses.linear.objective.model import Problem
from federated.analyses.linear.objective.neighbours import Neighbourhood
from federated.analyses.linear.reduced.relaxation import ANCHORED, RelaxedIterate
from federated.protocol.arrays import pack, unpack
from federated.protocol.solver_pb2 import Step

_RELAXATION = 1.6
_PATIENCE = 150  # rounds, after which the iteration is anchored
_UNSELECTED = 0.1  # the size given to every weight, as a share of the mean size


class Splitting:
    """The coordinator's variables. The last entry of w is the intercept; `copy` stacks w's edges and Cw."""

    def __init__(self, solver: PathSolver, problem: Problem) -> None:
        assert solver.scale.gram is not None
        self._gram, self._units, self._problem = solver.scale.gram, unpack(solver.setup.units), problem
        self._penalty = penalties.in_effect(solver.setup.penalty, problem.gamma)
        self._ridge, edges = problem.gamma * (not self._penalty.spatial), solver.n_edges
        self._copy, self._edges = scipy.sparse.eye_array(edges, edges + 1, format="csr"), edges
        if self._penalty.spatial:
            self._differences = Differences(Neighbourhood.from_centres(unpack(solver.setup.centres)))
            self._starts, ends = self._differences.members
            self._copy = scipy.sparse.vstack(
                [self._copy, self._copy[ends] - self._copy[self._starts]], format="csr"
            )
        self._adjoint = self._copy.T.tocsr()
        self.w, self._t = np.zeros(edges + 1), RelaxedIterate(np.zeros(self._copy.shape[0]), _RELAXATION)
        self._rho = np.ones_like(self._t.value)
        self._sizes = 0.2 / np.maximum(self._units, np.median(self._units))

    def renew(self, step: float, relaxation: float) -> None:
        """Give each copy the penalty's curvature at its size, as `step_sizes` does."""
        lam, gamma, units = self._problem.lam, self._problem.gamma, self._units
        copies = self._shrunk()
        duals = self._rho * (self._t.value - copies)
        sizes, differences = np.split(np.abs(copies), [self._edges])
        if sizes.any():
            self._sizes = sizes + _UNSELECTED * np.minimum(sizes.mean(), (sizes * units).mean() / units)
        else:
            self._sizes /= 2
        rho = np.full_like(differences, gamma)
        if not self._penalty.smooth:
            norms = np.sqrt(np.bincount(self._starts, differences**2, self._edges))
            rho /= (norms + 0.3 * self._sizes)[self._starts]
        self._rho = np.append(lam / self._sizes + self._ridge, rho)
        self._t = RelaxedIterate(copies + duals / self._rho, relaxation)
        self._matrix = self._gram / step + (self._adjoint * self._rho @ self._copy).toarray()
        self._matrix.flat[:: len(self.w) + 1] *= 1 + 1e-15 * len(self.w)  # positive definite as rounded
        self._matrix[-1, -1] = self._matrix[-1, -1] or 1.0  # without an intercept
        self._factor = scipy.linalg.cho_factor(self._matrix)

    def advance(self, descent: np.ndarray) -> None:
        copies = self._shrunk()
        target = 2 * copies - self._t.value
        descent = descent + self._adjoint @ (self._rho * (target - self._copy @ self.w))
        self.w = self.w + scipy.linalg.cho_solve(self._factor, descent, check_finite=False)
        copied = self._copy @ self.w
        self._flow = (self._rho * (copied - target))[self._edges :]
        self._t.move(copied - copies)

    def set_aside(self) -> np.ndarray:
        """The weights nearest to w that have the sparse copy's zeros, and their intercept."""
        kept = np.append(self._shrunk()[: self._edges] != 0, True)
        weights, matrix = self.w * kept, self._matrix[kept]
        weights[kept] += scipy.linalg.cho_solve(
            scipy.linalg.cho_factor(matrix[:, kept]), matrix @ (self.w - weights)
        )
        self.divergence, self.conjugate = np.zeros(self._edges), 0.0
        if self._penalty.spatial:
            self._differences.confine(self._penalty, self._flow, self._problem.gamma)
            self.divergence = self._differences.divergence(self._flow)
            self.conjugate = self._penalty.smooth * float(self._flow @ self._flow) / (2 * self._problem.gamma)
        return weights

    def smoothness(self, weights: np.ndarray) -> float:
        """γR(w)."""
        if self._penalty.spatial:
            return self._problem.gamma * self._differences.value(self._penalty, weights)
        return self._ridge * float(weights @ weights) / 2

    def completed(self, estimate: GapEstimate, weights: np.ndarray, scales: np.ndarray) -> GapEstimate:
        """With the penalties, of which the sites know nothing."""
        smoothness = self.smoothness(weights)
        penalty = (
            scales * self._problem.lam * np.abs(weights).sum() + scales**self._penalty.degree * smoothness
        )
        conjugate = self.conjugate if self._penalty.spatial else smoothness
        return GapEstimate(estimate.sums._replace(conjugate=conjugate), estimate.objectives + penalty)

    def _shrunk(self) -> np.ndarray:
        """The penalties' proximal steps."""
        t, rho, edges, gamma = self._t.value, self._rho, self._edges, self._problem.gamma
        target, flow = np.split(rho * t, [edges])
        weights = (
            np.sign(target) * np.maximum(np.abs(target) - self._problem.lam, 0) / (rho[:edges] + self._ridge)
        )
        if self._penalty.smooth:
            return np.append(weights, flow / (rho[edges:] + gamma))
        self._differences.confine(self._penalty, flow, gamma)
        return np.append(weights, t[edges:] - flow / rho[edges:])


class ReducedSolver(PathSolver):
    def solve(self, problem: Problem, later: Sequence[Problem]) -> Steps:
        self._splitting = splitting = Splitting(self, problem)
        step, self._step = Step(start=self.start(problem)), 2.0 * self.subjects
        self._renew(step, 0.0, _RELAXATION)
        review, shortening, trace = 5, 1.0, []
        for rounds in range(1, self.setup.max_iter + 1):
            step.iterate.all_edges = True
            if reviewing := rounds == review:
                weights = self._set_aside(step)
            descent, scalars = yield step
            step_sums, scalars = StepSums(*scalars[: len(StepSums._fields)]), scalars[len(StepSums._fields) :]
            if reviewing:
                estimate = self._estimate(scalars, weights)
                trace.append((rounds, estimate.objective))
                if estimate.is_promising(self.setup.tol):
                    (fit,) = yield from self.certify(Step(), [problem], estimate, ALL_EDGES, rounds)
                    if fit.converged:
                        return [replace(fit, trace=trace)]
                    # Longer steps bring the dual point nearer to feasible; shorter ones settle the weights.
                    shortening = max(0.6 * shortening, 0.1)
                elif estimate.objective > (1 + self.setup.tol) * estimate.bound:
                    shortening = min(1.15 * shortening, 3.0)
            splitting.advance(np.append(descent, step_sums.intercept))
            step = Step(answer=pack(splitting.w[None, :-1]), intercept=splitting.w[-1])
            if reviewing:
                if mass := estimate.sums.case_mass + estimate.sums.control_mass:
                    self._step = np.sqrt(self._step * self.subjects / (shortening * mass))
                self._renew(step, estimate.sums.dual_loss, ANCHORED if rounds > _PATIENCE else _RELAXATION)
                review += 5 + rounds // 8
        weights = self._set_aside(step)
        (scalars,) = yield step
        estimate = self._estimate(scalars, weights)
        (fit,) = yield from self.certify(Step(), [problem], estimate, ALL_EDGES, self.setup.max_iter)
        return [replace(fit, trace=trace)]

    def complete(self, sums: CertificateSums, per_edge: Sums) -> tuple[CertificateSums, Sums]:
        (weights, residuals), splitting = per_edge, self._splitting
        penalty = splitting.smoothness(weights / self.setup.n_sites)
        sums = sums._replace(penalty=penalty, conjugate=splitting.conjugate)
        return sums, [weights, residuals - splitting.divergence]

    def _renew(self, step: Step, dual_loss: float, relaxation: float) -> None:
        self._splitting.renew(self._step, relaxation)
        step.reduction.step, step.reduction.relaxation = self._step, relaxation
        step.reduction.slack = 0.3 * min(self.setup.tol, 0.1) * max(dual_loss, 0.0) / self.subjects

    def _set_aside(self, step: Step) -> np.ndarray:
        whole = self._splitting.set_aside()
        weights, step.assess = whole[:-1], True
        pack(weights, step.reduction.weights)
        step.reduction.intercept = whole[-1] - unpack(self.setup.origin) @ weights
        return weights

    def _estimate(self, scalars: np.ndarray, weights: np.ndarray) -> GapEstimate:
        return self._splitting.completed(GapEstimate.read(scalars), weights, trial_scales(self.setup.tol))

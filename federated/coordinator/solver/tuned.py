"""The coordinator's side of the default solver: the cross-site step, the step sizes and when to stop."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from federated.coordinator.solver.lane import Estimate, Lane, Steps
from federated.maths import penalties
from federated.maths.couplings import shrinkage
from federated.maths.duality import relative_gap
from federated.maths.model import Problem
from federated.protocol.solver_pb2 import Step
from federated.protocol.solver_sums import Progress
from federated.protocol.working_set import ALL_EDGES, decode_edges, decode_steps, encode_edges, encode_steps
from federated.tune import T


class TunedLane(Lane):
    _last: Problem | None = None

    def solve(self, problem: Problem, multiples: Sequence[Problem]) -> Steps:
        step, tol = self._begin(problem), self.setup.tol
        rounds, bound, review, previous = 0, 0.0, T.first, np.inf
        while True:
            rounds += 1
            last = rounds > self.setup.max_iter
            step.assess = step.iterate.all_edges = last or rounds == review
            assessed = self._edges
            step.iterate.repeats = 0 if self._penalty.smooth else min(T.inner, int(rounds // T.ramp))
            T.its = getattr(T, 'its', 0) + 1 + step.iterate.repeats
            total, scalars = yield step
            reviewing, step = step.assess, Step()
            progress = Progress(*scalars[: len(Progress._fields)])
            if not reviewing:
                self._cross_site_step(step, problem, total, self._steps[self._edges], progress)
                continue

            estimate = Estimate.read(scalars[len(Progress._fields) :])
            self._choose_edges(step, problem, total)
            self._sizes = self._cross_site_step(step, problem, total[self._edges], self._steps[self._edges], progress)
            if T.v: print(rounds, 'P %.5f D %.5f nnz %.3f W %.3f tau %.3g' % (estimate.objective, estimate.bound, (self._sizes>0).sum()/self.n_edges, len(self._sizes)/self.n_edges, self._steps.mean()))
            gap = relative_gap(estimate.objective, estimate.bound)
            if gap <= tol:
                self._balance = min(self._balance * T.up, 8)
            elif gap > T.stall * previous:
                self._balance = max(self._balance * T.down, 1 / 16)
            previous = gap
            if last or gap <= tol * T.gate:
                T.certs = getattr(T, 'certs', 0) + 1
                fit, *others = yield from self.certify(
                    step, [problem, *multiples], estimate, assessed, rounds - 1, bound
                )
                if T.v: print('   cert', fit.objective, fit.bound, fit.gap)
                if fit.converged or last:
                    return [fit, *(replace(other, rounds=0) for other in others if other.converged)]
                step, bound = Step(), fit.bound
            self._flow = np.sqrt(self.copies * estimate.sums.flow)
            self._send_steps(step, self._adapted_steps(problem, 1.0 if rounds == T.first and self._cold else T.damp))
            review += max(T.every if self._penalty.smooth else T.every2, int(T.grow * rounds))

    def _begin(self, problem: Problem) -> Step:
        last, self._last = self._last, problem
        self._penalty = penalties.in_effect(self.setup.penalty, problem.gamma)
        warm = last is not None and self._penalty == penalties.in_effect(self.setup.penalty, last.gamma)
        self._cold = not warm
        self._balance = 1.0
        step = Step(start=self.start(problem, warm))
        if last and warm:
            self._flow *= problem.gamma / last.gamma if last.gamma else 0.0
            self._send_steps(step, self._adapted_steps(problem, 1.0))
            return step
        self._edges: np.ndarray | slice = ALL_EDGES
        self._real = np.float32 if self.setup.tol >= 1e-4 else np.float64
        # The size of a weight in the smallest model that separates the subjects.
        size = T.t0 * np.sqrt(min(self.subjects, self.n_edges) / self.mean_square) / self.n_edges
        self._flow = problem.gamma * T.__dict__.get('f0', 1.0)
        self._send_steps(step, self._steps_for(problem, np.full(self.n_edges, size, self._real)))
        return step

    def _cross_site_step(
        self, step: Step, problem: Problem, total: np.ndarray, steps: np.ndarray, progress: Progress
    ) -> np.ndarray:
        """Answer on the working set, and return the sizes of the weights there."""
        size, ridge = self.coupling.size(total), self.ridge(problem)
        factors = shrinkage(size, problem.lam * steps, self.copies + ridge * steps if ridge else self.copies)
        self.answer(step, total, factors, progress)
        return factors * size

    def _choose_edges(self, step: Step, problem: Problem, total: np.ndarray) -> None:
        near = self.coupling.size(total) >= T.ws * problem.lam * self._steps
        encode_edges(near | (near.mean() > 0.8), step.working_set)
        self._edges = decode_edges(step.working_set, self.n_edges)

    def _adapted_steps(self, problem: Problem, damping: float) -> np.ndarray:
        selected = np.count_nonzero(self._sizes)
        if not selected:
            return self._steps / 2
        total = float(self._sizes.sum())
        sizes = np.full(self.n_edges, (T.eps if self._penalty.smooth else T.feps) * total / self.n_edges, self._real)
        sizes[self._edges] += self._sizes + self._real(T.sup * total / selected) * (self._sizes > 0)
        return self._steps * (self._steps_for(problem, sizes) / self._steps) ** damping

    def _steps_for(self, problem: Problem, sizes: np.ndarray) -> np.ndarray:
        """A weight's step is its size over the size of the forces on it."""
        if self._penalty.smooth:
            force = problem.lam + (T.gw if self._penalty.spatial else T.pew if self.coupling.one_model else T.ew) * problem.gamma * sizes
        else:
            force = problem.lam + T.zw * float(self._flow)
        return self._balance * (T.pts if self.coupling.one_model else T.ts if self._penalty.smooth else T.fts) * self.copies * sizes / force

    def _send_steps(self, step: Step, steps: np.ndarray) -> None:
        steps = steps * max(1, T.fl * self.subjects * self.copies / self.setup.n_sites / (float(steps.sum()) * self.mean_square))
        encode_steps(steps, self._edges, step.metric)
        step.metric.relaxation = T.om
        self._steps = decode_steps(step.metric, self._edges, self.n_edges, self._real)

"""The coordinator's lines of Algorithm 1, and the paper's stopping rule."""

from collections.abc import Sequence
from dataclasses import replace

from federated.analyses.linear.coordinator.fit import PathSolver, Steps
from federated.analyses.linear.messages import ALL_EDGES, StepSums
from federated.analyses.linear.objective.couplings import COUPLINGS
from federated.analyses.linear.objective.model import Problem
from federated.protocol.solver_pb2 import Step

STOP = 5e-3  # ‖w − previous w‖ / ‖previous w‖


class PaperSolver(PathSolver):
    def solve(self, problem: Problem, later: Sequence[Problem]) -> Steps:
        step, rounds, stopped = Step(start=self.start(problem)), 0, False
        coupling = COUPLINGS[self.setup.coupling].of(self.setup.n_sites, problem.lam)
        while not stopped and rounds < self.setup.max_iter:
            step.iterate.all_edges = True
            *totals, scalars = yield step
            step_sums, step = StepSums(*scalars), Step()
            self.answer(step, coupling, totals, 1.0, step_sums)  # line 10
            rounds += 1
            # Everything starts at zero, and w stays there for the first round.
            stopped = rounds > 1 and step_sums.change <= STOP**2 * step_sums.previous
        (fit,) = yield from self.finish(step, [problem], ALL_EDGES, rounds)
        return [replace(fit, converged=stopped)]

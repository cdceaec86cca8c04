"""Many problems in each round: which follow one another, and how many run at once."""

import math
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from itertools import groupby

import psutil

from federated.coordinator.solver.fit import Fit, Total
from federated.coordinator.solver.lane import Lane, Sums
from federated.coordinator.solver.paper import PaperLane
from federated.coordinator.solver.tuned import TunedLane
from federated.maths.model import Model, Problem
from federated.protocol.solver_pb2 import Setup, SolverRequest, Step
from federated.tune import T

_LANES: dict[str, type[Lane]] = {"auto": TunedLane, "paper": PaperLane}
_MOST_LANES = 32
_MEMORY = 1.5e9


def affordable_lanes(model: Model, n_sites: int) -> int:
    if model.solver == "paper":
        return 1
    lane = 4 * model.n_features * n_sites * (32 if model.is_spatial else 16)
    return int(max(1, min(_MOST_LANES, min(_MEMORY, psutil.virtual_memory().available / 2) // lane)))


def in_working_order(problems: Sequence[Problem]) -> list[list[Problem]]:
    """Chains of problems. None crosses splits: a warm start would carry test subjects into a fit."""
    chains = []
    ordered = sorted(problems, key=lambda p: (p.split, -_ratio(p), p.lam + p.gamma))
    for _, of_split in groupby(ordered, key=lambda p: p.split):
        rays = [list(ray) for _, ray in groupby(of_split, key=_ratio)]
        chains += [sum(rays[first : first + T.band], []) for first in range(0, len(rays), T.band)]
    return sorted(chains, key=lambda chain: -_ratio(chain[0]))


def run_problems(total: Total, setup: Setup, problems: Sequence[Problem], n_edges: int) -> Iterator[Fit]:
    setup.splits[:] = sorted({problem.split for problem in problems})
    (sums,) = total(SolverRequest(setup=setup))
    summaries = dict(zip(setup.splits, sums.tolist(), strict=True))
    waiting, finished = deque(in_working_order(problems)), list[Fit]()

    def work() -> Generator[Step, Sums, None]:
        while waiting:
            chain = waiting.popleft()
            lane = _LANES[setup.solver](setup, n_edges, *summaries[chain[0].split])
            problem = chain[0]
            while chain:
                problem = _next_problem(chain, problem)
                multiples = [p for p in chain if p is not problem and _ratio(p) == _ratio(problem)]
                fits = yield from lane.solve(problem, multiples)
                solved = [fit.problem.key for fit in fits]
                yield Step(deliver=solved)
                finished.extend(fits)
                chain = [p for p in chain if p.key not in solved]

    lanes = [work() for _ in range(min(setup.lanes, len(waiting)))]
    steps = {index: next(lane) for index, lane in enumerate(lanes)}
    while steps:
        request = SolverRequest()
        for index, step in steps.items():
            step.lane = index
            request.round.steps.append(step)
        arrays = total(request)
        for index, per_edge, scalars in zip(list(steps), arrays[::2], arrays[1::2], strict=True):
            try:
                steps[index] = lanes[index].send((per_edge, scalars))
            except StopIteration:
                del steps[index]
        yield from finished
        finished.clear()


def _ratio(problem: Problem) -> float:
    return problem.gamma / problem.lam if problem.lam else math.inf


def _next_problem(chain: list[Problem], last: Problem) -> Problem:
    """The nearest to the last of those that are the weakest on their ray."""
    weakest = [next(ray) for _, ray in groupby(chain, key=_ratio)]

    def distance(p: Problem) -> float:
        return abs(math.log((p.lam + 1e-30) / (last.lam + 1e-30))) + abs(math.log((p.gamma + 1e-30) / (last.gamma + 1e-30)))

    return min(weakest, key=distance)

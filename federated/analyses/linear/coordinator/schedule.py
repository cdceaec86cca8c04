"""Many problems in each round: which follow one another, and how many run at once."""

import math
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from itertools import groupby, islice

from federated.analyses.linear.coordinator.fit import Fit, Total
from federated.analyses.linear.coordinator.lane import Lane, Sums
from federated.analyses.linear.coordinator.scale import set_up
from federated.analyses.linear.fast.coordinator import TunedLane
from federated.analyses.linear.objective.couplings import COUPLINGS
from federated.analyses.linear.objective.model import Model, Problem
from federated.analyses.linear.paper.coordinator import PaperLane
from federated.analyses.linear.reduced.coordinator import ReducedLane
from federated.hardware import available_memory
from federated.protocol.solver_pb2 import Setup, SolverRequest, Step

_LANES: dict[str, type[Lane]] = {"auto": TunedLane, "paper": PaperLane}
_MOST_LANES = 32  # with more, the products with X gain nothing
_MEMORY = 1.5e9  # bytes, for all lanes at all sites


def lane_bytes(n_edges: int, is_spatial: bool) -> int:
    """What one site holds for each problem in hand."""
    return 4 * n_edges * (32 if is_spatial else 16)  # float32 per edge


def affordable_lanes(model: Model, n_sites: int) -> int:
    if model.solver == "paper":
        return 1
    lane = n_sites * lane_bytes(model.n_features, model.is_spatial)
    return int(max(1, min(_MOST_LANES, min(_MEMORY, available_memory() / 2) // lane)))


def in_working_order(problems: Sequence[Problem]) -> list[list[Problem]]:
    """Chains of problems with the same λ : γ : μ, weakest first; the slowest chains come first.

    No chain crosses splits: a warm start would carry test subjects' labels into a fit.
    """
    ordered = sorted(problems, key=lambda p: (_ray(p), p.split, p.strength))
    return [list(ray) for _, ray in groupby(ordered, key=lambda p: (_ray(p), p.split))]


def run_problems(total: Total, setup: Setup, problems: Sequence[Problem], n_edges: int) -> Iterator[Fit]:
    subjects, scale = set_up(total, setup, n_edges)
    kind = _LANES[setup.solver] if scale.gram is None else ReducedLane
    waiting, finished = deque(in_working_order(problems)), list[Fit]()

    def work() -> Generator[Step, Sums, None]:
        while waiting:
            chain = waiting.popleft()
            lane = kind(setup, scale, int(subjects[chain[0].split]))
            while chain:
                fits = yield from lane.solve(chain[0], chain[1:])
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
        arrays = iter(total(request))
        for index, step in list(steps.items()):
            try:
                steps[index] = lanes[index].send(list(islice(arrays, _answer_length(setup, step))))
            except StopIteration:
                del steps[index]
        yield from finished
        finished.clear()


def _answer_length(setup: Setup, step: Step) -> int:
    return 1 + COUPLINGS[setup.coupling].n_summands * (
        step.HasField("iterate") + 2 * step.HasField("certify")
    )


def _ray(problem: Problem) -> tuple[float, ...]:
    """Rounded, since 0.3/0.1 and 3/1 differ in their last digit."""
    ratios = problem.gamma / problem.lam if problem.lam else math.inf, problem.mu / problem.strength
    return tuple(-float(f"{ratio:.13e}") for ratio in ratios)

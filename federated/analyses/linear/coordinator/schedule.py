"""Many problems in each round: which follow one another, and how many run at once."""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from itertools import groupby, islice

from federated.analyses.linear.coordinator.fit import Fit, PathSolver, Steps, Sums
from federated.analyses.linear.coordinator.scale import set_up
from federated.analyses.linear.fast.coordinator import FastSolver
from federated.analyses.linear.messages import Total
from federated.analyses.linear.objective.couplings import COUPLINGS
from federated.analyses.linear.objective.model import Model, Problem
from federated.analyses.linear.objective.penalties import PENALTIES
from federated.analyses.linear.paper.coordinator import PaperSolver
from federated.analyses.linear.reduced.coordinator import ReducedSolver
from federated.analyses.linear.smooth.coordinator import SmoothSolver, by_gradients, gradient_answer_length
from federated.hardware import available_memory
from federated.protocol.solver_pb2 import Setup, SolverRequest, Step

_SOLVERS: dict[str, type[PathSolver]] = {"auto": FastSolver, "paper": PaperSolver}
_LARGEST_BATCH = 64  # with more, the products with X gain nothing
_DOUBLINGS = {True: 7, False: 3}  # that one path spans, by whether the penalty is smooth
_MEMORY = 1.5e9  # bytes, for a whole batch at all sites


def path_bytes(n_edges: int, is_spatial: bool) -> int:
    """What one site holds for each problem in hand."""
    return 4 * n_edges * (32 if is_spatial else 16)  # float32 per edge


def batch_size(model: Model, n_sites: int) -> int:
    if model.solver == "paper":
        return 1
    each = n_sites * path_bytes(model.n_features, model.is_spatial)
    return int(max(1, min(_LARGEST_BATCH, min(_MEMORY, available_memory() / 2) // each)))


def in_working_order(problems: Sequence[Problem], penalty: str) -> list[list[Problem]]:
    """Regularisation paths, each weakest first. The slowest paths come first.

    Each fit starts from the one before, and may be certified for any after it. So a path's problems have
    similar ratios λ : γ, or with a pull the same λ : γ : μ. But where a non-smooth penalty outweighs λ, the
    solution hardly depends on λ, so they have similar γ instead. No path crosses splits: a warm start would
    carry test subjects' labels into a fit. A problem's path does not depend on which others there are.
    """
    smooth = PENALTIES[penalty].smooth

    def place(p: Problem) -> tuple[tuple[float, ...], float, float]:
        if p.mu or not (p.lam and p.gamma):
            return (1, *_ratios(p), p.split), p.lam, p.gamma
        if not smooth and p.gamma >= p.lam:
            return (0, round(math.log2(p.gamma) / _DOUBLINGS[smooth]), p.split), p.gamma, p.lam
        return (2, -round(math.log2(p.gamma / p.lam) / _DOUBLINGS[smooth]), p.split), p.lam, p.gamma

    return [list(path) for _, path in groupby(sorted(problems, key=place), key=lambda p: place(p)[0])]


def run_problems(total: Total, setup: Setup, problems: Sequence[Problem], n_edges: int) -> Iterator[Fit]:
    subjects, scale = set_up(total, setup, n_edges)
    kind = _SOLVERS[setup.solver] if scale.gram is None else ReducedSolver
    finished, left = list[Fit](), list[Problem]()
    workers = SmoothSolver(setup, scale, subjects).workers(problems, finished, left)
    for _ in in_rounds(partial(by_gradients, total), workers, gradient_answer_length):
        yield from finished
        finished.clear()
    waiting = deque(in_working_order(left, setup.penalty))

    def work() -> Generator[Step, Sums, None]:
        fits: list[Fit] = []
        while waiting:
            path = waiting.popleft()
            solver = kind(setup, scale, int(subjects[path[0].split]))
            while path:
                fits = yield from _after_delivering(fits, solver.solve(path[0], path[1:]), finished)
                solved = {fit.problem.key for fit in fits}
                path = [p for p in path if p.key not in solved]
        yield Step(deliver=[fit.problem.key for fit in fits])
        finished.extend(fits)

    workers = [work() for _ in range(min(setup.batch_size, len(waiting)))]
    for _ in in_rounds(total, workers, partial(_answer_length, setup)):
        yield from finished
        finished.clear()


def _after_delivering(fits: list[Fit], steps: Steps, finished: list[Fit]) -> Steps:
    """Have the sites keep the last fits in the first round of the next, and only then count them finished."""
    step = next(steps)
    step.deliver.extend(fit.problem.key for fit in fits)
    sums = yield step
    finished.extend(fits)
    while True:
        try:
            step = steps.send(sums)
        except StopIteration as end:
            return end.value
        sums = yield step


def in_rounds(
    total: Total, workers: Sequence[Generator[Step, Sums, None]], answer_length: Callable[[Step], int]
) -> Iterator[None]:
    """Send the next step of every worker in one request, and each its own sums. Yields after each round."""
    steps = {index: next(worker) for index, worker in enumerate(workers)}
    while steps:
        request = SolverRequest()
        for index, step in steps.items():
            step.path = index
            request.round.steps.append(step)
        arrays = iter(total(request))
        for index, step in list(steps.items()):
            try:
                steps[index] = workers[index].send(list(islice(arrays, answer_length(step))))
            except StopIteration:
                del steps[index]
        yield


def _answer_length(setup: Setup, step: Step) -> int:
    vectors = step.HasField("iterate") + step.certify.weights + step.certify.bound
    return 1 + COUPLINGS[setup.coupling].n_summands * vectors


def _ratios(problem: Problem) -> tuple[float, ...]:
    """Rounded, since 0.3/0.1 and 3/1 differ in their last digit."""
    ratios = problem.gamma / problem.lam if problem.lam else math.inf, problem.mu / problem.regularisation
    return tuple(-float(f"{ratio:.13e}") for ratio in ratios)

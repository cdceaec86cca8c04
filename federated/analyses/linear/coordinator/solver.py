"""The coordinator's side of the solvers."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from federated.analyses.linear.coordinator.fit import Fit
from federated.analyses.linear.coordinator.schedule import batch_size, in_working_order, run_problems
from federated.analyses.linear.messages import Total, as_task
from federated.analyses.linear.objective.couplings import COUPLINGS
from federated.analyses.linear.objective.model import Model, Problem
from federated.coordinator.federation import Federation
from federated.errors import InputError
from federated.protocol.arrays import pack
from federated.protocol.envelope_pb2 import Request
from federated.protocol.solver_pb2 import Collect, Setup, SolverRequest

_MAX_ITER = {"auto": 20_000, "paper": 400}


def solve(
    federation: Federation,
    model: Model,
    problems: Sequence[Problem],
    *,
    tol: float,
    max_iter: int | None = None,
    splits: Iterable[int] = (),
) -> Iterator[Fit]:
    """Yield the fits as they finish. Each site has its solution to a problem before that fit is yielded.

    The units come from the training subjects of the problems' splits, and of any other `splits`.
    """
    for problem in problems:
        model.check_hyperparameters(problem.lam, problem.gamma, problem.mu)
    if not 0 < tol < np.inf or (max_iter is not None and max_iter < 1):
        raise InputError(f"tol must be above 0 and max_iter at least 1; got tol={tol}, max_iter={max_iter}.")
    setup = Setup(
        penalty=model.penalty,
        coupling=model.coupling,
        solver=model.solver,
        loss=model.loss,
        balanced=model.class_weight == "balanced",
        class_weights=model.class_weight if isinstance(model.class_weight, tuple) else (),
        fit_intercept=model.fit_intercept,
        centres=pack(np.asarray(model.centres, dtype=np.float64)) if model.is_spatial else None,
        n_sites=federation.n_sites,
        splits=sorted({*splits, *(problem.split for problem in problems)}),
        tol=tol,
        max_iter=min(max_iter or _MAX_ITER[model.solver], 2**31),
        batch_size=batch_size(model, federation.n_sites) if len(problems) > 1 else 1,
    )

    def total(request: SolverRequest) -> list[np.ndarray]:
        request.plain_sums = COUPLINGS[model.coupling].plain_sums
        return federation.total(Request(solver=request))

    if COUPLINGS[model.coupling].alone:
        return _collect(total, setup, problems)
    return run_problems(total, setup, problems, model.n_features)


def _collect(total: Total, setup: Setup, problems: Sequence[Problem]) -> Iterator[Fit]:
    """Leave the problems to the sites, and add up their results a few at a time."""
    setup.alone.extend(map(as_task, problems))
    total(SolverRequest(setup=setup))
    ordered = [problem for path in in_working_order(problems, setup.penalty) for problem in path]
    for first in range(0, len(ordered), setup.batch_size):
        batch = ordered[first : first + setup.batch_size]
        sums, selections = total(SolverRequest(collect=Collect(keys=[problem.key for problem in batch])))
        for problem, (objective, bound, rounds, stalled), selected in zip(
            batch, sums, selections, strict=True
        ):
            yield Fit(problem, objective, bound, round(rounds / setup.n_sites), not stalled, selected > 0)

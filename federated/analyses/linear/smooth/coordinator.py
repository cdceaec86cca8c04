"""The coordinator's side: which weights to try next, and the duality gap that each answer gives.

Every site is sent the same weights z, and answers with r = Xᵀa for multipliers a. That is minus the
gradient of its loss, and also the residual of a dual point, so each round is a certificate.
docs/explanation/solvers.md has the formulas.
"""

import math
from collections import deque
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from federated.analyses.linear.coordinator.fit import Fit, Sums, largest
from federated.analyses.linear.coordinator.scale import Scale
from federated.analyses.linear.messages import (
    ALL_EDGES,
    Total,
    as_task,
    coupling_of,
    decode_edges,
    encode_edges,
    precision,
)
from federated.analyses.linear.objective.couplings import COUPLINGS
from federated.analyses.linear.objective.duality import ROUNDING, lower_bound, relative_gap
from federated.analyses.linear.objective.losses import LOSSES, balancing_shares
from federated.analyses.linear.objective.model import Problem
from federated.analyses.linear.smooth.messages import (
    GradientSums,
    decode_weights,
    encode_weights,
    takes_gradients,
)
from federated.analyses.linear.smooth.quasi_newton import QuasiNewton, Steep
from federated.protocol.solver_pb2 import Setup, SolverRequest, Start, Step
from federated.validation.layout import FINAL

_PATIENCE = 100  # rounds, after which ADMM takes the problem over
_LEAST_RIDGE = 2.0**-9  # of the loss's curvature; with less, ADMM takes fewer rounds for a dense model
_COARSE = 2.0**-8  # of the largest weight; weights travel in 16 bits while some move by more than this
_STEEP = 6  # times the typical curvature, which is about what the next steepest directions have
_NEAR = 0.7  # an edge this near to being selected is in the working set
_FEWEST_EDGES = 1024  # in a working set; a much shorter array takes more bytes when it is masked
_SHARE_OF_GAIN = 0.05  # the gap is also held to this share of what the weights gain over zeros


class _Answer(NamedTuple):
    residual: np.ndarray  # Σ r, on the working set or on all edges
    totals: GradientSums
    error: float  # at least the norm of what rounding did to `residual`


@dataclass
class _Origin:
    """The answer at zero weights, which is the same for all of a split's problems without deviations."""

    is_asked: bool = False
    answer: _Answer | None = None


@dataclass(frozen=True)
class SmoothSolver:
    setup: Setup
    scale: Scale
    subjects: dict[int, int]  # in each split

    def workers(
        self, problems: Sequence[Problem], finished: list[Fit], left: list[Problem]
    ) -> list[Generator[Step, Sums, None]]:
        """They add each problem to `finished`, or to those `left` for ADMM. No fit starts from another."""
        origins = {split: _Origin() for split in self.subjects}
        waiting: deque[tuple[Problem, _Origin]] = deque()
        for problem in sorted(problems, key=lambda problem: (problem.split, problem.lam, problem.gamma)):
            if self._suits(problem):
                waiting.append((problem, origins[problem.split]))
            else:
                left.append(problem)

        def work() -> Generator[Step, Sums, None]:
            while waiting:
                problem, origin = waiting.popleft()
                if fit := (yield from _Search(self, problem).run(origin)):
                    finished.append(fit)
                else:
                    left.append(problem)

        return [work() for _ in range(min(self.setup.batch_size, len(waiting)))]

    def curvature(self, problem: Problem) -> float:
        """Of the loss at zero, along a typical direction that the subjects span."""
        is_own = self.setup.fit_intercept and self.scale.mean is None
        variance = self.scale.within_sites if is_own else self.scale.mean_square
        ratio = self.scale.n_edges / self.subjects[problem.split]
        return LOSSES[self.setup.loss].curvature * variance * (1 + ratio)

    def is_tied(self, problem: Problem) -> bool:
        """Whether the same weights at every site are well within `tol` of the optimum."""
        sites = self.setup.n_sites
        if sites == 1 or COUPLINGS[self.setup.coupling].one_model:
            return True
        return problem.mu * self.setup.tol >= 16 * sites * self.curvature(problem)

    def _suits(self, problem: Problem) -> bool:
        if not takes_gradients(self.setup) or self.scale.small_folds or not problem.gamma:
            return False
        if problem.lam:
            return not COUPLINGS[self.setup.coupling].one_model and self.is_tied(problem)
        return problem.gamma > _LEAST_RIDGE * self.curvature(problem) and (
            problem.mu > 0 or self.is_tied(problem)
        )


def by_gradients(total: Total, request: SolverRequest) -> Sums:
    request.round.by_gradients = True
    return total(request)


def gradient_answer_length(step: Step) -> int:
    return 2 * step.HasField("gradient")


class _Search:
    """One problem. Its points are the weights on the working set, and then any common intercept."""

    def __init__(self, solver: SmoothSolver, problem: Problem) -> None:
        self._setup, self._problem, self._n_edges = solver.setup, problem, solver.scale.n_edges
        self._mean = solver.scale.mean  # which is the origin of the features, under a common intercept
        self._deviates = not solver.is_tied(problem)
        # Splitting w into z and the sites' deviations leaves a stronger ridge on z.
        self._ridge = problem.gamma * (1 + problem.gamma / problem.mu if self._deviates else 1)
        self._own_ridge = (problem.gamma + problem.mu) / self._setup.n_sites  # c, on a site's deviation
        self._curvature = self._ridge + 3 * solver.curvature(problem)  # a gradient favours steep directions
        # In this unit the intercept has about the curvature of the weights.
        self._unit = math.sqrt((self._ridge + solver.curvature(problem)) / LOSSES[self._setup.loss].curvature)
        level = LOSSES[self._setup.loss].curvature * solver.scale.level
        self._steepness = (self._ridge + level) / (self._ridge + _STEEP * solver.curvature(problem))
        self._step = Step(start=Start(task=as_task(problem), subjects=solver.subjects[problem.split]))
        self._edges: np.ndarray | slice = ALL_EDGES
        # With deviations the objective rests on the summed residual, and a final fit's is reported.
        self._in_float64 = precision(self._setup) is np.float64 or (self._deviates and problem.key == FINAL)
        self._rounds, self._is_delivered = 1, False
        self._bound = self._untied = 0.0  # the best bound, and how much of the gap is owed to tying the sites

    def run(self, origin: _Origin) -> Generator[Step, Sums, Fit | None]:
        """None if the problem is better left to ADMM."""
        setup, problem = self._setup, self._problem
        answer = yield from self._at_origin(_Origin() if self._deviates else origin)
        point = np.zeros(self._n_edges + (self._mean is not None))
        method, trace = QuasiNewton(problem.lam, self._curvature, self._steep(point)), []
        self._at_zero = self._objective(point, answer)
        while True:
            objective, is_whole = self._objective(point, answer), len(answer.residual) == self._n_edges
            is_last = self._rounds >= setup.max_iter
            if is_last and method.value < self._smooth_problem(point, answer)[0]:
                point, answer = yield from self._evaluate(method.best, point, all_edges=True)
                objective = self._objective(point, answer)
            trace.append((self._rounds, objective))
            # On a working set, or before the multipliers balance, this bound is only a hope.
            hoped = self._lower_bound(answer) if self._mean is None else self._expected_bound(point, answer)
            is_promising = self._is_enough(objective, hoped)
            if self._mean is None and is_whole:
                self._bound = max(self._bound, hoped)
            elif self._mean is not None and (is_promising or is_last):
                self._bound = max(self._bound, self._lower_bound((yield from self._balance(answer))))
            if is_last or self._is_enough(objective, self._bound):
                break
            if self._rounds >= _PATIENCE:
                return None
            allowed = max(self._tolerance(objective) * objective, (objective - hoped) / 10)
            self._in_float64 |= 4 * answer.error * np.linalg.norm(point) > allowed
            if is_whole and problem.lam:
                point, answer, is_new = self._renew_working_set(point, answer)
                method = QuasiNewton(problem.lam, self._curvature) if is_new else method
            method.tell(point, *self._smooth_problem(point, answer))
            self._rounds += 1
            all_edges = (is_promising and not is_whole) or self._rounds >= setup.max_iter
            point, answer = yield from self._evaluate(method.ask(), point, all_edges=all_edges)
        if not self._is_delivered:
            self._step.deliver.append(problem.key)
            yield self._step
        return self._fit(point, answer, objective, trace)

    def _steep(self, point: np.ndarray) -> Steep | None:
        """Correlations all rise and fall with the global signal, which can be most of their variance."""
        if self._problem.lam or self._steepness <= 1:
            return None
        direction = np.zeros_like(point)
        direction[: self._n_edges] = self._n_edges**-0.5
        return Steep(direction, self._steepness)

    def _at_origin(self, origin: _Origin) -> Generator[Step, Sums, _Answer]:
        if not origin.is_asked:
            origin.is_asked = True
            origin.answer = yield from self._ask()
        while origin.answer is None:
            yield Step()
        return origin.answer

    def _evaluate(
        self, point: np.ndarray, last: np.ndarray, all_edges: bool
    ) -> Generator[Step, Sums, tuple[np.ndarray, _Answer]]:
        """Returns the point as it was rounded."""
        request, weights = self._step.gradient, self._weights(point)
        kind: type[np.number] = precision(self._setup)
        if kind is np.float32 and np.abs(point - last).max() > _COARSE * np.abs(weights).max():
            kind = np.int16
        encode_weights(weights, kind, request)
        request.all_edges, weights = all_edges, decode_weights(request)
        if self._mean is not None:
            request.intercept = point[-1] * self._unit - self._mean @ weights
        return np.concatenate([weights, point[len(weights) :]]), (yield from self._ask())

    def _balance(self, answer: _Answer) -> Generator[Step, Sums, _Answer]:
        """A common intercept needs multipliers that add up to zero over all sites.

        The weights are delivered with this request, since it is nearly always the last.
        """
        self._step.gradient.shares[:] = balancing_shares(answer.totals.positive, answer.totals.negative)
        self._step.deliver.append(self._problem.key)
        return (yield from self._ask())

    def _ask(self) -> Generator[Step, Sums, _Answer]:
        step, self._step = self._step, Step()
        step.gradient.deviates, step.gradient.in_float64 = self._deviates, self._in_float64
        self._is_delivered = bool(step.deliver)
        residual, scalars = yield step
        totals, sites = GradientSums(*scalars.tolist()), self._setup.n_sites
        # Each site rounds, masking rounds to 30 bits of the largest entries, and so does each addition.
        error = (sites + 2 + sites * math.sqrt(len(residual)) / 32) * np.finfo(residual.dtype).eps / 2
        return _Answer(residual.astype(np.float64), totals, float(error) * math.sqrt(sites * totals.squares))

    def _renew_working_set(self, point: np.ndarray, answer: _Answer) -> tuple[np.ndarray, _Answer, bool]:
        """From an answer on all edges. Returns the same on the working set, and whether that has changed."""
        sizes, held = np.abs(answer.residual), np.zeros(self._n_edges, dtype=bool)
        held[self._edges] = self._rounds > 1
        if is_new := bool((sizes[~held] > self._problem.lam).any()):
            weights = self._on_all_edges(point)
            rank = max(self._n_edges - _FEWEST_EDGES, 0)
            held |= sizes >= min(_NEAR * self._problem.lam, np.partition(sizes, rank)[rank])
            encode_edges(held | (held.mean() > 0.5), self._step.working_set)
            self._edges = decode_edges(self._step.working_set, self._n_edges)
            point = weights[self._edges]
        return point, answer._replace(residual=answer.residual[self._edges]), is_new

    def _smooth_problem(self, point: np.ndarray, answer: _Answer) -> tuple[float, np.ndarray]:
        """The objective as a function of z, and the gradient of all but its ℓ1 term."""
        weights, totals = self._weights(point), answer.totals
        value = totals.loss + self._ridge * (weights @ weights) / 2
        if self._problem.lam:
            value += self._problem.lam * np.abs(weights).sum()
        if self._deviates:
            value += totals.squares / (2 * self._own_ridge)
        residual = answer.residual if len(answer.residual) == len(weights) else answer.residual[self._edges]
        gradient = self._ridge * weights - residual
        if self._mean is not None:
            imbalance = totals.positive - totals.negative
            gradient = np.append(gradient + imbalance * self._mean, -imbalance * self._unit)
        return float(value), gradient

    def _objective(self, point: np.ndarray, answer: _Answer) -> float:
        """At the sites' weights: z, plus any deviations."""
        mean, problem = self._mean_weights(self._weights(point), answer), self._problem
        objective = answer.totals.loss + problem.gamma * (mean @ mean) / 2
        if problem.lam:
            objective += problem.lam * np.abs(mean).sum()
        return float(objective + self._cost_of_deviating(answer) if self._deviates else objective)

    def _lower_bound(self, answer: _Answer) -> float:
        """The ℓ1/ℓ2 term is at least the ℓ1 norm of the mean weights, so the dual has a simple form."""
        problem, sizes = self._problem, np.abs(answer.residual)
        bound = lower_bound(answer.totals.dual_loss, 0.0, sizes, problem.lam, problem.gamma)
        excess = np.linalg.norm(np.maximum(sizes - problem.lam, 0) if problem.lam else sizes) + answer.error
        rounding = answer.error * excess / problem.gamma
        if self._deviates:  # the objective and the cost of deviating rest on the rounded sum too
            rounding *= 5
        cost = self._cost_of_deviating(answer)
        self._untied = 0.0 if self._deviates else cost
        return float(bound - rounding - cost * (1 + ROUNDING))

    def _cost_of_deviating(self, answer: _Answer) -> float:
        """Σ ‖r − r̄‖²/2c over the sites: what deviations cost in the objective, and take off the bound."""
        sites = self._setup.n_sites
        if sites == 1 or COUPLINGS[self._setup.coupling].one_model:
            return 0.0
        norm = np.linalg.norm(answer.residual) - (0.0 if self._deviates else answer.error)
        return max(answer.totals.squares - max(float(norm), 0.0) ** 2 / sites, 0.0) / (2 * self._own_ridge)

    def _expected_bound(self, point: np.ndarray, answer: _Answer) -> float:
        value, gradient = self._smooth_problem(point, answer)
        return value - float(gradient @ gradient) / (2 * self._ridge)

    def _tolerance(self, objective: float) -> float:
        """A sparse model may be within `tol` of no model at all, and would then never leave zero."""
        gain = _SHARE_OF_GAIN * (self._at_zero - objective) / objective if objective else 1.0
        return min(self._setup.tol, max(gain, self._setup.tol / 1000))

    def _is_enough(self, objective: float, bound: float) -> bool:
        is_near = relative_gap(objective, bound + self._untied) <= self._tolerance(objective)
        return is_near and relative_gap(objective, bound) <= self._setup.tol

    def _weights(self, point: np.ndarray) -> np.ndarray:
        return point if self._mean is None else point[:-1]

    def _mean_weights(self, weights: np.ndarray, answer: _Answer) -> np.ndarray:
        return (
            weights + answer.residual / (self._problem.gamma + self._problem.mu)
            if self._deviates
            else weights
        )

    def _on_all_edges(self, weights: np.ndarray) -> np.ndarray:
        whole = np.zeros(self._n_edges)
        whole[self._edges] = weights
        return whole

    def _fit(
        self, point: np.ndarray, answer: _Answer, objective: float, trace: list[tuple[int, float]]
    ) -> Fit:
        problem = self._problem
        weights = self._on_all_edges(self._mean_weights(self._weights(point), answer))
        is_certified, ranked = relative_gap(objective, self._bound) <= self._setup.tol, []
        if problem.key == FINAL:
            ranked = largest(coupling_of(self._setup, problem), [weights], np.arange(self._n_edges))
        return Fit(problem, objective, self._bound, self._rounds, is_certified, weights != 0, trace, ranked)

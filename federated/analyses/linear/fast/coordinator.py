"""The coordinator's side of the default solver: the cross-site step (6), and when to adapt and to stop.

Every few rounds comes a *review*. The sites assess the current weights and report on all edges; the
coordinator then renews the working set, and either asks for a certificate or renews the step sizes. A fit
that is nearly done gets a *check* first, which is the assessment alone.
"""

from collections.abc import Generator, Sequence
from dataclasses import replace

import numpy as np

from federated.analyses.linear.coordinator.fit import GapEstimate, PathSolver, Steps, Sums
from federated.analyses.linear.fast.step_sizes import StepRule, anticipated, step_rule
from federated.analyses.linear.messages import (
    ALL_EDGES,
    COMMON_INTERCEPT_STEP,
    CertificateSums,
    StepSums,
    coupling_of,
    decode_edges,
    decode_squares,
    decode_steps,
    encode_edges,
    encode_steps,
    sends_short_answers,
    sends_short_squares,
)
from federated.analyses.linear.objective import penalties
from federated.analyses.linear.objective.couplings import Coupling
from federated.analyses.linear.objective.duality import trial_scales
from federated.analyses.linear.objective.model import Problem
from federated.analyses.linear.objective.penalties import Penalty
from federated.protocol.solver_pb2 import Step
from federated.validation.layout import FINAL

# An edge this near to being selected is in the working set, by whether the penalty is smooth. The dual of a
# non-smooth one spreads the residual until most edges are nearly selected.
_NEAR = {True: 0.8, False: 0.95}
_FIRST_SHARE = 0.12  # of the edges, to which a cold start's first working sets are cut
_FEW = 200  # edges, which are too few to be worth cutting down
_DENSE = 0.05  # of the edges
_WIDEST = 20.0  # times λ², beyond which 16 bits are too coarse for a dual point that must be feasible
_SHORT_ROUNDS = 60  # after which rounding may be what holds a fit back
_MOST_MARGIN = 0.3  # of λ
_PATIENCE = 300  # rounds, after which the iterates are more likely circling than creeping


class FastSolver(PathSolver):
    _last: Problem | None = None
    _penalty: Penalty
    _coupling: Coupling  # with λ less the `_margin`
    _margin: float
    _dual_size: float  # the root mean square of the norms of s
    _greatest: float  # of the last round's sums of squares, if they may be sent in 16 bits
    _rounding = 0.0  # the most that this can have taken off a sum
    _outside = 0.0  # if not 0, above the dual targets' norms outside the working set, at the last review
    _rule: StepRule
    _edges: np.ndarray | slice  # the working set
    _steps: np.ndarray  # τ, as the sites have it
    _sizes: np.ndarray  # of the weights, at the last review

    def solve(self, problem: Problem, later: Sequence[Problem]) -> Steps:
        step = self._begin(problem)
        is_cold, (repeats, interval), trace = not step.start.growth, self._pace(), []
        review, check, best = 1 if is_cold else min(interval, 3), 0, np.inf
        for rounds in range(1, self.setup.max_iter + 1):
            assessing = step.assess = rounds in (review, check) and rounds < self.setup.max_iter
            reviewing = step.iterate.all_edges = assessing and rounds == review
            step.iterate.repeats = repeats if rounds > (5 if self._coupling.plain_sums else is_cold) else 0
            totals, scalars = yield from self._dual_targets(step, rounds)
            step, assessed = Step(), self._edges
            step_sums, scalars = StepSums(*scalars[: len(StepSums._fields)]), scalars[len(StepSums._fields) :]
            if self._is_tied:
                totals, step_sums = self._tie(totals, step_sums, ALL_EDGES if reviewing else self._edges)
            if reviewing:
                self._choose_edges(step, totals, rounds if is_cold else np.inf)
                totals = [total[self._edges] for total in totals]
            sizes = self._cross_site_step(step, totals, step_sums)
            if not assessing:
                continue

            before, self._sizes, excess = self._sizes, np.zeros_like(self._sizes), None
            self._sizes[self._edges] = sizes
            estimate = self._estimate(problem, scalars, step_sums)
            trace.append((rounds, estimate.objective))
            is_bounded = estimate.objective <= (1 + self.setup.tol) * self.bounds[problem]
            if rounds > 1 and (is_bounded or estimate.is_promising(self.setup.tol)):
                fit, *others = yield from self._try(step, [problem, *later], estimate, assessed, rounds)
                if fit.converged:
                    others = [replace(other, rounds=0) for other in others if other.converged]
                    return [replace(fit, trace=trace), *others]
                step, excess = Step(), self._coupling.size(self.residuals) / (problem.lam or 1) - 1
            if not reviewing:
                continue

            # The sites' steps are inexact, so over-relaxation is not certain to be stable.
            if rounds > _PATIENCE or (rounds > 15 and estimate.objective > 3 * best):
                self._relaxation = 1.0
            self._rule.note(problem, self._sizes, estimate)
            best, self._dual_size = min(best, estimate.objective), float(np.sqrt(estimate.sums.dual_square))
            sizes = (
                anticipated(self._sizes, before, excess)
                if self._is_mostly_local and rounds > 4
                else self._sizes
            )
            self._send_steps(step, self._rule.adapt(problem, self._steps, sizes, self._dual_size))
            repeats, interval = self._pace()
            review += min(2 * rounds, max(interval, rounds // 16))
            if wait := self._rounds_to_go(estimate, rounds, is_cold):
                check, review = rounds + wait, rounds + wait + 2
        (fit,) = yield from self.finish(step, [problem], self._edges, self.setup.max_iter)
        return [replace(fit, trace=trace)]

    def _estimate(self, problem: Problem, scalars: np.ndarray, step_sums: StepSums) -> GapEstimate:
        estimate = GapEstimate.read(scalars)
        if self._is_tied:  # the sites' slopes of the penalty lack that of the tie
            slope = self.imbalance * step_sums.intercept / self.setup.n_sites
            estimate = replace(
                estimate, objectives=estimate.objectives + slope * trial_scales(self.setup.tol)
            )
        if not np.isfinite(estimate.objective):
            raise FloatingPointError(
                f"The solver overflowed at lam={problem.lam:g}, gamma={problem.gamma:g}. "
                "Rescale the features, or use a tol below 1e-4, which iterates in float64."
            )
        return self._tighten(problem, estimate)

    def _rounds_to_go(self, estimate: GapEstimate, rounds: int, is_cold: bool) -> int:
        """A guess, if the fit is nearly done; otherwise 0. Only smooth penalties converge so steadily."""
        if not (self._penalty.smooth and sends_short_answers(self.setup) and 1 < rounds < _SHORT_ROUNDS):
            return 0
        gap, allowed = abs(estimate.objective - estimate.bound), self.setup.tol * estimate.bound
        return 3 if gap < 5 * allowed and not is_cold else 4 * (gap < 20 * allowed)

    def _try(
        self,
        step: Step,
        problems: Sequence[Problem],
        estimate: GapEstimate,
        edges: np.ndarray | slice,
        rounds: int,
    ) -> Steps:
        """Ask for a certificate, in as few bytes as are likely to do."""
        lam = problems[0].lam
        # Under a strong ridge, rounding up would cost the bound something on every edge.
        if self._greatest and self._coupling.ridge * float(self._sizes.max()) < 0.5 * lam:
            step.ceiling = 2.5 * lam**2
            step.certify.screened = not self._penalty.spatial and 0 < self._outside < 0.9 * lam
        step.certify.rounded_weights = sends_short_answers(self.setup) and problems[0].key != FINAL
        is_doubtful = not (self._penalty.smooth or self.setup.uneven)
        return self.certify(step, problems, estimate, edges, rounds, is_doubtful)

    def _dual_targets(self, step: Step, rounds: int) -> Generator[Step, Sums, tuple[Sums, np.ndarray]]:
        """The sums of step 5. No site's square is likely to be far above the last round's greatest total."""
        if not self._penalty.spatial or self._greatest < _WIDEST * self._coupling.lam**2:
            step.ceiling = 1.5 * self._greatest
        *totals, scalars = yield step
        if step.ceiling:
            totals = [decode_squares(totals[0], step.ceiling, self.setup.n_sites, self.real)]
        self._greatest, self._rounding = 0.0, step.ceiling * self.setup.n_sites**2 / 60_000
        if sends_short_squares(self.setup) and rounds < _SHORT_ROUNDS:
            self._greatest = float(totals[0].max(initial=self._coupling.lam**2))
        return totals, scalars

    def complete(self, sums: CertificateSums, per_edge: Sums) -> tuple[CertificateSums, Sums]:
        if self._is_tied:  # the sites' residuals are of their centred features
            assert self.scale.mean is not None
            per_edge = [per_edge[0], per_edge[1] + sums.imbalance * self.scale.mean]
        if sums.drift:
            # Safe screening. By the triangle inequality, no other edge has a greater residual than this.
            residuals = np.full(self.n_edges, (self._outside + sums.drift**0.5) ** 2)
            residuals[self._edges] = per_edge[-1]
            per_edge = [*per_edge[:-1], residuals]
        return sums, per_edge

    @property
    def _is_tied(self) -> bool:
        """Whether the sites centre their features although there is no intercept to take up the mean."""
        return self.scale.mean is not None and not self.setup.fit_intercept

    @property
    def _is_mostly_local(self) -> bool:
        """Whether a non-smooth penalty acts on weights that are tied to other sites' by their norms alone."""
        return not (self._penalty.smooth or self._coupling.plain_sums or self.setup.uneven)

    def _tie(self, totals: Sums, step_sums: StepSums, edges: np.ndarray | slice) -> tuple[Sums, StepSums]:
        """Hold the sites' stand-in for an intercept to the mean subject's decision, by its multiplier."""
        from scipy.optimize import brentq  # slow to import, and most fits never come here

        assert self.scale.mean is not None
        mean, steps, n_sites = self.scale.mean[edges], self._steps[edges], self.setup.n_sites
        step = COMMON_INTERCEPT_STEP * float(self._steps.sum()) * self.scale.mean_square

        def decisions(multiplier: float) -> float:
            return n_sites * float(self._coupling.step([totals[0] + multiplier * mean], steps)[0][0] @ mean)

        reach = 2 * abs(step_sums.intercept - decisions(0.0)) / step + 1e-12
        self.imbalance = brentq(
            lambda value: step * value + decisions(value) - step_sums.intercept,
            -reach,
            reach,
            xtol=1e-30,
            disp=False,
        )
        return [totals[0] + self.imbalance * mean], StepSums(decisions(self.imbalance))

    def _begin(self, problem: Problem) -> Step:
        """From nothing, or from the last problem of the path. The duals grow as the penalties' slope does."""
        last, self._last, self._most_margin = self._last, problem, _MOST_MARGIN
        self._penalty, start = penalties.in_effect(self.setup.penalty, problem.gamma), self.start(problem)
        # NumPy's floats would widen the arrays.
        of_lam, of_others = map(float, problem.multiples_of(last) if last else (0, 0))
        # Under a non-smooth penalty, weights that have nearly vanished are slow to grow back.
        if last and (min(of_lam, of_others) >= 1 or self._penalty.smooth or self.loss_share < 0.5):
            growth = start.growth = of_lam + self.penalty_share * (of_others - of_lam)
            margin = min(_MOST_MARGIN, self._margin * growth / of_lam)
            start.subgradient_growth = (
                of_lam * (1 - margin) / (1 - self._margin) if self._penalty.spatial else growth
            )
            self._margin = margin
            self._dual_size *= start.subgradient_growth
            self._greatest *= max(of_lam, growth) ** 2
            steps = self._rule.adapt(problem, self._steps, self._sizes, self._dual_size)
        else:
            self._rule = step_rule(self._penalty, coupling_of(self.setup, problem), self.subjects, self.scale)
            self._edges, self._sizes = ALL_EDGES, np.zeros(self.n_edges, self.real)
            self._margin = self._dual_size = self._greatest = 0.0
            steps = self._rule.first(problem, self.n_edges, self.real)
        coupling = coupling_of(self.setup, problem)
        self._coupling = replace(coupling, lam=coupling.lam * (1 - self._margin))
        step, self._relaxation = Step(start=start), self._rule.relaxation
        self._send_steps(step, steps)
        return step

    def _cross_site_step(self, step: Step, totals: Sums, step_sums: StepSums) -> np.ndarray:
        return self.answer(step, self._coupling, totals, self._steps[self._edges], step_sums)

    def _pace(self) -> tuple[int, int]:
        """How often the sites repeat steps 1 to 4 in a round, and the rounds between two reviews.

        Under a non-smooth penalty most progress is made within the sites, and dense weights are dear to send.
        """
        if self._penalty.smooth:
            return 0, 5
        if not self._is_mostly_local:
            return 1, 4
        return (2, 2) if np.count_nonzero(self._sizes) > _DENSE * self.n_edges else (0, 5)

    def _tighten(self, problem: Problem, estimate: GapEstimate) -> GapEstimate:
        """Go on with λ less a margin that costs a third of the tolerance. Returns the estimate at λ itself.

        A certificate scales the whole bound down by its largest residual's excess over λ. Where λ‖w‖ is a
        small part of the objective, a margin against that is cheap.
        """
        coupling = coupling_of(self.setup, problem)
        if self._penalty.smooth or self.setup.uneven or not (cost := coupling.lam * float(self._sizes.sum())):
            return estimate
        scales = trial_scales(self.setup.tol) if coupling.averaged else 1
        estimate = replace(estimate, objectives=estimate.objectives + self._margin * cost * scales)
        margin = 0.3 * self.setup.tol * max(estimate.objective / cost - 1, 0)
        if margin < self._margin / 8:
            # The margin itself has made the weights grow. Without it they would vanish, and it would return.
            self._most_margin = (margin * self._margin) ** 0.5
        self._margin = min(margin, self._most_margin)
        self._coupling = replace(coupling, lam=coupling.lam * (1 - self._margin))
        return estimate

    def _choose_edges(self, step: Step, totals: Sums, age: float) -> None:
        """`age` is the rounds since a cold start, after which most edges look selected for a while."""
        norms, lam = self._coupling.size(totals), self._coupling.lam
        near = norms >= _NEAR[self._penalty.smooth] * lam
        if lam and not (self._penalty.spatial or self.setup.uneven):
            selected, most = int(np.count_nonzero(norms > lam)), int(_FIRST_SHARE * len(near))
            if age > 3 or (age > 1 and selected > 0.4 * len(near)):
                most = max(2 * selected, most // 2)
            if np.count_nonzero(near) > most > _FEW:
                near = norms >= np.partition(norms, -most)[-most]
        if np.count_nonzero(near) > 0.8 * len(near):
            near[:] = True  # leaving out so few would cost more time than it saves
        self._outside = 0.0
        if self._greatest and not (self._penalty.spatial or near.all()):
            self._outside = (float((totals[0] * ~near).max()) + self._rounding) ** 0.5 * (1 + 1e-5)
        encode_edges(near, step.working_set)
        self._edges = decode_edges(step.working_set, self.n_edges)

    def _send_steps(self, step: Step, steps: np.ndarray) -> None:
        edges = ALL_EDGES if self.setup.uneven else self._edges
        encode_steps(steps, edges, step.step_sizes)
        step.step_sizes.relaxation = self._relaxation
        self._steps = decode_steps(step.step_sizes, edges, self.n_edges, self.real)

"""A site's share of the duality gap: a quick estimate, and the sums for a certificate in float64."""

from dataclasses import dataclass

import numpy as np

from federated.analyses.linear.fast.site import FastUpdates
from federated.analyses.linear.kernels.smoothing import new_flow
from federated.analyses.linear.messages import (
    ALL_EDGES,
    CertificateSums,
    GapSums,
    encode_squares,
    refits_weights,
)
from federated.analyses.linear.objective.losses import balancing_shares
from federated.analyses.linear.paper.site import PaperUpdates
from federated.analyses.linear.reduced.site import ReducedUpdates
from federated.analyses.linear.site.context import Context, Part
from federated.compiled import kernel
from federated.protocol.solver_pb2 import Certify, Step

_SWEEPS_FROM_NOTHING = 200
Updates = FastUpdates | ReducedUpdates | PaperUpdates


@dataclass(frozen=True)
class Solution:
    weights: np.ndarray
    intercept: float
    decision: np.ndarray  # of every subject at the site, training or not


class Candidate:
    """Weights set aside, to be judged while the iteration goes on."""

    def __init__(self, context: Context, part: Part, updates: Updates, edges: np.ndarray | slice) -> None:
        self._context, self._part, self._updates, self._edges = context, part, updates, edges
        self.weights, self._intercept = updates.weights, updates.intercept
        self._held: np.ndarray | slice = ALL_EDGES  # the edges that `weights` are of
        self.columns, others = None, 0.0
        if isinstance(updates, FastUpdates):
            self.columns, self._held, others = updates.columns, updates.edges, updates.other_duals
            self.weights = updates.best_weights()
        self._refitted = refits_weights(context.setup)
        self._centre = updates.centre
        self._slope = float(self.weights @ updates.subgradient)  # the cross-site penalty's slope along w
        self._dual_square = (
            float(updates.subgradient @ updates.subgradient) + others
        ) / context.features.edges
        self._polish = not isinstance(updates, PaperUpdates)  # the paper's answer is left as it is

    def assess(self, products: np.ndarray) -> np.ndarray:
        """Given Xw for the training subjects."""
        context, part, flow = self._context, self._part, self._updates.flow
        is_scaled = self._polish and (part.coupling.averaged or self.weights.any())
        scales, penalty = context.scales if is_scaled else np.ones(1), self._penalty(self.weights)
        ridge = 0.0 if part.penalty.spatial else penalty  # the elastic net's is a part of the slope
        pull = self._pull(self.weights, 1.0)  # and so is this
        decisions = np.outer(scales, products)
        decisions += self._intercepts(decisions, scales)[:, None]
        objectives = part.cost(decisions)
        # Where sites choose their scales apart, a norm across sites can grow faster than its slope says.
        apart = context.setup.n_sites > 1 and not part.coupling.averaged
        growth = (1 + scales**2) / 2 if apart else scales
        objectives += growth * (self._slope - 2 * (ridge + pull))
        objectives += scales**part.penalty.degree * penalty + scales**2 * pull
        self._best = int(objectives.argmin())
        if not part.coupling.averaged:
            # Zero looks good long before the dual point is feasible, and would call for certificates in vain.
            objectives = objectives[scales > 0].min(keepdims=True)
        conjugate = float(flow.z @ flow.z) / (2 * part.gamma) if flow and part.penalty.smooth else ridge
        duals = part.duals(self._updates.multipliers)
        sums = GapSums(*self._masses(duals), float(part.dual_loss(duals)), conjugate, pull, self._dual_square)
        return np.concatenate([sums, objectives])

    def final_weights(self, request: Certify) -> np.ndarray:
        """On all edges, in float64. `judge` needs their product with X."""
        self._scale = self._context.scales[request.scale if self._part.coupling.averaged else self._best]
        self._scaled = self._final = self._scale * self.weights.astype(np.float64) + 0.0  # no negative zeros
        if self.columns:
            self._final = np.zeros(self._context.features.edges)
            self._final[self._held] = self._scaled
        return self._final

    def judge(self, request: Certify, products: np.ndarray) -> tuple[list[np.ndarray], float, float]:
        """Given Xw for all subjects: the summands of the weights, the loss, and γR(w) with the pull."""
        part = self._part
        intercept = float(self._intercepts(products[None, part.rows], np.array([self._scale]))[0])
        self.solution = Solution(self._final, intercept, products + intercept)
        pull = 0.0 if self._refitted else self._pull(self._scaled, self._scale)
        weights, n_sites = self._final[self._edges], self._context.setup.n_sites
        return (
            [squares_rounded_up(weights, n_sites)]
            if request.rounded_weights
            else part.coupling.summands(weights),
            float(part.cost(self.solution.decision[part.rows])),
            self._penalty(self._scaled) + pull,
        )

    def feasible_multipliers(self, request: Certify) -> np.ndarray:
        """`bound` needs their product with X."""
        part = self._part
        self._duals = part.duals(self._updates.multipliers)
        if part.own_intercept or part.common_intercept:
            shares = (request.case_share, request.control_share)
            if part.own_intercept:
                shares = balancing_shares(*self._masses(self._duals))
            self._duals = self._duals * np.where(self._duals > 0, *shares)
        return part.shares * self._duals

    def bound(
        self, step: Step, residual: np.ndarray, edges: np.ndarray | slice, reviewed: np.ndarray
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """Given Xᵀa: the summands of the dual residual, and the scalars less those of `judge`.

        `edges` are the working set, which was chosen from the dual target `reviewed`.
        """
        context, part, request, ceiling = self._context, self._part, step.certify, step.ceiling
        duals, conjugate = self._duals, 0.0
        imbalance = part.shares @ duals
        if part.mean is not None:
            # Under an intercept, these cancel over the sites.
            residual -= imbalance * part.mean.astype(np.float64)
        if part.penalty.spatial:
            # Giving up a little of the bound leaves room in every pair for the residual to be spread.
            kept = 1.0 if part.penalty.smooth else 1 - request.slack
            z = np.multiply(self._repaired_flow(residual, part.gamma / kept), kept, dtype=np.float64)
            context.differences.confine(part.penalty, z, part.gamma)
            duals, residual = kept * duals, kept * residual - context.differences.divergence(z)
            imbalance *= kept
            conjugate = float(z @ z) / (2 * part.gamma) if part.penalty.smooth else 0.0
        drift = 0.0
        if request.screened:
            growth = np.abs(residual) - np.abs(reviewed)
            growth[edges] = 0
            residual, drift = residual[edges], max(float(growth.max()) ** 2, 1e-12 * ceiling)
        cut_off = bool(ceiling) and np.abs(residual).max(initial=0) ** 2 >= ceiling
        sums = CertificateSums(
            0.0,
            0.0,
            part.shares @ np.abs(duals),
            float(part.dual_loss(duals)),
            imbalance,
            conjugate,
            cut_off,
            drift,
        )
        multiples = np.array(request.multiples)
        too_large = np.abs(duals).max() * multiples > part.loss.cap
        grown = part.loss.feasible(part.targets, np.outer(multiples, duals))
        shortfalls = sums.dual_loss - part.dual_loss(grown) / multiples
        if ceiling:
            summands = [encode_squares(residual, ceiling, context.setup.n_sites, upwards=True)]
        elif context.real is np.float32 and not part.coupling.plain_sums:
            summands = [squares_rounded_up(residual, context.setup.n_sites)]
        else:
            summands = part.coupling.summands(residual)
        return summands, np.concatenate([sums, too_large, np.maximum(shortfalls, 0) * ~too_large])

    def _repaired_flow(self, descent: np.ndarray, bound: float) -> np.ndarray:
        """A flow z that brings Xᵀa − Cᵀz nearer to s, which the cross-site step has made feasible."""
        context, part, updates = self._context, self._part, self._updates
        flow = new_flow(context.differences, part.penalty, context.real)
        selected = self.weights != 0
        # Over few edges the residual is spread in a sweep or two; over many it has far to go.
        density = np.count_nonzero(selected) / len(selected)
        sweeps = _SWEEPS_FROM_NOTHING
        if updates.flow:
            flow.z[:], sweeps = updates.flow.z, round(2 + 4 * density)
        x = descent.astype(context.real) - context.differences.divergence(flow.z) - updates.subgradient
        if updates.flow and part.penalty.smooth:
            x *= selected  # the others are inside the bound already, and every change of z costs
        flow.set_steps(np.ones_like(x))
        flow.smooth(x, np.inf if part.penalty.smooth else bound, sweeps, 1 + density / 2)
        return flow.z

    def _masses(self, duals: np.ndarray) -> tuple[float, float]:
        multipliers = self._part.shares * duals
        return multipliers @ (duals > 0), -multipliers @ (duals < 0)

    def _intercepts(self, decisions: np.ndarray, scales: np.ndarray) -> np.ndarray:
        return self._part.best_intercepts(decisions) if self._part.own_intercept else scales * self._intercept

    def _pull(self, weights: np.ndarray, scale: float) -> float:
        """Rounding moves the centre off the sites' exact mean, which can only add to the sum of these."""
        if self._centre is None:
            return 0.0
        away = weights - scale * self._centre.astype(weights.dtype, copy=False)
        return self._part.coupling.mu * float(away @ away) / 2

    def _penalty(self, weights: np.ndarray) -> float:
        part = self._part
        if part.penalty.spatial:
            return part.gamma * self._context.differences.value(part.penalty, weights)
        return part.gamma * float(weights @ weights) / 2


@kernel
def squares_rounded_up(values: np.ndarray, terms: int) -> np.ndarray:
    """In float32, and by so much that a float32 sum of this many terms cannot come out too low."""
    squares, margin = np.empty(len(values), np.float32), 1 + (terms + 1) * 2.0**-23
    for j in range(len(values)):
        squares[j] = max(values[j] * values[j] * margin, 2.0**-126 * (values[j] != 0))
    return squares

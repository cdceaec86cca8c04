"""A site's updates under the default solver.

The splitting is Algorithm 1's: the loss (v1), the spatial penalty (v3, v4) and the cross-site penalty (v2)
each take a proximal step in turn. Here each edge has step sizes of its own: τ = 1/ρ for the constraint
w = v2, the same at all sites, and σ ≤ τ for the site's own two steps. Those are taken on the duals, so v1, v3
and v4 need no storage. At any moment the site proposes the weights

    x = w + σ ((v2 − w)/τ + Xᵀa − Cᵀz − s),

where, in the paper's symbols, a is −ρYu1, z is −ρu3 and s is ρu2.
"""

import numpy as np

from federated.maths import hinge
from federated.maths.compiled import kernel
from federated.maths.smoothing import new_flow
from federated.maths.steps import local_steps, sampled_gram
from federated.protocol.solver_sums import Progress
from federated.site.solver.context import Context, Part
from federated.tune import T


class TunedUpdates:
    def __init__(self, context: Context, part: Part) -> None:
        self._context, self._part = context, part
        # One number per edge: w, v2, s, Xᵀa and Xᵀa − Cᵀz.
        self._w, self.weights, self.subgradient, self._pull, self._residual = (
            np.zeros(context.features.edges, context.real) for _ in range(5)
        )
        self.multipliers = np.zeros(len(part.rows))  # a
        self.flow = new_flow(context.pairs, part.penalty, context.real) if part.penalty.spatial else None  # z
        self.intercept = self._intercept_dual = 0.0
        self._wanted: np.ndarray | None = None  # σ, before it is held to τ

    def move_to(self, part: Part) -> None:
        """Start from this solution. Duals grow with the strengths that they balance."""
        old, self._part = self._part, part
        both = (part.lam + part.gamma) / (old.lam + old.gamma)
        sparse = part.lam / old.lam if part.lam and old.lam else both
        smooth = part.gamma / old.gamma if part.gamma and old.gamma else both
        growth = both if self.flow and not part.penalty.smooth else (sparse * smooth) ** 0.5
        self.multipliers *= growth
        self._pull *= growth
        self._intercept_dual *= growth
        self.subgradient *= sparse
        self._wanted = None
        if self.flow:
            self.flow.z *= smooth

    def set_steps(self, steps: np.ndarray, relaxation: float) -> None:
        context, part = self._context, self._part
        self._tau = self._sigma = steps
        self._relaxation = relaxation
        self._residual[:] = self._pull
        if self.flow:
            divergence = context.pairs.divergence(self.flow.z)  # afresh, so that rounding cannot build up
            self._residual -= divergence
            if not part.penalty.smooth:
                self._sigma = np.minimum(steps, self._wanted_steps(self.flow.z, divergence))
            self.flow.set_steps(self._sigma)
        gram = sampled_gram(context.features.matrix(context.real), part.rows, self._sigma, part.own_intercept)
        typical = float(steps.sum()) * part.mean_square
        self._intercept_step = 0.0
        if part.common_intercept:
            self._intercept_step = T.tb * typical
        elif part.own_intercept:
            self._intercept_step = gram.diagonal().mean() or typical
        gram += self._intercept_step
        gram.flat[:: len(gram) + 1] += 1e-4 * gram.diagonal().mean() or typical
        self._gram = gram

    def _wanted_steps(self, z: np.ndarray, divergence: np.ndarray) -> np.ndarray:
        part, real = self._part, self._context.real
        if not self.weights.any():
            if self._wanted is None:
                self._wanted = self._tau * real(part.lam / (part.lam + T.f0 * part.gamma))
            return self._wanted
        force = part.lam + np.sqrt(z @ z / max(len(z), 1))
        wanted = local_steps(self.weights, divergence, self._context.pairs.degrees, part.gamma, force)
        least = T.lfl * self._context.features.subjects / (float(wanted.sum()) * part.mean_square)
        if least > 1:
            wanted *= real(least)
        self._wanted = wanted if self._wanted is None else np.sqrt(wanted * self._wanted)
        return self._wanted

    def propose(self, x: np.ndarray) -> None:
        _propose(self._w, self.weights, self._residual, self.subgradient, self._tau, self._sigma, x)

    def respond(self, products: np.ndarray) -> np.ndarray:
        """The loss's step, given Xx. Returns the coefficients of the subjects in the next Xᵀa."""
        part, multipliers = self._part, self.multipliers
        offset = self.intercept + self._intercept_step * (multipliers.sum() - self._intercept_dual)
        shortfall = part.labels - part.centre(products) - offset
        self._change = hinge.dual_step(self._gram, shortfall, multipliers, part.labels, part.share)
        return part.centre(multipliers + self._change)

    def advance(self, pull: np.ndarray) -> None:
        """The spatial step, given the new Xᵀa, which is overwritten."""
        part, change, real = self._part, self._change, self._context.real
        # The Gram matrix is an estimate. Where it promised too little curvature, take a shorter step.
        curvature = _curvature(pull, self._pull, self._sigma) + self._intercept_step * change.sum() ** 2
        promised = T.trust * (change @ self._gram @ change)
        length = promised / curvature if curvature > promised > 0 else 1.0
        self.multipliers += length * change
        _follow(pull, real(length), self._pull, self._residual)
        x = pull
        self.propose(x)
        if self.flow:
            x = self.flow.smooth(x, part.gamma, T.gsweeps if part.penalty.smooth else T.sweeps, T.gsor if part.penalty.smooth else T.sor)
        self._x = x
        relaxation = real(min(self._relaxation, T.omx))
        _settle(x, relaxation, self._w, self.weights, self._residual, self.subgradient, self._tau, self._sigma)
        imbalance = self.multipliers.sum() - self._intercept_dual
        self._intercept_t = self.intercept + self._intercept_step * (
            self._intercept_dual + self._relaxation * imbalance
        )
        if part.own_intercept:
            self.intercept = self._intercept_t

    def conclude(self) -> tuple[np.ndarray, Progress]:
        """Returns t, the input of the cross-site step. It takes the place of s until `absorb`."""
        _overshoot(self._x, self._context.real(self._relaxation), self.weights, self._tau, self.subgradient)
        del self._x
        return self.subgradient, Progress(self._intercept_t if self._part.common_intercept else 0.0)

    def absorb(self, answer: np.ndarray, intercept: float) -> None:
        self.weights = self._context.coupling.weights(self.subgradient, answer)
        self.subgradient -= self.weights
        self.subgradient /= self._tau
        if self._part.common_intercept:
            self.intercept = intercept
            self._intercept_dual = (self._intercept_t - intercept) / self._intercept_step


@kernel
def _propose(w, v2, residual, s, tau, sigma, x) -> None:
    for j in range(len(w)):
        x[j] = w[j] + sigma[j] * ((v2[j] - w[j]) / tau[j] + residual[j] - s[j])


@kernel
def _curvature(new: np.ndarray, old: np.ndarray, sigma: np.ndarray) -> float:
    total = new.dtype.type(0)
    for j in range(len(new)):
        total += sigma[j] * (new[j] - old[j]) * (new[j] - old[j])
    return total


@kernel
def _follow(target, length, pull, residual) -> None:
    for j in range(len(pull)):
        change = length * (target[j] - pull[j])
        pull[j] += change
        residual[j] += change


@kernel
def _settle(x, relaxation, w, v2, residual, s, tau, sigma) -> None:
    """Read the residual off x, which the spatial step has moved, and let w follow x."""
    for j in range(len(w)):
        residual[j] = s[j] + (x[j] - w[j]) / sigma[j] - (v2[j] - w[j]) / tau[j]
        w[j] += relaxation * (x[j] - w[j])


@kernel
def _overshoot(x, relaxation, v2, tau, s) -> None:
    for j in range(len(x)):
        s[j] = v2[j] + tau[j] * s[j] + relaxation * (x[j] - v2[j])

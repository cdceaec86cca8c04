"""A site's steps of a round of the default solver. docs/method.md writes the round out, with these numbers.

Each of these has one entry per edge, unless it says otherwise:

    x         the proposed weights, which the loss and the spatial penalty move
    w         the centre of the proximal term, which follows x
    v2        `weights`, the sparse copy that the cross-site step returns
    s         `subgradient`, the dual of the constraint x = v2; Algorithm 1's ρu2
    a         `multipliers`, the loss's dual, per training subject; −ρYu1. `_descent` is Xᵀa
    z         `flow`, the spatial penalty's dual, per pair of neighbouring edges; −ρu3
    r         `_residual`, Xᵀa − Cᵀz
    τ, σ      step sizes: τ = 1/ρ is the same at all sites, and σ ≤ τ is the site's own
    κ         one more step size, for moving all weights together. That move, `_level`, joins x in step 4
"""

import numpy as np

from federated.analyses.linear.fast.site_steps import level_step, loss_gram, own_steps
from federated.analyses.linear.kernels.interior import exact_dual_step
from federated.analyses.linear.kernels.loss_steps import dual_step
from federated.analyses.linear.kernels.smoothing import new_flow
from federated.analyses.linear.messages import StepSums
from federated.analyses.linear.site.context import Context, Part
from federated.compiled import kernel


class FastUpdates:
    def __init__(self, context: Context, part: Part) -> None:
        self._context, self._part = context, part
        self._w, self.weights, self.subgradient, self._descent, self._residual = (
            np.zeros(context.features.edges, context.real) for _ in range(5)
        )
        self.multipliers = np.zeros(len(part.rows))  # a
        self.flow = (
            new_flow(context.differences, part.penalty, context.real) if part.penalty.spatial else None
        )  # z
        self._offset = self._intercept_dual = 0.0  # the intercept of the centred features, and its s
        self.centre: np.ndarray | None = None  # the sites' mean v2, where there is a pull towards it
        self._passes = 0
        self._wanted: np.ndarray | None = None  # σ, before it is held to τ

    def move_to(self, part: Part, growth: float) -> None:
        """Warm-start a problem whose hyperparameters are `growth` times greater, as its duals will be."""
        self._part, self._wanted = part, None
        self._intercept_dual *= growth
        for dual in (
            self.multipliers,
            self._descent,
            self.subgradient,
            *([self.flow.z] if self.flow else []),
        ):
            dual *= growth

    @property
    def intercept(self) -> float:
        return self._offset - self._of_mean(self.weights) if self._context.setup.fit_intercept else 0.0

    def _of_mean(self, weights: np.ndarray) -> float:
        return 0.0 if self._part.mean is None else float(self._part.mean @ weights)

    def set_steps(self, steps: np.ndarray, relaxation: float) -> None:
        self._tau = self._sigma = steps
        self._relaxation, self._kappa = relaxation, 0.0
        self._residual[:] = self._descent
        if self.flow:
            divergence = self._context.differences.divergence(self.flow.z)
            self._residual -= divergence  # afresh, so that rounding cannot build up
            if not (self._part.penalty.smooth or self._part.coupling.one_model):
                self._wanted = own_steps(
                    self._context, self._part, self.weights, self.flow.z, divergence, steps, self._wanted
                )
                self._sigma = np.minimum(0.9 * steps, self._wanted)
                self._kappa = level_step(steps, self._sigma)
            self.flow.set_steps(self._sigma)
        self._gram, self._intercept_step = loss_gram(self._context, self._part, self._sigma, steps)
        self._ones = np.zeros(len(self._gram))  # the margins of weights that are all 1
        if self._kappa:
            self._ones = self._part.centre(self._context.features.sums[self._part.rows])
            self._gram += self._kappa * np.outer(self._ones, self._ones)

    def propose(self, x: np.ndarray) -> None:
        """Step 1: the x that the duals give as they are."""
        self._propose(x)
        self._of_origin = self._of_mean(x)

    def _propose(self, x: np.ndarray) -> None:
        total = _propose(self._w, self.weights, self._residual, self.subgradient, self._tau, self._sigma, x)
        self._level = self._kappa * total

    def loss_step(self, products: np.ndarray) -> np.ndarray:
        """Step 2, given Xx. Returns the coefficients of the subjects in the next Xᵀa."""
        part, multipliers = self._part, self.multipliers
        offset = self._offset + self._intercept_step * (multipliers.sum() - self._intercept_dual)
        decisions = part.centre(products - self._of_origin) + self._level * self._ones + offset
        solve = exact_dual_step if self._context.setup.uneven else dual_step
        self._change = solve(part.loss.form, self._gram, decisions, multipliers, part.targets, part.shares)
        return part.centre(multipliers + self._change)

    def spatial_step(self, descent: np.ndarray) -> None:
        """The line search that ends step 2, then steps 3 and 4. The new Xᵀa is given, and overwritten."""
        part, change, real = self._part, self._change, self._context.real
        if part.mean is not None:
            descent -= real(self.multipliers.sum() + change.sum()) * part.mean
        # The Gram matrix is an estimate. Where it promised too little curvature, take a shorter step.
        curvature = _curvature(descent, self._descent, self._sigma) + self._intercept_step * change.sum() ** 2
        curvature += self._kappa * (change @ self._ones) ** 2
        promised = 1.2 * (change @ self._gram @ change)
        length = promised / curvature if curvature > promised > 0 else 1.0
        self.multipliers += length * change
        _follow(descent, real(length), self._descent, self._residual)
        x = descent
        self._propose(x)
        if self.flow:
            x = self.flow.smooth(x, part.gamma, *self._sweeps())
        self._x = x
        relaxation = real(min(self._relaxation, 1.5))
        _settle(
            x,
            real(self._level),
            relaxation,
            self._w,
            self.weights,
            self._residual,
            self.subgradient,
            self._tau,
            self._sigma,
        )
        imbalance = self.multipliers.sum() - self._intercept_dual
        self._intercept_t = self._offset + self._intercept_step * (
            self._intercept_dual + self._relaxation * imbalance
        )
        if part.own_intercept:
            self._offset = self._intercept_t

    def refitted(self) -> np.ndarray:
        """v2 after one more step on the loss, in which only the selected edges move.

        An error in v2 that is slight for the penalties can ruin the margins, if it lies along a large offset
        or a wild value. This step removes it, and keeps the zeros.
        """
        part, features = self._part, self._context.features
        if not self.weights.any():
            return self.weights
        steps = (self.weights != 0) / (1 / self._sigma + part.coupling.ridge + part.coupling.mu)
        gram, intercept_step = loss_gram(self._context, part, steps, self._tau)
        x = self.weights + steps * (self._residual - self.subgradient)
        decisions = part.centre(features.times(x[None])[0, part.rows])
        decisions += self._offset + intercept_step * self.multipliers.sum()
        change = exact_dual_step(part.loss.form, gram, decisions, self.multipliers, part.targets, part.shares)
        coefficients, descent = np.zeros((1, features.subjects)), np.empty((1, features.edges))
        coefficients[0, part.rows] = part.centre(change)
        features.combine(coefficients, out=descent)
        return x + steps * descent[0]

    def _sweeps(self) -> tuple[int, float]:
        """How many the spatial step takes, and their relaxation.

        Under a non-smooth penalty z has far to go at first. Sweeps are damped, because the outer
        over-relaxation turns their errors into oscillations.
        """
        self._passes += 1
        return (1, 0.8) if self._part.penalty.smooth else (5 if self._passes <= 6 else 2, 0.9)

    def dual_target(self) -> tuple[np.ndarray, StepSums]:
        """Step 5: f = t/τ, the input of the cross-site step. It takes the place of s until step 7."""
        _relax(self._x, self._context.real(self._relaxation), self.weights, self._tau, self.subgradient)
        del self._x
        return self.subgradient, StepSums(self._intercept_t if self._part.common_intercept else 0.0)

    def update_dual(self, answer: np.ndarray, intercept: float) -> None:
        """Step 7, given the coordinator's answer from step 6."""
        self.weights = self._part.coupling.weights(self.subgradient, answer)
        self.centre = self._part.coupling.centre(answer)
        _update_dual(self.weights, self._tau, self.subgradient)
        if self._part.common_intercept:
            self._offset = intercept
            self._intercept_dual = (self._intercept_t - intercept) / self._intercept_step


@kernel
def _propose(
    w: np.ndarray,
    v2: np.ndarray,
    residual: np.ndarray,
    s: np.ndarray,
    tau: np.ndarray,
    sigma: np.ndarray,
    x: np.ndarray,
) -> float:
    """Returns Σg."""
    total = w.dtype.type(0)
    for j in range(len(w)):
        g = (v2[j] - w[j]) / tau[j] + residual[j] - s[j]
        total += g
        x[j] = w[j] + sigma[j] * g
    return float(total)


@kernel
def _curvature(new: np.ndarray, old: np.ndarray, sigma: np.ndarray) -> float:
    total = new.dtype.type(0)
    for j in range(len(new)):
        total += sigma[j] * (new[j] - old[j]) * (new[j] - old[j])
    return float(total)


@kernel
def _follow(target: np.ndarray, length: np.floating, descent: np.ndarray, residual: np.ndarray) -> None:
    for j in range(len(descent)):
        change = length * (target[j] - descent[j])
        descent[j] += change
        residual[j] += change


@kernel
def _settle(
    x: np.ndarray,
    level: np.floating,
    relaxation: np.floating,
    w: np.ndarray,
    v2: np.ndarray,
    residual: np.ndarray,
    s: np.ndarray,
    tau: np.ndarray,
    sigma: np.ndarray,
) -> None:
    """Read r off x, which the spatial step has moved. Then add the level to x, and let w follow it."""
    for j in range(len(w)):
        residual[j] = s[j] + (x[j] - w[j]) / sigma[j] - (v2[j] - w[j]) / tau[j]
        x[j] += level
        w[j] += relaxation * (x[j] - w[j])


@kernel
def _relax(x: np.ndarray, relaxation: np.floating, v2: np.ndarray, tau: np.ndarray, s: np.ndarray) -> None:
    for j in range(len(x)):
        s[j] += (v2[j] + relaxation * (x[j] - v2[j])) / tau[j]


@kernel
def _update_dual(v2: np.ndarray, tau: np.ndarray, s: np.ndarray) -> None:
    for j in range(len(s)):
        s[j] -= v2[j] / tau[j]

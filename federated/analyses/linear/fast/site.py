"""A site's steps of a round of the default solver, numbered as in docs/explanation/solvers.md.

Each of these has one entry per edge, unless it says otherwise:

    x         the proposed weights, which the loss and the spatial penalty move
    w         the centre of the proximal term, which follows x
    v2        `weights`, the sparse copy that the cross-site step returns
    s         `subgradient`, the dual of the constraint x = v2; Algorithm 1's ρu2
    a         `multipliers`, the loss's dual, per training subject; −ρYu1. `_descent` is Xᵀa
    z         `flow`, the spatial penalty's dual, per pair of neighbouring edges; −ρu3
    r         `_residual`, Xᵀa − Cᵀz
    τ, σ      step sizes: τ = 1/ρ, `steps`, is the same at all sites, and σ ≤ τ is the site's own
    κ         one more step size, for moving all weights together. That move, `_level`, joins x in step 4
"""

from dataclasses import replace

import numpy as np

from federated.analyses.linear.fast.site_steps import LOSS_STEP_TOL, LossStep, level_step, own_steps
from federated.analyses.linear.kernels.loss_steps import step_length
from federated.analyses.linear.kernels.narrow import narrow_steps
from federated.analyses.linear.kernels.smoothing import new_flow
from federated.analyses.linear.messages import ALL_EDGES, StepSums, refits_weights
from federated.analyses.linear.site.context import Context, Part, check_size
from federated.analyses.linear.site.features import Columns
from federated.compiled import kernel


class FastUpdates:
    edges: np.ndarray | slice = ALL_EDGES  # which the arrays are of
    columns: Columns | None = None  # of X for those edges, unless they are all
    other_duals = 0.0  # Σs² over the rest

    def __init__(self, context: Context, part: Part) -> None:
        self._context, self._part = context, part
        self._w, self.weights, self.subgradient, self._descent, self._residual = (
            np.zeros(context.features.edges, context.real) for _ in range(5)
        )
        self.multipliers = np.zeros(len(part.rows))
        self.flow = (
            new_flow(context.differences, part.penalty, context.real) if part.penalty.spatial else None
        )
        self._offset = self._intercept_dual = 0.0  # the intercept of the centred features, and its s
        self.centre: np.ndarray | None = None  # the sites' mean v2, where there is a pull towards it
        self._passes, self._x = 0, self.weights
        self._wanted: np.ndarray | None = None  # σ, before it is held to τ

    def move_to(self, part: Part, growth: float, subgradient_growth: float) -> None:
        """Warm-start another problem, whose duals a and s should be so many times greater."""
        check_size(len(part.rows) == len(self.multipliers))
        if self.flow and part.gamma != self._part.gamma:
            self.flow.z *= part.gamma / self._part.gamma
            self._wanted = None
        self._part = part
        self._intercept_dual *= growth
        self.multipliers *= growth
        self._descent *= growth
        self.subgradient *= subgradient_growth

    @property
    def intercept(self) -> float:
        return self._offset - self._of_mean(self.weights) if self._context.setup.fit_intercept else 0.0

    def _of_mean(self, weights: np.ndarray) -> float:
        return 0.0 if self._part.mean is None else float(self._part.mean[self.edges] @ weights)

    def narrow(self, edges: np.ndarray) -> None:
        """Between steps 5 and 7, without a spatial penalty: work on these edges alone until `widen`.

        Nothing ties the others to them. Their weights are zero, and their s is their r, which can wait.
        """
        self.edges, self.columns = edges, self._context.features.columns(edges, self._context.real)
        whole, self.subgradient = self.subgradient, self.subgradient[edges]
        self.other_duals = max(float(whole @ whole - self.subgradient @ self.subgradient), 0.0)
        self._resize(self._descent[edges], self.steps[edges])

    def iterate_narrow(self) -> tuple[np.ndarray, StepSums]:
        """Steps 1 to 5."""
        assert self.columns
        part, loss_step = self._part, self._loss_step
        if loss_step.factor is None and not part.common_intercept:
            self._offset = narrow_steps(
                *(self.columns.table, self.columns.places, part.rows),
                *(part.loss.form, part.targets, part.shares),
                *(loss_step.gram, LOSS_STEP_TOL, loss_step.intercept_step, self._offset, self._relaxation),
                *(self.weights, self.steps, self.multipliers, self._descent, self.subgradient),
            )
            return self.subgradient, StepSums()
        x, rows = np.empty_like(self._w), part.rows
        self.propose(x)
        coefficients = np.zeros(self._context.features.subjects)
        coefficients[rows] = self.loss_step(self.columns.times(x)[rows])
        self.spatial_step(self.columns.combine(coefficients))
        return self.dual_target()

    def widen(self, descent: np.ndarray) -> np.ndarray:
        """After step 5, given Xᵀa on all edges. Returns the dual target on them."""
        if self._part.mean is not None:
            descent -= self._context.real(self.multipliers.sum()) * self._part.mean
        target, steps = descent.copy(), np.full_like(descent, self._least_step)
        target[self.edges], steps[self.edges] = self.subgradient, self.steps
        self.edges, self.columns, self.other_duals, self.subgradient = ALL_EDGES, None, 0.0, target
        self._resize(descent.copy(), steps)
        return target

    def _resize(self, descent: np.ndarray, steps: np.ndarray) -> None:
        """Step 7 will renew v2, and `set_steps` w and r."""
        self._descent, self.steps, self._sigma, self.centre = descent, steps, steps, None
        self._w = self.weights = self._residual = np.zeros(len(descent), descent.dtype)

    def set_steps(self, steps: np.ndarray, least: float, relaxation: float) -> None:
        """`least` is the step of every edge that the arrays leave out."""
        context, part = self._context, self._part
        self.steps = self._sigma = steps
        self._least_step, self._relaxation, self._kappa = least, relaxation, 0.0
        self._ones: np.ndarray | float = 0.0  # the decisions of weights that are all 1
        level = None
        if self.flow:
            divergence = context.differences.divergence(self.flow.z)
            np.subtract(self._descent, divergence, out=self._residual)  # afresh, lest rounding build up
            if not (part.penalty.smooth or part.coupling.one_model):
                errors = self._residual - self.subgradient
                self._wanted = own_steps(
                    context, part, self.weights, self.flow.z, divergence, errors, steps, self._wanted
                )
                self._sigma = np.minimum(0.9 * steps, self._wanted)
                self._kappa = level_step(steps, self._sigma)
                self._ones = part.centre(context.features.sums[part.rows])
                level = self._kappa**0.5 * self._ones
            self.flow.set_steps(self._sigma)
        else:
            self._w, self._residual = self.weights.copy(), self._descent.copy()  # as σ is τ, any w will do
        if self.columns and part.mean is not None:
            part = replace(part, mean=part.mean[self.edges])
        self._total = float(steps.sum()) + least * (context.features.edges - len(steps))
        self._loss_step = LossStep(context, part, self._sigma, self._total, level, self.columns)

    def _state(self) -> tuple[np.ndarray, ...]:
        return self._w, self.weights, self._residual, self.subgradient, self.steps, self._sigma

    def propose(self, x: np.ndarray) -> None:
        """Step 1: the x that the duals give as they are."""
        self._level = self._kappa * _propose(*self._state(), x)
        self._of_origin = self._of_mean(x)

    def loss_step(self, products: np.ndarray) -> np.ndarray:
        """Step 2, given Xx. Returns the coefficients of the subjects in the next Xᵀa."""
        part, multipliers = self._part, self.multipliers
        offset = self._offset + self._loss_step.intercept_step * (multipliers.sum() - self._intercept_dual)
        decisions = part.centre(products - self._of_origin) + (self._level * self._ones + offset)
        self._change, self._promised = self._loss_step.take(decisions, multipliers)
        return part.centre(multipliers + self._change)

    def spatial_step(self, descent: np.ndarray) -> None:
        """The line search that ends step 2, then steps 3 and 4. The new Xᵀa is given, and overwritten."""
        part, change, real = self._part, self._change, self._context.real
        intercept_step, before, moved = self._loss_step.intercept_step, self.multipliers.sum(), change.sum()
        if part.mean is not None:
            descent -= real(before + moved) * part.mean[self.edges]
        more = intercept_step * moved**2 + (self._kappa and self._kappa * (change @ self._ones) ** 2)
        length = step_length(descent, self._descent, self._sigma, more, self._promised)
        self.multipliers += length * change
        x = descent
        self._level = self._kappa * _follow(*self._state(), x, real(length), self._descent)
        if self.flow:
            x = self.flow.smooth(x, part.gamma, *self._sweeps())
        self._x = x
        _settle(
            *self._state(), x, real(self._level), real(min(self._relaxation, 1.3 if self._kappa else 1.5))
        )
        imbalance = before + length * moved - self._intercept_dual
        self._intercept_t = self._offset + intercept_step * (
            self._intercept_dual + self._relaxation * imbalance
        )
        if part.own_intercept:
            self._offset = self._intercept_t

    def best_weights(self) -> np.ndarray:
        """What is judged and returned: v2, unless the site has better weights with the same zeros."""
        if refits_weights(self._context.setup):
            return self._refitted()
        if self._part.penalty.smooth or self._part.coupling.plain_sums or self._context.setup.uneven:
            return self.weights
        return self._x * (self.weights != 0)  # the cross-site step leaves a roughness that R(w) would count

    def _refitted(self) -> np.ndarray:
        """v2 after one more step on the loss, in which only the selected edges move.

        An error in v2 that is slight for the penalties can ruin the margins, if it lies along a large offset
        or a wild value. This step removes it, and keeps the zeros.
        """
        part, features = self._part, self._context.features
        if not self.weights.any():
            return self.weights
        steps = (self.weights != 0) / (1 / self._sigma + part.coupling.ridge + part.coupling.mu)
        loss_step = LossStep(self._context, part, steps, self._total)
        x = self.weights + steps * (self._residual - self.subgradient)
        decisions = part.centre(features.times(x[None])[0, part.rows])
        decisions += self._offset + loss_step.intercept_step * self.multipliers.sum()
        coefficients, descent = np.zeros((1, features.subjects)), np.empty((1, features.edges))
        coefficients[0, part.rows] = part.centre(loss_step.take(decisions, self.multipliers)[0])
        features.combine(coefficients, out=descent)
        return x + steps * descent[0]

    def _sweeps(self) -> tuple[int, float]:
        """How many the spatial step takes, and their relaxation.

        Under a non-smooth penalty z has far to go at first. Sweeps are damped, because the outer
        over-relaxation turns their errors into oscillations.
        """
        self._passes += 1
        return (1, 0.8) if self._part.penalty.smooth else (4 if self._passes <= 6 else 2, 0.9)

    def dual_target(self) -> tuple[np.ndarray, StepSums]:
        """Step 5: f = t/τ, the input of the cross-site step. It takes the place of s until step 7."""
        _relax(self._x, self._context.real(self._relaxation), self.weights, self.steps, self.subgradient)
        return self.subgradient, StepSums(self._intercept_t if self._part.common_intercept else 0.0)

    def update_dual(self, answer: np.ndarray, intercept: float) -> None:
        """Step 7, given the coordinator's answer from step 6."""
        self.weights = self._part.coupling.weights(self.subgradient, answer)
        self.centre = self._part.coupling.centre(answer)
        _update_dual(self.weights, self.steps, self.subgradient)
        if self._part.common_intercept:
            self._offset = intercept
            self._intercept_dual = (self._intercept_t - intercept) / self._loss_step.intercept_step


@kernel
def _propose(
    w: np.ndarray,
    v2: np.ndarray,
    r: np.ndarray,
    s: np.ndarray,
    tau: np.ndarray,
    sigma: np.ndarray,
    x: np.ndarray,
) -> float:
    """Returns the sum of the direction that x takes from w, which κ multiplies."""
    for j in range(len(w)):
        x[j] = (v2[j] - w[j]) / tau[j] + r[j] - s[j]
    return _advance(w, sigma, x)


@kernel
def _advance(w: np.ndarray, sigma: np.ndarray, x: np.ndarray) -> float:
    """Turn the direction that x holds into the step along it from w, and return the direction's sum.

    A loop that stores is vectorised only if its arrays lie far enough apart. So the sum has a loop of its
    own, or its rounding would depend on where short arrays happen to be allocated.
    """
    total = w.dtype.type(0)
    for j in range(len(w)):
        total += x[j]
    for j in range(len(w)):
        x[j] = w[j] + sigma[j] * x[j]
    return float(total)


@kernel
def _follow(
    w: np.ndarray,
    v2: np.ndarray,
    r: np.ndarray,
    s: np.ndarray,
    tau: np.ndarray,
    sigma: np.ndarray,
    x: np.ndarray,
    length: np.floating,
    descent: np.ndarray,
) -> float:
    """Move Xᵀa this far towards its new value, which x holds on entry. Then as `_propose`."""
    for j in range(len(w)):
        change = length * (x[j] - descent[j])
        descent[j] += change
        x[j] = (v2[j] - w[j]) / tau[j] + r[j] + change - s[j]
    return _advance(w, sigma, x)


@kernel
def _settle(
    w: np.ndarray,
    v2: np.ndarray,
    r: np.ndarray,
    s: np.ndarray,
    tau: np.ndarray,
    sigma: np.ndarray,
    x: np.ndarray,
    level: np.floating,
    relaxation: np.floating,
) -> None:
    """Read r off x, which the spatial step has moved. Then add the level to x, and let w follow it."""
    for j in range(len(w)):
        r[j] = s[j] + (x[j] - w[j]) / sigma[j] - (v2[j] - w[j]) / tau[j]
        x[j] += level
        w[j] += relaxation * (x[j] - w[j])


@kernel
def _relax(x: np.ndarray, relaxation: np.floating, v2: np.ndarray, tau: np.ndarray, s: np.ndarray) -> None:
    for j in range(len(s)):
        s[j] += (v2[j] + relaxation * (x[j] - v2[j])) / tau[j]


@kernel
def _update_dual(v2: np.ndarray, tau: np.ndarray, s: np.ndarray) -> None:
    for j in range(len(s)):
        s[j] -= v2[j] / tau[j]

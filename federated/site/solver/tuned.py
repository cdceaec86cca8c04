"""A site's updates under the default solver.

The splitting is Algorithm 1's: the loss (v1), the spatial penalty (v3, v4) and the cross-site penalty (v2)
each take a proximal step in turn. Here every edge has its own step size τ = 1/ρ, the same at all sites, and
each step is taken on its dual variable, so that w, v1, v3 and v4 need no storage: at any moment

    x = v2 + τ (Xᵀa − Cᵀz − s)

is the site's proposal for the weights. In the paper's symbols a is −ρYu1, z is −ρu3 and s is ρu2.
"""

import numpy as np

from federated.maths import hinge
from federated.maths.compiled import kernel
from federated.maths.pairs import gather
from federated.maths.smoothing import new_flow
from federated.protocol.solver_sums import Progress
from federated.site.solver.context import Context, Part
from federated.tune import T


class TunedUpdates:
    def __init__(self, context: Context, part: Part) -> None:
        self._context, self._part = context, part
        edges, real = context.features.edges, context.real
        self.weights = np.zeros(edges, real)  # v2
        self.intercept = 0.0
        self.multipliers = np.zeros(len(part.rows))  # a, per training subject
        self.subgradient = np.zeros(edges, real)  # s; between `advance` and `absorb` it holds t
        self.flow = new_flow(context.pairs, part.penalty, real) if part.penalty.spatial else None
        self._pull = np.zeros(edges, real)  # Xᵀa
        self._residual = np.zeros(edges, real)  # Xᵀa − Cᵀz
        self._intercept_dual = 0.0

    def move_to(self, part: Part) -> None:
        """Start from this solution. Duals grow with the strengths that they balance."""
        old, self._part = self._part, part
        growth = (part.lam + part.gamma) / (old.lam + old.gamma)
        sparse = part.lam / old.lam if part.lam and old.lam else growth
        smooth = part.gamma / old.gamma if part.gamma and old.gamma else growth
        growth = (sparse * smooth) ** 0.5
        self.multipliers *= growth
        self._pull *= growth
        self._intercept_dual *= growth
        self.subgradient *= sparse
        if self.flow:
            self.flow.z *= smooth

    def set_steps(self, steps: np.ndarray) -> None:
        context, part = self._context, self._part
        self._steps = steps
        self._gram = _sampled_gram(context, part, steps)
        self._intercept_step = 0.0
        typical = float(steps.sum(dtype=np.float64)) * part.mean_square
        if part.common_intercept:
            self._intercept_step = typical * T.tb
        elif part.own_intercept:
            self._intercept_step = self._gram.diagonal().mean() or typical
        self._gram += self._intercept_step
        self._gram.flat[:: len(part.rows) + 1] += 1e-4 * self._gram.diagonal().mean() or typical
        self._residual[:] = self._pull
        if self.flow:
            self.flow.set_steps(steps)
            self._residual -= context.pairs.divergence(self.flow.z)  # afresh, so that rounding cannot build up

    def absorb(self, answer: np.ndarray, intercept: float) -> None:
        t = self.subgradient
        self.weights = self._context.coupling.weights(t, answer)
        t -= self.weights
        t /= self._steps
        if self._part.common_intercept:
            self.intercept = intercept
            self._intercept_dual = (self._intercept_t - intercept) / self._intercept_step

    def propose(self, x: np.ndarray) -> None:
        _propose(self.weights, self._steps, self._residual, self.subgradient, x)

    def respond(self, products: np.ndarray) -> np.ndarray:
        """The loss's step, given Xx. Returns the coefficients of the subjects in the next Xᵀa."""
        part, multipliers = self._part, self.multipliers
        offset = self.intercept + self._intercept_step * (multipliers.sum() - self._intercept_dual)
        shortfall = part.labels - part.centre(products) - offset
        self._change = hinge.dual_step(self._gram, shortfall, multipliers, part.labels, part.share)
        return part.centre(multipliers + self._change)

    def advance(self, pull: np.ndarray) -> tuple[np.ndarray, Progress]:
        """The spatial step, given the new Xᵀa. Returns t, the input of the cross-site step."""
        part, steps, change, real = self._part, self._steps, self._change, self._context.real
        # The Gram matrix is an estimate. Where it promised too little curvature, take a shorter step.
        curvature = _curvature(pull, self._pull, steps) + self._intercept_step * change.sum() ** 2
        promised = 1.2 * (change @ self._gram @ change)
        length = promised / curvature if curvature > promised > 0 else 1.0
        self.multipliers += length * change
        x = pull
        _pull_towards(self._pull, self._residual, real(length), self.weights, steps, self.subgradient, x)
        if self.flow:
            sweeps, sor = (T.gsweeps, T.gsor) if part.penalty.smooth else (T.sweeps, T.sor)
            x = self.flow.smooth(x, part.gamma, sweeps, sor)
        _relax(x, self.weights, steps, real(T.om), self._residual, self.subgradient)

        imbalance = self.multipliers.sum() - self._intercept_dual
        self._intercept_t = self.intercept + self._intercept_step * (self._intercept_dual + T.om * imbalance)
        if part.own_intercept:
            self.intercept = self._intercept_t
        return self.subgradient, Progress(self._intercept_t if part.common_intercept else 0.0)


def _sampled_gram(context: Context, part: Part, steps: np.ndarray) -> np.ndarray:
    """X diag(τ) Xᵀ, from edges drawn evenly along the running sum of τ. Long steps are all taken in."""
    edges, draws = np.arange(len(steps), dtype=np.uint32), max(T.M, 8 * len(part.rows))
    if len(steps) > draws:
        edges, steps = _draw(steps, draws)
    block = part.centre(_submatrix(context.features.matrix(context.real), part.rows, edges))
    block = block * np.sqrt(steps)
    return (block @ block.T).astype(np.float64)


@kernel
def _draw(steps: np.ndarray, draws: int) -> tuple[np.ndarray, np.ndarray]:
    edges, weights = np.empty(draws + 1, np.uint32), np.empty(draws + 1, steps.dtype)
    total = 0.0
    for j in range(len(steps)):
        total += steps[j]
    stride = total / draws
    count, running = 0, stride / 2
    for j in range(len(steps)):
        running += min(steps[j], stride)
        if running >= stride:
            running -= stride
            edges[count], weights[count] = j, max(steps[j], stride)
            count += 1
    return edges[:count], weights[:count]


@kernel
def _submatrix(matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    block = np.empty((len(rows), len(columns)), matrix.dtype)
    for i in range(len(rows)):
        row = matrix[rows[i]]
        for j in range(len(columns)):
            block[i, j] = row[columns[j]]
    return block


@kernel
def _propose(w: np.ndarray, steps: np.ndarray, residual: np.ndarray, s: np.ndarray, x: np.ndarray) -> None:
    for j in range(len(w)):
        x[j] = w[j] + steps[j] * (residual[j] - s[j])


@kernel
def _curvature(new: np.ndarray, old: np.ndarray, steps: np.ndarray) -> float:
    total = steps[0] - steps[0]
    for j in range(len(new)):
        total += steps[j] * (new[j] - old[j]) * (new[j] - old[j])
    return total


@kernel
def _pull_towards(pull, residual, length, w, steps, s, x) -> None:
    """On entry x holds the new Xᵀa."""
    for j in range(len(w)):
        change = length * (x[j] - pull[j])
        pull[j] += change
        x[j] = w[j] + steps[j] * (residual[j] + change - s[j])


@kernel
def _relax(x, w, steps, relaxation, residual, s) -> None:
    """On exit s holds t."""
    for j in range(len(w)):
        residual[j] = s[j] + (x[j] - w[j]) / steps[j]
        s[j] = w[j] + steps[j] * s[j] + relaxation * (x[j] - w[j])

"""The loss's dual step by an interior-point method, which no conditioning of the Gram matrix slows down.

It solves the problem of `loss_steps.dual_step` with Mehrotra's predictor and corrector. Row 0 of `slacks`
holds the duals' sizes, and row 1 their distances from the cap, if there is one. `duals`, the barrier's
own, has the same layout.
"""

import numpy as np

from federated.analyses.linear.kernels.loss_steps import Form
from federated.compiled import kernel

_MOST_STEPS = 60
_TOL = 1e-9
_TO_BOUNDARY = 0.995


def exact_dual_step(
    form: Form,
    gram: np.ndarray,
    decisions: np.ndarray,
    multipliers: np.ndarray,
    targets: np.ndarray,
    shares: np.ndarray,
) -> np.ndarray:
    """The change of the multipliers. `gram` must be positive definite in float64."""
    change, (width, cap, _, two_sided) = np.zeros(len(targets)), form
    if not (counts := shares > 0).any():
        return change
    if not counts.all():
        gram = gram[np.ix_(counts, counts)]
    targets, decisions, units, given = targets[counts], decisions[counts], shares[counts], multipliers[counts]
    if two_sided and cap == np.inf:  # nothing bounds the duals
        system = gram + np.diag(width / units)
        change[counts] = np.linalg.solve(system, targets - decisions - width * given / units)
        return change
    if two_sided:  # sizes are then measured from the lower limit
        goals, given, cap = targets + width * cap, given / units + cap, 2 * cap
    else:
        goals, given, units = np.ones(len(units)), given / (targets * units), targets * units
    sizes = np.clip(given, 0, cap)
    sizes = 0.9 * sizes + 0.1 * (min(sizes.mean(), 0.5) or 0.5)
    slacks = np.array([sizes, cap - sizes] if cap < np.inf else [sizes])
    change[counts] = _follow_path(form, gram, goals, decisions, units, units * (sizes - given), slacks)
    return change


@kernel
def _follow_path(
    form: Form,
    gram: np.ndarray,
    goals: np.ndarray,
    decisions: np.ndarray,
    units: np.ndarray,
    change: np.ndarray,
    slacks: np.ndarray,
) -> np.ndarray:
    """`units` are the multipliers at a dual of size 1, and `change` leads to the first sizes."""
    width, _, is_logistic, _ = form
    duals, slopes, residual = np.ones_like(slacks), np.empty_like(change), 1.0
    for iteration in range(_MOST_STEPS):
        system, moved, gap = gram.copy(), gram @ change, (slacks * duals).mean()
        for i in range(len(units)):
            slope, curvature = width * slacks[0, i] - goals[i], width
            if is_logistic:
                slope, curvature = np.log(slacks[0, i] / slacks[1, i]), 1 / (slacks[0, i] * slacks[1, i])
            slopes[i] = slope + np.sign(units[i]) * (decisions[i] + moved[i])
            for side in range(len(slacks)):
                curvature += duals[side, i] / slacks[side, i]
            system[i, i] += curvature / abs(units[i])
            if not iteration:
                residual = max(residual, abs(slopes[i]))
        if residual < _TOL and gap < _TOL * slacks[0].mean():
            break
        factor = np.linalg.cholesky(system)
        _, d_slacks, d_duals, length = _newton(factor, slopes, units, slacks, duals, np.zeros_like(slacks))
        left = ((slacks + length * d_slacks) * (duals + length * d_duals)).mean()
        targets = gap * (left / gap) ** 3 - length * d_slacks * d_duals
        move, d_slacks, d_duals, length = _newton(factor, slopes, units, slacks, duals, targets)
        slacks, duals, change = slacks + length * d_slacks, duals + length * d_duals, change + length * move
        residual *= 1 - length  # as measured, it would never fall below the rounding of the products
    return change


@kernel
def _newton(
    factor: np.ndarray,
    slopes: np.ndarray,
    units: np.ndarray,
    slacks: np.ndarray,
    duals: np.ndarray,
    targets: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """The step towards slacks × duals = `targets`, and how much of it keeps both positive."""
    move, d_slacks, d_duals = np.empty_like(slopes), np.empty_like(slacks), np.empty_like(slacks)
    for i in range(len(move)):
        value = -slopes[i]
        for side in range(len(slacks)):
            value += (1 - 2 * side) * targets[side, i] / slacks[side, i]
        value *= np.sign(units[i])
        for j in range(i):
            value -= factor[i, j] * move[j]
        move[i] = value / factor[i, i]
    steepest = _TO_BOUNDARY
    for i in range(len(move) - 1, -1, -1):
        move[i] = value = move[i] / factor[i, i]
        for j in range(i):
            move[j] -= factor[i, j] * value
        for side in range(len(slacks)):
            slack, dual = slacks[side, i], duals[side, i]
            d_slacks[side, i] = (1 - 2 * side) * value / units[i]
            d_duals[side, i] = (targets[side, i] - dual * d_slacks[side, i]) / slack - dual
            steepest = max(steepest, -d_slacks[side, i] / slack, -d_duals[side, i] / dual)
    return move, d_slacks, d_duals, _TO_BOUNDARY / steepest

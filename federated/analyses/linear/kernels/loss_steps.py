"""The compiled steps on a loss. All that they need of it is `_dual`. See `losses` for the terms."""

import numpy as np

from federated.compiled import kernel

_MOST_SWEEPS = 100
_MOST_FULL_SWEEPS = 10  # or as many visits, when each visit costs a product
_MOST_STEPS = 100

# A loss as kernels take it: its width, its cap, whether it is logistic, and whether it is two-sided.
Form = tuple[float, float, bool, bool]


@kernel
def _dual(form: Form, target: float, decision: float, dual: float, step: float) -> float:
    """The dual u = −loss′(d), where d = decision + step·(u − dual)."""
    width, _, is_logistic, _ = form
    if is_logistic:
        return target * _logistic_dual(target * decision, target * dual, step)
    low, high = _limits(form, target)
    return min(max(dual + (target - decision - width * dual) / (step + width), low), high)


@kernel
def _limits(form: Form, target: float) -> tuple[float, float]:
    """Of a feasible dual."""
    _, cap, _, two_sided = form
    return -cap if two_sided or target < 0 else 0.0, cap if two_sided or target > 0 else 0.0


@kernel
def _logistic_dual(margin: float, dual: float, step: float) -> float:
    """For a case. By symmetry the margin may be taken as positive, where Newton's method is safe."""
    free = margin - step * dual
    mirrored = free + step / 2 < 0
    if mirrored:
        margin, free = -margin, -free - step
    margin = max(margin, 0.0)
    for _ in range(_MOST_STEPS):
        dual = 1 / (1 + np.exp(min(margin, 700.0)))
        change = (free + step * dual - margin) / (1 + step * dual * (1 - dual))
        margin = max(margin + change, 0.0)
        if abs(change) < 1e-6:
            dual -= change * dual * (1 - dual)
            break
    return 1 - dual if mirrored else dual


@kernel
def slopes(form: Form, targets: np.ndarray, decisions: np.ndarray) -> np.ndarray:
    """Minus those of a smooth loss."""
    duals = np.empty_like(decisions)
    for i in range(len(duals)):
        duals[i] = _dual(form, targets[i], decisions[i], 0.0, 0.0)
    return duals


@kernel
def proximal_duals(
    form: Form, targets: np.ndarray, decisions: np.ndarray, steps: np.ndarray, least: np.ndarray
) -> np.ndarray:
    """For subjects who do not affect one another. Each dual stays `least` inside its limits, if it can."""
    duals = np.zeros_like(decisions)
    for i in np.flatnonzero(steps):
        (low, high), room = _limits(form, targets[i]), min(least[i], form[1] / 2)
        duals[i] = min(max(_dual(form, targets[i], decisions[i], 0.0, steps[i]), low + room), high - room)
    return duals


@kernel
def dual_step(
    form: Form,
    gram: np.ndarray,
    decisions: np.ndarray,
    multipliers: np.ndarray,
    targets: np.ndarray,
    shares: np.ndarray,
    tol: float,
) -> tuple[np.ndarray, float]:
    """The change d of the multipliers that maximises Σ share·dual(u) − decisions·d − ½dᵀGd, and dᵀGd.

    Coordinate ascent in shuffled order, which a few dominant directions in G do not slow down.
    """
    n = len(targets)
    change, moved, order = np.zeros(n), np.zeros(n), np.arange(n)  # of the decisions, by Gd
    state, gained = 1, 0.0
    for _ in range(_MOST_SWEEPS):
        gain = 0.0
        for k in range(n):
            state = _shuffle(order, k, n, state)
            i = order[k]
            if not shares[i]:
                continue
            now = (multipliers[i] + change[i]) / shares[i]
            move = shares[i] * (
                _dual(form, targets[i], decisions[i] + moved[i], now, gram[i, i] * shares[i]) - now
            )
            if move != 0:
                change[i] += move
                gain += move * move * gram[i, i]
                for j in range(n):
                    moved[j] += move * gram[i, j]
        gained += gain
        if gain <= tol * gained:
            break
    curvature = 0.0
    for i in range(n):
        curvature += change[i] * moved[i]
    return change, curvature


@kernel
def step_length(new: np.ndarray, old: np.ndarray, steps: np.ndarray, more: float, promised: float) -> float:
    """The Gram matrix is an estimate. Where it `promised` too little curvature, the step is shortened.

    The true curvature follows from the change of Xᵀa, and is `more` for the intercept and the level.
    """
    total = new.dtype.type(0)
    for j in range(len(steps)):
        total += steps[j] * (new[j] - old[j]) * (new[j] - old[j])
    return 1.2 * promised / (total + more) if total + more > 1.2 * promised > 0 else 1.0


@kernel
def factored_dual_step(
    form: Form,
    factor: np.ndarray,
    ridge: float,
    decisions: np.ndarray,
    multipliers: np.ndarray,
    targets: np.ndarray,
    shares: np.ndarray,
    tol: float,
) -> tuple[np.ndarray, float]:
    """The same for G = BBᵀ + ridge·I, with B the `factor`. Its time is linear in the subjects.

    Most multipliers rest at a limit, so between sweeps over all it visits only those that moved last.
    """
    n, real = len(targets), factor.dtype.type
    change, combined, order = np.zeros(n), np.zeros(factor.shape[1], factor.dtype), np.arange(n)
    state, gained, count, visits = 1, 0.0, n, 0
    while visits < _MOST_FULL_SWEEPS * n:
        gain, moved = 0.0, 0
        for k in range(count):
            state = _shuffle(order, k, count, state)
            i = order[k]
            if not shares[i]:
                continue
            product = square = real(0)
            for j in range(len(combined)):
                product, square = product + factor[i, j] * combined[j], square + factor[i, j] * factor[i, j]
            now, decision = (
                (multipliers[i] + change[i]) / shares[i],
                decisions[i] + product + ridge * change[i],
            )
            move = shares[i] * (_dual(form, targets[i], decision, now, (square + ridge) * shares[i]) - now)
            if abs(move) > 1e-12 * shares[i]:
                change[i] += move
                gain += move * move * (square + ridge)
                for j in range(len(combined)):
                    combined[j] += real(move) * factor[i, j]
                order[k], order[moved], moved = order[moved], i, moved + 1
        gained, visits = gained + gain, visits + count
        if gain > tol * gained:
            count = moved
        elif count < n:
            count = n
        else:
            break
    return change, (combined * combined).sum() + ridge * (change * change).sum()


@kernel
def _shuffle(order: np.ndarray, k: int, count: int, state: int) -> int:
    """Draws the entry for place k. It has its own generator, so that threads do not share one."""
    state = state * 48271 % 2147483647
    other = k + (state * (count - k) >> 31)
    order[k], order[other] = order[other], order[k]
    return state


@kernel
def best_intercepts(form: Form, decisions: np.ndarray, targets: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """For a smooth loss and each row: the offset at which the multipliers balance.

    By the Illinois method, between offsets that put every subject well on one side.
    """
    offsets, reach = np.empty(len(decisions)), 1 + np.log(shares.sum() / shares.min())
    for index, row in enumerate(decisions):
        errors = targets - row if form[3] else -row
        old, new = errors.min() - reach, errors.max() + reach
        at_old, at_new = (
            _imbalance(form, row, old, targets, shares),
            _imbalance(form, row, new, targets, shares),
        )
        for _ in range(_MOST_STEPS):
            if at_new == 0 or abs(new - old) < 1e-9:
                break
            offset = new - at_new * (new - old) / (at_new - at_old)
            imbalance = _imbalance(form, row, offset, targets, shares)
            old, at_old = (new, at_new) if (imbalance > 0) != (at_new > 0) else (old, at_old / 2)
            new, at_new = offset, imbalance
        offsets[index] = new
    return offsets


@kernel
def _imbalance(
    form: Form, decisions: np.ndarray, offset: float, targets: np.ndarray, shares: np.ndarray
) -> float:
    total = 0.0
    for i in range(len(targets)):
        total += shares[i] * _dual(form, targets[i], decisions[i] + offset, 0.0, 0.0)
    return total


@kernel
def level_between(kinks: np.ndarray, orders: np.ndarray, shares: np.ndarray, cases: float) -> np.ndarray:
    """For the plain hinge and each row: the middle of the offsets with the least loss.

    The slope starts at minus the cases' shares, and rises by each subject's share at their kink.
    """
    middles = np.empty(len(kinks))
    for row, order in enumerate(orders):
        risen, low, high = 0.0, 0.0, 0.0
        for i in order:
            if risen < cases * (1 - 1e-10):
                low = kinks[row, i]
            high, risen = kinks[row, i], risen + shares[i]
            if risen > cases * (1 + 1e-10):
                break
        middles[row] = (low + high) / 2
    return middles

"""The compiled steps on a loss. All that they need of it is `_load`. See `losses` for the terms."""

import numpy as np

from federated.compiled import kernel

_MOST_SWEEPS = 100
_MOST_STEPS = 100

Form = tuple[float, float, bool]  # a loss as kernels take it: its width, its cap, and whether it is logistic


@kernel
def _load(form: Form, margin: float, load: float, give: float) -> float:
    """The load u = −loss′(m), where m = margin + give·(u − load)."""
    width, cap, is_logistic = form
    if is_logistic:
        return _logistic_load(margin, load, give)
    return min(max(load + (1 - margin - width * load) / (give + width), 0.0), cap)


@kernel
def _logistic_load(margin: float, load: float, give: float) -> float:
    """By symmetry m may be taken as positive. There the equation is concave, so Newton's method is safe."""
    unloaded = margin - give * load
    mirrored = unloaded + give / 2 < 0
    if mirrored:
        margin, unloaded = -margin, -unloaded - give
    margin = max(margin, 0.0)
    for _ in range(_MOST_STEPS):
        load = 1 / (1 + np.exp(min(margin, 700.0)))
        change = (unloaded + give * load - margin) / (1 + give * load * (1 - load))
        margin = max(margin + change, 0.0)
        if abs(change) < 1e-6:
            load -= change * load * (1 - load)
            break
    return 1 - load if mirrored else load


@kernel
def proximal_loads(form: Form, margins: np.ndarray, gives: np.ndarray, least: np.ndarray) -> np.ndarray:
    """For subjects who do not affect one another. Each load stays `least` inside its range, if it can."""
    loads, cap = np.empty_like(margins), form[1]
    for i in range(len(loads)):
        room = min(least[i], cap / 2)
        loads[i] = min(max(_load(form, margins[i], 0.0, gives[i]), room), cap - room) if gives[i] else 0.0
    return loads


@kernel
def dual_step(
    form: Form,
    gram: np.ndarray,
    decisions: np.ndarray,
    multipliers: np.ndarray,
    labels: np.ndarray,
    shares: np.ndarray,
) -> np.ndarray:
    """The change d of the multipliers that maximises Σ share·dual(load) − decisions·d − ½dᵀGd.

    Coordinate ascent in shuffled order, which a few dominant directions in G do not slow down.
    """
    n = len(labels)
    change, decisions, order = np.zeros(n), decisions.copy(), np.arange(n)
    state, gained = 1, 0.0
    for _ in range(_MOST_SWEEPS):
        gain = 0.0
        for k in range(n):
            state = state * 48271 % 2147483647  # its own generator, so that threads do not share one
            other = k + (state * (n - k) >> 31)
            order[k], order[other] = order[other], order[k]
            i = order[k]
            if not shares[i]:
                continue
            unit = labels[i] * shares[i]
            now = (multipliers[i] + change[i]) / unit
            move = unit * (_load(form, labels[i] * decisions[i], now, gram[i, i] * shares[i]) - now)
            if move != 0:
                change[i] += move
                gain += move * move * gram[i, i]
                for j in range(n):
                    decisions[j] += move * gram[i, j]
        gained += gain
        if gain <= 1e-5 * gained:
            break
    return change


@kernel
def best_intercepts(form: Form, decisions: np.ndarray, labels: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """For a smooth loss and each row: the offset at which the two classes' multipliers balance.

    By the Illinois method, between offsets that put every subject well on one side.
    """
    offsets, reach = np.empty(len(decisions)), 1 + np.log(shares.sum() / shares.min())
    for index, row in enumerate(decisions):
        old, new = -row.max() - reach, -row.min() + reach
        at_old, at_new = (
            _imbalance(form, row, old, labels, shares),
            _imbalance(form, row, new, labels, shares),
        )
        for _ in range(_MOST_STEPS):
            if at_new == 0 or abs(new - old) < 1e-9:
                break
            offset = new - at_new * (new - old) / (at_new - at_old)
            imbalance = _imbalance(form, row, offset, labels, shares)
            old, at_old = (new, at_new) if (imbalance > 0) != (at_new > 0) else (old, at_old / 2)
            new, at_new = offset, imbalance
        offsets[index] = new
    return offsets


@kernel
def _imbalance(
    form: Form, decisions: np.ndarray, offset: float, labels: np.ndarray, shares: np.ndarray
) -> float:
    total = 0.0
    for i in range(len(labels)):
        total += labels[i] * shares[i] * _load(form, labels[i] * (decisions[i] + offset), 0.0, 0.0)
    return total

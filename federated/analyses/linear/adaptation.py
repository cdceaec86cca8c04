"""Move a model (w₀, b₀) towards one site's few labelled subjects. It minimises

    Σ share·loss + (pull/2) · (reach · ‖w − w₀‖² / spread + (change of the mean decision)² / size)

over the weights that w₀ selects, and the intercept. The subjects give the units, so that one `pull` suits any
features and any regularisation: *spread* and *size* are the variance and the mean square of their
decisions under (w₀, b₀), and *reach* is their selected features' total variance. Sites' means of a number
can differ without limit, so its intercept has no pull.
"""

import numpy as np
from numpy.typing import NDArray

from federated.analyses.linear.kernels.loss_steps import dual_step
from federated.analyses.linear.objective.losses import LOSSES, ClassWeight, class_weights
from federated.errors import InputError
from federated.features.scaling import reciprocal

PULL = 10.0  # cautious: a weaker one corrects an offset sooner, but harms a model that suits the site
_GAP = 1e-7  # for each subject
_MOST_STEPS = 1000


def adapt(
    features: np.ndarray,
    labels: np.ndarray,
    weights: NDArray[np.float64],
    intercept: float,
    *,
    loss: str = "hinge",
    class_weight: ClassWeight = None,
    pull: float = PULL,
    scales: np.ndarray | None = None,
    unit: float = 1.0,
) -> tuple[NDArray[np.float64], float]:
    """The new weights and intercept. `scales` are those of `Transform`, and `unit` is the targets' scale."""
    if not 0 < pull < np.inf:
        raise InputError(f"The pull must be a positive number; got {pull}.")
    if len(np.unique(labels)) < 2:
        needed = "targets that differ" if LOSSES[loss].two_sided else "both cases and controls"
        raise InputError(f"Adapting needs {needed}. Until then, predict with the model as it is.")
    support, targets = np.flatnonzero(weights), labels.astype(np.float64)
    rows = features[:, support].astype(np.float64)
    before, centre = rows @ weights[support] + intercept, rows.mean(axis=0)
    shares, intercept_step = class_weights(targets, class_weight), np.mean(before**2) / pull
    if LOSSES[loss].two_sided:
        targets, before = (targets - before.mean()) / unit, (before - before.mean()) / unit
        shift = float(LOSSES[loss].best_intercepts(targets, before[None], shares)[0])
        targets, intercept, intercept_step = targets - shift, intercept + unit * shift, 0.0
    if not before.any():
        return weights.copy(), intercept
    gain = 1.0 if scales is None else reciprocal(scales[support])
    rows = (rows - centre) * gain
    reach = np.vdot(rows, rows) / len(rows)
    step = before.var() / reach / pull if reach else 0.0
    multipliers = _multipliers(step * rows @ rows.T + intercept_step, before, targets, shares, loss)
    adapted, change = weights.copy(), unit * step * multipliers @ rows * gain
    adapted[support] += change
    return adapted, float(intercept + intercept_step * multipliers.sum() - centre @ change)


def _multipliers(
    gram: np.ndarray, before: np.ndarray, targets: np.ndarray, shares: np.ndarray, name: str
) -> NDArray[np.float64]:
    """The dual optimum, at which the decisions are `before` + gram @ multipliers."""
    loss, multipliers, decisions = LOSSES[name], np.zeros(len(targets)), before
    for _ in range(_MOST_STEPS):
        multipliers += dual_step(loss.form, gram, decisions, multipliers, targets, shares, 1e-5)[0]
        decisions = before + gram @ multipliers
        duals = loss.feasible(targets, multipliers / shares)
        gaps = loss.value(targets, decisions) + duals * decisions - loss.dual(targets, duals)
        if shares @ gaps <= _GAP * len(targets):
            return multipliers
    raise InputError("The adaptation did not converge. Use a stronger pull.")

"""The step sizes that a site chooses for itself, and the step on the loss that they make."""

import numpy as np

from federated.analyses.linear.kernels.gram import sampled_factor, whole_gram
from federated.analyses.linear.kernels.interior import exact_dual_step
from federated.analyses.linear.kernels.loss_steps import dual_step, factored_dual_step
from federated.analyses.linear.messages import COMMON_INTERCEPT_STEP
from federated.analyses.linear.site.context import Context, Part
from federated.analyses.linear.site.features import Columns
from federated.compiled import kernel

_LENGTH = 4.5
_UNSELECTED = 0.03  # the size given to every edge, as a share of the mean size
_ABOUT_TO_PART = 0.07  # added for an edge whose pairs are all at their bound, as a share of a typical size
_ERRING = 0.1  # shared out by the squared dual residual, as a share of the total size
_NEIGHBOURS = 10
LOSS_STEP_TOL = 1e-3  # its last sweep's gain, as a share of the whole
_MANY = 256  # subjects, from whom on a Gram matrix may cost more than its factor


def own_steps(
    context: Context,
    part: Part,
    weights: np.ndarray,
    flow: np.ndarray,
    divergence: np.ndarray,
    errors: np.ndarray,
    shared: np.ndarray,
    previous: np.ndarray | None,
) -> np.ndarray:
    """Steps σ for a site's own weights under a non-smooth penalty: their size over its slope.

    Such a penalty ties most of a site's weights to their neighbours, also where another site's are large.
    The shared steps would count those as free, and hold the loss's step back. `errors` are the dual residual
    r − s. An edge with a large one needs a longer step than its weight gives, or it delays the certificate.
    """
    lam, real = part.coupling.lam, context.real
    total, squares, error = _norms(weights, errors)
    if not total:
        return shared * (lam / (lam + 3 * part.gamma)) if previous is None else previous
    everyone, erring = _UNSELECTED * total, _ERRING * total
    slope = lam + float(np.sqrt(flow @ flow / max(len(flow), 1)))
    least = 0.1 * len(part.rows) / ((total + everyone + erring) * part.mean_square)  # as the weights vanish
    sizes = np.array([1, _ABOUT_TO_PART * squares / total, everyone / len(weights), erring])
    untied = lam / (lam + _NEIGHBOURS * part.gamma)  # the share of τ to keep, as a weak penalty ties little
    factors = np.append(max(_LENGTH / slope, least) * sizes, untied).astype(real)
    degrees = context.differences.degrees
    return _own_steps(
        weights,
        divergence,
        degrees,
        errors,
        shared,
        real(part.gamma),
        real((error or 1) ** -0.5),
        factors,
        previous,
    )


@kernel
def _norms(weights: np.ndarray, errors: np.ndarray) -> tuple[float, float, float]:
    total = squares = error = 0.0
    for j in range(len(weights)):
        size, miss = np.float64(abs(weights[j])), np.float64(errors[j])
        total, squares, error = total + size, squares + size * size, error + miss * miss
    return total, squares, error


@kernel
def _own_steps(
    weights: np.ndarray,
    divergence: np.ndarray,
    degrees: np.ndarray,
    errors: np.ndarray,
    shared: np.ndarray,
    gamma: np.floating,
    per_error: np.floating,
    factors: np.ndarray,
    previous: np.ndarray | None,
) -> np.ndarray:
    steps, one = np.empty_like(weights), weights.dtype.type(1)
    of_size, of_fullness, of_all, of_error, of_shared = factors
    for j in range(len(steps)):
        fullness = min(abs(divergence[j]) / (gamma * max(degrees[j], one)), one)
        fullness *= fullness
        step = of_size * abs(weights[j]) + of_fullness * fullness * fullness + of_all
        step += of_error * (errors[j] * per_error) ** 2 + of_shared * shared[j]
        steps[j] = step if previous is None else np.sqrt(step) * np.sqrt(np.sqrt(step) * np.sqrt(previous[j]))
    return steps


def level_step(shared: np.ndarray, own: np.ndarray) -> float:
    """The step κ for moving all weights together, which no spatial penalty resists.

    It takes a part of what σ leaves of τ: diag(σ) + κ11ᵀ must not exceed diag(τ).
    """
    return 0.3 / float(np.reciprocal(shared - own).sum())


class LossStep:
    """Step 2. Decisions move with the multipliers by G = X diag(σ) Xᵀ + κ(X1)(X1)ᵀ + the intercept's step."""

    def __init__(
        self,
        context: Context,
        part: Part,
        steps: np.ndarray,
        total: float,
        level: np.ndarray | None = None,
        columns: Columns | None = None,
    ) -> None:
        """`total` is Στ, and `level` is √κ·X1. With `columns`, the steps and `part.mean` are of those."""
        self._part, self._uneven, count = part, context.setup.uneven, len(part.rows)
        matrix = columns.table if columns else context.features.matrix(context.real)
        sample = part.rows, steps, part.mean, part.own_intercept
        self.factor: np.ndarray | None = None
        if self._uneven:
            gram = whole_gram(matrix, *sample)
        elif count <= _MANY and not columns and part.mean is None and steps.min() == steps.max():
            gram = steps[0] * context.plain_gram(part.rows.tobytes(), part.own_intercept)  # as all fits begin
        else:
            factor = sampled_factor(matrix, *sample, columns.places if columns else None)
            if count > max(_MANY, factor.shape[1] / 2):
                self.factor = factor
            else:
                gram = (factor @ factor.T).astype(np.float64)
        diagonal = float(gram.trace() if self.factor is None else np.square(factor).sum()) / count
        typical = total * part.mean_square  # the same at every site
        self.intercept_step = 0.0
        if part.common_intercept:
            self.intercept_step = COMMON_INTERCEPT_STEP * typical
        elif part.own_intercept:
            self.intercept_step = diagonal or typical
            if (
                self._uneven and not part.idle
            ):  # the steps may suit another site's wild value, and be tiny here
                self.intercept_step += 1 / part.shares.mean()
        self._ridge = 1e-4 * (diagonal + self.intercept_step) or typical
        if self.factor is not None:
            more = np.full(count, self.intercept_step**0.5), np.zeros(count) if level is None else level
            self.factor = np.empty((count, factor.shape[1] + 2), factor.dtype)
            self.factor[:, 2:], self.factor[:, :2] = factor, np.transpose(more)
            return
        gram += self.intercept_step
        # If uneven, only as much as keeps it positive definite, lest its largest directions drown the others.
        gram.flat[:: count + 1] += count * (1e-15 * gram.diagonal() + 1e-6) if self._uneven else self._ridge
        self.gram = gram if level is None else gram + np.outer(level, level)

    def take(self, decisions: np.ndarray, multipliers: np.ndarray) -> tuple[np.ndarray, float]:
        """The change d of the multipliers, and dᵀGd."""
        form, subjects = self._part.loss.form, (decisions, multipliers, self._part.targets, self._part.shares)
        if self.factor is not None:
            return factored_dual_step(form, self.factor, self._ridge, *subjects, LOSS_STEP_TOL)
        if not self._uneven:
            return dual_step(form, self.gram, *subjects, LOSS_STEP_TOL)
        change = exact_dual_step(form, self.gram, *subjects)
        return change, change @ self.gram @ change

"""The step sizes that a site chooses for itself, from those that all sites share."""

import numpy as np

from federated.analyses.linear.kernels.gram import sampled_gram, whole_gram
from federated.analyses.linear.messages import COMMON_INTERCEPT_STEP
from federated.analyses.linear.site.context import Context, Part

_LENGTH = 4.0
_UNSELECTED = 0.05  # the size given to every edge, as a share of the mean size
_ABOUT_TO_PART = 0.03  # added for an edge whose pairs are all at their bound, as a share of a typical size


def own_steps(
    context: Context,
    part: Part,
    weights: np.ndarray,
    flow: np.ndarray,
    divergence: np.ndarray,
    shared: np.ndarray,
    previous: np.ndarray | None,
) -> np.ndarray:
    """Steps σ for a site's own weights under a non-smooth penalty: their size over its slope.

    Such a penalty ties most of a site's weights to their neighbours, also where another site's are large.
    The shared steps would count those as free, and hold the loss's step back.
    """
    sizes = np.abs(weights)
    if not (total := float(sizes.sum())):
        return (
            shared * (part.coupling.lam / (part.coupling.lam + 3 * part.gamma))
            if previous is None
            else previous
        )
    fullness = np.minimum(np.abs(divergence) / (part.gamma * np.maximum(context.differences.degrees, 1)), 1)
    typical = float(sizes @ sizes) / total
    sizes += _ABOUT_TO_PART * typical * np.square(np.square(fullness)) + _UNSELECTED * total / len(sizes)
    slope = part.coupling.lam + float(np.sqrt(flow @ flow / max(len(flow), 1)))
    least = 0.1 * len(part.rows) / (float(sizes.sum()) * part.mean_square)  # as the weights vanish
    sizes *= max(_LENGTH / slope, least)
    return sizes if previous is None else np.sqrt(sizes) * np.sqrt(previous)


def level_step(shared: np.ndarray, own: np.ndarray) -> float:
    """The step κ for moving all weights together, which no spatial penalty resists.

    It takes a part of what σ leaves of τ: diag(σ) + κ11ᵀ must not exceed diag(τ).
    """
    return 0.3 / float(np.reciprocal(shared - own).sum())


def loss_gram(context: Context, part: Part, own: np.ndarray, shared: np.ndarray) -> tuple[np.ndarray, float]:
    """How margins move with the multipliers, X diag(σ) Xᵀ plus the intercept's step; and that step."""
    uneven, matrix = context.setup.uneven, context.features.matrix(context.real)
    gram = (whole_gram if uneven else sampled_gram)(matrix, part.rows, own, part.mean, part.own_intercept)
    typical = float(shared.sum()) * part.mean_square  # the same at every site
    intercept_step = 0.0
    if part.common_intercept:
        intercept_step = COMMON_INTERCEPT_STEP * typical
    elif part.own_intercept:
        intercept_step = gram.diagonal().mean() or typical
        if uneven and not part.idle:  # the steps may suit another site's wild value, and be tiny here
            intercept_step += 1 / part.shares.mean()
    gram += intercept_step
    if uneven:  # only as much as keeps it positive definite, lest its largest directions drown the others
        gram.flat[:: len(gram) + 1] += len(gram) * (1e-15 * gram.diagonal() + 1e-6)
    else:
        gram.flat[:: len(gram) + 1] += 1e-4 * gram.diagonal().mean() or typical
    return gram, intercept_step

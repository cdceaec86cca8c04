"""How much each block's decisions count, from sums over subjects whom the deciding fits did not see."""

from typing import NamedTuple

import numpy as np
import scipy  # which loads its parts only when they are used
from numpy.typing import NDArray

from federated.validation.calibration import Floats, bulk

RIDGE = 0.25  # added to the diagonal of the decisions' correlations, so that like blocks share their weight
_CONSTANT = 1e-12  # a variance of decisions that is only rounding

Subset = tuple[int, ...]  # of the blocks


def subsets(n_blocks: int) -> list[Subset]:
    """The models that are scored: of all blocks, of each alone, and of all but each."""
    every = tuple(range(n_blocks))
    found = [every, *((block,) for block in every), *(all_but(block, n_blocks) for block in every)]
    return list(dict.fromkeys(filter(None, found)))


def all_but(block: int, n_blocks: int) -> Subset:
    return tuple(each for each in range(n_blocks) if each != block)


def products(
    decisions: Floats, targets: np.ndarray, folds: NDArray[np.intp], n_folds: int, *, centred: bool
) -> Floats:
    """A site's sums for each fold, of (the decisions, 1) times (the decisions, 1, the target)."""
    clipped = [row.clip(*bulk(row)) for row in decisions]
    values = np.array([*clipped, np.ones(len(targets)), targets])
    members = np.arange(n_folds)[:, None] == folds
    if centred:
        means = values @ members.T / members.sum(axis=1).clip(1)
        means[-2] = 0
        values -= means[:, folds]
    return np.einsum("fi,ai,bi->fab", members, values[:-1], values)


def from_other_folds(by_fold: Floats, fold: int) -> Floats:
    """What the other folds say, as a mean for one fold, of how well decisions follow the targets.

    Their fits trained on this fold. Any chance likeness between its subjects and theirs therefore raises
    their sum by as much as it raises this fold's own term, which is taken off once more to cancel it.
    """
    return (by_fold.sum(axis=0) - 2 * by_fold[fold]) / (len(by_fold) - 2)


class Weighting(NamedTuple):
    """Each has an entry for each block."""

    shares: Floats  # of the standardised decisions. They add up to 1
    slopes: Floats  # of the decisions as they are


def weigh(totals: Floats, subset: Subset, *, is_number: bool, fold: int | None = None) -> Weighting:
    """Non-negative ridge regression of the target on the standardised decisions.

    `totals` are all sites' `products`. Given a `fold`, the weighting is for scoring that fold.
    """
    counts, means = totals[:, -1, -2].clip(1), totals[:, -1]
    centred = totals[:, :-1] - means[:, :-2, None] * means[:, None] / counts[:, None, None]
    gram, by_fold = centred[..., :-2].mean(axis=0) / counts.mean(), centred[..., -1] / counts.mean()
    covariances = by_fold.mean(axis=0) if fold is None else from_other_folds(by_fold, fold)
    shares, slopes = np.zeros((2, len(gram)))
    if not (used := [block for block in subset if gram[block, block] > _CONSTANT]):
        shares[list(subset)] = 1 / len(subset)
        return Weighting(shares, shares)
    deviations = np.sqrt(gram.diagonal()[used])
    correlations = gram[np.ix_(used, used)] / np.outer(deviations, deviations)
    lower = np.linalg.cholesky(correlations + RIDGE * np.eye(len(used)))
    weights = scipy.optimize.nnls(lower.T, np.linalg.solve(lower, covariances[used] / deviations))[0]
    shares[used] = weights = weights / weights.sum() if weights.any() else np.full(len(used), 1 / len(used))
    if is_number:  # whose size matters too. One slope cannot overfit, so the other folds give it as they are
        plain = np.delete(by_fold, [] if fold is None else fold, axis=0).mean(axis=0)[used] / deviations
        size = max(weights @ plain, 0) / max(weights @ correlations @ weights, _CONSTANT)
    else:  # a block that has all the weight keeps its own decisions
        size = weights @ deviations
    slopes[used] = size * weights / deviations
    return Weighting(shares, slopes)

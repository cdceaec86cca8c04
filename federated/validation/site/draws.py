"""Folds, permutations and bootstrap resamples, drawn from the site's secret.

Whoever can repeat the draws can solve the summed bootstrap scores for each subject's outcome.
"""

import hmac

import numpy as np
from numpy.typing import NDArray

_BLOCK = 1 << 18  # draws made at a time


def generator(secret: bytes, purpose: str) -> np.random.Generator:
    """The same stream for the same purpose, and unrelated streams for different ones."""
    return np.random.default_rng(int.from_bytes(hmac.digest(secret, purpose.encode(), "sha256")))


def draw_folds(
    strata: NDArray[np.intp], groups: NDArray[np.intp], n_folds: int, secret: bytes, purpose: str
) -> NDArray[np.intp]:
    """A group with a negative code is at other sites too, so its fold follows from the code alone.

    Only a simulation has such codes: see shared_people.py.
    """
    folds, own = np.empty_like(groups), groups >= 0
    folds[own] = stratified_folds(strata[own], groups[own], n_folds, generator(secret, purpose))
    runs = generator(b"", purpose).random((1 - min(groups.min(), 0) // n_folds, n_folds)).argsort(axis=1)
    folds[~own] = runs.ravel()[-1 - groups[~own]]
    return folds


def stratified_folds(
    strata: NDArray[np.intp], groups: NDArray[np.intp], n_folds: int, rng: np.random.Generator
) -> NDArray[np.intp]:
    """Each subject's fold. A group stays whole, and no fold is empty if there are enough groups."""
    _, group_of = np.unique(groups, return_inverse=True)
    members = np.stack(
        [np.bincount(group_of, strata == each) for each in range(strata.max(initial=1) + 1)], 1
    )
    shares = members / np.maximum(members.sum(axis=0), 1)
    # Large groups go first, while small ones can still even the folds out; then one stratum at a time.
    order = np.lexsort((rng.random(len(members)), *members.T[1:], -members.sum(axis=1)))
    filled = np.zeros((n_folds, members.shape[1]))
    fold_of = np.empty(len(members), dtype=np.intp)
    for group in order:
        fold_of[group] = fold = np.lexsort((filled.sum(axis=1), filled @ shares[group]))[0]
        filled[fold] += members[group]
    # Without this, the first folds would be the larger ones at every site.
    return rng.permutation(n_folds)[fold_of[group_of]]


def shuffled(
    targets: np.ndarray, groups: NDArray[np.intp], folds: NDArray[np.intp], rng: np.random.Generator
) -> np.ndarray:
    """Targets move only within a fold: between whole groups of one size, and within each group."""
    _, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    takers = np.lexsort((group_of, sizes[group_of], folds))
    givers = np.lexsort(
        (rng.random(len(groups)), rng.permutation(len(sizes))[group_of], sizes[group_of], folds)
    )
    moved = np.empty_like(targets)
    moved[takers] = targets[givers]
    return moved


def bootstrap(groups: NDArray[np.intp], resamples: int, rng: np.random.Generator) -> NDArray[np.uint8]:
    """How often each subject is drawn, as subjects × resamples. Groups are drawn whole."""
    codes, group_of = np.unique(groups, return_inverse=True)
    draws = np.empty((resamples, len(codes)), dtype=np.uint8)
    for block in np.array_split(draws, 1 + draws.size // _BLOCK):
        drawn = rng.integers(len(codes), size=block.shape) + len(codes) * np.arange(len(block))[:, None]
        block[:] = np.bincount(drawn.ravel(), minlength=block.size).reshape(block.shape)
    return np.ascontiguousarray(draws.T[group_of])

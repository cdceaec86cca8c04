"""The columns that a site tests: its features with their gaps, and the mean edge of each pair of networks."""

import numpy as np
from numpy.typing import NDArray

from federated.analyses.statistics.regression import Floats
from federated.features.edges import regions_of


def flat_edges(edges: np.ndarray) -> NDArray[np.bool_]:
    """Subjects × edges: those of a region whose edges are all 0, which is how a flat region is stored."""
    regions, flat = regions_of(edges.shape[1]) or 0, edges == 0
    a, b = np.tril_indices(regions, -1)
    for row in np.flatnonzero(flat.any(axis=1)):
        is_flat = np.bincount(np.append(a[flat[row]], b[flat[row]]), minlength=regions) == regions - 1
        flat[row] = is_flat[a] | is_flat[b]
    return flat


def network_pairs(networks: np.ndarray) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """2 × pairs, the networks of each pair that has an edge; and each edge's pair."""
    second, first = np.sort(networks[np.array(np.tril_indices(len(networks), -1))], axis=0)
    codes, pair_of = np.unique(first * len(networks) + second, return_inverse=True)
    return np.array(np.divmod(codes, len(networks))), pair_of


def with_network_means(edges: Floats, networks: np.ndarray) -> Floats:
    """A mean is over the edges that a subject has."""
    pairs, pair_of = network_pairs(networks)
    values = np.full((len(edges), edges.shape[1] + pairs.shape[1]), np.nan)
    values[:, : edges.shape[1]] = edges
    for row, means in zip(edges, values[:, edges.shape[1] :], strict=True):
        known = ~np.isnan(row)
        sums, counts = (np.bincount(pair_of[known], each, len(means)) for each in (row[known], None))
        np.divide(sums, counts, out=means, where=counts > 0)
    return values


def widen_gaps(values: Floats, least: int, rng: np.random.Generator) -> None:
    """Make columns lack whole sets of at least `least` subjects, in place.

    Else the sums for a column that lacks one subject, taken from those for a full column, would be that
    subject's diagnosis and covariates.
    """
    gaps = np.isnan(values)
    # Those with the most gaps go together, so that few others lose anything.
    order = np.lexsort((rng.random(len(values)), -gaps.sum(axis=1)))
    for rows in np.split(order, range(least, len(order) - least + 1, least)):
        values[np.ix_(rows, gaps[rows].any(axis=0))] = np.nan


def filled(values: np.ndarray) -> np.ndarray:
    """With each column's mean in its gaps, where it tells least about who is like whom."""
    gaps = np.isnan(values)
    if not gaps.any():
        return values
    means = np.where(gaps, 0, values).sum(axis=0) / np.maximum(len(values) - gaps.sum(axis=0), 1)
    return np.where(gaps, means.astype(values.dtype), values)

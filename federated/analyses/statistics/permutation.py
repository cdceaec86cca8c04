"""Permutations inside sites, the largest statistic, and the network-based statistic.

What is shuffled is the outcome's residual given the covariates (Smith's scheme, in Winkler et al. 2014). That
needs one sum for each column and permutation, where shuffling the columns' residuals needs one for each term.
The statistic is the partial correlation times the root of its degrees of freedom, which rises with |t| and
is near standard normal. It crosses the wire in whole steps, two to a word.

Without permutations, their distribution is approximated from its variance and skewness.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from federated.analyses.statistics.regression import Floats, Sample, false_discovery_rate
from federated.features.edges import edge_ends

MAX_PERMUTATIONS = 100_000
LARGEST = 10.0  # statistics beyond it count as equal
_SITE_REACH = 12.0  # at which a site cuts its own term off
_BINS = 500  # for each unit of the statistic
_NUMBERS = 1 << 21  # in one reply
_MOST_PACKED = 40  # sites; with more, 16 bits would be too coarse


def batch_size(n_columns: int) -> int:
    return 2 * int(np.clip(_NUMBERS // (2 * n_columns), 1, 500))


def t_as_statistic(t: np.ndarray | float, df: np.ndarray) -> Floats:
    return t * np.sqrt((df + 1) / (df + t**2))


class Quantiser(NamedTuple):
    """Whole numbers whose sum over sites cannot overflow."""

    sites: int

    @property
    def most(self) -> int:
        return (32_000 if self.sites <= _MOST_PACKED else 1 << 30) // self.sites

    @property
    def size(self) -> float:
        return _SITE_REACH / self.most

    def pack(self, terms: NDArray[np.float32]) -> NDArray[np.int32]:
        """`terms` has an even number of rows, and is overwritten."""
        words = np.rint(terms.clip(-self.most, self.most, out=terms), out=terms).astype(np.int32)
        if self.sites > _MOST_PACKED:
            return words
        high, low = np.split(words, 2)
        high <<= 16
        high += low
        return high

    def unpack(self, words: NDArray[np.int32]) -> NDArray[np.float32]:
        if self.sites <= _MOST_PACKED:
            low = words.astype(np.int16)
            words = np.vstack([(words - low) >> 16, low])
        return np.multiply(words, self.size, dtype=np.float32)


def shuffles(sizes: np.ndarray, count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Permutations × subjects. A group's rows lie together. It swaps with others of its size, and within."""
    starts, orders = np.cumsum(sizes) - sizes, np.empty((count, sizes.sum()), dtype=np.intp)
    for size in np.unique(sizes):
        rows = starts[sizes == size, None] + np.arange(size)
        swapped = rows[rng.permuted(np.tile(np.arange(len(rows)), (count, 1)), axis=1)]
        orders[:, rows] = rng.permuted(swapped, axis=2) if size > 1 else swapped
    return orders


class Shuffler:
    """One site's half."""

    def __init__(self, sample: Sample, null_coefficients: Floats, contrast: Floats) -> None:
        self._sample, self._tested = sample, sample.design @ contrast
        self._residuals = (sample.values - sample.combined(null_coefficients)).astype(np.float32)

    @property
    def squares(self) -> float:
        return float(self._tested @ self._tested)

    def expected_information(self, columns: np.ndarray) -> Floats:
        """What is left of `squares`, on average, among the subjects who have each of these columns."""
        free = np.maximum(np.count_nonzero(~self._sample.gaps[:, columns], axis=0) - 1, 0)
        return free * self.squares / max(len(self._tested) - 1, 1)

    def variances(self) -> Floats:
        """About those of the shuffled sums, from between groups and within them. No shuffle changes them."""
        sample, groups = self._sample, len(self._sample.sizes)
        rows = np.column_stack([self._tested, self._residuals])
        between = (sample.by_group(rows) ** 2 / sample.sizes[:, None]).sum(axis=0)
        within = np.maximum((rows**2).sum(axis=0) - between, 0)
        of_groups = between[0] * between[1:] / max(groups - 1, 1)
        return of_groups + within[0] * within[1:] / max(len(rows) - groups, 1)

    def third_moments(self) -> Floats:
        """Of the shuffled sums, as whole groups change places."""
        by_group, roots, groups = self._sample.by_group, np.sqrt(self._sample.sizes), len(self._sample.sizes)
        sums, cubes = by_group(self._residuals), ((by_group(self._tested) / roots) ** 3).sum()
        factor = cubes * groups / max((groups - 1) * (groups - 2), 1)
        return factor * (roots**-3 @ (sums * sums * sums))

    def scale(self, scales: np.ndarray) -> None:
        self._residuals *= scales

    def sums(self, count: int, steps: Quantiser, rng: np.random.Generator) -> list[np.ndarray]:
        tested = self._tested[shuffles(self._sample.sizes, count + count % 2, rng)]
        tested[count:] = 0
        return [steps.pack(tested.astype(np.float32) @ self._residuals), tested @ self._sample.design]


def components(passes: NDArray[np.bool_], regions: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of each True in graphs × edges: its graph, its edge, and a number that its connected edges share."""
    from scipy.sparse import coo_array, csgraph

    graph, edge = np.divmod(np.flatnonzero(passes), passes.shape[1])
    a, b = graph * regions + edge_ends(edge)
    links = coo_array((np.ones(len(a), dtype=bool), (a, b)), shape=(len(passes) * regions,) * 2)
    return graph, edge, csgraph.connected_components(links, directed=False)[1][a]


def largest_components(passes: NDArray[np.bool_], regions: int) -> NDArray[np.intp]:
    """In edges, for each graph."""
    graph, _, labels = components(passes, regions)
    largest = np.zeros(len(passes), dtype=np.intp)
    np.maximum.at(largest, graph, np.bincount(labels)[labels])
    return largest


def permutation_p(observed: np.ndarray, null: np.ndarray) -> Floats:
    """NaN where `observed` is."""
    reached = len(null) - np.searchsorted(np.sort(null), observed)
    return np.where(np.isnan(observed), np.nan, (1 + reached) / (1 + len(null)))


def skewed_p(z: Floats, skewness: Floats) -> Floats:
    """Both tails of a standardised gamma distribution, by Wilson and Hilferty's cube root."""
    size = np.maximum(np.abs(skewness), 1e-6)
    above, below = (6 / size * (np.cbrt(1 + size * end / 2) - 1) + size / 6 for end in (z, -z))
    return np.minimum(special.ndtr(-above) + special.ndtr(below), 1)


class NullDistribution:
    """The permuted statistics of one family of tests: each permutation's largest, and a histogram of all."""

    def __init__(self) -> None:
        self._largest: list[float] = []
        self._counts = np.zeros(int(LARGEST * _BINS) + 1, dtype=np.int64)

    def add(self, sizes: NDArray[np.float32]) -> None:
        """Permutations × columns."""
        self._largest += sizes.max(axis=1, initial=0).tolist()
        self._counts += np.bincount(self._bins(sizes).ravel(), minlength=len(self._counts))

    def corrected(self, observed: Floats) -> tuple[Floats, Floats]:
        """Family-wise p; and q from each column's rank among all permuted ones, which needs no normality."""
        untested = np.isnan(observed)
        reached = np.cumsum(self._counts[::-1])[::-1][self._bins(np.nan_to_num(observed))]
        p = np.minimum((1 + reached) / (1 + len(self._largest) * np.count_nonzero(~untested)), 1)
        q = false_discovery_rate(np.where(untested, np.nan, p))
        return permutation_p(observed, np.array(self._largest)), q

    @staticmethod
    def _bins(sizes: np.ndarray) -> NDArray[np.intp]:
        return (sizes.clip(0, LARGEST) * _BINS).astype(np.intp)

"""Scans of one person, found from the features alone. See docs/explanation/repeat-scans.md.

A model knows the diagnosis of someone whom it trained on by their own pattern, so it must not be tested on
another of their scans. Who is joined with whom stays at the site.
"""

from typing import NamedTuple

import numpy as np
import scipy  # which loads its parts only when they are used
from numpy.typing import NDArray

Codes = NDArray[np.intp]  # equal for the rows of one person or group
NormalScores = NDArray[np.float32]

_CHANCE = 1e-4  # that a step joins unrelated people
_TAIL = 12  # degrees of freedom: in real data a few people are far more alike than a normal tail allows
_APART = 1.4  # how much more alike one person's scans must be than they are to another's
_RIDGE = 0.1  # of the mean eigenvalue
_FEWEST = 5  # rows and columns, to tell what is usual
_NEIGHBOURS, _BLOCK = 32, 512  # rows
_FEW = 2_048  # rows, among which one person can have a good share
_COLUMNS, _NUMBERS = (1_024, 8_192), 1 << 22  # a sample of the columns is enough, and larger sites take fewer


class _Candidates(NamedTuple):
    """The most similar first."""

    rows: NDArray[np.intp]  # pairs × 2
    excess: NDArray[np.float64]  # of their similarity over the usual, in median absolute deviations

    def take(self, which: np.ndarray) -> "_Candidates":
        return _Candidates(self.rows[which], self.excess[which])


def find_repeats(features: np.ndarray, sites: Codes | None = None) -> Codes:
    """Given each row's site, the sites' own locations and scales are ignored."""
    rng = np.random.default_rng(0)
    (varying,) = np.nonzero(features.max(axis=0) > features.min(axis=0))
    columns = rng.permutation(varying)[: np.clip(_NUMBERS // len(features), *_COLUMNS)]
    sample = features.take(np.sort(columns), axis=1)
    # A row of zeros, or of any one value, is nobody's pattern.
    codes, (rows,) = np.arange(len(sample)), np.nonzero((sample != sample[:, :1]).any(axis=1))
    sample = sample[rows]
    found = merged(_copies(sample), _people(sample, rng, None if sites is None else sites[rows]))
    codes[rows] = rows[found]
    return codes


def merged(codes: Codes, others: Codes) -> Codes:
    """Rows are together if either joins them. Each set takes the lowest of its `codes`."""
    _, first, places = np.unique(others, return_index=True, return_inverse=True)
    links = np.column_stack([first[places], np.arange(len(others))])
    return _linked(codes, links[links[:, 0] != links[:, 1]])


def _linked(codes: Codes, links: NDArray[np.intp]) -> Codes:
    codes = codes.copy()
    for link in links:
        _link(codes, link)
    return codes


def _link(codes: Codes, rows: NDArray[np.intp]) -> bool:
    """Join the sets of two rows, and say whether they were apart."""
    low, high = sorted(codes[rows].tolist())
    if low != high:
        codes[codes == high] = low
    return bool(low != high)


def _copies(sample: np.ndarray) -> Codes:
    """Equal rows, unless the columns are so few and so coarse that two people could be equal."""
    first: dict[bytes, int] = {}
    codes = np.array([first.setdefault(row.tobytes(), i) for i, row in enumerate(sample)], dtype=np.intp)
    if len(first) == len(codes):
        return codes
    pairs = max(len(first) * (len(first) - 1) / 2, 1)
    counts = (np.unique(column, return_counts=True)[1] for column in sample[np.unique(codes)].T)
    ties = np.sort([1 + count @ (count - 1) / 2 for count in counts])
    # Only the finest few columns count, since coarse ones, such as a questionnaire's, go together.
    return codes if pairs * np.prod(ties[:5] / pairs) < 10 * _CHANCE else np.arange(len(codes))


def _people(sample: np.ndarray, rng: np.random.Generator, sites: Codes | None = None) -> Codes:
    """Each row's code is the first row of the same person."""
    subjects, columns = sample.shape
    if min(subjects, columns) < _FEWEST:
        return np.arange(subjects)
    scores = np.empty(sample.shape, dtype=np.float32)
    for rows in [slice(None)] if sites is None else (sites == site for site in np.unique(sites)):
        scores[rows] = _normal_scores(sample[rows], rng)
    codes = _join(_whitened(scores), columns, rng)
    if subjects <= _FEW:  # whitening hides someone who has a good share of all the scans
        codes = merged(codes, _join(_unit(scores), columns, rng))
    sizes = np.bincount(codes, minlength=subjects)
    # A large set with no two others like it is a class, or a scanner's. There may be repeats within it.
    largest = np.clip(3 * np.sort(sizes)[-3], np.clip(subjects // 10, 2, 4), _NEIGHBOURS)
    for code in np.flatnonzero(sizes > largest):
        (kind,) = np.nonzero(codes == code)
        codes[kind] = kind[_people(sample[kind], rng)] if len(kind) < subjects else kind
    first, places, sizes = np.unique(codes, return_inverse=True, return_counts=True)
    if len(first) > 0.8 * subjects:
        return codes
    # Means are less noisy than scans, so they show who is still in two sets.
    sums = np.add.reduceat(scores[np.argsort(places, kind="stable")], np.cumsum(sizes) - sizes)
    return first[_people(sums / sizes[:, None], rng)][places]


def _normal_scores(sample: np.ndarray, rng: np.random.Generator) -> NormalScores:
    """Ranks have no units or outliers. Ties are broken at random, so a coarse column counts for less."""
    subjects = len(sample)
    quantiles = scipy.special.ndtri((np.arange(subjects) + 0.5) / subjects).astype(np.float32)
    scores = np.empty(sample.shape[::-1], dtype=np.float32)
    for start in range(0, len(scores), _BLOCK):
        columns = np.ascontiguousarray(sample[:, start : start + _BLOCK].T)
        order, values = columns.argsort(axis=1), np.sort(columns, axis=1)
        tied = (values[:, 1:] == values[:, :-1]).any(axis=1)
        shuffle = rng.permuted(np.broadcast_to(np.arange(subjects), (tied.sum(), subjects)), axis=1)
        order[tied] = np.take_along_axis(
            shuffle, np.take_along_axis(columns[tied], shuffle, 1).argsort(axis=1), 1
        )
        np.put_along_axis(scores[start : start + _BLOCK], order, quantiles[None], 1)
    return scores.T


def _whitened(scores: NormalScores) -> NormalScores:
    """Rows of length 1, without what many subjects share, such as a class, age or motion.

    Their products follow ridge regression's hat matrix: the say that one has in the other's prediction.
    """
    rows = _unit(scores)
    if len(rows) < rows.shape[1]:  # the same products from fewer columns
        rows = np.linalg.cholesky(rows @ rows.T + 1e-3 * np.eye(len(rows))).astype(np.float32)
    subjects, width = rows.shape
    factor = np.linalg.cholesky(rows.T @ rows + _RIDGE * subjects / width * np.eye(width))
    return _unit(rows @ np.linalg.inv(factor).T.astype(np.float32))


def _unit(rows: NormalScores) -> NormalScores:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30)


def _join(rows: NormalScores, columns: int, rng: np.random.Generator) -> Codes:
    subjects, (pairs, spread) = len(rows), _similar_pairs(rows, rng)
    # Between random directions the cotangent follows Student's t, and its spread gives their dimensions.
    dimensions = min((scipy.special.ndtri(0.75) / spread) ** 2 + 0.5, columns - 1)
    freedom = 1 / (1 / dimensions + 8 / subjects**2)  # the spread is itself an estimate
    if not _are_common(pairs, subjects):
        return _apart(_significant(pairs, subjects, 1 / (1 / freedom + 1 / _TAIL), _CHANCE), pairs, subjects)
    codes, best = np.arange(subjects), np.zeros(subjects)
    np.maximum.at(best, pairs.rows, pairs.excess[:, None])
    pairs = pairs.take(_APART * pairs.excess > best[pairs.rows].min(axis=1))
    # Once most scans have found their match, the rest probably have one, and fewer chances to match by luck.
    while True:
        alone = np.bincount(codes)[codes] == 1
        level = _CHANCE if alone.mean() > 0.5 else _CHANCE**0.5
        links = _significant(pairs.take(alone[pairs.rows].all(axis=1)), int(alone.sum()), freedom, level)
        if not len(links.rows):
            return codes
        codes = _linked(codes, links.rows)
        pairs = pairs.take(pairs.excess > links.excess[-1] / 2)  # the rest would be about as alike


def _similar_pairs(rows: NormalScores, rng: np.random.Generator) -> tuple[_Candidates, float]:
    """Each row with its nearest, judged against how alike both are to everybody; and the typical spread."""
    subjects = len(rows)
    others, nearest = rng.permutation(subjects)[:_BLOCK], min(_NEIGHBOURS, subjects - 1)
    centre, spread = np.empty((2, subjects))
    neighbours, similarity = np.empty((subjects, nearest), dtype=np.intp), np.empty((subjects, nearest))
    for own in np.array_split(np.arange(subjects), 1 + subjects // _BLOCK):
        cosines = rows[own] @ rows.T
        cosines[np.arange(len(own)), own] = np.nan
        usual = _cotangent(cosines[:, others])
        centre[own] = _medians(usual)
        spread[own] = _medians(np.abs(usual - centre[own, None]))
        neighbours[own] = np.argpartition(-cosines, nearest - 1, axis=1)[:, :nearest]
        similarity[own] = _cotangent(np.take_along_axis(cosines, neighbours[own], 1))
    ends = np.sort(np.column_stack([np.arange(subjects).repeat(nearest), neighbours.ravel()]), axis=1)
    once = np.unique(ends @ [subjects, 1], return_index=True)[1]
    ends, typical = ends[once], max(float(np.median(spread)), 1e-6)
    excess = ((similarity.ravel()[once, None] - centre[ends]) / np.maximum(spread, typical)[ends]).min(axis=1)
    return _Candidates(ends, excess).take(np.argsort(-excess)), typical


def _medians(rows: np.ndarray) -> np.ndarray:
    """As `numpy.nanmedian`, which is many times slower."""
    ordered, known = np.sort(rows, axis=1), np.count_nonzero(~np.isnan(rows), axis=1)
    return np.take_along_axis(ordered, np.column_stack([(known - 1) // 2, known // 2]), 1).mean(axis=1)


def _cotangent(cosines: np.ndarray) -> np.ndarray:
    return cosines / np.sqrt(np.maximum(1 - cosines**2, 1e-7))


def _are_common(pairs: _Candidates, subjects: int) -> bool:
    """If many people have k other scans, similarity drops after the kth neighbour. Else it falls smoothly."""
    ranks = min(_NEIGHBOURS, subjects - 1, max(subjects // _FEWEST, 2) + 3)
    ends = pairs.rows.ravel()
    by_row = pairs.excess.repeat(2)[np.argsort(ends, kind="stable")]
    nearest = by_row[np.searchsorted(np.sort(ends), np.arange(subjects))[:, None] + np.arange(ranks)]
    # Times its rank, each drop in an exponential tail has the same mean. The cap keeps a few from deciding.
    drops = np.minimum(-np.diff(nearest), 4).mean(axis=0) * np.arange(1, ranks)
    margin = np.exp(0.2 + 2.8 / np.sqrt(subjects))
    return any(drops[k] > margin * drops[k + 1 : k + 4].mean() for k in range(ranks - 4))


def _significant(pairs: _Candidates, subjects: int, freedom: float, level: float) -> _Candidates:
    """One pair must stand far out. Weaker ones count when there are many more of them than luck gives."""
    chance = scipy.special.stdtr(freedom, -pairs.excess * scipy.special.stdtrit(freedom, 0.75))
    by_luck = chance * subjects * (subjects - 1) / 2
    codes, links, accepted = np.arange(pairs.rows.max(initial=0) + 1), [], 0
    for i in np.flatnonzero(by_luck < subjects):
        if _link(codes, pairs.rows[i]):
            links.append(i)
            new = len(links) - accepted
            if new >= 2 * by_luck[i] and scipy.special.pdtrc(new - 1, by_luck[i]) < level:
                accepted = len(links)
    return pairs.take(np.array(links[:accepted], dtype=np.intp))


def _apart(links: _Candidates, pairs: _Candidates, subjects: int) -> Codes:
    """Scans that share an artefact are like many others too, to every degree. A person's stand apart."""
    codes = _linked(np.arange(subjects), links.rows)
    weakest, outside = np.full(subjects, np.inf), np.zeros(subjects)
    np.minimum.at(weakest, codes[links.rows[:, 0]], links.excess)
    crossing = pairs.take(np.diff(codes[pairs.rows]).ravel() != 0)
    np.maximum.at(outside, codes[crossing.rows], crossing.excess[:, None])
    return np.where((weakest > _APART * outside)[codes], codes, np.arange(subjects))

"""How widely a site's features vary. None of this uses a label."""

import numpy as np

from federated.analyses.linear.messages import Survey
from federated.compiled import kernel

_UNEVEN = 12.0  # times the typical deviation; from about here the quick steps lose more rounds than they save
_SWAMPED = 300.0  # a mean of this many deviations leaves float32 too few digits for them
_WILD = 10.0  # deviations from the median


def survey(matrix: np.ndarray, chosen: np.ndarray, small_folds: bool) -> tuple[Survey, np.ndarray]:
    """Of the chosen subjects, with the sum of their feature vectors."""
    edges = matrix.shape[1]
    if not (count := int(np.count_nonzero(chosen))):
        return Survey(0, 0, 0, 0, False, small_folds), np.zeros(edges)
    means, variances, squares, levels = _moments(matrix, np.flatnonzero(chosen))
    varying, is_uneven = variances[variances > 0], False
    if varying.size:
        usual_row = _middle(rows := squares / edges)
        typical = min(_middle(varying), usual_row or np.inf)  # a wild row inflates every column
        widest = max(varying.max(), rows.max() - usual_row)
        is_uneven = widest > _UNEVEN**2 * typical or np.abs(means).max() > _SWAMPED * typical**0.5
    scatter, level_scatter = count * float(varying.sum()), levels @ levels / edges
    return Survey(count, squares.sum(), scatter, level_scatter, is_uneven, small_folds), count * means


def column_sums(values: np.ndarray, *, centred: bool, pooled: bool) -> list[np.ndarray]:
    """The answer to a `Setup` that is marked uneven, which solver.proto describes."""
    count, edges = values.shape
    if not count:
        values = np.zeros((1, edges))
    medians = np.median(values, axis=0).astype(np.float64)
    deviations = values - medians
    distances = np.abs(deviations)
    usual = np.quantile(distances, 0.7, axis=0, method="higher")  # one deviation of a normal distribution
    is_wild = np.count_nonzero(distances > _WILD * usual, axis=1) > edges / 2
    if not is_wild.all():
        distances = distances[~is_wild]  # a wild row says nothing of any one column
    spreads = np.sqrt(np.square(distances).mean(axis=0))
    usual = np.where(usual > 0, usual, spreads)
    offsets = np.zeros_like(usual)
    if not centred and (varies := usual > 0).any():
        # Columns with like offsets cancel one another's, so only an unusual offset makes a weight small.
        offsets = medians / np.hypot(1, _middle(np.abs(medians[varies]) / usual[varies]))
    squares = count * np.square(_rounded(np.hypot([spreads, usual], offsets)))
    if not pooled:
        return [squares[0]]
    mean = medians + np.clip(deviations, -_WILD * usual, _WILD * usual).mean(axis=0)
    wild = np.count_nonzero(distances > _WILD * usual, axis=0).astype(np.int32)
    return [*squares, wild, count * mean, np.array([count * mean @ mean, is_wild.sum()])]


def _middle(values: np.ndarray) -> float:
    """The lower median."""
    rank = (len(values) - 1) // 2
    return float(np.partition(values, rank)[rank])


def _rounded(values: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.exp2(np.rint(np.log2(values)))


@kernel
def _moments(matrix: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each column's mean and variance, and each row's sum of squares and centred sum, in one pass.

    Sums are taken about the first row, to keep digits.
    """
    first, zero = matrix[rows[0]], matrix.dtype.type(0)
    sums, squares = np.zeros_like(first), np.zeros_like(first)
    row_squares, levels = np.empty(len(rows)), np.empty(len(rows))
    for i in range(len(rows)):
        row, square, level = matrix[rows[i]], zero, zero
        for j in range(len(first)):
            offset = row[j] - first[j]
            sums[j] += offset
            squares[j] += offset * offset
            square += row[j] * row[j]
            level += offset
        row_squares[i], levels[i] = square, level
    means = np.empty(len(first))
    for j in range(len(first)):
        squares[j] = (squares[j] - sums[j] * sums[j] / len(rows)) / len(rows)
        means[j] = first[j] + sums[j] / len(rows)
    return means, squares, row_squares, levels - levels.sum() / len(rows)

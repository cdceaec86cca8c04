"""Stored connectivity matrices: check that they are what they are said to be, and bring them to one form."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from federated.data.connectomes.regions import together
from federated.data.readers.arrays import Array, Names
from federated.data.tables.cells import MISSING_NUMBERS, code
from federated.errors import fault

_ROUNDING = 2e-3  # of a matrix stored with three decimals, or as float16
_AS_STORED = 'For counts, covariances or z statistics, set kind = "matrix".'

Matrix = NDArray[np.float64]


def square(array: Array, path: Path) -> tuple[NDArray[np.floating], tuple[Names, ...]]:
    """The matrix with its rows in the order of its columns, and each list of the regions' names."""
    for candidate in () if array.indexes else (array.without_margin(), array):
        if len((whole := candidate.with_rows(candidate.values.shape[1])).values) == whole.values.shape[1]:
            array = whole
            break
    rows, columns = array.values.shape
    array = replace(array, headers=together(array.headers), indexes=together(array.indexes))
    for header in array.headers:
        for index in array.indexes:
            if header == index and len(set(header)) == columns:
                return array.values, array.headers + array.indexes
            column_of = {code(name): i for i, name in enumerate(header)}
            order = [column_of.get(code(name), -1) for name in index]
            # CONN has further columns, for signals that are not regions.
            if len(column_of) == columns and min(order) >= 0 and len(set(order)) == rows > columns / 2:
                return array.values[:, order], array.indexes
    if rows != columns:
        kind = "features" if min(rows, columns) == 1 else "timeseries"
        cause = f'A matrix is not square. If the files are not matrices, set kind = "{kind}".'
        raise fault(path, cause, f"It has {rows} rows and {columns} columns.")
    if not array.headers and not array.indexes and _may_lack_diagonal(array.values):
        raise fault(path, "A triangle of a matrix may lack its diagonal. Save it with one, or save it whole.")
    return array.values, array.headers + array.indexes


def _may_lack_diagonal(values: NDArray[np.floating]) -> bool:
    """Without one it looks like the triangle of one region less. A true diagonal is even, or large."""
    if not (np.isnan(values[0, 1:]).all() or np.isnan(values[1:, 0]).all()):
        return False
    blank, diagonal = np.isnan(values), values.diagonal()
    is_triangle = not (np.tril(~blank, -1).any() and np.triu(~blank, 1).any())
    exceeded = (np.abs(values) > np.maximum.outer(diagonal, diagonal)).any()
    return bool(is_triangle and exceeded and len(np.unique(diagonal[np.isfinite(diagonal)].round(6))) > 2)


def connections(matrix: NDArray[np.floating], path: Path, kind: str, *, log: bool = False) -> Matrix:
    """Symmetric, with zeros on the diagonal and for a region that is missing. Fisher z becomes r."""
    values, diagonal = off_diagonal(matrix, path)
    if kind == "matrix":
        if not np.abs(values).max() < np.finfo(np.float32).max:
            raise fault(path, "A matrix has infinite values off its diagonal. Compute it again.")
        if log and values.min() < 0:
            cause = "A matrix has negative values, which have no logarithm. Remove `log`."
            raise fault(path, cause, f"The least is {values.min():.3g}.")
        return np.log1p(values) if log else values
    if kind == "fisher_z":
        if reason := not_fisher_z(values, diagonal):
            raise fault(path, f"A matrix does not hold the Fisher z of correlations. {_AS_STORED}", reason)
        return np.tanh(values)
    if reason := not_correlations(values, diagonal):
        cause = (
            "A matrix does not hold correlations, which lie between -1 and 1 with a diagonal of 0 or 1. "
            f'If the files hold Fisher z, set kind = "fisher_z". {_AS_STORED}'
        )
        raise fault(path, cause, reason)
    return values.clip(-1, 1)


def off_diagonal(matrix: NDArray[np.floating], path: Path) -> tuple[Matrix, Matrix]:
    """Both triangles, whichever was stored; and the diagonal, less what is missing or a flat region's."""
    values = np.where(np.isin(matrix, MISSING_NUMBERS), np.nan, matrix).astype(np.float64, copy=False)
    diagonal = values.diagonal().copy()
    np.fill_diagonal(values, 0)
    values = _symmetric(values, path)
    absent = np.isnan(values)
    values[absent] = 0
    present = values.any(axis=0)
    if absent[np.ix_(present, present)].any():
        cause = (
            "A matrix has missing values (NaN) that do not make up whole regions. Compute it again, or write "
            "0 where there is no connection."
        )
        raise fault(path, cause)
    return values, diagonal[present & ~np.isnan(diagonal)]


def is_matrix(array: Array) -> bool:
    """Symmetric, or one triangle. With more than one value in it: a file of zeros is a flat scan."""
    array = array.without_margin()
    values = array.with_rows(array.values.shape[1]).values
    if len(values) < 3 or values.shape[0] != values.shape[1] or len(np.unique(values)) < 2:
        return False
    filled = np.abs(values) > 0
    is_triangle = not (np.tril(filled, -1).any() and np.triu(filled, 1).any())
    return is_triangle or np.allclose(values, values.T, atol=0, rtol=_ROUNDING, equal_nan=True)


def looks_like_correlation(matrix: NDArray[np.floating]) -> bool:
    return bool(np.allclose(matrix.diagonal(), 1) and not (np.abs(matrix) > 1 + _ROUNDING).any())


def _symmetric(values: Matrix, path: Path) -> Matrix:
    size = np.abs(values)
    filled = size > 0
    for empty, full in ((np.tril, np.triu), (np.triu, np.tril)):
        if not empty(filled).any():
            return full(values) + full(values).T
    floor = min(1, 10 * size[filled].max())  # weights may all be tiny
    with np.errstate(invalid="ignore"):
        apart = np.abs(values - values.T) > _ROUNDING * np.maximum(floor, size)
    if apart.any():
        row, column = np.argwhere(apart)[0]
        cause = (
            'A matrix is not symmetric. If the files hold time series, set kind = "timeseries". If they hold '
            "directed connections, average each with its mirror image first."
        )
        raise fault(path, cause, f"Row {row + 1}, column {column + 1} differs from its mirror image.")
    return (values + values.T) / 2


def _are_counts(values: Matrix) -> bool:
    return bool(np.count_nonzero(values) > 2 and (values == np.rint(values)).all())


def not_correlations(values: Matrix, diagonal: Matrix) -> str:
    """Why not, or nothing if they may be."""
    if not any((np.abs(diagonal - usual) < _ROUNDING).all() for usual in (0, 1)):
        return f"Its diagonal reaches {diagonal.max():.3g}."
    if (largest := np.abs(values).max()) > 1 + _ROUNDING:
        return f"It has the value {largest:.3g}."
    return "Its values are all whole numbers." if _are_counts(values) else ""


def not_fisher_z(values: Matrix, diagonal: Matrix) -> str:
    """Why not, or nothing if they may be."""
    # The z of a correlation of 1 is infinite, or large if it was clipped, or replaced by a constant.
    clipped = (diagonal > 2).all() and (not diagonal.size or diagonal.min() >= np.abs(values).max())
    if not (clipped or np.allclose(diagonal, diagonal[:1], atol=_ROUNDING)):
        return "Its diagonal varies."
    if _are_counts(values):
        return "Its values are all whole numbers."
    sizes = np.abs(values[values != 0])
    if sizes[np.isfinite(sizes)].max(initial=0) > 20:  # no float below 1 has so large a z
        return f"It has the value {sizes[np.isfinite(sizes)].max():.3g}."
    if (beyond := np.count_nonzero(sizes > 3)) > max(2, 0.05 * sizes.size):
        return f"{beyond / sizes.size:.0%} of its values would be correlations beyond ±0.995."
    if len(values) > 2 and (share := _impossible_share(np.tanh(values))) > 1 / 3:
        return f"{share:.0%} of its regions would have correlations that no signals can have."
    return ""


def _impossible_share(r: Matrix) -> float:
    """Two signals that both follow a third closely must follow each other.

    This tries each region's closest two, with a margin for matrices that were averaged or thresholded.
    """
    own = np.arange(len(r))
    a, b = np.argpartition(np.abs(r), -2, axis=1)[:, -2:].T
    x, y, z = r[own, a], r[own, b], r[a, b]
    return float(np.mean(1 + 2 * x * y * z - x**2 - y**2 - z**2 < -0.5))

"""Stored connectivity matrices: check them, and bring them to one form."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from federated.site.data.arrays import Array
from federated.site.data.faults import fault
from federated.tables.cells import MISSING_NUMBERS, code

_ROUNDING = 2e-3  # of a matrix stored with three decimals, or as float16


def square(array: Array, path: Path) -> tuple[NDArray[np.floating], tuple[str, ...] | None]:
    """The matrix with its rows in the order of its columns, and the regions' names."""
    rows, columns = array.values.shape
    if rows != columns:
        kind = "features" if min(rows, columns) == 1 else "timeseries"
        cause = f'A matrix is not square. If the files are not matrices, set kind = "{kind}".'
        raise fault(path, cause, f"It has {rows} rows and {columns} columns.")
    header, index = ([code(name) for name in names or ()] for names in (array.header, array.index))
    if header != index and set(header) == set(index) and len(set(index)) == rows:
        row_of = {name: i for i, name in enumerate(index)}
        return array.values[[row_of[name] for name in header]], array.header
    return array.values, array.header or array.index


def correlations(matrix: NDArray[np.floating], path: Path, *, fisher_z: bool) -> NDArray[np.float64]:
    """Symmetric Pearson correlations with a zero diagonal, and zeros for a region that is missing."""
    values = np.where(np.isin(matrix, MISSING_NUMBERS), np.nan, matrix).astype(np.float64, copy=False)
    diagonal = values.diagonal().copy()
    np.fill_diagonal(values, 0)
    values = _symmetric(values, path)
    absent = np.isnan(values)
    values[absent] = 0
    present = values.any(axis=0)
    if absent[np.ix_(present, present)].any():
        cause = "A matrix has missing values (NaN) that do not make up whole regions. Compute it again."
        raise fault(path, cause)
    diagonal = diagonal[present & ~np.isnan(diagonal)]
    if fisher_z:
        _check_are_fisher_z(diagonal, path)
        return np.tanh(values)
    _check_are_correlations(values, diagonal, path)
    return values.clip(-1, 1)


def is_symmetric(values: NDArray[np.floating]) -> bool:
    """With more than one value in it: a file of zeros is a flat scan."""
    if len(values) < 3 or values.shape[0] != values.shape[1]:
        return False
    return (
        np.allclose(values, values.T, atol=0, rtol=_ROUNDING, equal_nan=True) and len(np.unique(values)) > 1
    )


def looks_like_correlation(matrix: NDArray[np.floating]) -> bool:
    return bool(np.allclose(matrix.diagonal(), 1) and not (np.abs(matrix) > 1 + _ROUNDING).any())


def _symmetric(values: NDArray[np.float64], path: Path) -> NDArray[np.float64]:
    filled = np.abs(values) > 0
    for empty, full in ((np.tril, np.triu), (np.triu, np.tril)):
        if not empty(filled).any():
            return full(values) + full(values).T
    with np.errstate(invalid="ignore"):
        apart = np.abs(values - values.T) > _ROUNDING * np.maximum(1, np.abs(values))
    if apart.any():
        row, column = np.argwhere(apart)[0]
        cause = 'A matrix is not symmetric. If the files hold time series, set kind = "timeseries".'
        raise fault(path, cause, f"Row {row + 1}, column {column + 1} differs from its mirror image.")
    return (values + values.T) / 2


def _check_are_correlations(values: NDArray[np.float64], diagonal: NDArray[np.float64], path: Path) -> None:
    largest = np.abs(values).max()
    usual = (np.abs(diagonal) < _ROUNDING).all() or (np.abs(diagonal - 1) < _ROUNDING).all()
    if largest > 1 + _ROUNDING or not usual:
        cause = (
            "A matrix does not hold correlations, which lie between -1 and 1 with a diagonal of 0 or 1. "
            'If the files hold Fisher z, set kind = "fisher_z"; covariances must be converted first.'
        )
        facts = f"It has the value {largest:.3g}." if usual else f"Its diagonal reaches {diagonal.max():.3g}."
        raise fault(path, cause, facts)


def _check_are_fisher_z(diagonal: NDArray[np.float64], path: Path) -> None:
    """The z of a correlation of 1 is infinite, or large if it was clipped, or replaced by a constant."""
    if not (np.allclose(diagonal, diagonal[:1], atol=_ROUNDING) or (diagonal > 2).all()):
        cause = "A matrix of Fisher z has a diagonal that varies. Save whole matrices, and not covariances."
        raise fault(path, cause)

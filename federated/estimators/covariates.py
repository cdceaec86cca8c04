"""The covariates that callers hand to an estimator, with their names and categories."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from federated.data.tables.cells import category, is_missing
from federated.errors import InputError
from federated.estimators.columns import column_names
from federated.features.covariates import WORD_CODES, digest
from federated.features.transform import Rows
from federated.text import column_key

_UNKNOWN = ("None", "nan", "<NA>", "NaT")  # as text, since pandas' NA can be neither true nor false


def rows_of(features: np.ndarray, covariates: Any) -> Rows:
    """`covariates` is a DataFrame, a Series, a dict of columns, an array or None."""
    if covariates is None:
        return Rows(features)
    names, columns = _columns(covariates)
    if not columns or any(np.shape(column) != (len(features),) for column in columns):
        raise InputError(f"covariates needs one row for each of the {len(features)} rows of X.")
    if len(set(map(column_key, names))) < len(names):
        raise InputError(f"Two of the covariates {list(names)} have the same name. Rename or drop one.")
    read = [_read(column, names[i] if names else i) for i, column in enumerate(columns)]
    in_words = tuple(i for i, (_, digests) in enumerate(read) if digests is not None)
    values = np.stack([own for own, _ in read], axis=1)
    blank = np.zeros(len(features), dtype=np.int64)
    digests = np.stack([blank if own is None else own for _, own in read], axis=1) if in_words else None
    return Rows(features, values, None, in_words, names, digests)


def _columns(given: Any) -> tuple[tuple[str, ...], list[Any]]:
    if isinstance(given, Mapping):
        return tuple(map(str, given)), list(given.values())
    if hasattr(given, "columns"):
        return column_names(given, "covariates"), [given[label] for label in given.columns]
    if hasattr(given, "name"):
        return (given.name,) if isinstance(given.name, str) and given.name else (), [given]
    cells = np.asarray(given, dtype=object)
    return (), list(cells.T) if cells.ndim == 2 else [cells]


def _read(column: Any, name: str | int) -> tuple[np.ndarray, np.ndarray | None]:
    """Its numbers and, if it holds text or has a categorical type, its categories' digests."""
    cells = [_cell(cell, name) for cell in np.asarray(column, dtype=object)]
    words, numbers = ([cell for cell in cells if isinstance(cell, kind)] for kind in (str, float))
    is_categorical = str(getattr(column, "dtype", "")).lower().startswith(("categor", "enum"))
    if words and numbers and not is_categorical:
        raise InputError(
            f"Covariate {name!r} mixes words and numbers, such as {words[0]!r} and {numbers[0]:g}. Write a "
            'missing value as NaN or, if they are all categories, convert it with astype("category").'
        )
    values = np.array([WORD_CODES.get(cell) if isinstance(cell, str) else cell for cell in cells], np.float64)
    if not (words or is_categorical):
        return values, None
    return values, np.array([0 if cell is None else digest(cell) for cell in cells], dtype=np.int64)


def _cell(cell: Any, name: str | int) -> str | float | None:
    if isinstance(cell, str):
        value = None if is_missing(cell) else category(cell)
    elif str(cell) in _UNKNOWN:
        value = None
    else:
        try:
            value = float(cell)
        except (TypeError, ValueError):  # such as the intervals of pandas.cut
            value = category(str(cell))
    if isinstance(value, float) and not np.isfinite(value):
        raise InputError(f"Covariate {name!r} has a value that is not finite. Write a missing value as NaN.")
    return value

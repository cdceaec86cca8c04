"""Values that are far beyond the rest of their column, for `federated check` to point out."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from federated.data.inspection import Inspection
from federated.data.readers.features import table_with
from federated.data.subjects import covariates
from federated.data.subjects.table import Subject
from federated.data.tables.table import open_table
from federated.features.scaling import wild

UNBOUNDED = ("features", "matrix")  # the kinds that can have wild values, as correlations cannot
_MARKERS = (999, 9999, 99999, 999999, -99, -99999)
_FEWEST_ROWS = 8  # with fewer, chance alone puts a value far from the rest
_SHOWN = 3  # of a site's covariates, and of its features


def wild_values(inspection: Inspection) -> Iterator[str]:
    """Those far beyond the rest of their column, such as a 9999 for "unknown". The notes name subjects."""
    yield from _in_covariates(inspection)
    for part in inspection.blocks.values() or [inspection]:
        if part.listing.data.kind in UNBOUNDED:
            yield from _in_features(part)


def _in_covariates(inspection: Inspection) -> Iterator[str]:
    data, subjects = inspection.listing.data, inspection.included
    values, categories = covariates.values(data, subjects), covariates.in_words(data, subjects)
    for place, name in enumerate(data.covariates):
        (known,) = np.nonzero(np.isfinite(values[:, place]))
        if place not in categories and (cells := _far(column := values[known, place, None])):
            path = next(path for path in data.subjects if open_table(path, data.id).find(name) is not None)
            for row, _ in cells[:_SHOWN]:
                yield _note(path, subjects[known[row]], f"'{name}'", column[:, 0], row)
            yield from _more(len(cells))


def _in_features(inspection: Inspection) -> Iterator[str]:
    data, subjects = inspection.listing.data, inspection.included
    values = np.array([inspection.features[subject] for subject in subjects])
    cells = _far(values)
    for row, column in cells[:_SHOWN]:
        if inspection.feature_names:
            name = inspection.feature_names[column]
            path, what = table_with(data, name), f"'{name}'"
        elif data.kind == "matrix":
            ends = np.tril_indices(inspection.facts[subjects[row]].regions, -1)
            path, what = subjects[row].files[0], f"regions {ends[1][column] + 1} and {ends[0][column] + 1}"
        else:
            path, what = subjects[row].files[0], f"feature {column + 1}"
        yield _note(path, subjects[row], what, values[:, column], row)
    yield from _more(len(cells))


def _far(values: NDArray[np.floating]) -> list[tuple[int, int]]:
    """Rows and columns; first the usual codes for "unknown", which need not be as far out, nor rare."""
    if len(values) < 3:
        return []
    found = wild(values) & (len(values) >= _FEWEST_ROWS)
    marked = np.isin(values, _MARKERS)
    for column in np.flatnonzero(marked.any(axis=0) & ~marked.all(axis=0)):
        own, others = values[:, column], values[~marked[:, column], column]
        found[:, column] |= marked[:, column] & (np.abs(own - np.median(others)) > 2 * np.ptp(others))
    rows, columns = np.nonzero(found)
    order = np.argsort(~marked[rows, columns], kind="stable")
    return list(zip(rows[order].tolist(), columns[order].tolist(), strict=True))


def _note(path: Path, subject: Subject, what: str, column: NDArray[np.floating], row: int) -> str:
    return (
        f"{path}: {subject.id} has {column[row]:g} for {what}, far from the site's median of "
        f"{np.median(column):.4g}. Correct it or, if it means unknown, list it under `missing`."
    )


def _more(count: int) -> Iterator[str]:
    if count > _SHOWN:
        yield f"… and {count - _SHOWN:,} more such values at that site."

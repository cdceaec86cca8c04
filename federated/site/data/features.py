"""Ready-made features, in tables with a row for each subject."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from federated.errors import SubjectError
from federated.settings.data import DataSettings
from federated.site.data.faults import fault, kept_at_site
from federated.site.data.subjects import Subject, id_key
from federated.tables.cells import MISSING_NUMBERS, PLAIN_NUMBERS, code, is_missing, number, numbers
from federated.tables.rows import Row
from federated.tables.table import Table, column_fits, open_table
from federated.text import column_key

_UNREADABLE = "A feature table cannot be read, or has no id column. Run `federated check`."


def ids_in_tables(data: DataSettings) -> list[dict[str, str]]:
    """For each table, where each id stands."""
    with kept_at_site(_UNREADABLE):
        return [
            {key: f"line {row.line} of {table.path}" for key, row in _rows(table, data)}
            for table in _open(data)
        ]


def read_features(
    data: DataSettings, subjects: list[Subject]
) -> tuple[NDArray[np.float32], list[str], list[SubjectError]]:
    """The tables side by side, with NaN for a missing value; their column names; and the faults."""
    with kept_at_site(_UNREADABLE):
        tables = _open(data)
        chosen = [_feature_columns(table, data) for table in tables]
        names = [table.columns[i] for table, columns in zip(tables, chosen, strict=True) for i in columns]
        unmatched = [
            pattern for pattern in data.columns if not any(column_fits(name, pattern) for name in names)
        ]
        if unmatched or not names:
            cause = "The feature tables lack the columns that are asked for. Check `files` and `columns`."
            raise fault(tables[0].path, cause, f"Nothing matches {', '.join(unmatched) or '*'}.")
        values = np.empty((len(subjects), len(names)), dtype=np.float32)
        blocks = np.split(values, np.cumsum([len(columns) for columns in chosen])[:-1], axis=1)
        faults = [
            found
            for table, columns, block in zip(tables, chosen, blocks, strict=True)
            for found in _fill(block, table, columns, subjects, data)
        ]
    return values, names, faults


def missing_numbers(data: DataSettings) -> list[float]:
    """The numbers that stand for an unknown feature."""
    own = (number(code(value)) for value in data.missing)
    return [*MISSING_NUMBERS, *(value for value in own if value is not None)]


def _open(data: DataSettings) -> list[Table]:
    for path in data.files:
        if path.suffix.lower() in (".npy", ".npz", ".mat"):
            cause = "An array has no ids to match its rows to subjects. Save it as CSV with an id column."
            raise fault(path, cause)
    return [open_table(path, data.id) for path in data.files or data.subjects]


def _rows(table: Table, data: DataSettings) -> Iterator[tuple[str, Row]]:
    column = table.find(data.id) or 0
    return ((id_key(row.cells[column]), row) for row in table.rows if not is_missing(row.cells[column]))


def _feature_columns(table: Table, data: DataSettings) -> list[int]:
    """Never the diagnosis or a row number: either would give the answer away."""
    never = {
        column_key(name) for name in (data.id, data.label, data.site, data.group, *data.held_out) if name
    }
    if not data.columns:
        never |= {column_key(name) for name in (*data.keep, *data.drop, *data.require, *data.within_sd)}
        never |= {"index", *map(column_key, data.covariates)}
    return [
        i
        for i, name in enumerate(table.columns)
        if name
        and not name.startswith("Unnamed: ")
        and column_key(name) not in never
        and any(column_fits(name, pattern) for pattern in data.columns or ["*"])
    ]


def _fill(
    block: NDArray[np.float32], table: Table, columns: list[int], subjects: list[Subject], data: DataSettings
) -> Iterator[SubjectError]:
    position = {subject.key: i for i, subject in enumerate(subjects)}
    also_missing = {code(value) for value in data.missing}
    markers = missing_numbers(data)
    seen: set[str] = set()
    block[:] = np.nan
    for key, row in _rows(table, data):
        if key not in position:
            continue
        cells = [row.cells[i] for i in columns]
        if also_missing:
            cells = ["" if code(cell) in also_missing else cell for cell in cells]
        try:
            values = numbers(cells)
        except ValueError as error:
            yield _text_in_feature(table.path, row, table.columns, columns[error.args[0]])
            continue
        values[np.isin(values, markers) | ~(np.abs(values) <= np.finfo(np.float32).max)] = np.nan
        if key in seen and not np.array_equal(
            block[position[key]], values.astype(np.float32), equal_nan=True
        ):
            cause = "A feature table has two different rows for one id. Remove one, or give each visit an id."
            yield fault(f"Line {row.line} of {table.path}", cause)
        seen.add(key)
        block[position[key]] = values


def _text_in_feature(path: Path, row: Row, names: list[str], column: int) -> SubjectError:
    return fault(
        f"Line {row.line} of {path}",
        f"A feature is text or an unclear number. Choose the features with `columns`. {PLAIN_NUMBERS}",
        f"'{names[column]}' is '{row.cells[column][:40]}'.",
    )

"""Tables in the layout of the MLSP 2014 challenge: a row for each subject, joined on `Id`."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from federated.analyses.gp.inference.model import MAX_SUBJECTS, check_subjects
from federated.data.subjects.table import id_key
from federated.data.tables.cells import MISSING_NUMBERS, PLAIN_NUMBERS, code, is_missing, numbers
from federated.data.tables.table import Row, Table, no_such_column, open_table
from federated.errors import InputError
from federated.text import column_key

ID, LABEL = "Id", "Class"
_NOT_FEATURES = {column_key(name) for name in (ID, LABEL, "index", "")}
_BLOCK = 1 << 21  # numbers handed on at a time


class LabelledRows(NamedTuple):
    ids: list[str]
    rows: np.ndarray
    is_case: np.ndarray
    columns: list[str]
    files: list[int]  # each column's, by position


class Joined:
    """The features of several tables side by side. Given `columns`, only those, in that order."""

    def __init__(self, paths: Sequence[Path], columns: Sequence[str] | None = None) -> None:
        self._tables = [open_table(path, ID) for path in paths]
        found: dict[str, tuple[int, int]] = {}
        for file, table in enumerate(self._tables):
            for position, name in enumerate(table.columns):
                if (key := column_key(name)) in found:
                    raise InputError(f"{table.path} repeats the column '{name}'. Give each feature once.")
                if key not in _NOT_FEATURES and not name.startswith("Unnamed: "):
                    found[key] = (file, position)
        if missing := [name for name in columns or () if column_key(name) not in found]:
            raise InputError(
                f"The model needs {len(missing):,} more columns than are in {', '.join(map(str, paths))}, "
                f"such as '{missing[0]}'. Give a file for each that trained it."
            )
        places = [found[column_key(name)] for name in columns] if columns else list(found.values())
        self.columns = [self._tables[file].columns[position] for file, position in places]
        self.files = [file for file, _ in places]
        self._positions = [[i for file, i in places if file == k] for k in range(len(paths))]
        if unused := [path for path, chosen in zip(paths, self._positions, strict=True) if not chosen]:
            raise InputError(f"{unused[0]} has no feature to use. Leave it out; labels go after --labels.")

    def blocks(self) -> Iterator[tuple[list[str], np.ndarray]]:
        """Ids and their rows, in the first table's order. Tables in one order are never held in memory."""
        subjects, order = self._subjects(), np.argsort(np.argsort(self.files, kind="stable"))
        while block := list(islice(subjects, max(_BLOCK // len(order), 1))):
            yield [name for name, _ in block], np.take([values for _, values in block], order, axis=1)

    def _subjects(self) -> Iterator[tuple[str, np.ndarray]]:
        paths = [table.path for table in self._tables]
        first, *others = map(_values, self._tables, self._positions)
        read_ahead: list[dict[str, tuple[str, np.ndarray]]] = [{} for _ in others]
        for key, (name, values) in first:
            parts = [values]
            for path, rows, waiting in zip(paths[1:], others, read_ahead, strict=True):
                while key not in waiting:
                    if (found := next(rows, None)) is None:
                        raise _unmatched(name, paths[0], path)
                    waiting.update([found])
                parts.append(waiting.pop(key)[1])
            yield name, np.concatenate(parts)
        for path, rows, waiting in zip(paths[1:], others, read_ahead, strict=True):
            waiting.update(islice(rows, 1))
            for name, _ in waiting.values():
                raise _unmatched(name, path, paths[0])


def count_subjects(paths: Sequence[Path]) -> int:
    """From the smallest table, which is the quickest to read."""
    return sum(1 for _ in open_table(min(paths, key=lambda path: path.stat().st_size), ID).rows)


def read_training(paths: Sequence[Path], labels: Path) -> LabelledRows:
    joined, known = Joined(paths), _read_labels(labels)
    ids, blocks = [], []
    for names, block in joined.blocks():
        if unlabelled := [name for name in names if id_key(name) not in known]:
            raise _unmatched(unlabelled[0], paths[0], labels)
        ids += names
        blocks.append(block)
    is_case = np.array([known.pop(id_key(name))[1] for name in ids])
    for name, _ in known.values():
        raise _unmatched(name, labels, paths[0])
    return LabelledRows(ids, np.concatenate(blocks), is_case, joined.columns, joined.files)


def _read_labels(path: Path) -> dict[str, tuple[str, bool]]:
    table, known = open_table(path, ID), {}
    if (column := table.find(LABEL)) is None:
        raise no_such_column(LABEL, [path], table.columns)
    for key, name, row in islice(_rows(table), MAX_SUBJECTS["ep"] + 1):
        if (label := code(row.cells[column])) not in ("0", "1"):
            raise InputError(
                f"Line {row.line} of {path} has {LABEL} '{row.cells[column][:40]}'. Write 1 for a case and 0 "
                "for a control."
            )
        known[key] = (name, label == "1")
    check_subjects(len(known), "ep")
    if len({is_case for _, is_case in known.values()}) < 2:
        raise InputError(f"{path} must have both cases ({LABEL} 1) and controls ({LABEL} 0).")
    return known


def _rows(table: Table) -> Iterator[tuple[str, str, Row]]:
    """With each id as it is compared, and as it is written."""
    column, lines = table.find(ID) or 0, dict[str, int]()
    for row in table.rows:
        if is_missing(name := row.cells[column].strip()):
            raise InputError(f"Line {row.line} of {table.path} has no {ID}. Add it, or remove the line.")
        if (earlier := lines.setdefault(key := id_key(name), row.line)) != row.line:
            raise InputError(
                f"Lines {earlier} and {row.line} of {table.path} have the same {ID}. Remove one."
            )
        yield key, name, row
    if not lines:
        raise InputError(f"{table.path} has a header but no subjects. Check that it is the right file.")


def _values(table: Table, positions: list[int]) -> Iterator[tuple[str, tuple[str, np.ndarray]]]:
    for key, name, row in _rows(table):
        try:
            values = numbers([row.cells[i] for i in positions])
        except ValueError as error:
            raise _bad_cell(table, row, positions[error.args[0]], PLAIN_NUMBERS) from None
        if not np.abs(values).max() < abs(MISSING_NUMBERS[0]):  # spares nearly every row the slower check
            for i in np.flatnonzero(~np.isfinite(values) | np.isin(values, MISSING_NUMBERS)):
                raise _bad_cell(table, row, positions[i], "Fill in the missing value, or remove the subject.")
        yield key, (name, values)


def _bad_cell(table: Table, row: Row, position: int, remedy: str) -> InputError:
    cell = row.cells[position][:40]
    return InputError(f"Line {row.line} of {table.path} has '{cell}' for {table.columns[position]}. {remedy}")


def _unmatched(name: str, has: Path, lacks: Path) -> InputError:
    return InputError(f"{ID} {name[:40]} is in {has} but not in {lacks}. Give files of the same subjects.")

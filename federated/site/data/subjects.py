"""The subject table: one or more files joined on the id."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from federated.errors import InputError, SubjectError
from federated.settings.data import DataSettings
from federated.site.data.faults import fault, kept_at_site
from federated.tables.cells import code, is_missing
from federated.tables.table import Table, no_such_column, open_table

_PREFIX = re.compile(r"^sub[-_]")


def id_key(text: str) -> str:
    """`10020`, `0010020` and `sub-0010020` are one subject."""
    return code(_PREFIX.sub("", code(text)))


@dataclass(eq=False)
class Subject:
    """A row of the table, and what became of it."""

    line: int
    id: str
    cells: dict[str, str]  # the columns that the settings name; a missing value is empty
    site: str = ""
    label: int = 0  # +1 case, -1 control
    files: list[Path] = field(default_factory=list)
    reason: str = ""  # why it is left out, in words that are the same for many subjects
    note: str = ""  # the particulars

    @property
    def key(self) -> str:
        return id_key(self.id)

    def leave_out(self, reason: str, note: str = "") -> None:
        """The first reason stands."""
        if not self.reason:
            self.reason, self.note = reason, note


def read_subjects(data: DataSettings, needed: list[str], optional: list[str]) -> list[Subject]:
    """One subject for each row of the first table. The others add columns."""
    cause = (
        "The subject table cannot be read, or lacks a column that the settings name. Run `federated check`."
    )
    with kept_at_site(cause):
        tables = [open_table(path, data.id) for path in data.subjects]
        places = {name: [table.find(name) for table in tables] for name in [data.id, *needed, *optional]}
        absent = [name for name in dict.fromkeys(needed) if all(i is None for i in places[name])]
        if absent:
            columns = [column for table in tables for column in table.columns]
            raise InputError("\n".join(str(no_such_column(n, list(data.subjects), columns)) for n in absent))
        first, *others = (_cells(table, list(places), data) for table in tables)
        subjects = [Subject(line, cells[data.id], cells) for line, cells in first]
        if not subjects:
            raise fault(data.subjects[0], "The subject table has no rows. Add one for each subject.")
        for path, rows in zip(data.subjects[1:], others, strict=True):
            _join(subjects, rows, path, data)
    for subject in subjects:
        subject.cells = {name: subject.cells.get(name, "") for name in places}
    return subjects


def _cells(table: Table, names: list[str], data: DataSettings) -> Iterator[tuple[int, dict[str, str]]]:
    places = {name: i for name in names if (i := table.find(name)) is not None}
    also_missing = {code(value) for value in data.missing}
    stated = {code(value) for value in (*data.case, *data.control)}  # "-" or "NA" may be a real label

    def present(name: str, cell: str) -> bool:
        if name == data.label and code(cell) in stated:
            return True
        return not is_missing(cell) and code(cell) not in also_missing

    for line, cells in table.rows:
        yield line, {name: cells[i].strip() if present(name, cells[i]) else "" for name, i in places.items()}


def _join(
    subjects: list[Subject], rows: Iterator[tuple[int, dict[str, str]]], path: Path, data: DataSettings
) -> None:
    by_key: dict[str, list[Subject]] = {}
    for subject in subjects:
        by_key.setdefault(subject.key, []).append(subject)
    for line, cells in rows:
        key = id_key(cells.pop(data.id))
        for subject in by_key.get(key, []) if key else []:
            for name, value in cells.items():
                known = subject.cells.get(name)
                if known and value and code(known) != code(value):
                    raise _disagreement(f"Line {line} of {path}", subject, name, known, value)
                subject.cells[name] = known or value


def _disagreement(where: str, subject: Subject, column: str, known: str, value: str) -> SubjectError:
    return fault(
        where,
        "The subject tables give a subject two values for one column. Correct one of them.",
        f"'{column}' of {subject.id} is '{value}' here but '{known}' before.",
    )

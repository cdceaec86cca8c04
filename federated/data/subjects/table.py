"""The subject table: one or more files joined on the id."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from federated.data.tables.cells import UNCOMPUTED, code, is_missing
from federated.data.tables.table import Table, no_such_column, open_table
from federated.errors import InputError, SubjectError, fault, kept_at_site
from federated.mappings import collect
from federated.settings.data import DataSettings
from federated.text import column_key

# Columns that are read whether or not the settings name them, as `column_key` spells them.
PERSON = re.compile(
    r"(participant|subject|subj|sub|person|individual)(id|code|number|no|key|label)?"
    r"|(patient|srcsubject|record)(id|code|number|no)|(child|volunteer)id|pid|mrn|rid|ptid|guid|eid"
)
VISIT = re.compile(
    r"(session|ses|visit|wave|timepoint|(redcap)?event)(id|name|code|label|number|no)?|viscode2?"
)
RUN = re.compile(r"run(id|number|no)?")
TOKEN = re.compile(r"\d+|[^\W\d_]+|[^/]")
_PREFIX = re.compile(r"^sub[-_]")
_NOT_IN_BIDS = re.compile(r"(?<=[^\W_])[\W_]+(?=[^\W_])")
_LAST_NUMBER = re.compile(r"(.*\d)[\W_]+(\d+)")
_MOST_ROWS_OF_ONE_ID = 1000


@lru_cache(maxsize=1 << 14)
def id_key(text: str) -> str:
    """`10020`, `0010020` and `sub-0010020` are one subject."""
    return code(_PREFIX.sub("", code(text)))


def spans(name: str, longest: int) -> Iterator[tuple[int, str]]:
    """Every run of up to `longest` tokens within one folder's or file's name, and where it starts.

    None starts or ends with a separator.
    """
    tokens = list(TOKEN.finditer(name))
    for i, first in enumerate(tokens):
        for last in tokens[i : i + longest]:
            text = name[first.start() : last.end()]
            if "/" in text:
                break
            if text[0].isalnum() and text[-1].isalnum():
                yield first.start(), text


def bids_label(text: str) -> str:
    """BIDS allows only letters and digits in a label, so `NDAR_INV1` is written `NDARINV1`."""
    return code(_NOT_IN_BIDS.sub("", text))


class Ids:
    """The keys of a table's ids, for finding them in file names and in other tables."""

    def __init__(self, keys: Iterable[str]) -> None:
        self._keys = set(keys)
        # The most tokens that one may have in a name, with "sub-" and with separators that it lacks here.
        self.longest = 4 + max((len(TOKEN.findall(key)) for key in self._keys), default=0)
        self._by_label: dict[str, str | None] = {}  # None where two ids would share a label
        for key in self._keys:
            label = bids_label(key)
            self._by_label[label] = None if label in self._by_label else key

    def find(self, text: str) -> str | None:
        """The id that `text` is, or else the only one that differs from it just by what BIDS forbids."""
        key = id_key(text)
        if key in self._keys:
            return key
        # In a name, 701_1 is more likely a run of 701 than subject 7011.
        if (parts := _LAST_NUMBER.fullmatch(key)) and (len(parts[2]) < 3 or id_key(parts[1]) in self._keys):
            return None
        return self._by_label.get(bids_label(key))


@dataclass(eq=False)
class Subject:
    """A row of the table, and what became of it."""

    line: int
    id: str
    cells: dict[str, str]  # the columns that the settings name; a missing value is empty
    told: dict[str, str] = field(default_factory=dict)  # the columns that name a person, a visit or a run
    site: str = ""
    label: float = 0  # the target, such as +1 for a case and -1 for a control
    called: str | float = ""  # what that stands for; empty if it is not known
    visit: str = ""  # if the files are told apart by it
    group: int | None = None  # the same for subjects who must stay in one fold
    files: list[Path] = field(default_factory=list)
    block_files: dict[str, list[Path]] = field(default_factory=dict)  # those of each block of features
    reason: str = ""  # why it is left out, in words that are the same for many subjects
    note: str = ""  # the particulars

    @property
    def key(self) -> str:
        return id_key(self.id)

    @property
    def run(self) -> str:
        """Its number, where the table has a row for each."""
        told = next((value for name, value in self.told.items() if RUN.fullmatch(name)), "")
        return code(re.sub(r"(?i)^run[-_ ]?", "", told))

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
        first, *others = (_rows(table, list(places), data) for table in tables)
        subjects = list(first)
        if not subjects:
            raise fault(data.subjects[0], "The subject table has no rows. Add one for each subject.")
        for path, rows in zip(data.subjects[1:], others, strict=True):
            _join(subjects, rows, path, data)
    for subject in subjects:
        subject.cells = {name: subject.cells.get(name, "") for name in places}
    return subjects


def _rows(table: Table, names: list[str], data: DataSettings) -> Iterator[Subject]:
    places = {name: i for name in names if (i := table.find(name)) is not None}
    own = {places.get(name or "") for name in (data.id, data.label, data.site)}
    telling = {
        key: i
        for i, key in enumerate(map(column_key, table.columns))
        if i not in own and (PERSON.fullmatch(key) or VISIT.fullmatch(key) or RUN.fullmatch(key))
    }
    also_missing = {code(value) for value in data.missing}
    stated = set(map(code, data.outcome.stated))  # "-" or "NA" may be a real label

    def value(name: str, cell: str, line: int) -> str:
        if cell == UNCOMPUTED:
            raise no_stored_value(f"Line {line} of {table.path}", name)
        is_label = name == data.label and code(cell) in stated
        return cell.strip() if is_label or not (is_missing(cell) or code(cell) in also_missing) else ""

    for line, row in table.rows:
        cells, told = (
            {name: value(name, row[i], line) for name, i in at.items()} for at in (places, telling)
        )
        yield Subject(line, cells[data.id], cells, told)


def no_stored_value(where: object, column: str) -> SubjectError:
    cause = (
        "A cell of the subject table is a formula with no stored value. Open the workbook in a spreadsheet, "
        "have it recalculated and save it, or write the values themselves."
    )
    return fault(where, cause, f"It is under '{column}'.")


def _join(subjects: list[Subject], rows: Iterator[Subject], path: Path, data: DataSettings) -> None:
    by_key = _by_key(subjects)
    ids = Ids(by_key)
    for row in rows:
        del row.cells[data.id]
        for subject in by_key.get(ids.find(row.id) or "", []):
            if _at_other_visits(subject, row):
                continue
            for name, value in row.cells.items():
                known = subject.cells.get(name)
                if known and value and code(known) != code(value):
                    cause = "The subject tables give a subject two values for one column. Correct one."
                    facts = f"'{name}' of {subject.id} is '{value}' here but '{known}' before."
                    raise fault(f"Line {row.line} of {path}", cause, facts)
                subject.cells[name] = known or value
            _fill(subject.told, row.told)


def _by_key(subjects: list[Subject]) -> dict[str, list[Subject]]:
    return collect((subject.key, subject) for subject in subjects if subject.id)


def _at_other_visits(one: Subject, other: Subject) -> bool:
    both = [name for name, value in one.told.items() if value and other.told.get(name)]
    return any(VISIT.fullmatch(name) and id_key(one.told[name]) != id_key(other.told[name]) for name in both)


def _fill(cells: dict[str, str], others: dict[str, str]) -> None:
    for name, value in others.items():
        cells[name] = cells.get(name) or value


def merge_rows(subjects: list[Subject], data: DataSettings) -> None:
    """Rows of one id fill each other's empty cells, as REDCap's row for each form needs.

    Where rows disagree, as two visits do, a row takes only from those that are on its side of every
    disagreement or silent on it. A row that is then only a part of another is left out.
    """
    for rows in _by_key(subjects).values():
        if len(rows) > _MOST_ROWS_OF_ONE_ID:
            cause = (
                f"One id has more than {_MOST_ROWS_OF_ONE_ID:,} rows. Check that `id` is the right column."
            )
            raise fault(data.subjects[0], cause, f"It is '{rows[0].id}'.")
        if len(rows) > 1:
            _merge(rows, data.id)


def _merge(rows: list[Subject], id_column: str) -> None:
    cells = ({**row.cells, id_column: "", "": row.visit, " ": row.run} for row in rows)
    values = [{name: code(cell) for name, cell in own.items() if cell} for own in cells]
    said = collect(item for own in values for item in own.items())
    disputed = {name for name, all_said in said.items() if len(set(all_said)) > 1}
    stances = (frozenset(item for item in own.items() if item[0] in disputed) for own in values)
    sides = collect(zip(stances, rows, strict=True))
    for side, members in sides.items():
        whole = Subject(0, "", {})
        for donor in (donor for other, donors in sides.items() if other <= side for donor in donors):
            _fill(whole.cells, donor.cells)
            _fill(whole.told, donor.told)
            whole.visit = whole.visit or donor.visit
        larger = next((sides[other][0] for other in sides if side < other), None)
        for row in members:
            _fill(row.cells, whole.cells)
            _fill(row.told, whole.told)
            row.visit = row.visit or whole.visit
            if larger:
                row.leave_out("repeats another row", f"line {larger.line}")

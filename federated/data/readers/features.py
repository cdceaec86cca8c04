"""Ready-made features, in tables with a row for each subject. FreeSurfer's have an id column of their own."""

import glob
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from federated.data.names import places, qualified
from federated.data.readers import ending, reader_for
from federated.data.subjects.table import PERSON, VISIT, Ids, Subject, id_key
from federated.data.subjects.visits import visit_key
from federated.data.tables.cells import MISSING_NUMBERS, PLAIN_NUMBERS, code, is_missing, number, numbers
from federated.data.tables.table import Row, Table, column_fits, open_table, read_rows
from federated.errors import InputError, SubjectError, fault, kept_at_site
from federated.settings.data import DataSettings
from federated.text import column_key

_UNREADABLE = "A feature table cannot be read, or has no id column. Run `federated check`."
_SAME = 1e-5  # FreeSurfer prints one measure to different numbers of digits
# Such as lh.aparc.a2009s.thickness or Measure:volume, which R saves as Measure.volume.
_CORNER = re.compile(
    r"(?i)[lr]h\.[\w.-]+\.(area|volume|thickness(std|\.T1)?|(mean|gaus)curv|(fold|curv)ind)|measure[:.](volume|area(_mm2)?|mean|std|max|snr|nv[a-z]+)"
)
_MEASURE = re.compile(r"(?i)[lr]h_.+_[a-z]+|(left|right|wm[-.][lr]h|ctx[-.][lr]h)[-.]\D+")
_TITLE_ROWS = 30


class _Source(NamedTuple):
    table: Table
    id: int  # the column
    is_freesurfers: bool

    def rows(self) -> Iterator[tuple[str, Row]]:
        return ((row.cells[self.id], row) for row in self.table.rows if not is_missing(row.cells[self.id]))


class _FeatureColumn(NamedTuple):
    source: _Source
    position: int
    name: str
    own_name: str  # which no other column has


def ids_in_tables(data: DataSettings) -> list[dict[str, str]]:
    """For each table, its ids as it writes them, by their keys."""
    with kept_at_site(_UNREADABLE):
        return [{id_key(name): name for name, _ in source.rows()} for source in _open(data)]


def read_features(
    data: DataSettings, subjects: list[Subject]
) -> tuple[NDArray[np.float32], list[str], list[SubjectError]]:
    """The tables side by side, with NaN for a missing value; their column names; and the faults.

    A column that only repeats another is left out.
    """
    with kept_at_site(_UNREADABLE):
        sources = _open(data)
        keys = (column_key(name) for source in sources for name in source.table.columns)
        columns = _chosen(
            sources, data, {key for key in keys if PERSON.fullmatch(key) or VISIT.fullmatch(key)}
        )
        values, start = np.empty((len(subjects), len(columns)), dtype=np.float32), 0
        faults: list[SubjectError] = []
        for source in sources:
            own = [column.position for column in columns if column.source is source]
            faults += _fill(values[:, start : start + len(own)], source, own, subjects, data)
            start += len(own)
    named = {name.casefold() for name in data.columns}
    kept = _distinct(columns, values, named, subjects, faults)
    counts = Counter(columns[i].name.casefold() for i in kept)
    names = [
        column.own_name
        if counts[column.name.casefold()] > 1 or column.own_name.casefold() in named
        else column.name
        for column in (columns[i] for i in kept)
    ]
    return values if len(kept) == len(columns) else values[:, kept], names, faults


def table_with(data: DataSettings, name: str) -> Path:
    """The table that the feature of this name is read from."""
    return next(c.source.table.path for c in _columns(_open(data), set()) if name in (c.name, c.own_name))


def with_columns(data: DataSettings, names: Sequence[str]) -> DataSettings:
    """The settings that read just these columns or, given none, all that a model of format 2 took."""
    if names:
        every = _columns(_open(data), set())
        known = list(dict.fromkeys(name for column in every for name in (column.name, column.own_name)))
        columns = [known[place] for place in places(names, known)]
    else:
        columns = [column.own_name for column in _chosen(_open(data), data, spared=set())]
    return data.model_copy(update={"columns": tuple(columns)})


def missing_numbers(data: DataSettings) -> list[float]:
    """The numbers that stand for an unknown feature."""
    own = (number(code(value)) for value in data.missing)
    return [*MISSING_NUMBERS, *(value for value in own if value is not None)]


def _open(data: DataSettings) -> list[_Source]:
    return [_source(path, data.id) for pattern in data.files or data.subjects for path in _matching(pattern)]


def _matching(pattern: Path) -> list[Path]:
    if pattern.exists() or "*" not in str(pattern):
        return [pattern]
    inside = "*".join(map(glob.escape, str(pattern.relative_to(pattern.anchor)).split("*")))
    if found := sorted(path for path in Path(pattern.anchor).glob(inside) if not path.name.startswith(".")):
        return found
    raise InputError(f"No file matches {pattern}. Check `files`.")


def _source(path: Path, id_name: str) -> _Source:
    if not reader_for(path).has_ids or ending(path) == ".npz":
        cause = "An array has no ids to match its rows to subjects. Save it as CSV with an id column."
        raise fault(path, cause)
    try:
        table = open_table(path, id_name)
    except InputError:
        if (freesurfers := open_freesurfer(path)) is None:
            raise
        return _Source(freesurfers, 0, is_freesurfers=True)
    return _Source(table, table.find(id_name) or 0, is_freesurfers=False)


def _columns(sources: list[_Source], never: set[str]) -> list[_FeatureColumn]:
    found = [
        (source, position, name)
        for source in sources
        for position, name in enumerate(source.table.columns)
        if name and position != source.id and not name.startswith("Unnamed: ")
    ]
    counts, seen, columns = Counter(name.casefold() for _, _, name in found), Counter[str](), []
    for source, position, name in found:
        own_name = name
        if counts[name.casefold()] > 1:
            stem = source.table.path.stem
            seen[key := qualified(name, stem).casefold()] += 1
            own_name = qualified(name, stem if seen[key] == 1 else f"{stem}, {seen[key]}")
        if column_key(name) not in never and not is_freesurfers_id(name):
            columns.append(_FeatureColumn(source, position, name, own_name))
    return columns


def _chosen(sources: list[_Source], data: DataSettings, spared: set[str]) -> list[_FeatureColumn]:
    """Never the diagnosis or a row number, which give the answer away, and `spared` only if asked for."""
    never = {
        column_key(name) for name in (data.id, data.label, data.site, data.group, *data.held_out) if name
    }
    if not data.columns:
        never |= {column_key(name) for name in (*data.keep, *data.drop, *data.require, *data.within_sd)}
        never |= {"index", *spared, *map(column_key, data.covariates)}
    columns = _columns(sources, never)
    by_name = defaultdict(set)
    for i, column in enumerate(columns):
        by_name[column.name.casefold()].add(i)
        by_name[column.own_name.casefold()].add(i)
    matches = {
        pattern: by_name.get(pattern.casefold())
        or {i for i, column in enumerate(columns) if column_fits(column.name, pattern)}
        for pattern in data.columns or ["*"]
    }
    if unmatched := [pattern for pattern, found in matches.items() if not found]:
        cause = "The feature tables lack the columns that are asked for. Check `files` and `columns`."
        raise fault(sources[0].table.path, cause, f"Nothing matches {', '.join(unmatched[:20])}.")
    return [columns[i] for i in sorted(set().union(*matches.values()))]


def _fill(
    block: NDArray[np.float32],
    source: _Source,
    columns: list[int],
    subjects: list[Subject],
    data: DataSettings,
) -> Iterator[SubjectError]:
    position = {subject.key: i for i, subject in enumerate(subjects)}
    also_missing = {code(value) for value in data.missing}
    table, ids, markers = source.table, Ids(position), missing_numbers(data)
    visits = {key: i for i, key in enumerate(map(column_key, table.columns)) if VISIT.fullmatch(key)}
    seen: set[str] = set()
    block[:] = np.nan
    for name, row in source.rows():
        if (key := ids.find(name)) is None:
            continue
        told = subjects[position[key]].told
        both = [(told[visit], row.cells[i]) for visit, i in visits.items() if told.get(visit)]
        if any(not is_missing(cell) and visit_key(own) != visit_key(cell) for own, cell in both):
            continue
        cells = [row.cells[i] for i in columns]
        if also_missing:
            cells = ["" if code(cell) in also_missing else cell for cell in cells]
        try:
            values = numbers(cells)
        except ValueError as error:
            cause = "A feature is text or an unclear number. Choose the features with `columns`."
            at = columns[error.args[0]]
            facts = f"'{table.columns[at]}' is '{row.cells[at][:40]}'."
            yield fault(f"Line {row.line} of {table.path}", f"{cause} {PLAIN_NUMBERS}", facts)
            continue
        values[np.isin(values, markers) | ~(np.abs(values) <= np.finfo(np.float32).max)] = np.nan
        target = block[position[key]]
        if key in seen and not np.array_equal(target, values.astype(np.float32), equal_nan=True):
            cause = "A feature table has two different rows for one id. Remove one, or give each visit an id."
            yield fault(f"Line {row.line} of {table.path}", cause)
        seen.add(key)
        target[:] = values


def _distinct(
    columns: list[_FeatureColumn],
    values: NDArray[np.float32],
    named: set[str],
    subjects: list[Subject],
    faults: list[SubjectError],
) -> list[int]:
    """The columns that do not repeat an earlier one of their name. One that is `named` by its table stays."""
    earlier, kept = defaultdict[str, list[int]](list), []
    for i, column in enumerate(columns):
        others = earlier[column.name.casefold()]
        for other in () if column.own_name.casefold() in named else others:
            pair = values[:, [other, i]]
            telling = np.isfinite(pair).all(axis=1) & pair.any(axis=1)  # unlike measures share their zeros
            differ = telling & ~np.isclose(pair[:, 0], pair[:, 1], rtol=_SAME, atol=0)
            is_freesurfers = column.source.is_freesurfers and columns[other].source.is_freesurfers
            if 2 * differ.sum() < telling.sum() and (is_freesurfers or not differ.any()):
                faults += [_disagreement(columns[other], column, subjects[j]) for j in np.flatnonzero(differ)]
                break
        else:
            others.append(i)
            kept.append(i)
    return kept


def _disagreement(first: _FeatureColumn, second: _FeatureColumn, subject: Subject) -> SubjectError:
    return fault(
        f"{first.source.table.path} and {second.source.table.path}",
        "Two tables give a subject different values of one measure. Write them again from the same runs.",
        f"They differ in '{first.name}' of {subject.id}.",
    )


def is_freesurfers_id(column: str) -> bool:
    return bool(_CORNER.fullmatch(column))


def open_freesurfer(path: Path) -> Table | None:
    """What aparcstats2table or asegstats2table wrote, with the bare id first; or None for any other file."""
    cells = (cell.strip() for row in islice(read_rows(path), _TITLE_ROWS) for cell in row.cells)
    if (corner := next(filter(is_freesurfers_id, cells), None)) is None:
        return None
    table = open_table(path, corner)
    first = table.columns.index(corner) if corner in table.columns else 0
    order = [first, *range(first), *range(first + 1, len(table.columns))]
    columns = [table.columns[i] for i in order]
    rows = (Row(line, [cells[i] for i in order]) for line, cells in table.rows)
    head = list(islice(rows, _TITLE_ROWS))
    body = chain(head, rows)
    if _has_measures([row.cells[0] for row in head]) and not _has_measures(columns):  # --transpose
        header, *subjects = map(list, zip(columns, *(row.cells for row in body), strict=True))
        columns, body = [name.strip() for name in header], chain(Row(1, cells) for cells in subjects)
    return Table(path, columns, (Row(line, [_bare(cells[0]), *cells[1:]]) for line, cells in body))


def _has_measures(names: list[str]) -> bool:
    return any(_MEASURE.fullmatch(name.strip()) for name in names)


def _bare(subject: str) -> str:
    """The tables repeat a subject's folder as it was typed, such as /data/sub-01/."""
    folder = subject.strip().rstrip("/")
    return folder if folder.casefold() in ("n/a", "#n/a") else folder.rpartition("/")[2]

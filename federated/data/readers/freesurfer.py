"""The tables of FreeSurfer's aparcstats2table and asegstats2table, each with its own id column."""

import re
from itertools import chain, islice
from pathlib import Path

from federated.data.tables.table import Row, Table, open_table, read_rows

# Such as lh.aparc.a2009s.thickness or Measure:volume, which R saves as Measure.volume.
_CORNER = re.compile(
    r"(?i)[lr]h\.[\w.-]+\.(area|volume|thickness(std|\.T1)?|(mean|gaus)curv|(fold|curv)ind)|measure[:.](volume|area(_mm2)?|mean|std|max|snr|nv[a-z]+)"
)
_MEASURE = re.compile(r"(?i)[lr]h_.+_[a-z]+|(left|right|wm[-.][lr]h|ctx[-.][lr]h)[-.]\D+")
_TITLE_ROWS = 30


def is_freesurfers_id(column: str) -> bool:
    return bool(_CORNER.fullmatch(column))


def open_freesurfer(path: Path) -> Table | None:
    """With a row for each subject, and the bare id first. None if the file is no such table."""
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

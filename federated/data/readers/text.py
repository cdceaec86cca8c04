"""Delimited text: which cells are numbers, and which only name or count the rows and columns."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from federated.data.readers.arrays import Array, Names, check_size
from federated.data.readers.plain_text import PlainText
from federated.data.tables.cells import PLAIN_NUMBERS, ambiguous, is_comment, number, numbers, unmerged
from federated.data.tables.table import Row, read_rows
from federated.errors import SubjectError, fault, kept_at_site

MAX_BYTES = 256 << 20
_TITLE_ROWS = 200  # AFNI writes a long preamble
_NAMINGS = 3  # the most header rows, and the most index columns
_FEW = 7  # so many numbers can be whole, or in order, by chance
_WHOLE = re.compile(r"\s*\d+\s*")
_THOUSANDS = re.compile(r"\s*(0|[1-9]\d{0,2}(\.\d{3})?)?\s*")
_AFNI_MATRICES = re.compile(r"\W*(\d+)\W+Number\W+of\W+network\W+ROIs\W*", re.IGNORECASE)


def read(path: Path, variable: str | None) -> Array:
    return _read_plain(path) or _read_any(path, variable)


def _read_plain(path: Path) -> Array | None:
    """What `_read_any` would give, several times sooner; or None if the file is not as pipelines write."""
    text = PlainText.open(path, MAX_BYTES)
    if text is None or not (head := text.head(_is_data)):
        return None
    start, names = _first_data_row(path, head), _text_columns(head[-1:])
    if all(_THOUSANDS.fullmatch(cell) for row in head[-2:] for cell in row.cells[names:]):
        return None
    found = text.columns(start, names)
    if found is None or min(found[1].shape) <= _FEW + _NAMINGS:
        return None
    indexes, values = found
    check_size(path, values.size)
    above = [_header(row.cells) for row in head[:start]]
    if above and len(above[-1]) - names > values.shape[1]:
        return None
    if names and _text_columns([Row(0, [*cells, ""]) for cells in zip(*indexes, strict=True)]) != names:
        return None
    return _parted(values, above, indexes, [])[0]


def _read_any(path: Path, variable: str | None) -> Array:
    rows: list[Row] = []
    blank: dict[int, bool] = {}  # whether each line without a value has separators
    size = 0
    with kept_at_site("A subject's file cannot be read as text. Check `files` and `kind`."):
        for row in read_rows(path, max_bytes=MAX_BYTES, keep_empty=True):
            check_size(path, size := size + max(1, len(row.cells)))
            if _filled(row.cells):
                rows.append(row)
            else:
                blank[row.line] = len(row.cells) > 1
    rows, margin = _without_margin(rows)
    for i, row in enumerate(rows[:_TITLE_ROWS]):
        if len(row.cells[0]) < 200 and (size_line := _AFNI_MATRICES.fullmatch(" ".join(row.cells[:9]))):
            return _afni_matrix(path, rows[i:], int(size_line[1]), variable)
    start = _first_data_row(path, rows)
    body = [row for row in rows[start:] if not is_comment(row.cells[0])]
    names = _text_columns(body)
    above = [_header(row.cells) for row in rows[:start]]
    values = _numbers(path, body, names, least=len(above[-1]) - names if above else 0)
    indexes = [tuple(row.cells[i].strip() for row in body) for i in range(names)]
    array, counted = _parted(values, above, indexes, [row.cells[names:] for row in body])
    if margin and not array.headers and not array.indexes:
        padded = np.pad(array.values, ((0, 0), (margin, 0)), constant_values=np.nan)
        array = Array(padded, margin=margin)
    top = max((row.line for row in [*rows[:start], *body[:counted]]), default=0)
    return _with_gaps(array, [row.line for row in body[counted:]], {n: blank[n] for n in blank if n > top})


def _without_margin(rows: list[Row]) -> tuple[list[Row], int]:
    """Less the cells that are empty at the start of every line, and how many those are."""
    empty = [next(i for i, cell in enumerate(row.cells) if cell.strip()) for row in rows]
    margin = min(
        (
            count
            for row, count in zip(rows, empty, strict=True)
            if _filled(row.cells) > count + 1 and not is_comment(row.cells[0])
        ),
        default=0,
    )
    return [Row(row.line, row.cells[min(margin, n) :]) for row, n in zip(rows, empty, strict=True)], margin


def _with_gaps(array: Array, lines: list[int], blank: dict[int, bool]) -> Array:
    before, has_cells = np.searchsorted(lines, list(blank)), np.array(list(blank.values()), dtype=bool)
    rows, empty = (tuple(before[which].tolist()) for which in (has_cells, ~has_cells & (before < len(lines))))
    double_spaced = set(empty) >= set(range(1, len(lines)))
    return replace(array, blank_rows=rows, empty_lines=() if double_spaced else empty)


def _afni_matrix(path: Path, rows: list[Row], size: int, variable: str | None) -> Array:
    """A .netcc or .grid file has the regions' names and labels, and then matrices, each under its name."""
    parts = [list(part) for _, part in groupby(rows, lambda row: is_comment(row.cells[0]))]
    blocks = {
        " ".join(title[-1].cells).strip("# "): block
        for title, block in zip(parts[2::2], parts[3::2], strict=False)
    }
    name = variable or (next(iter(blocks)) if len(blocks) == 1 else "CC")
    if name not in blocks:
        cause = "It is not clear which matrix of an AFNI file to read. Name it with `variable`."
        raise fault(path, cause, f"Its matrices are: {', '.join(blocks) or 'none'}.")
    values = _numbers(path, blocks[name], 0, least=0)
    headers = tuple(tuple(_header(row.cells)) for row in parts[1] if _filled(row.cells) > 1)
    if {*values.shape, *map(len, headers)} != {size}:
        cause = "An AFNI file's header and matrix differ in size. Check that it was copied in full."
        raise fault(path, cause, f"It should have {size} regions.")
    return Array(values, headers)


def _first_data_row(path: Path, rows: list[Row]) -> int:
    start = next((i for i, row in enumerate(rows[:_TITLE_ROWS]) if _is_data(row, rows[-1])), None)
    if start is None:
        raise fault(path, "A file holds no table of numbers. Check `files` and `kind`.")
    below = rows[start + 1 : start + 2]
    if below and _is_header(below[0], rows[-1]) and all(map(_is_label, rows[start].cells)):
        return start + 2  # label numbers above the names
    first, width = rows[start].cells, len(rows[-1].cells)
    if 1 < len(first) == width - 1 and len(set(first)) == len(first) and all(map(_WHOLE.fullmatch, first)):
        return start + 1  # numbered columns, with no cell above the index
    above = start
    while above and len(rows[above - 1].cells) == width and _filled(rows[above - 1].cells) == 1:
        above -= 1  # under a header, a name alone is a row whose values are all missing
    has_header = above and _filled(rows[above - 1].cells) == width
    return above if has_header and _text_columns(rows[-1:]) == 1 else start


def _is_label(cell: str) -> bool:
    return not cell.strip() or bool(_WHOLE.fullmatch(cell))


def _is_header(row: Row, last: Row) -> bool:
    is_wide = _filled(row.cells) >= _filled(last.cells) > 2
    return is_wide and not is_comment(row.cells[0]) and all(number(cell) is None for cell in row.cells[1:12])


def _filled(cells: Sequence[str]) -> int:
    """The number of cells, less the empty ones at the end."""
    count = len(cells)
    while count and not cells[count - 1].strip():
        count -= 1
    return count


def _is_data(row: Row, last: Row) -> bool:
    """A header or title is mostly text. A row of data has text only in the cells that name it."""
    if not row.cells or is_comment(row.cells[0]):
        return False
    cells = row.cells[: _filled(row.cells)]
    values = [number(cell) for cell in cells[:12]]
    text = [i for i, value in enumerate(values) if value is None]
    if text and not any(cell.strip() for cell in cells[:12] if number(cell) is not None):
        return False
    if not text or text[-1] < _text_columns([last]) < len(cells):
        return True
    # "node/volume,0,1,2" is a header, and so is a title that ends in a year.
    wide_enough = 2 * len(cells) > _filled(last.cells)
    decimals = sum(value is not None and not value.is_integer() and value == value for value in values)
    return wide_enough and decimals > len(text)


def _text_columns(rows: Sequence[Row]) -> int:
    """How many columns at the left hold names: one for an index, two in Athena's files or with labels."""
    count = 0
    for column in range(min(len(row.cells) for row in rows) - 1):
        cells = [row.cells[column] for row in rows]
        if 2 * sum(number(cell) is None for cell in cells) > len(rows):
            count = column + 1
        elif column > count or not all(map(_WHOLE.fullmatch, cells)):
            break
    return count


def _header(cells: Sequence[str]) -> list[str]:
    names = list(map(str.strip, cells[: _filled(cells)]))
    return names[1:] if names[:1] == ["#"] else names


def _numbers(path: Path, rows: list[Row], skip: int, *, least: int) -> NDArray[np.float64]:
    """Empty cells at the right are missing values under a header, and otherwise not a column."""
    lengths = [len(row.cells) - skip for row in rows]
    width = max(max(_filled(row.cells) for row in rows) - skip, least if least <= min(lengths) else 0)
    check_size(path, len(rows) * width)
    triangle = len(rows) > 2 and lengths == list(range(1, len(rows) + 1))
    values = np.full((len(rows), width), np.nan)
    commas_are_decimal = cache(lambda: ambiguous([cell for row in rows for cell in row.cells[skip:]]) is None)
    for target, (line, cells), length in zip(values, rows, lengths, strict=True):
        if length < width and not triangle:
            cause = "The rows of a file differ in length. Check that it was written and copied in full."
            raise fault(f"Line {line} of {path}", cause, f"It has {length} values and others have {width}.")
        try:
            target[:length] = numbers(cells[skip : skip + width])
        except ValueError as error:
            read = [number(cell) for cell in cells[skip : skip + width]]
            if None in read or not commas_are_decimal():
                raise _unclear(path, line, cells[skip + error.args[0]]) from None
            target[:length] = read
    # Whole numbers beside ones like 1.714, and nothing else, are how some countries write counts.
    if all(_THOUSANDS.fullmatch(cell) for row in rows for cell in row.cells[skip:]):
        grouped = [(line, cell) for line, cells in rows for cell in cells[skip:] if "." in cell]
        if grouped and any(_WHOLE.fullmatch(cell) for row in rows[1:] for cell in row.cells[skip + 1 :]):
            raise _unclear(path, *grouped[0])
    return values


def _unclear(path: Path, line: int, cell: str) -> SubjectError:
    cause = f"A file has text, or an unclear number, among its values. {PLAIN_NUMBERS}"
    return fault(f"Line {line} of {path}", cause, f"It has '{cell[:40]}'.")


def _parted(
    values: NDArray[np.float64], above: list[list[str]], indexes: list[Names], cells: list[list[str]]
) -> tuple[Array, int]:
    """Takes the rows and columns that only count off `values`, and says how many such rows there were.

    `above` are the rows over them. `cells` is their text, which matters only if they are few.
    """
    top, left, names = 0, 0, len(indexes)
    above = _unmerged(above[-_NAMINGS:])
    while top < _NAMINGS and (
        _is_numbering(values[top:], cells[top] if top < len(cells) else ())
        or (not top and _tells_apart(values, above))
    ):
        top += 1
    above += [_as_names(row) for row in values[:top]]
    values, cells, indexes = values[top:], cells[top:], [index[top:] for index in indexes]
    width = values.shape[1]
    while left < min(_NAMINGS, width - 1) and (
        any(len(row) in (width, width + names) and not row[left - width] for row in above[-1:])
        or (any(len(row) == width - left - 1 for row in above) and np.isnan(values[:, left]).all())
        or (len(values) > 2 and _is_numbering(values[:, left:].T, [row[left] for row in cells if row[left:]]))
    ):
        indexes.append(tuple(_as_names(values[:, left])))
        left += 1
    width -= left
    headers = [
        tuple(row[-width:]) for row in above if 0 <= len(row) - width <= len(indexes) + (row[:1] == [""])
    ]
    if width > 2 and len(values) > 3 * _FEW and _is_numbering(values[:, ::-1].T, ()):
        indexes.append(tuple(_as_names(values[:, -1])))  # such as the time, added as a last column
        values, headers = values[:, :-1], [header[:-1] for header in headers]
    return Array(values[:, left:], _telling(headers), _telling(indexes)), top


def _unmerged(above: list[list[str]]) -> list[list[str]]:
    """Only above repeated names is a row with gaps taken for headings, and not for a title."""
    last = max(reversed(above), key=len, default=[])
    if len(set(last)) == len(last):
        return above
    return [unmerged(row, len(last)) if len(list(groupby(row, bool))) > 2 else row for row in above]


def _tells_apart(values: NDArray[np.float64], above: list[list[str]]) -> bool:
    """Whether the first row numbers the regions within each heading, as 1, 2, 1, 2 under LH, LH, RH, RH."""
    first = values[0]
    rows = [row[-len(first) :] for row in above if len(row) >= len(first)]
    if not rows or (first % 1 > 0).any() or not (values[1:] % 1 > 0).sum() > values.size / 4:
        return False
    return len(set(zip(*rows, strict=True))) < len(first) == len(set(zip(first, *rows, strict=True)))


def _telling(namings: list[Names]) -> tuple[Names, ...]:
    return tuple(names for names in namings if any(names))


def _as_names(values: NDArray[np.float64]) -> list[str]:
    return [f"{value:.15g}" if value == value else "" for value in values.tolist()]


def _is_numbering(values: NDArray[np.float64], cells: Sequence[str]) -> bool:
    """Whether the first row of `values`, whose text is `cells`, numbers the columns instead of being data."""
    if min(values.shape) < 2 or values[0, -1] < 0:
        return False
    corner = int(np.isfinite(values[0, :_NAMINGS]).argmax())  # the empty cells above an index
    first, rest = values[0, corner:], values[1:, corner:]
    if len(first) < 2 or not 0 <= first.min() <= first.max() < np.inf:
        return False
    steps = np.diff(first)
    rising, whole = bool((steps > 0).all()), bool((first == np.rint(first)).all())
    if rising and len(first) > (2 if steps[0] == 1 else _FEW) and np.allclose(steps, steps[0], rtol=1e-4):
        return True  # a count, or the time in seconds
    if rising and len(first) > (_FEW if whole else 3 * _FEW) and not (np.diff(rest[-1]) > 0).all():
        return True  # labels, or times with gaps
    if not whole or len(set(first.tolist())) < len(first):
        return False
    if corner and np.isfinite(values[1]).all() and len(np.unique(values[1:, 0])) == len(rest):
        return True
    if len(first) > _FEW and first.max() <= len(first) < rest[-1].max():
        return True  # a count in another order
    data = rest[np.isfinite(rest) & (rest != 0)]
    as_labels = bool(cells) and all(map(_WHOLE.fullmatch, cells[corner : corner + len(first)]))
    beside_decimals = np.count_nonzero(data != np.rint(data)) > data.size / 4
    return beside_decimals and (as_labels or len(first) > (3 if rising else _FEW))

"""One subject's file as a 2-D array of numbers, parted from its header and index."""

import math
import re
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from federated.site.data.faults import fault, kept_at_site
from federated.tables.cells import PLAIN_NUMBERS, is_comment, number, numbers
from federated.tables.rows import Row, read_rows

MAX_BYTES = 256 << 20
MAX_VALUES = 25_000_000
_TITLE_ROWS = 200  # AFNI writes a long preamble
_WHOLE = re.compile(r"\s*\d+\s*")


@dataclass(frozen=True)
class Array:
    values: NDArray[np.floating]
    header: tuple[str, ...] | None = None  # a name for each column
    index: tuple[str, ...] | None = None  # and for each row


def read_array(path: Path, variable: str | None = None) -> Array:
    """`variable` chooses among the arrays of a .mat file."""
    reader = _BINARY.get(path.suffix.lower())
    if reader is None:
        return _read_text(path)
    try:
        values = reader(path, variable)
    except (OSError, EOFError, zlib.error) as error:
        raise fault(path, "A file is damaged or cannot be opened. Copy it again.", f"({error})") from None
    if values.dtype.kind not in "fiu" or values.squeeze().ndim > 2 or not values.size:
        cause = "A file does not hold one table of real numbers. Save one time series or matrix in each file."
        raise fault(path, cause, f"It has shape {values.shape} and type {values.dtype}.")
    _check_size(path, values.size)
    return Array(np.array(np.atleast_2d(values.squeeze()), dtype=np.float64))


def _check_size(path: Path, size: int) -> None:
    if size > MAX_VALUES:
        raise fault(path, f"A file holds more than {MAX_VALUES:,} numbers. Check that `files` is right.")


def _read_npy(path: Path, variable: str | None) -> NDArray[np.generic]:
    try:
        return np.lib.format.open_memmap(path, mode="r")  # never unpickles, and reads nothing yet
    except (ValueError, SyntaxError):
        cause = "A .npy file is damaged or holds Python objects. Save it again as an array of numbers."
        raise fault(path, cause) from None


def _read_mat(path: Path, variable: str | None) -> NDArray[np.generic]:
    from scipy.io import matlab

    try:
        with path.open("rb") as file:
            shapes = {
                name: shape for name, shape, kind in matlab.whosmat(file) if kind in ("double", "single")
            }
            tables = [name for name, shape in shapes.items() if sum(side > 1 for side in shape) > 1]
            names = [variable] if variable else tables or list(shapes)
            if len(names) == 1 and names[0] in shapes:
                if math.prod(shapes[names[0]]) <= MAX_VALUES:
                    return matlab.loadmat(file, variable_names=names)[names[0]]
                return np.broadcast_to(0.0, shapes[names[0]])  # refused by its size, without being read
    except (NotImplementedError, ValueError, TypeError, IndexError, matlab.MatReadError):
        cause = "A .mat file is damaged or in version 7.3. Save it again with save(…, '-v7')."
        raise fault(path, cause) from None
    cause = "It is not clear which array of a .mat file to read. Name it with `variable`."
    raise fault(path, cause, f"Its numeric arrays are: {', '.join(shapes) or 'none'}.")


_BINARY: dict[str, Callable[[Path, str | None], NDArray[np.generic]]] = {".npy": _read_npy, ".mat": _read_mat}


def _read_text(path: Path) -> Array:
    rows, size = [], 0
    with kept_at_site("A subject's file cannot be read as text. Check `files` and `kind`."):
        for row in read_rows(path, max_bytes=MAX_BYTES):
            _check_size(path, size := size + len(row.cells))
            rows.append(row)
    start = _first_data_row(path, rows)
    body = [row for row in rows[start:] if not is_comment(row.cells[0])]
    names = _text_columns(body)
    header = _header(rows[start - 1].cells) if start else []
    values = _numbers(path, body, names, least=len(header) - names)
    index = [row.cells[0].strip() for row in body] if names == 1 else []
    if len(header) < values.shape[1] and _is_numbering(body[0].cells[names:], values):
        header, values, index, body = _header(body[0].cells), values[1:], index[1:], body[1:]
    header = header[-values.shape[1] :] if 0 <= len(header) - values.shape[1] <= names + 1 else header
    if not names and _has_index(header, body, values):
        index, values = [row.cells[0].strip() for row in body], values[:, 1:]
        header = header[1:] if len(header) > values.shape[1] else header
    return Array(values, tuple(header) if len(header) == values.shape[1] else None, tuple(index) or None)


def _first_data_row(path: Path, rows: list[Row]) -> int:
    start = next((i for i, row in enumerate(rows[:_TITLE_ROWS]) if _is_data(row, rows[-1])), None)
    if start is None:
        raise fault(path, "A file holds no table of numbers. Check `files` and `kind`.")
    first, width = rows[start].cells, len(rows[-1].cells)
    if 1 < len(first) == width - 1 and len(set(first)) == len(first) and all(map(_WHOLE.fullmatch, first)):
        return start + 1  # numbered columns, with no cell above the index
    above = start
    while above and len(rows[above - 1].cells) == width and _filled(rows[above - 1].cells) == 1:
        above -= 1  # under a header, a name alone is a row whose values are all missing
    has_header = above and _filled(rows[above - 1].cells) == width
    return above if has_header and _text_columns(rows[-1:]) == 1 else start


def _filled(cells: Sequence[str]) -> int:
    """The number of cells, less the empty ones at the end."""
    count = len(cells)
    while count and not cells[count - 1].strip():
        count -= 1
    return count


def _is_data(row: Row, last: Row) -> bool:
    """A header or title is mostly text. A row of data has text only in the cells that name it."""
    cells = row.cells[: _filled(row.cells)]
    values = [number(cell) for cell in cells[:12]]
    text = [i for i, value in enumerate(values) if value is None]
    if is_comment(row.cells[0]) or len(text) == len(values):
        return False
    if not text:
        return True
    named = _text_columns([last])
    if len(text) <= named and text == list(range(len(text))):
        return True
    # "node/volume,0,1,2" is a header, and so is a title that ends in a year.
    wide_enough = 2 * len(cells) > _filled(last.cells)
    decimals = sum(value is not None and not value.is_integer() and value == value for value in values)
    return wide_enough and decimals > len(text)


def _text_columns(rows: Sequence[Row]) -> int:
    """How many columns at the left hold names: one for an index, two in Athena's files."""
    count = 0
    while all(len(row.cells) > count + 1 for row in rows) and (
        2 * sum(number(row.cells[count]) is None for row in rows) > len(rows)
    ):
        count += 1
    return count


def _header(cells: Sequence[str]) -> list[str]:
    names = [cell.strip() for cell in cells[: _filled(cells)]]
    return names[1:] if names[:1] == ["#"] else names


def _numbers(path: Path, rows: list[Row], skip: int, *, least: int) -> NDArray[np.float64]:
    """Empty cells at the right are missing values under a header, and otherwise not a column."""
    lengths = [len(row.cells) - skip for row in rows]
    width = max(max(_filled(row.cells) for row in rows) - skip, least if least <= min(lengths) else 0)
    _check_size(path, len(rows) * width)
    triangle = len(rows) > 2 and lengths == list(range(1, len(rows) + 1))
    values = np.full((len(rows), width), np.nan)
    for target, (line, cells), length in zip(values, rows, lengths, strict=True):
        if length < width and not triangle:
            cause = "The rows of a file differ in length. Check that it was written and copied in full."
            raise fault(f"Line {line} of {path}", cause, f"It has {length} values and others have {width}.")
        try:
            target[:length] = numbers(cells[skip : skip + width])
        except ValueError as error:
            cause = f"A file has text, or an unclear number, among its values. {PLAIN_NUMBERS}"
            raise fault(
                f"Line {line} of {path}", cause, f"It has '{cells[skip + error.args[0]][:40]}'."
            ) from None
    return values


def _is_numbering(cells: Sequence[str], values: NDArray[np.float64]) -> bool:
    """Whether the first row of `values`, whose text is `cells`, numbers the columns instead of being data."""
    first, rest = values[0], values[1:]
    if len(first) > 1 and not cells[0].strip():  # the empty corner above an index
        cells, first = cells[1:], first[1:]
    if not len(rest) or len(first) < 2 or not np.isfinite(first).all():
        return False
    steps = np.diff(first)
    even = first[0] >= 0 and steps[0] > 0 and np.allclose(steps, steps[0], rtol=1e-4)
    if even and len(first) > (2 if steps[0] == 1 else 7):
        return True  # a count, or the time in seconds
    labels = all(_WHOLE.fullmatch(cell) for cell in cells[: len(first)]) and len(set(first)) == len(first)
    return labels and bool((np.abs(rest - np.rint(rest)) > 0).any())


def _has_index(header: list[str], rows: list[Row], values: NDArray[np.float64]) -> bool:
    if values.shape[1] < 2:
        return False
    if header and not header[0] and len(header) == values.shape[1]:
        return True
    return len(values) > 2 and _is_numbering([row.cells[0] for row in rows], values.T)

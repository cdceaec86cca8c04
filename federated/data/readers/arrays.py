"""One subject's file as a 2-D array of numbers, parted from its header and index."""

import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
from numpy.typing import NDArray

from federated.data.readers import reader_for
from federated.errors import fault
from federated.settings.data import Axis, Kind

MAX_VALUES = 25_000_000

Names = tuple[str, ...]


@dataclass(frozen=True)
class Array:
    values: NDArray[np.floating]
    headers: tuple[Names, ...] = ()  # each names every column; a file may have words and label numbers
    indexes: tuple[Names, ...] = ()  # and each of these every row
    regions_in: Axis | None = None  # of a time series, if the format fixes it
    kind: Kind | None = None  # likewise, of a matrix
    t_r: float | None = None  # if the file states it
    # What a text file leaves open:
    margin: int = 0  # so many columns at the left are empty, and may be only separators
    blank_rows: tuple[int, ...] = ()  # before each of these rows stood one of empty cells
    empty_lines: tuple[int, ...] = ()  # or a line with nothing on it

    def without_margin(self) -> "Array":
        return replace(self, values=self.values[:, self.margin :], margin=0) if self.margin else self

    def with_rows(self, count: int) -> "Array":
        """The blank rows become missing values, if there are then `count` rows."""
        rows = len(self.values)
        for gaps in (self.blank_rows, self.blank_rows + self.empty_lines):
            inner = [gap for gap in gaps if gap < rows]
            if rows < count and rows + len(inner) <= count <= rows + len(gaps):
                before = (inner + [rows] * count)[: count - rows]
                values = np.insert(self.values, before, np.nan, axis=0)
                return replace(self, values=values, indexes=(), blank_rows=(), empty_lines=())
        return self


def read_array(path: Path, variable: str | None = None) -> Array:
    """`variable` chooses among the arrays of a .mat or .netcc file."""
    reader = reader_for(path)
    try:
        array: Array = resolve_name(reader.function)(path, variable)
    except (OSError, EOFError, zlib.error) as error:
        raise fault(path, "A file is damaged or cannot be opened. Copy it again.", f"({error})") from None
    return replace(array, regions_in=reader.regions_in or array.regions_in)


def check_size(path: Path, size: int) -> None:
    if size > MAX_VALUES:
        raise fault(path, f"A file holds more than {MAX_VALUES:,} numbers. Check that `files` is right.")


def as_table(path: Path, values: NDArray[Any]) -> NDArray[np.float64]:
    """What a binary file holds, if it is a table of numbers."""
    if values.dtype.kind not in "fiu" or values.squeeze().ndim > 2 or not values.size:
        cause = "A file does not hold one table of real numbers. Save one time series or matrix in each file."
        raise fault(path, cause, f"It has shape {values.shape} and type {values.dtype}.")
    check_size(path, values.size)
    return np.array(np.atleast_2d(values.squeeze()), dtype=np.float64)


def read_npy(path: Path, variable: str | None) -> Array:
    try:
        stored = np.lib.format.open_memmap(path, mode="r")  # never unpickles, and reads nothing yet
    except (ValueError, SyntaxError):
        cause = "A .npy file is damaged or holds Python objects. Save it again as an array of numbers."
        raise fault(path, cause) from None
    return Array(as_table(path, stored))

"""What the text of one cell means."""

import math
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

MISSING_NUMBERS = (-999.0, -9999.0)
_MISSING = {"", "n/a", "na", "#n/a", "nan", "-nan", "<na>", "null", "pending", ".", "-", "?", "-999", "-9999"}
_WHOLE = re.compile(r"\+?(-?)0*(\d+)(?:[.,]0*)?")


def code(cell: str) -> str:
    """The form in which values are compared: `01`, `1.0` and `1` are equal, and so are `TD` and `td`."""
    text = " ".join(cell.split()).casefold().replace("−", "-")
    whole = _WHOLE.fullmatch(text) if len(text) < 100 else None
    return whole[1] + whole[2] if whole else text


def is_missing(cell: str) -> bool:
    return code(cell) in _MISSING


def number(cell: str) -> float | None:
    """NaN for a missing value and None for other text. A comma is a decimal mark."""
    try:
        return None if "_" in cell else float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return math.nan if is_missing(cell) else None


def numbers(cells: Sequence[str]) -> NDArray[np.float64]:
    """Raises ValueError with the position of the first cell that holds other text."""
    try:
        return np.array(cells, dtype=np.float64)
    except ValueError:
        values = [number(cell) for cell in cells]
    if None in values:
        raise ValueError(values.index(None))
    return np.array(values, dtype=np.float64)


def csv_text(text: str) -> str:
    """For writing: an apostrophe stops a spreadsheet from running a cell as a formula."""
    is_formula = re.match(r"\s*[=+\-@]|[\t\r]", text) and not re.fullmatch(r"[+-]?\d+", text)
    return f"'{text}" if is_formula else text

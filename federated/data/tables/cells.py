"""What the text of one cell means."""

import math
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

MISSING_NUMBERS = (-999.0, -9999.0)
_MISSING = {"", "n/a", "na", "#n/a", "nan", "-nan", "<na>", "null", "pending", ".", "-", "?", "-999", "-9999"}
_WHOLE = re.compile(r"\+?(-?)0*(\d+)(?:[.,]0*)?")
# With a point or a signed exponent, since 12E3 may be an id.
_SCIENTIFIC = re.compile(r"[+-]?\d(?:[.,]\d*e[+-]?|e[+-])\d{1,3}")
_GROUPED = re.compile(r"\s*[-+−]?[1-9]\d{0,2}[.,]\d{3}\s*")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
UNCOMPUTED = "(a formula with no stored value)"  # stands for such a cell of a workbook
PLAIN_NUMBERS = "Write numbers with a decimal point and no thousands separator."
_SPELLINGS = {"m": ("male", "man"), "f": ("female", "woman"), "n": ("no", "false"), "y": ("yes", "true")}
_SYNONYMS = {word: letter for letter, words in _SPELLINGS.items() for word in words}


def code(cell: str) -> str:
    """The form in which values are compared: `01`, `1.0` and `1E+00` are `1`, and `TD` is `td`."""
    text = " ".join(unicodedata.normalize("NFKC", cell).split()).casefold().replace("−", "-")
    if len(text) >= 100:
        return text
    if _SCIENTIFIC.fullmatch(text):
        text = f"{Decimal(text.replace(',', '.')).normalize():f}"
    whole = _WHOLE.fullmatch(text)
    return whole[1] * (whole[2] != "0") + whole[2] if whole else text


def is_missing(cell: str) -> bool:
    return code(cell) in _MISSING


def is_comment(cell: str) -> bool:
    return cell.lstrip().startswith("#") and not _SPREADSHEET_ERROR.match(cell.lstrip())


def number(cell: str) -> float | None:
    """NaN for a missing value and None for other text. A comma is a decimal mark."""
    try:
        return None if "_" in cell else float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return math.nan if is_missing(cell) else None


def ambiguous(cells: Sequence[str]) -> int | None:
    """The position of a number like 1,234 whose mark the other cells do not show to be a decimal one."""
    marks = {mark for cell in cells if not _GROUPED.fullmatch(cell) for mark in ".," if mark in cell[1:]}
    doubtful = "." if marks == {","} else ","
    return next((i for i, cell in enumerate(cells) if doubtful in cell and _GROUPED.fullmatch(cell)), None)


def numbers(cells: Sequence[str]) -> NDArray[np.float64]:
    """Raises ValueError with the position of the first cell that holds other text, or is ambiguous."""
    with suppress(ValueError):
        if "_" not in "".join(cells):  # NumPy would read 2019_01_03 as a number
            return np.array(cells, dtype=np.float64)
    values = [number(cell) for cell in cells]
    if (wrong := values.index(None) if None in values else ambiguous(cells)) is not None:
        raise ValueError(wrong)
    return np.array(values, dtype=np.float64)


def csv_text(text: str) -> str:
    """For writing: an apostrophe stops a spreadsheet from running a cell as a formula."""
    is_formula = re.match(r"\s*[=+\-@]|[\t\r]", text) and not re.fullmatch(r"[+-]?\d+", text)
    return f"'{text}" if is_formula else text


def unmerged(headings: list[str], width: int) -> list[str]:
    """A heading that was merged over several columns, as in "LH,,,RH,,", is saved in its first cell only."""
    filled = headings + [""] * (width - len(headings))
    for i in range(1, len(filled)):
        filled[i] = filled[i] or filled[i - 1]
    return filled


def category(cell: str) -> str | float:
    """`Siemens` and `SIEMENS` are one category, and so are `3` and `3.0`, or `F` and `female`."""
    return _SYNONYMS.get(code(cell), code(cell)) if (value := number(cell)) is None else value

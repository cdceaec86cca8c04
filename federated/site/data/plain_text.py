"""The quick way through a text file that is a block of plain numbers under a few lines of header.

Such a block is nearly JSON, so simdjson parses it, to the same floats as Python and several times as fast as
NumPy. Its grammar is strict: whatever it does not accept is left to the general reader.
"""

import csv
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import simdjson
from isal import igzip, isal_zlib
from numpy.typing import NDArray

from federated.site.data.arrays import Names
from federated.tables.rows import Row, split_lines

_LARGEST = 32 << 20  # bytes; the parser needs several times as much
_HEAD = 8  # lines
_MISSING = (b"n/a", b"nan", b"NaN", b"NA")
_STAND_IN = b"9e307"  # JSON has no NaN


@dataclass(frozen=True)
class PlainText:
    lines: list[bytes]
    separator: bytes

    @classmethod
    def open(cls, path: Path, max_bytes: int) -> "PlainText | None":
        limit = min(max_bytes, _LARGEST)
        try:
            if path.suffix.lower() == ".gz":
                with igzip.open(path) as file:
                    content = file.read(limit)
            else:
                content = path.read_bytes() if path.stat().st_size < limit else b""
        except (OSError, EOFError, isal_zlib.error):
            return None
        lines = content.split(b"\n", limit >> 8) if len(content) < limit else []
        if lines and not lines[-1]:
            lines.pop()
        if len(lines) <= _HEAD or b"\n" in lines[-1]:
            return None
        return cls(lines, next((mark for mark in (b"\t", b";", b",") if mark in lines[-1]), b" "))

    def head(self, is_data: Callable[[Row, Row], bool]) -> list[Row]:
        """The rows down to the first that is data, and then the last. Empty if there is no such row."""
        text = (line.decode("utf-8-sig") for line in (self.lines[-1], *self.lines[:_HEAD]))
        rows: list[Row] = []
        try:
            for row in split_lines(text, self.separator.decode()):
                if row.line != len(rows) + 1 or not any(map(str.strip, row.cells)):
                    break
                rows.append(row)
                if len(rows) > 1 and is_data(row, rows[0]):
                    return [*rows[1:], rows[0]]
        except (UnicodeDecodeError, csv.Error):
            pass
        return []

    def columns(self, start: int, names: int) -> tuple[list[Names], NDArray[np.float64]] | None:
        """From line `start` on: the first `names` columns as text, and the others as numbers."""
        lines, separator = self.lines[start:], self.separator
        indexes: list[Names] = []
        try:
            if names:
                cells = (line.split(None if separator == b" " else separator, names) for line in lines)
                *text, rest = zip(*cells, strict=True)
                indexes, lines = [tuple(cell.decode().strip() for cell in part) for part in text], list(rest)
                if any(set("".join(index)) & set('"#\r\ufeff') for index in indexes):
                    return None
            elif separator != b" " and lines[0].startswith(separator):  # the corner above an index
                lines[0] = _STAND_IN + lines[0]
            return indexes, _parse(lines, separator)
        except (ValueError, TypeError, RuntimeError):
            return None


def _parse(lines: list[bytes], separator: bytes) -> NDArray[np.float64]:
    strays = (b"[",) if separator == b"," else (b"[", b",")
    end = b" \r" + separator
    lines = [line.lstrip(b" ").rstrip(end) for line in lines]
    if any(stray in line for stray in strays for line in lines):
        raise ValueError
    block = b"[[%b]]" % b"],[".join(lines)
    has_words = b"a" in block or b"A" in block
    for word in _MISSING if has_words else ():
        block = block.replace(word, _STAND_IN)
    text = np.frombuffer(block, np.uint8)
    if separator != b",":
        breaks = text == ord(separator)
        if separator == b" ":
            breaks[1:] &= ~breaks[:-1]  # the first of each run of spaces
        text = text + breaks.view(np.uint8) * np.uint8((ord(",") - ord(separator)) % 256)
    rows = simdjson.Parser().parse(text.data)
    if len(set(map(len, rows))) > 1:
        raise ValueError
    values = np.frombuffer(rows.as_buffer(of_type="d")).reshape(len(lines), -1)
    return np.where(values == float(_STAND_IN), np.nan, values)

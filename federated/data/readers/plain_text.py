"""The quick way through a text file that is a block of plain numbers under a few lines of header.

Such a block is nearly JSON, so a JSON library parses it, to the same floats as Python and several times as
fast as NumPy. That grammar is strict: whatever it does not accept is left to the general reader.
"""

import csv
import io
import re
import struct
import threading
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import simdjson
from isal import igzip, isal_zlib
from numpy.typing import NDArray

from federated.data.readers.arrays import Names
from federated.data.tables.table import Row, split_lines

_LARGEST = 32 << 20  # bytes; the parser needs several times as much
_LONGEST = 100_000  # lines
_HEAD = 8  # lines
_LONG_NUMBER = re.compile(rb"[1-9][\d.]{19}")  # as numpy.savetxt writes them
_DAMAGE: tuple[Any, ...] = (OSError, EOFError, isal_zlib.error)
_MISSING = (b"n/a", b"nan", b"NaN", b"NA")
_STAND_IN = b"9e307"  # JSON has no NaN


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.parser = simdjson.Parser()  # which keeps its buffers for the next file


_own = _PerThread()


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
        except _DAMAGE:
            return None
        lines = list(islice(io.BytesIO(content), _LONGEST))
        if len(content) == limit or len(lines) == _LONGEST:
            return None
        while lines and not lines[-1].strip(b"\r\n"):
            lines.pop()
        if len(lines) <= _HEAD:
            return None
        return cls(lines, next((mark for mark in (b"\t", b";", b",") if mark in lines[-1]), b" "))

    def head(self, is_data: Callable[[Row, Row], bool]) -> list[Row]:
        """The rows down to the first that is data, and then the last. Empty if there is no such row."""
        rows: list[Row] = []
        try:
            last = Row(len(self.lines), self._cells(self.lines[-1]))
            for number, line in enumerate(self.lines[:_HEAD], 1):
                rows.append(Row(number, self._cells(line)))
                if not any(map(str.strip, rows[-1].cells)):
                    break
                if is_data(rows[-1], last):
                    return [*rows, last]
        except (UnicodeDecodeError, csv.Error):
            pass
        return []

    def _cells(self, line: bytes) -> list[str]:
        text, separator = line.decode("utf-8-sig").rstrip("\r\n"), self.separator.decode()
        if '"' in text or "\r" in text or separator == " ":
            return next(split_lines([text], separator)).cells
        return text.split(separator)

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
        except (ValueError, TypeError, RuntimeError, struct.error):
            return None


def _parse(lines: list[bytes], separator: bytes) -> NDArray[np.float64]:
    if separator == b" " or lines[-1].rstrip(b"\r\n").endswith(separator):
        lines = [line.lstrip(b" ").rstrip(b" \r\n" + separator) for line in lines]
    block = bytearray(b"]%b[" % separator).join([b"[[" + lines[0], *lines[1:-1], lines[-1] + b"]]"])
    if (separator != b"," and b"," in block) or b"u" in block or b"s" in block:
        raise ValueError("decimal commas, or JSON's true, false and null")
    has_words = b"a" in block or b"A" in block
    for word in _MISSING if has_words else ():
        block = block.replace(word, _STAND_IN)
    if separator != b",":
        text = np.frombuffer(block, np.uint8)
        breaks = text == ord(separator)
        if separator == b" ":
            breaks[1:] &= ~breaks[:-1]  # the first of each run of spaces
        steps = breaks.view(np.uint8)
        steps *= (ord(",") - ord(separator)) % 256
        text += steps
    values = _from_json(block)
    if len(values) != len(lines):
        raise ValueError("brackets")
    if has_words or values[0, 0] == float(_STAND_IN):
        return np.where(np.abs(values) == float(_STAND_IN), np.nan, values)  # C also writes -nan
    return values


def _from_json(block: bytearray) -> NDArray[np.float64]:
    """simdjson is the quicker, except on numbers of 19 digits or more, where it takes seven times as long."""
    is_long = _LONG_NUMBER.search(block, 0, 200)
    rows: Any = orjson.loads(block) if is_long else _own.parser.parse(block)
    try:
        (width,) = set(map(len, rows))  # or a ValueError
        if is_long:
            pack = struct.Struct(f"{width}d").pack
            return np.frombuffer(bytearray().join([pack(*row) for row in rows])).reshape(-1, width)
        return np.frombuffer(rows.as_buffer(of_type="d")).reshape(-1, width)
    finally:
        del rows  # simdjson cannot parse again while anything refers to its last document

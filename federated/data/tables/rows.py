"""A file as rows of text cells, read one row at a time."""

import csv
import gzip
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from federated.errors import InputError

MAX_TABLE_BYTES = 2 << 30  # after decompression
MAX_LINE = 32 << 20
_SEPARATORS = "\t;|, "  # in order of preference: a file with semicolons may have decimal commas too
_SAMPLE = 30


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_rows(path: Path, *, max_bytes: int = MAX_TABLE_BYTES, keep_empty: bool = False) -> Iterator[Row]:
    """Every row that is not empty, or all of them. Cells may have spaces around them."""
    try:
        if path.stat().st_size > max_bytes:
            raise _too_large(path, max_bytes)
        reader = _sheet_rows if path.suffix.lower() in (".xlsx", ".xlsm") else _text_rows
        yield from (row for row in reader(path, max_bytes) if keep_empty or any(map(str.strip, row.cells)))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again as 'CSV UTF-8' or as .xlsx.") from None
    except (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError, KeyError, SyntaxError):
        raise InputError(f"{path} is damaged, or is not what its name says. Copy or save it again.") from None
    except csv.Error as error:
        raise InputError(f"{path} is not a readable table ({error}). Look for an unclosed quote.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None


def _too_large(path: Path, max_bytes: int) -> InputError:
    return InputError(
        f"{path} is over the limit of {max_bytes >> 20} MB, or {MAX_LINE >> 20} MB in one line. "
        "Check that it is the right file."
    )


def _sheet_rows(path: Path, max_bytes: int) -> Iterator[Row]:
    from federated.data.tables.sheets import sheet_rows

    with path.open("rb") as file:
        if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > max_bytes:
            raise _too_large(path, max_bytes)
        yield from (Row(line, cells) for line, cells in enumerate(sheet_rows(file), 1))


def _text_rows(path: Path, max_bytes: int) -> Iterator[Row]:
    lines = _lines(path, max_bytes)
    head = list(islice(lines, _SAMPLE))
    yield from split_lines(chain(head, lines), _separator(head))


def _lines(path: Path, max_bytes: int) -> Iterator[str]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    size = 0
    with opener(path, "rt", encoding="utf-8-sig") as file:
        while line := file.readline(MAX_LINE):
            size += len(line)
            if size > max_bytes or len(line) == MAX_LINE:
                raise _too_large(path, max_bytes)
            yield line


def split_lines(lines: Iterable[str], separator: str, *, strict: bool = True) -> Iterator[Row]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    return (Row(reader.line_num, cells) for cells in reader)


def _separator(head: list[str]) -> str:
    """The one that cuts most lines into the same number of cells."""
    lines = [line for line in head if line.strip()]
    lines = [line for line in lines if not line.startswith("#")] or lines
    agreement: dict[str, int] = {}
    for separator in _SEPARATORS:
        if separator == " " and agreement:
            break  # spaces separate only where nothing else does
        if 2 * sum(separator in line for line in lines) <= len(lines):
            continue
        try:
            widths = [
                len(row.cells) for row in split_lines(lines, separator, strict=False) if len(row.cells) > 1
            ]
        except csv.Error:
            continue
        if widths:
            agreement[separator] = max(Counter(widths).values())
    return max(agreement, key=agreement.__getitem__, default=",")

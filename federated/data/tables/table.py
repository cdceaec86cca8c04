"""A file as rows of text cells, read one at a time, and as a table with named columns."""

import csv
import gzip
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from federated.data.tables.cells import is_comment, number, unmerged
from federated.errors import InputError
from federated.text import column_key, did_you_mean, first_few

MAX_TABLE_BYTES = 2 << 30  # after decompression
MAX_LINE = 32 << 20
_SEPARATORS = "\t;|, "  # in order of preference: a file with semicolons may have decimal commas too
_SAMPLE = 30
_TITLE_ROWS = 30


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


def column_fits(name: str, pattern: str) -> bool:
    """`pattern` may have * and ?."""
    return name == pattern or fnmatchcase(name.casefold(), pattern.casefold())


@dataclass(frozen=True)
class Table:
    path: Path
    columns: list[str]
    rows: Iterator[Row]  # each as wide as `columns`; can be read once

    def find(self, name: str) -> int | None:
        found = [i for i, column in enumerate(self.columns) if column == name.strip()]
        found = found or [
            i for i, column in enumerate(self.columns) if column_key(column) == column_key(name)
        ]
        if len(found) > 1:
            raise InputError(f"{self.path} has {len(found)} columns named '{name}'. Rename or remove one.")
        return found[0] if found else None


def open_table(path: Path, column: str | None = None) -> Table:
    """The header is the first full row that has `column`, so titles and notes above it are passed over."""
    rows = read_rows(path)
    head = list(islice(rows, _TITLE_ROWS))
    if not head:
        raise InputError(
            f"{path} is empty. Check the path; in a workbook, the table must be the first sheet."
        )
    filled = [sum(bool(cell.strip()) for cell in row.cells) for row in head]
    full = [i for i, count in enumerate(filled) if 2 * count > max(filled)]
    start = full[0]
    if column is not None:
        key, candidates = column_key(column), [*full, *range(len(head))]
        named = next((i for i in candidates if key in map(column_key, head[i].cells)), None)
        if named is None:
            raise no_such_column(column, [path], head[start].cells)
        start = named
    columns = [cell.strip() for cell in head[start].cells]
    above, below = (head[i].cells if 0 <= i < len(head) else [] for i in (start - 1, start + 1))
    joined, end = _joined(unmerged(above, len(columns)), columns, columns), start + 1
    if not joined and column and not any(number(cell) is not None for cell in below if cell.strip()):
        upper = unmerged(columns, len(columns))
        has_id = any(b.strip() for a, b in zip(columns, below, strict=False) if column_key(a) == key)
        if not has_id and (joined := _joined(upper, below, upper)):
            end += 1
    return Table(path, joined or columns, _body(path, head[start].cells, chain(head[end:], rows)))


def _joined(upper: list[str], lower: list[str], header: list[str]) -> list[str] | None:
    """`header` is one of the two rows. Where it repeats a name, both name the column, if that settles it."""
    counts = Counter(filter(None, header))
    if len(upper) != len(lower) or max(counts.values(), default=0) < 2:
        return None
    names = [
        "_".join(filter(None, (a.strip(), b.strip()))) if counts[name] > 1 else name
        for a, b, name in zip(upper, lower, header, strict=True)
    ]
    return names if max(Counter(filter(None, names)).values()) == 1 else None


def no_such_column(name: str, paths: list[Path], columns: list[str]) -> InputError:
    listing = f" The columns are: {first_few(columns, 40)}."
    where = " or ".join(f"the first sheet of {p}" if p.suffix.lower() == ".xlsx" else str(p) for p in paths)
    return InputError(f"There is no column '{name}' in {where}.{did_you_mean(name, columns) or listing}")


def _body(path: Path, header: list[str], rows: Iterator[Row]) -> Iterator[Row]:
    width = len(header)
    for line, cells in rows:
        if cells == header or (is_comment(cells[0]) and not any(cells[1:])):
            continue  # tables pasted one under another, or a comment
        if any(cell.strip() for cell in cells[width:]):
            raise InputError(
                f"Line {line} of {path} has {len(cells)} cells but the header has {width}. "
                "Name every column, and put quotes around values that contain the separator."
            )
        yield Row(line, cells[:width] + [""] * (width - len(cells)))

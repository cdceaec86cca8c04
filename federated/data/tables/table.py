"""A table with named columns."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import chain, islice
from pathlib import Path

from federated.data.tables.cells import is_comment, number, unmerged
from federated.data.tables.rows import Row, read_rows
from federated.errors import InputError
from federated.text import column_key, did_you_mean, first_few

_TITLE_ROWS = 30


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

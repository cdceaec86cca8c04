"""The first sheet of a workbook, as someone who opens it sees it."""

import re
from collections.abc import Iterator
from typing import IO
from xml.parsers import expat
from zipfile import ZipFile

from openpyxl import load_workbook
from openpyxl.utils.cell import coordinate_to_tuple

from federated.data.tables.cells import UNCOMPUTED


def sheet_rows(file: IO[bytes]) -> Iterator[list[str]]:
    """Every row from the first on. A cell that is merged over several rows stands in each of them."""
    sheet = load_workbook(file, read_only=True, data_only=True).worksheets[0]
    sheet.reset_dimensions()  # some writers state them wrongly
    marks = _Marks(ZipFile(file), sheet._worksheet_path)
    above: dict[int, tuple[str, int]] = {}  # for a column, its merged cell's text and last line
    for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
        cells = ["" if value is None else str(value) for value in values]
        changes = dict.fromkeys(marks.uncomputed.get(line, ()), UNCOMPUTED)
        above = {column: merged for column, merged in above.items() if line <= merged[1]}
        if any(cells):
            changes |= {column: text for column, (text, _) in above.items()}
        for column, text in changes.items():
            cells += [""] * (column - len(cells))
            cells[column - 1] = text
        for column, last in marks.merged.get(line, ()):
            above[column] = "".join(cells[column - 1 : column]), last
        yield cells


class _Marks:
    """What openpyxl tells only if it holds the whole workbook in memory. Lines and columns count from 1."""

    def __init__(self, book: ZipFile, sheet: str) -> None:
        self.merged: dict[int, list[tuple[int, int]]] = {}  # by first line, the column and the last line
        self.uncomputed: dict[int, list[int]] = {}  # by line, the columns
        # XlsxWriter stores 0 for every formula, and asks the spreadsheet to compute them all on opening.
        asks = re.search(rb'fullCalcOnLoad="(1|true)"', book.read("xl/workbook.xml"))
        self._no_values = ("", "0") if asks else ("",)
        self._line = self._column = 0
        self._is_formula = self._is_text = False
        self._value: str | None = None
        self._parser = expat.ParserCreate()
        self._parser.StartElementHandler, self._parser.EndElementHandler = self._start, self._end
        self._reference = ""
        with book.open(sheet) as source:
            try:
                self._parser.ParseFile(source)
            except (expat.ExpatError, ValueError) as error:
                raise SyntaxError(str(error)) from None  # as openpyxl's own parser does

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        match tag.rpartition(":")[2]:
            case "c":
                self._reference, self._column = attributes.get("r", ""), self._column + 1
                self._is_formula, self._is_text, self._value = False, attributes.get("t") == "str", None
            case "f":
                self._is_formula = True
            case "v" if self._is_formula:
                self._value, self._parser.CharacterDataHandler = "", self._add_to_value
            case "row":
                self._line, self._column = int(attributes.get("r", self._line + 1)), 0
            case "mergeCell":
                corners = [coordinate_to_tuple(corner) for corner in attributes["ref"].split(":")]
                self.merged.setdefault(corners[0][0], []).append((corners[0][1], corners[-1][0]))

    def _add_to_value(self, text: str) -> None:
        self._value = (self._value or "") + text

    def _end(self, tag: str) -> None:
        if self._is_formula and tag.rpartition(":")[2] == "c":
            self._parser.CharacterDataHandler, self._is_formula = None, False
            if self._value is None or (self._value in self._no_values and not self._is_text):
                column = coordinate_to_tuple(self._reference)[1] if self._reference else self._column
                self.uncomputed.setdefault(self._line, []).append(column)

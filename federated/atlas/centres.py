"""An atlas given as a table of region centres."""

import re
from itertools import islice
from pathlib import Path

import numpy as np

from federated.atlas.atlas import Atlas
from federated.data.tables.cells import code, number
from federated.data.tables.table import Row, open_table, read_rows
from federated.errors import InputError
from federated.protocol.limits import MAX_REGIONS
from federated.text import column_key

_AXES = [re.compile(rf"(mni|coord|centre|center)?\.?{axis}\.?(mni|coord|mm|\(mm\))?") for axis in "xyz"]
_NAMES = ("name", "roiname", "regionname", "labelname", "label", "region", "roi", "node")
_LABELS = ("index", "label", "roilabel", "id", "number", "roi", "region", "node")
_NETWORKS = ("network", "networks", "networkname", "networklabel")


def read_centres(path: Path) -> Atlas:
    """Columns x, y and z (or R, A and S), with optional names, label numbers and networks."""
    rows = list(islice(read_rows(path), MAX_REGIONS + 50))
    axes = next((found for row in rows if (found := _axis_names(row.cells))), None)
    if axes is None:
        return _without_header(path, rows)
    table = open_table(path, axes[0])
    body = list(islice(table.rows, MAX_REGIONS + 1))
    columns = {
        column_key(name): [row.cells[i].strip() for row in body] for i, name in enumerate(table.columns)
    }
    numbered = {key for key, cells in columns.items() if all(code(cell).isdecimal() for cell in cells)}
    names = next((columns[key] for key in _NAMES if key in columns.keys() - numbered), None)
    labels = next((columns[key] for key in _LABELS if key in numbered), None)
    networks = next((columns[key] for key in _NETWORKS if key in columns), None)
    return Atlas(
        _coordinates(path, body, [table.columns.index(axis) for axis in axes]),
        names=tuple(names) if names else None,
        networks=tuple(networks) if networks else None,
        labels=tuple(int(code(label)) for label in labels) if labels else None,
    )


def _axis_names(cells: list[str]) -> list[str] | None:
    names = {column_key(cell): cell.strip() for cell in cells}
    found = [next((name for key, name in names.items() if axis.fullmatch(key)), "") for axis in _AXES]
    if all(found):
        return found
    return [names[key] for key in "ras"] if names.keys() >= set("ras") else None


def _without_header(path: Path, rows: list[Row]) -> Atlas:
    rows = [row for row in rows if not row.cells[0].startswith("#")]
    widths = {len(row.cells) for row in rows}
    if path.suffix.lower() == ".node" and widths == {6}:  # BrainNet Viewer: x, y, z, colour, size, name
        return Atlas(_coordinates(path, rows, [0, 1, 2]), names=tuple(row.cells[5] for row in rows))
    if widths != {3}:
        raise InputError(f"The atlas {path} has no columns x, y and z. Give it a header row that names them.")
    return Atlas(_coordinates(path, rows, [0, 1, 2]))


def _coordinates(path: Path, rows: list[Row], columns: list[int]) -> np.ndarray:
    values = [[number(row.cells[i]) for i in columns] for row in rows]
    centres = np.array(values, dtype=np.float64).reshape(-1, 3)
    for row, axis in np.argwhere(~(np.abs(centres) < 999)):
        raise InputError(
            f"Line {rows[row].line} of the atlas {path} has '{rows[row].cells[columns[axis]]}' as its "
            f"{'xyz'[axis]}. Give every region a centre in MNI millimetres."
        )
    return centres

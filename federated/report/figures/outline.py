"""The lines of nilearn's glass brain, in MNI millimetres.

They are read from its data files. Importing `nilearn.plotting` takes in scikit-learn and pandas, and its
plots make an artist of each stroke: together as long as a small study.
"""

import json
from functools import cache
from importlib.resources import files

from matplotlib.path import Path
from matplotlib.transforms import Affine2D

from federated.mappings import collect

# Each drawing's name, and the scale and offset that put it in MNI space.
_VIEWS = {
    "x": ("side", (0.38, 0.38), (-108, -70)),
    "y": ("back", (0.39, 0.39), (-73, -73)),
    "z": ("top", (0.36, 0.37), (-71, -107)),
}
_CODES = {2: Path.LINETO, 3: Path.CURVE3, 4: Path.CURVE4}  # by the number of a stroke's points


@cache
def outline(direction: str) -> list[tuple[Path, str, float]]:
    """A path for each colour and width of line, seen along the axis "x", "y" or "z"."""
    name, scale, offset = _VIEWS[direction]
    drawing = files("nilearn") / "plotting" / "glass_brain_files" / f"brain_schematics_{name}.json"
    pens = collect(
        ((line["edgecolor"], line["linewidth"]), stroke["pts"])
        for line in json.loads(drawing.read_bytes())["paths"]
        for stroke in line["items"]
    )
    to_mni = Affine2D().scale(*scale).translate(*offset)
    return [(_joined(strokes).transformed(to_mni), *pen) for pen, strokes in pens.items()]


def _joined(strokes: list[list[list[float]]]) -> Path:
    vertices: list[list[float]] = []
    codes = []
    for start, *rest in strokes:
        if vertices[-1:] != [start]:
            vertices.append(start)
            codes.append(Path.MOVETO)
        vertices += rest
        codes += [_CODES[1 + len(rest)]] * len(rest)
    return Path(vertices, codes)

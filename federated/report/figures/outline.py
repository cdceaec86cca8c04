"""The lines of nilearn's glass brain, in MNI millimetres."""

import runpy
from collections import defaultdict
from functools import cache
from importlib.resources import files
from types import SimpleNamespace

import numpy as np
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.transforms import IdentityTransform
from matplotlib.typing import ColorType


@cache
def outline(direction: str) -> list[tuple[Path, ColorType, float]]:
    """A path for each colour and width of line, seen along the axis "x", "y" or "z".

    Importing `nilearn.plotting` takes in scikit-learn and pandas, and its plots make an artist of each
    stroke: together as long as a small study. So only its drawing module is run, and the strokes are joined.
    """
    strokes: list[PathPatch] = []
    canvas = SimpleNamespace(
        get_facecolor=lambda: "white", transData=IdentityTransform(), add_patch=strokes.append
    )
    module = runpy.run_path(str(files("nilearn") / "plotting" / "glass_brain.py"))
    module["plot_brain_schematics"](canvas, direction)
    pens = defaultdict(list)
    for stroke in strokes:
        pens[stroke.get_edgecolor(), stroke.get_linewidth()].append(stroke.get_path())
    to_mni = strokes[0].get_data_transform()
    return [(_joined(paths).transformed(to_mni), colour, width) for (colour, width), paths in pens.items()]


def _joined(paths: list[Path]) -> Path:
    vertices, codes = (
        np.concatenate([getattr(path, part) for path in paths]) for part in ("vertices", "codes")
    )
    is_needed = (codes != Path.MOVETO) | (vertices != np.roll(vertices, 1, axis=0)).any(axis=1)
    is_needed[0] = True
    return Path(vertices[is_needed], codes[is_needed])

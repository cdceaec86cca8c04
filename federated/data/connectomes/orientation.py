"""Which way a time series lies, and which of its blanks are regions or volumes: proved, or else asked."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from federated.atlas import Atlas
from federated.data.connectomes import regions
from federated.data.readers.arrays import Array, Names
from federated.data.tables.cells import number
from federated.errors import SubjectError, fault
from federated.settings.data import Axis

QUESTION = 'It is not clear which way a time series lies. Set regions_in = "columns" or "rows".'
_FILES_TO_PROBE = 12
_OF_REGIONS = re.compile(r"(#|(nz)?mean|roi|region|node|parcel|label)[ _.-]?\d+", re.IGNORECASE)
_OF_VOLUMES = re.compile(r"(t|tr|tp|time(point)?|vol(ume)?|frame)[ _.-]?[\d.]+", re.IGNORECASE)
# Filtered signals follow on from one volume to the next far more closely than any atlas's regions do.
_SMOOTH, _ROUGH = 0.7, 0.35
_CORNER = 64  # rows and columns, which are enough to show that


class Usual(NamedTuple):
    """What a site's files have in common."""

    axis: Axis | None
    width: int  # with the empty columns at the left that are regions


def sample(files: Sequence[Path], read: Callable[[Path], Array]) -> dict[Path, Array]:
    arrays = {}
    for path in files[:: math.ceil(len(files) / _FILES_TO_PROBE) or 1]:
        with suppress(SubjectError):  # reported when the file's turn comes
            arrays[path] = read(path)
    return arrays


def usual(arrays: dict[Path, Array], atlas: Atlas | None, min_volumes: int) -> Usual:
    width = max((array.values.shape[1] - array.margin for array in arrays.values()), default=0)
    if atlas and all(array.values.shape[1] == atlas.n_regions for array in arrays.values()):
        width = atlas.n_regions
    axes = {own_axis(array, atlas, path) for path, array in arrays.items()} - {None}
    if axes or not arrays:
        return Usual(axes.pop() if len(axes) == 1 else None, width)
    tables = [array.without_margin().values for array in arrays.values()]
    down, across = np.median([(_smoothness(values), _smoothness(values.T)) for values in tables], axis=0)
    rows, columns = np.max([values.shape for values in tables], axis=0)
    axis: Axis | None = None
    # A side that is shorter than any usable scan can only be the regions.
    if columns < min_volumes <= rows and across < max(_ROUGH, down):
        axis = "columns"
    elif rows < min_volumes <= columns and down < max(_ROUGH, across):
        axis = "rows"
    elif down > _SMOOTH and across < _ROUGH:  # which only confirms the way that most tools write
        axis = "columns"
    return Usual(axis, width)


def own_axis(array: Array, atlas: Atlas | None, path: Path) -> Axis | None:
    """Where a time series has its regions, if its format, its names or the atlas's size show that."""
    if array.regions_in:
        return array.regions_in
    in_rows, in_columns = (max(map(_meaning, names), default=0) for names in (array.indexes, array.headers))
    if in_rows != in_columns:
        return "rows" if in_rows > in_columns else "columns"
    if atlas is not None:
        columns = array.values.shape[1]
        fits_rows = len(array.with_rows(atlas.n_regions).values) == atlas.n_regions
        if fits_rows != (atlas.n_regions in (columns, columns - array.margin)):
            # The wrong atlas can have as many regions as the scan has volumes.
            series = array.values.T if fits_rows else array.values
            if _smoothness(series.T) < _SMOOTH or _smoothness(series) > _ROUGH:
                return "rows" if fits_rows else "columns"
            return None
    is_bids = path.name.startswith("sub-") and path.name.endswith(("_timeseries.tsv", "_timeseries.tsv.gz"))
    return "columns" if is_bids and array.headers and not array.indexes else None


@lru_cache(maxsize=16)
def _meaning(names: Names) -> int:
    """1 if they can only be regions' names, and -1 if they can only be volumes'."""
    if all(map(_OF_VOLUMES.fullmatch, names)):
        return -1
    if regions.are_words(names):
        return int(4 * len(set(names)) > len(names))  # a few words, often repeated, are a task's conditions
    if all(map(_OF_REGIONS.fullmatch, names)):
        return 1
    steps = np.diff(regions.label_numbers(names) or ())
    # Numbers of volumes rise, and by small multiples of one step even if some were censored.
    return int(steps.size > 0 and (steps.min() < 0 or steps.mean() > 5 * np.gcd.reduce(steps)))


def _smoothness(values: NDArray[np.floating]) -> float:
    """The correlation of each row with the next, once what whole rows and columns share is taken out."""
    centred = values[:_CORNER, :_CORNER].copy()
    centred[~np.isfinite(centred)] = 0
    for axis in (0, 1):
        centred -= centred.mean(axis=axis, keepdims=True)
    return float(np.vdot(centred[1:], centred[:-1]) / max(np.vdot(centred, centred), 1e-300))


class Orientation:
    """Turns a site's time series so that the regions are in columns."""

    def __init__(
        self,
        stated: Axis | None,
        atlas: Atlas | None,
        min_volumes: int,
        probe: Callable[[], dict[Path, Array]],
    ) -> None:
        """`probe` reads a sample of the site's files, and is called only if one of them is not clear."""
        self._stated, self._atlas, self._min_volumes, self._probe = stated, atlas, min_volumes, probe
        self._shapes: dict[Path, tuple[int, ...]] = {}

    @cached_property
    def usual(self) -> Usual:
        arrays = self._probe()
        self._shapes = {path: array.values.shape for path, array in arrays.items()}
        return usual(arrays, self._atlas, self._min_volumes)

    def upright(self, array: Array, path: Path) -> tuple[Array, bool]:
        """Also whether that rested on the site's other files."""
        if self._stated and array.regions_in not in (None, self._stated):
            raise fault(path, "A file's format has its regions the other way. Remove `regions_in`.")
        axis = self._stated or own_axis(array, self._atlas, path)
        by_others = not axis or bool(array.margin)
        axis = axis or self.usual.axis or self._wrong_either_way(array, path)
        if axis == "rows":
            if self._atlas and not array.indexes:
                array = array.with_rows(self._atlas.n_regions)
            gaps, array = (0,) * array.margin, array.without_margin()
            array = Array(array.values.T, array.indexes, array.headers, t_r=array.t_r, blank_rows=gaps)
        array = replace(array, headers=regions.together(array.headers))
        return _with_skipped_volumes(self.trimmed(array)), by_others

    def trimmed(self, array: Array) -> Array:
        """Empty columns at the left are missing values only if the file then has the site's usual width."""
        return array.without_margin() if array.margin and array.values.shape[1] != self.usual.width else array

    def _wrong_either_way(self, array: Array, path: Path) -> Axis:
        """Any axis, if `regions.arrange` is going to refuse the file's size."""
        rows, columns = array.values.shape
        if self._atlas is not None and self._atlas.n_regions not in (rows, columns, columns - array.margin):
            return "columns"
        facts = f"It has {rows} rows and {columns} columns"
        odd = [other for other, shape in self._shapes.items() if Counter(self._shapes.values())[shape] == 1]
        if len(odd) == 1 and odd[0] != path:
            facts += ", and {} has {} and {}".format(odd[0].name, *self._shapes[odd[0]])
        raise fault(path, QUESTION, f"{facts}.")


def _with_skipped_volumes(array: Array) -> Array:
    """An index that numbers or times the volumes shows which were taken out, whatever the blank lines do."""
    for index in array.indexes:
        steps = np.diff(np.array([number(name) for name in index], dtype=np.float64))
        if len(steps) > 1 and steps.min() > 0:
            skipped = np.rint(steps / np.median(steps[steps < 1.5 * steps.min()])) - 1
            if skipped.sum() < 10 * len(index):
                before = np.repeat(np.arange(1, len(index)), skipped.astype(int))
                return replace(array, indexes=(), blank_rows=tuple(before.tolist()), empty_lines=())
    return array

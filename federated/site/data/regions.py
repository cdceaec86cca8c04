"""Which row or column of a file is which region."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from federated.atlas import Atlas
from federated.protocol.limits import MAX_REGIONS
from federated.settings.data import Axis
from federated.site.data.arrays import Array
from federated.site.data.faults import fault
from federated.tables.cells import code, number

_NUMBERED = re.compile(r"#?\s*(?:(?:nz)?mean|roi|region|node|parcel|label|x)?[ _.-]?(\d{1,9})")
_COUNTER = re.compile(r"\D*(\d{1,9})\D*")


def digest(names: Sequence[str]) -> str:
    return hashlib.sha256("\0".join(map(code, names)).encode()).hexdigest()[:16] if names else ""


def region_axis(array: Array, atlas: Atlas | None) -> Axis | None:
    """Where a time series has its regions, if its names or its shape show that."""
    for in_rows, in_columns in (
        (_are_words(array.index), _are_words(array.header)),
        tuple(atlas is not None and side == atlas.n_regions for side in array.values.shape),
        (_are_labels(array.index), _are_labels(array.header)),
    ):
        if in_rows != in_columns:
            return "rows" if in_rows else "columns"
    return None


def usual_axis(array: Array, atlas: Atlas | None, path: Path) -> Axis:
    """Regions in columns, as most tools write them, unless the file gives reason for doubt."""
    rows, columns = array.values.shape
    if atlas is not None and atlas.n_regions not in (rows, columns):
        return "columns"  # wrong either way, which `arrange` reports
    plausible = rows > columns or (array.header is not None and array.index is None)
    if plausible and _smoothness(array.values.T) < max(0.5, _smoothness(array.values) + 0.2):
        return "columns"
    cause = 'It is not clear which way a time series lies. Set regions_in = "columns" or "rows".'
    raise fault(path, cause, f"It has {rows} rows and {columns} columns.")


def _smoothness(values: NDArray[np.floating]) -> float:
    """The correlation of each row with the next."""
    centred = np.nan_to_num(values, posinf=0, neginf=0)
    for axis in (0, 1):
        centred = centred - centred.mean(axis=axis, keepdims=True)
    return float((centred[1:] * centred[:-1]).sum() / max((centred**2).sum(), 1e-300))


def _counts_up(names: Sequence[str]) -> bool:
    """Names like 0, 1, 2 or t1, t2, t3 give a position and nothing more."""
    found = [_COUNTER.fullmatch(name) for name in names]
    counts = [int(match[1]) for match in found if match]
    alike = len({re.sub(r"\d", "", name) for name in names}) == 1
    return alike and any(counts == list(range(start, start + len(names))) for start in (0, 1))


def _are_words(names: Sequence[str] | None) -> bool:
    return names is not None and len({re.sub(r"[\d\W]", "", name) for name in names}) > 1


def _are_labels(names: Sequence[str] | None) -> bool:
    """Uneven whole numbers, as the labels of an image are and times are not."""
    labels = _labels(names or ())
    return labels is not None and len(set(np.diff(labels))) > 1


def _labels(names: Sequence[str]) -> list[int] | None:
    found = [_NUMBERED.fullmatch(code(name)) for name in names]
    return [int(match[1]) for match in found if match] if all(found) else None


def arrange(
    names: Sequence[str] | None, count: int, atlas: Atlas | None, path: Path
) -> tuple[NDArray[np.intp], str]:
    """Where each of a file's `count` regions belongs, and a digest of any names that the atlas lacks."""
    if not 2 <= count <= MAX_REGIONS:
        cause = f"A file has fewer than 2 or more than {MAX_REGIONS} regions. Check `files` and `kind`."
        raise fault(path, cause, f"It has {count}.")
    names = names or ()
    labels = _labels(names) if names else None
    if atlas is not None:
        complete = count == atlas.n_regions
        places = _places([code(name) for name in names], [code(name) for name in atlas.names or ()])
        if places is None and labels:
            places = _places(labels, atlas.labels or ())
        # A header that only counts the columns cannot tell which region is absent.
        if places is not None and (complete or not _counts_up(names)):
            return places, ""
        if not complete:
            cause = (
                "A file's number of regions is not the atlas's. Give the atlas that the files were made with."
            )
            raise fault(path, cause, f"It has {count} and the atlas has {atlas.n_regions}.")
        _check_order(names, atlas, path)
    if labels and sorted(labels) in (list(range(count)), list(range(1, count + 1))):
        return np.array(labels) - min(labels), ""
    if not names or _counts_up(names):
        return np.arange(count), ""
    return np.arange(count), digest([str(label) for label in labels] if labels else names)


def _places(names: Sequence[object], known: Sequence[object]) -> NDArray[np.intp] | None:
    place = {name: i for i, name in enumerate(known)}
    if names and list(names) == list(known):
        return np.arange(len(names))
    if names and len(place) == len(known) and len(set(names)) == len(names) and place.keys() >= set(names):
        return np.array([place[name] for name in names])
    return None


def _check_order(names: Sequence[str], atlas: Atlas, path: Path) -> None:
    known = [code(name) for name in atlas.names or ()]
    anywhere = set(known)
    for i, (name, expected) in enumerate(zip(names, known, strict=False)):
        if code(name) != expected and code(name) in anywhere and number(name) is None:
            cause = (
                "A file has the atlas's regions in another order, and their names are not enough to sort "
                "them. Give each region one name of its own, the same in the atlas and the files."
            )
            raise fault(path, cause, f"Region {i + 1} is '{name}' here and '{expected}' in the atlas.")

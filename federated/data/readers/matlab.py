"""MATLAB's files: SciPy reads those up to version 7, and h5py those of version 7.3."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.io import matlab

from federated.data.readers.arrays import Array, Names, as_table, check_size
from federated.errors import SubjectError, fault
from federated.text import first_few

_NUMERIC = {"double", "single", "sparse", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64))}
_DEEPEST = 8  # structs within structs


class _Variable(NamedTuple):
    name: str  # with dots, for a field of a struct
    shape: tuple[int, ...]
    load: Callable[[], Any]


def read(path: Path, variable: str | None) -> Array:
    try:
        if matlab.matfile_version(path)[0] == 2:
            import h5py

            with h5py.File(path, "r", locking=False) as file:  # a network disk may have no locks
                return _chosen(path, list(_in_hdf5(file)), variable)
        stored = matlab.whosmat(path)
        array = _chosen(path, list(_in_version_7(path, stored, variable)), variable)
        is_conn = {"Z", "names", "names2"} <= {name for name, _, _ in stored}
        return _named_by_conn(path, array) if is_conn else array
    except SubjectError:
        raise
    except (NotImplementedError, ValueError, TypeError, LookupError, matlab.MatReadError):
        raise fault(path, "A .mat file is damaged. Copy it again, or save it again from MATLAB.") from None


def _is_table(shape: tuple[int, ...]) -> bool:
    return sum(side > 1 for side in shape) > 1


def _chosen(path: Path, stored: list[_Variable], variable: str | None) -> Array:
    if variable:
        found = [each for each in stored if each.name == variable.replace("/", ".")]
    else:
        found = [each for each in stored if _is_table(each.shape)]
        found = found or [each for each in stored if math.prod(each.shape) > 1]
    if len(found) != 1:
        cause = "It is not clear which array of a .mat file to read. Name it with `variable`."
        names = first_few([each.name for each in stored], 20)
        raise fault(path, cause, f"Its numeric arrays are: {names or 'none'}.")
    name, shape, load = found[0]
    check_size(path, math.prod(shape))
    values = load()
    return Array(
        as_table(path, values.toarray() if sparse.issparse(values) else values),
        regions_in="columns" if name == "ROISignals" else None,  # DPABI's
    )


def _in_version_7(path: Path, stored: list[Any], variable: str | None) -> Iterator[_Variable]:
    def load(name: str) -> Any:
        return matlab.loadmat(path, variable_names=[name])[name]

    plain = [_Variable(name, shape, partial(load, name)) for name, shape, kind in stored if kind in _NUMERIC]
    yield from plain
    if not any(each.name == variable for each in plain):  # a struct's fields are known only once it is read
        for name in (name for name, shape, kind in stored if kind == "struct" and shape == (1, 1)):
            yield from _fields(name, load(name))


def _fields(name: str, value: Any) -> Iterator[_Variable]:
    if value.dtype.kind in "fiu":
        yield _Variable(name, value.shape, lambda: value)
    elif value.dtype.names and value.size == 1 and name.count(".") < _DEEPEST:
        for field in value.dtype.names:
            yield from _fields(f"{name}.{field}", value[field].item())


def _in_hdf5(group: Any, prefix: str = "") -> Iterator[_Variable]:
    """MATLAB stores by columns, so every array is the transpose of what HDF5 shows."""
    import h5py

    for name in group:
        if not isinstance(group.get(name, getlink=True), h5py.HardLink):
            continue  # a link could lead to any other file
        item = group[name]
        kind = np.asarray(item.attrs.get("MATLAB_class", "")).astype(str).item()
        if isinstance(item, h5py.Dataset):
            is_numeric = kind in _NUMERIC or (not kind and item.dtype.kind in "fiu")
            if is_numeric and "MATLAB_empty" not in item.attrs and not (item.external or item.is_virtual):
                yield _Variable(prefix + name, item.shape[::-1], partial(np.transpose, item))
        elif kind in _NUMERIC and "MATLAB_sparse" in item.attrs:
            shape = int(item.attrs["MATLAB_sparse"]), len(item["jc"]) - 1
            yield _Variable(prefix + name, shape, partial(_sparse, item, shape))
        elif kind == "struct" and prefix.count(".") < _DEEPEST:
            yield from _in_hdf5(item, f"{prefix}{name}.")


def _sparse(group: Any, shape: tuple[int, int]) -> NDArray[Any]:
    if "data" not in group:
        return np.zeros(shape)
    matrix = sparse.csc_array((group["data"][()], group["ir"][()], group["jc"][()]), shape)
    matrix.check_format(full_check=True)
    return matrix.toarray()


def _named_by_conn(path: Path, array: Array) -> Array:
    """CONN's Z has a row for each source in `names`, and a column for each target in `names2`."""
    found = matlab.loadmat(path, variable_names=["names", "names2"], squeeze_me=True)
    names: list[Names] = [tuple(map(str, np.ravel(found[key]))) for key in ("names", "names2")]
    fits = tuple(map(len, names)) == array.values.shape
    return Array(array.values, (names[1],), (names[0],), kind="fisher_z") if fits else array

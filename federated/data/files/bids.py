"""What BIDS file names say."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from federated.data.tables.cells import code

Value = TypeVar("Value")

_ENTITY = re.compile(r"(?:^|_)([a-z]+)-([A-Za-z0-9+]+)")
_NATIVE_SPACES = {"t1w", "t2w", "anat", "func", "boldref", "sbref", "orig", "individual", "scanner"}

SESSION = re.compile(r"(?<![A-Za-z0-9])ses-([A-Za-z0-9]+)")
# In a name that does not start with sub-, another pair may be part of an id, as in ctrl-01.
_IN_ANY_NAME = {"ses", "task", "acq", "rec", "dir", "run", "echo", "space", "res", "den", "seg", "desc"}
_BESIDE_A_SCAN = (".json", "_outliers.tsv", "_motion.tsv", "_design.tsv", "_events.tsv")

# How the names end that a derivatives folder is searched for. The first line that finds any is used.
_MATRICES = [["_relmat.tsv"], ["_correlations.tsv"], [".pconn.nii"]]
FOLDER_ENDINGS = {
    "nifti": [["_space-MNI*_bold.nii", "_space-MNI*_bold.nii.gz"], ["_bold.dtseries.nii"]],
    "timeseries": [["_timeseries.tsv"], ["_timeseries.1D"], [".ptseries.nii"]],
    **dict.fromkeys(("correlation", "fisher_z", "matrix"), _MATRICES),
}
IN_FOLDER = "sub-{id}/**/sub-*"


def entities(path: Path) -> dict[str, str]:
    """The session may be only in the name of a folder."""
    found = _one_spelling(dict(_ENTITY.findall(path.name)))
    kept = {name: value for name, value in found.items() if name in _IN_ANY_NAME or "sub" in found}
    sessions = SESSION.findall("/".join(path.parts[-3:-1]))
    return {"ses": sessions[-1]} | kept if sessions else kept


def spellings(names: Iterable[str]) -> set[str]:
    given = set(names)
    return given | {"seg", "atlas"} if given & {"seg", "atlas"} else given


def _one_spelling(found: Mapping[str, Value]) -> dict[str, Value]:
    """Releases of XCP-D name the parcellation with seg- or with atlas-. Only a name with both has two."""
    return {"seg" if name == "atlas" and "seg" not in found else name: value for name, value in found.items()}


def has_entities(path: Path, wanted: Mapping[str, Sequence[str]]) -> bool:
    """An empty value asks for files without that entity."""
    found = entities(path) if wanted else {}
    wanted = wanted if "atlas" in found else _one_spelling(wanted)
    return all(code(found.get(name, "")) in map(code, values) for name, values in wanted.items())


def is_confounds(path: Path) -> bool:
    return path.name.endswith(("desc-confounds_timeseries.tsv", "desc-confounds_regressors.tsv"))


def is_beside_a_scan(path: Path) -> bool:
    return is_confounds(path) or path.name.endswith(_BESIDE_A_SCAN)


def in_native_space(path: Path) -> bool:
    return entities(path).get("space", "").lower() in _NATIVE_SPACES

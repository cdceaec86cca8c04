"""What BIDS file names say."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from federated.site.data.faults import fault
from federated.tables.cells import code

Value = TypeVar("Value")

_ENTITY = re.compile(r"(?:^|_)([a-z]+)-([A-Za-z0-9+]+)")
_BETWEEN_RUNS = {"sub", "ses", "run", "dir", "acq"}
_NATIVE_SPACES = {"t1w", "t2w", "anat", "func", "boldref", "sbref", "orig", "individual", "scanner"}

# What to look for when `files` names a derivatives folder.
FOLDER_PATTERNS = {
    "nifti": ["sub-{id}/**/sub-*_space-MNI*_bold.nii", "sub-{id}/**/sub-*_space-MNI*_bold.nii.gz"],
    "timeseries": ["sub-{id}/**/sub-*_timeseries.tsv"],
    "correlation": ["sub-{id}/**/sub-*_relmat.tsv"],
    "fisher_z": ["sub-{id}/**/sub-*_relmat.tsv"],
}


def entities(path: Path) -> dict[str, str]:
    return _one_spelling(dict(_ENTITY.findall(path.name)))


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


def in_native_space(path: Path) -> bool:
    return entities(path).get("space", "").lower() in _NATIVE_SPACES


def without_joined_runs(files: Sequence[Path]) -> list[Path]:
    """XCP-D can write a session's runs once more, joined, under the same name less the run."""
    joined = {path.with_name(re.sub(r"_run-\d+", "", path.name)) for path in files if "run" in entities(path)}
    return [path for path in files if path not in joined or "run" in entities(path)]


def choices(files: Sequence[Path]) -> dict[str, list[str]]:
    """The entities in which files differ although they would not between runs, with their values."""
    found = [entities(path) for path in files]
    names = sorted({name for each in found for name in each} - _BETWEEN_RUNS)
    values = {name: sorted({each.get(name, "") for each in found}) for name in names}
    return {name: each for name, each in values.items() if len(each) > 1}


def check_are_runs(files: Sequence[Path], chosen: Mapping[str, Sequence[str]]) -> None:
    """Another space, atlas or denoising of one scan is not another run; nor, unless chosen, another task."""
    for name, values in choices([path for path in files if path.name.startswith("sub-")]).items():
        if name not in {*chosen, *_one_spelling(chosen)}:
            raise fault(
                files[0].parent,
                "A subject's files differ in more than session and run. Choose among them with `entities`.",
                f"Their {name} is {' or '.join(map(repr, values))}, as in entities = {{ {name} = '…' }}.",
            )

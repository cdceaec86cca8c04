"""What BIDS file names say."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from federated.site.data.faults import fault
from federated.tables.cells import code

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
    return dict(_ENTITY.findall(path.name))


def has_entities(path: Path, wanted: Mapping[str, Sequence[str]]) -> bool:
    """An empty value asks for files without that entity."""
    found = entities(path) if wanted else {}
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
        if name not in chosen:
            raise fault(
                files[0].parent,
                "A subject's files differ in more than session and run. Choose among them with `entities`.",
                f"Their {name} is {' or '.join(map(repr, values))}, as in entities = {{ {name} = '…' }}.",
            )


def confounds_file(scan: Path) -> Path:
    """The table beside `scan` whose name shares the most with it, and contradicts it nowhere."""
    parts = set(scan.name.split(".")[0].split("_"))
    stems = {path: set(path.name.split("_")[:-2]) for path in scan.parent.glob("*.tsv") if is_confounds(path)}
    fitting = [path for path in sorted(stems) if stems[path] <= parts]
    if not fitting:
        raise fault(
            scan,
            "A scan has no confounds file beside it. Put fMRIPrep's *_desc-confounds_timeseries.tsv there, "
            "or remove `confounds` and `max_fd`.",
        )
    return max(fitting, key=lambda path: len(stems[path]))

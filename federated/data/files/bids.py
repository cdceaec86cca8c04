"""What BIDS names say, and what pipelines write beside a scan: confounds, censored volumes and metadata."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from federated.data.tables.cells import code
from federated.errors import fault
from federated.mappings import Value
from federated.settings.data import DataSettings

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
_COMPANIONS = ("confounds_timeseries.tsv", "confounds_regressors.tsv", "_outliers.tsv", ".json")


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


class Companions(NamedTuple):
    confounds: Path | None = None  # fMRIPrep's
    outliers: Path | None = None  # XCP-D's
    sidecars: tuple[Path, ...] = ()  # JSON files, the one that overrules the others first

    def files(self) -> list[Path]:
        return [path for path in (self.confounds, self.outliers, *self.sidecars) if path]


class CompanionFinder:
    """Finds those that the settings call for. Each folder is listed once, however many scans it holds."""

    def __init__(self, data: DataSettings) -> None:
        self._data = data
        self._listed: dict[Path, dict[str, list[Path]]] = {}

    def of(self, scan: Path) -> Companions:
        data = self._data
        if data.kind not in ("timeseries", "nifti"):
            return Companions()
        tables = [path for path in self._applying(scan, scan.parent) if path.suffix == ".tsv"]
        confounds = None
        if (data.confounds or data.max_fd) and not (confounds := next(filter(is_confounds, tables), None)):
            raise fault(
                scan,
                "A scan has no confounds file beside it. Put fMRIPrep's *_desc-confounds_timeseries.tsv "
                "there, or remove `confounds` and `max_fd`.",
            )
        outliers = next((path for path in tables if path.name.endswith("_outliers.tsv")), None)
        filtering = (data.high_pass or data.low_pass) and not data.t_r
        return Companions(confounds, outliers, self._sidecars(scan) if filtering else ())

    def _sidecars(self, scan: Path) -> tuple[Path, ...]:
        """BIDS lets a file in any folder of the dataset above a scan describe it, and the nearest wins."""
        name = scan.name.removesuffix(".gz")
        stems = dict.fromkeys((Path(name).stem, name.removesuffix("".join(Path(name).suffixes[-2:]))))
        found = [path for stem in stems if (path := scan.with_name(f"{stem}.json")).is_file()]
        above = list(scan.parents)
        subject = next((i for i, folder in enumerate(above) if folder.name.startswith("sub-")), -1)
        for folder in above[: subject + 2]:
            found += [
                path
                for path in self._applying(scan, folder)
                if path.suffix == ".json" and _parts(path)[-1] == _parts(scan)[-1]
            ]
        return tuple(dict.fromkeys(found))

    def _applying(self, scan: Path, folder: Path) -> list[Path]:
        """Those whose names contradict the scan's nowhere, beginning with the one that shares the most."""
        if folder not in self._listed:
            by_first = self._listed.setdefault(folder, {})
            with suppress(OSError):
                for name in sorted(os.listdir(folder)):  # noqa: PTH208
                    if name.endswith(_COMPANIONS) and not name.startswith("."):
                        by_first.setdefault((_scope(folder / name) or [""])[0], []).append(folder / name)
        if not self._listed[folder]:
            return []
        own = set(_parts(scan))
        found = [path for first in (*sorted(own), "") for path in self._listed[folder].get(first, ())]
        fitting = [path for path in found if own.issuperset(_scope(path))]
        return sorted(fitting, key=lambda path: -len(_scope(path)))


def _parts(path: Path) -> list[str]:
    return path.name.split(".")[0].replace("_atlas-", "_seg-").split("_")


def _scope(companion: Path) -> list[str]:
    """The parts of its name that say which scans it is for. A table's `desc` is about the table itself."""
    parts = _parts(companion)[:-1]
    return parts if companion.suffix == ".json" else [part for part in parts if not part.startswith("desc-")]

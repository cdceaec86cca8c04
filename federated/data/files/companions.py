"""The files that BIDS pipelines write beside a scan: confounds, censored volumes and metadata."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from federated.data.faults import fault
from federated.data.files import bids
from federated.settings.data import DataSettings

_ENDINGS = ("confounds_timeseries.tsv", "confounds_regressors.tsv", "_outliers.tsv", ".json")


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
        if (data.confounds or data.max_fd) and not (
            confounds := next(filter(bids.is_confounds, tables), None)
        ):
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
                    if name.endswith(_ENDINGS) and not name.startswith("."):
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

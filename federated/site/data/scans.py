"""From one subject's files to that subject's features."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from federated.atlas import Atlas
from federated.atlas.images import is_image
from federated.errors import InputError, SubjectError
from federated.settings.data import Axis, DataSettings
from federated.site.data import cleaning, connectomes, matrices, regions
from federated.site.data.arrays import Array, read_array
from federated.site.data.cache import Cache
from federated.site.data.faults import fault
from federated.site.data.features import missing_numbers
from federated.site.data.fingerprints import feature_fingerprints, fingerprint

if TYPE_CHECKING:
    from federated.site.data.nifti import RegionSignals

_RECIPE = {
    *("kind", "variable", "radius", "connectivity", "min_volumes"),
    *("confounds", "max_fd", "high_pass", "low_pass", "t_r", "detrend"),
}
_FILES_TO_PROBE = 20


@dataclass
class Facts:
    """What was learnt about a subject's files on the way."""

    regions: int = 0  # of the connectome
    stored_regions: int = 0  # of which the files hold this many
    flat: int = 0
    names: str = ""  # a digest; see `regions.arrange`
    runs: list[str] = field(default_factory=list)  # a digest of each run that is used
    short_runs: int = 0
    like_correlation: bool = False
    shrinkage: float = 0.0  # that the correlations still need, before a logarithm is taken


@dataclass(frozen=True)
class _Run:
    values: NDArray[np.floating]  # time × regions or regions × regions, in the atlas's order
    stored_regions: int
    names: str = ""
    like_correlation: bool = False


class Extractor:
    """Reads the subjects of one site, one at a time."""

    def __init__(
        self, data: DataSettings, atlas: Atlas | None, files: Sequence[Path], cache: Path | None
    ) -> None:
        """`files` are all the site's: they show which way a square time series lies."""
        if data.kind == "nifti" and atlas is None:
            raise InputError('Scans need an atlas. Put atlas = "grid", or a file of your own, above [data].')
        self._data, self._atlas = data, atlas
        self._site_axis = data.regions_in or self._probe_axis(files)
        self._cache = Cache(cache, self._recipe()) if cache and data.kind != "features" else None
        readers: dict[str, Callable[[Path], _Run | None]] = {"nifti": self._image, "timeseries": self._series}
        self._read = readers.get(data.kind, self._matrix)

    def extract(self, files: Sequence[Path]) -> tuple[NDArray[np.float32], Facts]:
        """No features, if every run is too short or nearly every region flat."""
        if self._data.kind == "features":
            return self._vector(files)
        if self._cache is None:
            return self._connectome(files)
        others = [other for path in files for other in cleaning.companions(path, self._data)]
        stamp = self._cache.stamp([*files, *others])
        if found := self._cache.get(files, stamp):
            return found[0], Facts(**found[1])
        edges, facts = self._connectome(files)
        self._cache.put(files, stamp, edges, asdict(facts))
        return edges, facts

    def _connectome(self, files: Sequence[Path]) -> tuple[NDArray[np.float32], Facts]:
        read = [run for path in files if (run := self._read(path))]
        runs = {fingerprint(run.values): run for run in read}  # a copy of a run is not another run
        facts = Facts(runs=list(runs), short_runs=len(files) - len(read))
        if not runs:
            return np.empty(0, np.float32), facts
        if len({(run.values.shape[1], run.names) for run in read}) > 1:
            cause = "A subject's runs differ in their regions. Make `files` match the runs of one atlas only."
            raise fault(", ".join(map(str, files)), cause)
        values = [run.values for run in runs.values()]
        are_series = self._data.kind in ("timeseries", "nifti")
        flat = np.any([connectomes.flat_regions(v) if are_series else ~v.any(axis=0) for v in values], axis=0)
        facts.regions, facts.flat, facts.names = len(flat), int(flat.sum()), read[0].names
        facts.stored_regions = max(run.stored_regions for run in read)
        facts.like_correlation = all(run.like_correlation for run in read)
        if facts.regions - facts.flat < 2:
            return np.empty(0, np.float32), facts
        compute = connectomes.from_series if are_series else connectomes.from_correlations
        edges, facts.shrinkage = compute(values, flat, self._data.connectivity)
        return edges, facts

    def _array(self, path: Path) -> Array:
        if is_image(path):
            raise fault(path, 'The files are images. Set kind = "nifti".')
        return read_array(path, self._data.variable)

    def _matrix(self, path: Path) -> _Run:
        stored, names = matrices.square(self._array(path), path)
        places, digest = regions.arrange(names, len(stored), self._atlas, path)
        matrix = np.zeros((self._width(places),) * 2)
        matrix[np.ix_(places, places)] = matrices.correlations(
            stored, path, fisher_z=self._data.kind == "fisher_z"
        )
        return _Run(matrix, len(places), digest, matrices.looks_like_correlation(stored))

    def _series(self, path: Path) -> _Run | None:
        array = self._array(path)
        stored = array.values
        if matrices.is_symmetric(stored):
            raise fault(path, 'A time series is a symmetric matrix. Set kind = "correlation" or "fisher_z".')
        axis = self._data.regions_in or regions.region_axis(array, self._atlas) or self._site_axis
        if (axis or regions.usual_axis(array, self._atlas, path)) == "rows":
            array = Array(stored.T, array.index, array.header)
        places, digest = regions.arrange(array.header, array.values.shape[1], self._atlas, path)
        series = np.full((len(array.values), self._width(places)), np.nan)
        series[:, places] = array.values
        cleaned = cleaning.clean(series, path, self._data)
        return None if cleaned is None else _Run(cleaned, len(places), digest)

    def _image(self, path: Path) -> _Run | None:
        series, t_r = self._signals.read(path)
        cleaned = cleaning.clean(series, path, self._data, t_r)
        return None if cleaned is None else _Run(cleaned, series.shape[1])

    def _vector(self, files: Sequence[Path]) -> tuple[NDArray[np.float32], Facts]:
        array = self._array(files[0])
        if len(files) > 1 or min(array.values.shape) > 1:
            cause = (
                "Features need one file for each subject, with one row or column. Check `files` and `kind`."
            )
            raise fault(files[0], cause, f"It is 1 of {len(files)}, and has shape {array.values.shape}.")
        values = np.where(np.isin(array.values, missing_numbers(self._data)), np.nan, array.values)
        vector, names = values.astype(np.float32).ravel(), array.header if len(values) == 1 else array.index
        return vector, Facts(names=regions.digest(names or ()), runs=feature_fingerprints(vector))

    @cached_property
    def _signals(self) -> "RegionSignals":
        from federated.site.data.nifti import RegionSignals

        assert self._atlas is not None
        return RegionSignals(self._atlas, self._data.radius)

    def _width(self, places: NDArray[np.intp]) -> int:
        return len(places) if self._atlas is None else self._atlas.n_regions

    def _probe_axis(self, files: Sequence[Path]) -> Axis | None:
        if self._data.kind == "timeseries" and self._atlas is not None:
            for path in files[:: len(files) // _FILES_TO_PROBE + 1]:
                with suppress(SubjectError):  # reported when the file's turn comes
                    if axis := regions.region_axis(self._array(path), self._atlas):
                        return axis
        return None

    def _recipe(self) -> bytes:
        """Everything but the files that the features depend on."""
        parts = [self._data.model_dump_json(include=_RECIPE), self._data.regions_in, self._site_axis]
        arrays: list[NDArray[np.number]] = []
        if atlas := self._atlas:
            parts.append(repr((atlas.names, atlas.labels, atlas.volume and atlas.volume.values.shape)))
            arrays += [atlas.centres]
            arrays += [atlas.volume.values, atlas.volume.affine] if atlas.volume else []
        return repr(parts).encode() + b"".join(array.tobytes() for array in arrays)

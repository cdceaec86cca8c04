"""From one subject's files to that subject's features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from federated.atlas import Atlas
from federated.atlas.images import is_dense, is_image
from federated.data.connectomes import cleaning, matrices, orientation, regions
from federated.data.connectomes import connectivity as connectomes
from federated.data.connectomes.cache import Cache
from federated.data.files.bids import CompanionFinder
from federated.data.fingerprints import feature_fingerprints, fingerprint
from federated.data.readers.arrays import Array, read_array
from federated.data.readers.features import missing_numbers
from federated.errors import InputError, SubjectError, fault
from federated.settings.data import DataSettings

if TYPE_CHECKING:
    from federated.data.readers.nifti import RegionSignals

_RECIPE = {
    *("kind", "variable", "regions_in", "radius", "connectivity", "log", "min_volumes"),
    *("confounds", "max_fd", "high_pass", "low_pass", "t_r", "detrend"),
}


@dataclass
class Facts:
    """What was learnt about a subject's files on the way."""

    regions: int = 0  # of the connectome
    stored_regions: int = 0  # of which the files hold this many
    flat: int = 0
    names: str = ""  # a digest; see `regions.arrange`
    runs: list[str] = field(default_factory=list)  # a digest of each run that is used
    short_runs: int = 0
    volumes: int = 0  # in the runs that are used
    like_correlation: bool = False
    shrinkage: float = 0.0  # that the correlations still need, before a logarithm is taken
    assumed: str = ""  # the orientation of the site's other files, if reading these rested on it


Attempt = tuple[NDArray[np.float32], Facts] | SubjectError


@dataclass(frozen=True)
class _ScanRun:
    # Time × regions or regions × regions, in the atlas's order. It is empty if the run is too short.
    values: NDArray[np.floating]
    stored_regions: int
    names: str = ""
    like_correlation: bool = False
    by_others: bool = False


class Extractor:
    """Reads the subjects of one site, one at a time."""

    def __init__(
        self, data: DataSettings, atlas: Atlas | None, files: Sequence[Path], cache: Path | None
    ) -> None:
        """`files` are all the site's: they show how a time series lies that does not show it itself."""
        if data.kind == "nifti" and atlas is None:
            choice = "a .dlabel.nii file" if any(map(is_dense, files)) else '"grid", or a file of your own'
            raise InputError(f"Scans need an atlas. Above [data], set atlas to {choice}.")
        self._data, self._atlas = data, atlas
        self._orientation = orientation.Orientation(
            data.regions_in, atlas, data.min_volumes, partial(orientation.sample, files, self._array)
        )
        self._companions = CompanionFinder(data)
        self._cache = Cache(cache, self._recipe()) if cache and data.kind != "features" else None
        readers: dict[str, Callable[[Path], _ScanRun]] = {"nifti": self._image, "timeseries": self._series}
        self._read = readers.get(data.kind, self._matrix)

    def attempt(self, files: Sequence[Path]) -> Attempt:
        """As `extract`, but a fault is returned, without the traceback that holds the file's contents."""
        try:
            return self.extract(files)
        except SubjectError as found:
            return SubjectError(str(found), cause=found.cause)

    def extract(self, files: Sequence[Path]) -> tuple[NDArray[np.float32], Facts]:
        """No features, if every run is too short or nearly every region flat."""
        if self._data.kind == "features":
            return self._vector(files)
        if self._cache is None:
            return self._connectome(files)
        others = [other for path in files for other in self._companions.of(path).files()]
        stamp = self._cache.stamp([*files, *others])
        if found := self._cache.get(files, stamp):
            facts = Facts(**found[1])
            if not facts.assumed or facts.assumed == repr(self._orientation.usual):
                return found[0], facts
        edges, facts = self._connectome(files)
        self._cache.put(files, stamp, edges, vars(facts))
        return edges, facts

    def _connectome(self, files: Sequence[Path]) -> tuple[NDArray[np.float32], Facts]:
        tried = [self._read(path) for path in files]
        read = [run for run in tried if run.values.size]
        runs = {fingerprint(run.values): run for run in read}  # a copy of a run is not another run
        facts = Facts(runs=list(runs), short_runs=len(files) - len(read))
        facts.assumed = repr(self._orientation.usual) if any(run.by_others for run in tried) else ""
        if not runs:
            return np.empty(0, np.float32), facts
        if len({(run.values.shape[1], run.names) for run in read}) > 1:
            cause = "A subject's runs differ in their regions. Make `files` match the runs of one atlas only."
            raise fault(", ".join(map(str, files)), cause)
        values = [run.values for run in runs.values()]
        are_series = self._data.kind in ("timeseries", "nifti")
        facts.volumes = sum(map(len, values)) * are_series
        flat = np.any([connectomes.flat_regions(v) if are_series else ~v.any(axis=0) for v in values], axis=0)
        facts.regions, facts.flat, facts.names = len(flat), int(flat.sum()), read[0].names
        facts.stored_regions = max(run.stored_regions for run in read)
        facts.like_correlation = all(run.like_correlation for run in read)
        if facts.regions - facts.flat < 2:
            return np.empty(0, np.float32), facts
        if self._data.kind == "matrix":
            return connectomes.from_weights(values), facts
        compute = connectomes.from_series if are_series else connectomes.from_correlations
        edges, facts.shrinkage = compute(values, flat, self._data.connectivity)
        return edges, facts

    def _array(self, path: Path) -> Array:
        if is_image(path):
            raise fault(path, 'The files are images. Set kind = "nifti".')
        return regions.without_labels(read_array(path, self._data.variable), self._atlas)

    def _matrix(self, path: Path) -> _ScanRun:
        stored, namings = matrices.square(self._array(path), path)
        places, digest = regions.arrange(namings, len(stored), self._atlas, path)
        matrix = np.zeros((self._width(places),) * 2)
        matrix[np.ix_(places, places)] = matrices.connections(
            stored, path, self._data.kind, log=self._data.log
        )
        return _ScanRun(matrix, len(places), digest, matrices.looks_like_correlation(stored))

    def _series(self, path: Path) -> _ScanRun:
        array = self._array(path)
        if matrices.is_matrix(array):
            cause = 'A time series is a symmetric matrix. Set kind = "correlation", "fisher_z" or "matrix".'
            raise fault(path, cause)
        array, by_others = self._orientation.upright(array, path)
        places, digest = regions.arrange(array.headers, array.values.shape[1], self._atlas, path)
        if not np.array_equal(places, np.arange(self._width(places))):
            series = np.full((len(array.values), self._width(places)), np.nan)
            series[:, places] = array.values
            array = replace(array, values=series)
        return _ScanRun(self._cleaned(array, path), len(places), digest, by_others=by_others)

    def _image(self, path: Path) -> _ScanRun:
        array = self._signals.read(path)
        return _ScanRun(self._cleaned(array, path), array.values.shape[1])

    def _cleaned(self, array: Array, path: Path) -> NDArray[np.floating]:
        cleaned = cleaning.clean(array, path, self._data, self._companions.of(path))
        return array.values[:0] if cleaned is None else cleaned

    def _vector(self, files: Sequence[Path]) -> tuple[NDArray[np.float32], Facts]:
        array = self._orientation.trimmed(self._array(files[0]))
        if len(files) > 1 or min(array.values.shape) > 1:
            cause = (
                "Features need one file for each subject, with one row or column. Check `files` and `kind`."
            )
            raise fault(files[0], cause, f"It is 1 of {len(files)}, and has shape {array.values.shape}.")
        values = np.where(np.isin(array.values, missing_numbers(self._data)), np.nan, array.values)
        vector = values.astype(np.float32).ravel()
        namings = regions.together(array.headers if len(values) == 1 else array.indexes)
        return vector, Facts(
            names=regions.digest(namings[0] if namings else ()), runs=feature_fingerprints(vector)
        )

    @cached_property
    def _signals(self) -> "RegionSignals":
        from federated.data.readers.nifti import RegionSignals

        assert self._atlas is not None
        return RegionSignals(self._atlas, self._data.radius)

    def _width(self, places: NDArray[np.intp]) -> int:
        return len(places) if self._atlas is None else self._atlas.n_regions

    def _recipe(self) -> bytes:
        """Everything but the files that the features depend on."""
        parts = [self._data.model_dump_json(include=_RECIPE)]
        arrays: list[NDArray[np.number]] = []
        if atlas := self._atlas:
            parts.append(repr((atlas.names, atlas.labels, atlas.volume and atlas.volume.values.shape)))
            arrays += [] if atlas.centres is None else [atlas.centres]
            arrays += [atlas.volume.values, atlas.volume.affine] if atlas.volume else []
            arrays += atlas.grayordinates.arrays() if atlas.grayordinates else []
        return repr(parts).encode() + b"".join(array.tobytes() for array in arrays)

"""Connectomes and sphere signals beside nilearn's, on generated data and one core."""

import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nilearn.connectome import ConnectivityMeasure
from nilearn.datasets import load_mni152_brain_mask
from nilearn.maskers import NiftiSpheresMasker
from sklearn.covariance import EmpiricalCovariance
from threadpoolctl import threadpool_limits

from benchmarks.setting import Setting, header, row
from federated.atlas import Atlas, load_atlas
from federated.data.connectomes.connectivity import flat_regions, from_series
from federated.data.loading import load_cohort
from federated.data.readers.nifti import RegionSignals
from federated.settings.data import Connectivity, DataSettings

RADIUS = 6.0


def compare(title: str, ours: Callable[[], Any], theirs: Callable[[], Any], *, repeats: int) -> None:
    """The least CPU time of each, taken in turns."""
    seconds, results = [np.inf, np.inf], [None, None]
    for _ in range(repeats):
        for i, work in enumerate((ours, theirs)):
            start = time.process_time()
            results[i] = work()
            seconds[i] = min(seconds[i], time.process_time() - start)
    mine, reference = np.array(results[0]), np.array(results[1])
    error = np.abs(mine - reference).max() / np.abs(reference).max()
    row(
        title, f"{seconds[0]:.2f} s", f"{seconds[1]:.2f} s", f"{seconds[1] / seconds[0]:.1f}×", f"{error:.0e}"
    )


def our_connectomes(series: list[np.ndarray], measure: Connectivity) -> np.ndarray:
    return np.array([from_series([run], flat_regions(run), measure).edges for run in series])


def connectomes(subjects: int, rng: np.random.Generator) -> None:
    for regions in (200, 347):
        mixing = rng.standard_normal((20, regions))
        series = [
            rng.standard_normal((180, 20)) @ mixing + 4 * rng.standard_normal((180, regions))
            for _ in range(subjects)
        ]
        series = [(run - run.mean(axis=0)) / run.std(axis=0) for run in series]
        options: dict[str, Any] = {"vectorize": True, "discard_diagonal": True, "standardize": False}
        # nilearn's fastest setting for Pearson's r: no shrinkage, and no precision matrix.
        pearson = ConnectivityMeasure(
            EmpiricalCovariance(store_precision=False), kind="correlation", **options
        )
        shrunk = ConnectivityMeasure(kind="partial correlation", **options)
        peers: dict[Connectivity, Any] = {"correlation": pearson, "partial_correlation": shrunk}
        for measure, peer in peers.items():
            title = f"{measure}, {subjects} subjects, {regions} regions"
            ours = partial(our_connectomes, series, measure)
            compare(title, ours, partial(peer.fit_transform, series), repeats=3)


def write_scans(folder: Path, scans: int, volumes: int, rng: np.random.Generator) -> list[Path]:
    """Noise inside the brain at 3 mm, gzipped as fMRIPrep writes it. The names are links to one file."""
    mask = load_mni152_brain_mask(resolution=3)
    inside = np.asarray(mask.dataobj) > 0
    values = np.zeros((*mask.shape, volumes), dtype=np.float32)
    values[inside] = rng.normal(1000, 20, (inside.sum(), volumes))
    paths = [folder / f"sub-{i}.nii.gz" for i in range(scans)]
    nibabel.Nifti1Image(values, mask.affine).to_filename(paths[0])
    for path in paths[1:]:
        path.hardlink_to(paths[0])
    return paths


def spheres(paths: list[Path], atlas: Atlas) -> None:
    def ours() -> list[np.ndarray]:
        signals = RegionSignals(atlas, RADIUS)
        return [signals.read(path).values for path in paths]

    def theirs() -> list[np.ndarray]:
        masker = NiftiSpheresMasker(atlas.centres, radius=RADIUS, standardize=None, reports=False).fit()
        return [masker.transform(path) for path in paths]

    compare(f"spheres, {len(paths)} scans, {atlas.n_regions} regions", ours, theirs, repeats=1)


def memory(folder: Path, scans: int, atlas: Atlas) -> None:
    """The peak of Python's and NumPy's allocations while a cohort is loaded."""
    for count in (2, scans):
        (folder / "subjects.csv").write_text("id\n" + "".join(f"{i}\n" for i in range(count)))
        settings = {"subjects": folder / "subjects.csv", "id": "id", "files": folder / "sub-{id}.nii.gz"}
        data = DataSettings.model_validate(settings | {"kind": "nifti"})
        tracemalloc.start()
        features = load_cohort(data, atlas, None, workspace=None, labelled=False).features
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        row(count, f"{peak / 1e6:.1f} MB", f"{features.nbytes / 1e6:.1f} MB")


def reading(setting: Setting) -> None:
    """Connectomes and sphere signals against nilearn"""
    subjects, scans, volumes = (300, 20, 150) if setting.full else (30, 3, 60)
    rng = np.random.default_rng(0)
    header(
        "From scans to connectomes, CPU time on one core", "step", "ours", "nilearn", "ratio", "difference"
    )
    with threadpool_limits(1), tempfile.TemporaryDirectory() as name:
        connectomes(subjects, rng)
        atlas = load_atlas("grid")
        spheres(write_scans(Path(name), scans, volumes, rng), atlas)
        header("Loading a cohort of images", "scans", "peak memory", "of which features")
        memory(Path(name), scans, atlas)

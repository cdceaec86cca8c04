"""A simulated study as the files that a real one would have."""

import io
import shutil
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from federated.errors import InputError
from federated.simulation.connectomes import SimulatedStudy
from federated.storage.files import WriteError, writing
from federated.text import csv_bytes

_STUDY = """\
# Simulated data, written by `federated simulate`. No real person is in it.
format = 1
atlas = "nodes.csv"

[data]
subjects = "subjects.csv"
id = "id"
site = "site"
label = "diagnosis"
case = ["case"]
control = ["control"]
held_out = { set = "test" }
files = "matrices/{id}.npy"
kind = "correlation"

[model]
penalty = "fused_lasso"
coupling = "multitask"
lam = [0.0625, 0.03125, 0.015625, 0.0078125]  # remove these two lines for the paper's 11 x 11 grid
gamma = [0.015625, 0.00390625, 0.0009765625]
"""


def require_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(
            f"{folder} exists and is not an empty folder. Give a new one, so that nothing is replaced."
        )


def write_study(study: SimulatedStudy, folder: Path) -> Path:
    """Return the path of the study file."""
    require_empty(folder)
    try:
        with writing(folder):
            return _write_files(study, folder)
    except WriteError:
        shutil.rmtree(folder / "matrices", ignore_errors=True)  # or a second try would be refused
        for path in folder.glob("*"):
            path.unlink()
        raise


def _write_files(study: SimulatedStudy, folder: Path) -> Path:
    (folder / "matrices").mkdir(parents=True)
    ids = [f"sim{row + 1:05}" for row in range(len(study.labels))]
    a, b = np.tril_indices(len(study.centres), -1)
    matrix = np.eye(len(study.centres), dtype=np.float32)
    for subject, edges in zip(ids, study.features, strict=True):
        matrix[a, b] = matrix[b, a] = edges
        np.save(content := io.BytesIO(), matrix)  # straight to a file, it would not say why it failed
        (folder / "matrices" / f"{subject}.npy").write_bytes(content.getvalue())
    diagnoses, sets = np.where(study.labels, "case", "control"), np.where(_held_out(study), "test", "train")
    _write_table(folder / "subjects.csv", id=ids, site=study.sites, diagnosis=diagnoses, set=sets)
    x, y, z = study.centres.T
    _write_table(folder / "nodes.csv", x=x, y=y, z=z, network=study.networks + 1)
    (planted,) = np.nonzero(study.planted)
    _write_table(
        folder / "planted.csv",
        edge=planted,
        region_a=a[planted],
        region_b=b[planted],
        sign=study.planted[planted],
    )
    (folder / "study.toml").write_text(_STUDY, encoding="utf-8")
    return folder / "study.toml"


def _held_out(study: SimulatedStudy) -> NDArray[np.bool_]:
    """Every fourth subject of each class at each site."""
    marked = np.zeros(len(study.labels), dtype=bool)
    for site in np.unique(study.sites):
        for label in (0, 1):
            marked[np.flatnonzero((study.sites == site) & (study.labels == label))[3::4]] = True
    return marked


def _write_table(path: Path, **columns: Iterable[object]) -> None:
    path.write_bytes(csv_bytes([columns, *zip(*columns.values(), strict=True)]))

"""Small generated sites on disk, for the tests of reading."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from federated.atlas import Atlas
from federated.data.cohort import Cohort
from federated.data.loading import load_cohort
from federated.settings.data import DataSettings

NAMES = ("Precuneus", "Left insula", "Thalamus", "Cuneus", "Putamen", "Vermis")
REGIONS = len(NAMES)
CENTRES = np.random.default_rng(0).uniform(-50, 50, (REGIONS, 3))
ATLAS = Atlas(CENTRES)
NAMED_ATLAS = Atlas(CENTRES, names=NAMES, labels=(2001, 2002, 2101, 2102, 4001, 9100))


def series(seed: int, volumes: int = 40, regions: int = REGIONS) -> np.ndarray:
    rng = np.random.default_rng(seed)
    return (rng.standard_normal((volumes, regions)) + 0.7 * rng.standard_normal((volumes, 1))).round(6)


def edges(matrix: np.ndarray) -> np.ndarray:
    return matrix[np.tril_indices(len(matrix), -1)]


def pearson(values: np.ndarray) -> np.ndarray:
    return edges(np.corrcoef(values.T))


def save_image(path: Path, values: np.ndarray, affine: np.ndarray, t_r: float = 2.0) -> Path:
    image = nibabel.Nifti1Image(values, affine)
    image.header.set_xyzt_units("mm", "sec")
    image.header["pixdim"][4] = t_r
    path.parent.mkdir(parents=True, exist_ok=True)
    image.to_filename(path)
    return path


class Folder:
    """A subject table with columns id and dx, and files named after the ids."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def write(self, name: str, content: str | np.ndarray) -> Path:
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.write_text(content, encoding="utf-8")
        elif path.suffix == ".npy":
            np.save(path, content)
        else:
            np.savetxt(path, content, delimiter="\t")
        return path

    def table(self, ids: Sequence[object], **columns: Sequence[object]) -> None:
        columns = {"id": ids, "dx": [i % 2 for i in range(len(ids))], **columns}
        rows = [columns, *zip(*columns.values(), strict=True)]
        self.write("subjects.csv", "".join(",".join(map(str, row)) + "\n" for row in rows))

    def subjects(self, count: int, **columns: Sequence[object]) -> None:
        """Subjects 1 to `count`; subject i's scan is `series(i)`."""
        self.table(range(1, count + 1), **columns)
        for i in range(1, count + 1):
            self.write(f"scans/{i}.npy", series(i))

    def settings(self, **changes: Any) -> DataSettings:
        usual = {"subjects": "subjects.csv", "id": "id", "label": "dx", "case": 1, "control": 0}
        values = usual | {"files": "scans/{id}.*", "kind": "timeseries"} | changes
        return DataSettings.model_validate(values, context={"folder": self.path})

    def load(self, atlas: Atlas | None = ATLAS, at: str | None = None, **changes: Any) -> Cohort:
        return load_cohort(self.settings(**changes), atlas, at, workspace=self.path / "out")

    def listing(self) -> str:
        return (self.path / "out" / "cohort.csv").read_text(encoding="utf-8")

"""A saved Gaussian process. It holds its training subjects' rows, so it is as private as they are."""

import json
import zipfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from federated.analyses.gp.inference.geometry import Geometry
from federated.analyses.gp.inference.model import MAX_MODALITIES, MAX_SUBJECTS
from federated.analyses.gp.inference.posterior import Posterior
from federated.features.transform import Transform
from federated.storage.archive import open_archive

FORMAT = 2
_MAX_BYTES = 16 << 30  # 5,000 connectomes of 1,000 regions need 10 GB
_DRAWS = ("hyperparameters", "precisions", "weights")


@dataclass(frozen=True)
class SavedGp:
    posterior: Posterior
    settings: dict[str, Any]
    columns: tuple[str, ...] = ()  # the features' names, from `federated gp fit`
    # From a study, as in `SiteModel`.
    site: str = ""
    measure: str | None = "features"
    names_digest: str = ""
    centres: np.ndarray | None = None
    transform: Transform = field(default_factory=Transform)

    @staticmethod
    def file_name(model_id: str) -> str:
        return f"gp-{model_id}.npz"

    @staticmethod
    def is_in(path: Path) -> bool:
        """Whether the file holds one. What is wrong with any other is for its own reader to say."""
        with suppress(Exception), zipfile.ZipFile(path) as archive:
            return "precisions.npy" in archive.namelist()
        return False

    @property
    def n_features(self) -> int:
        return self.posterior.geometry.rows.shape[1]

    def write(self, file: BinaryIO) -> None:
        geometry = self.posterior.geometry
        arrays = {name: getattr(self.posterior, name) for name in _DRAWS} | self.transform.saved_arrays()
        arrays |= {"rows": geometry.rows, "modality_of": geometry.modality_of}
        arrays |= {} if self.centres is None else {"centres": self.centres}
        texts = {
            name: getattr(self, name) for name in ("settings", "columns", "site", "measure", "names_digest")
        }
        about = {"format": FORMAT, "classifier": "gp", "arrays": sorted(arrays), **texts}
        about |= self.transform.names()
        np.savez(file, allow_pickle=False, about=np.array(json.dumps(about)), **arrays)

    @classmethod
    def load(cls, path: Path) -> "SavedGp":
        with open_archive(path, FORMAT, _MAX_BYTES, "`federated fit` or `federated gp fit`") as (
            about,
            arrays,
        ):
            if about["arrays"] != sorted(arrays) or not all(np.isfinite(a).all() for a in arrays.values()):
                raise ValueError("some of its arrays are missing or not finite")
            posterior, centres = _posterior(arrays), arrays.pop("centres", None)
            width = posterior.geometry.rows.shape[1]
            if len(about["columns"]) not in (0, width):
                raise ValueError("it does not name every feature")
            if not np.isfinite(about["settings"].get("threshold", 0.0)):
                raise ValueError("its threshold is not finite")
            return cls(
                posterior,
                dict(about["settings"]),
                tuple(map(str, about["columns"])),
                str(about["site"]),
                about["measure"],
                about["names_digest"],
                centres,
                Transform.from_arrays(arrays, width, about),
            )


def _posterior(arrays: dict[str, np.ndarray]) -> Posterior:
    """Takes its arrays out of `arrays`. The compiled kernels check no shape, so every one is checked here."""
    rows, modality_of = arrays.pop("rows"), arrays.pop("modality_of").astype(np.intp)
    draws = [np.ascontiguousarray(arrays.pop(name), dtype=np.float64) for name in _DRAWS]
    (subjects, width), modalities, count = rows.shape, int(modality_of.max()) + 1, len(draws[0])
    if modality_of.shape != (width,) or modality_of.min() < 0 or modalities > MAX_MODALITIES:
        raise ValueError("its modalities do not fit its features")
    shapes = [(count, 3 + modalities), (count, subjects), (count, subjects)]
    if [array.shape for array in draws] != shapes or not (
        count and 0 < subjects <= max(MAX_SUBJECTS.values())
    ):
        raise ValueError("its arrays do not fit together")
    if (draws[0] < 0).any() or not (draws[0][:, 3:] > 0).all() or not (draws[1] > 0).all():
        raise ValueError("a variance or a length scale is out of range")
    return Posterior(Geometry(rows, modality_of), *draws)

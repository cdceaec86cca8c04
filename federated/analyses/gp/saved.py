"""A saved Gaussian process. It holds its training subjects' rows, so it is as private as they are."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr

from federated.analyses.gp.inference.geometry import Geometry
from federated.analyses.gp.inference.model import MAX_MODALITIES, MAX_SUBJECTS
from federated.analyses.gp.inference.posterior import Posterior
from federated.analyses.saved import Arrays, SavedModel

_DRAWS = ("hyperparameters", "precisions", "weights")


@dataclass(frozen=True)
class SavedGp(SavedModel):
    posterior: Posterior
    columns: tuple[str, ...] = ()  # the features' names, from `federated gp fit`

    prefix, format = "gp", 3
    max_bytes = 16 << 30  # 5,000 connectomes of 1,000 regions need 10 GB
    written_by = "`federated fit` or `federated gp fit`"

    @property
    def n_features(self) -> int:
        return self.posterior.geometry.rows.shape[1]

    def predict(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = self.posterior.decisions(features)
        return values - self.settings.get("threshold", 0.0), ndtr(values)

    def why_not_at(self, site: str | None, trained: str) -> str:
        return (
            f"A Gaussian process predicts only at the site that trained it, here {trained}. Give subjects of "
            "those sites, with `site` under [data]; or one site's file as the model, and no `site`."
        )

    def _stored(self) -> tuple[dict[str, Any], Arrays]:
        geometry = self.posterior.geometry
        arrays = {name: getattr(self.posterior, name) for name in _DRAWS}
        arrays |= {"rows": geometry.rows, "modality_of": geometry.modality_of}
        return {"classifier": "gp", "columns": self.columns}, arrays

    @staticmethod
    def _restored(about: dict[str, Any], arrays: Arrays) -> dict[str, Any]:
        posterior = _posterior(arrays)
        if len(about["columns"]) not in (0, posterior.geometry.rows.shape[1]):
            raise ValueError("it does not name every feature")
        if not np.isfinite(about["settings"].get("threshold", 0.0)):
            raise ValueError("its threshold is not finite")
        return {"posterior": posterior, "columns": tuple(map(str, about["columns"]))}


def _posterior(arrays: Arrays) -> Posterior:
    """The compiled kernels check no shape, so every one is checked here."""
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

"""A site's saved model: a NumPy archive of plain arrays and one JSON text, never a pickle."""

import json
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from federated.errors import InputError
from federated.features.transform import Transform
from federated.protocol.arrays import unpack
from federated.protocol.envelope_pb2 import Release
from federated.storage import atomic_write
from federated.storage.archive import open_archive
from federated.validation.calibration import Link

FORMAT = 3
_ARRAYS = ("weights", "centres", "mean")
_MAX_BYTES = 1 << 30  # unpacked; 1,000 regions need 4 MB


def check_model_id(model_id: str) -> None:
    """It becomes part of a file's name."""
    if not re.fullmatch(r"[a-z0-9-]{1,64}", model_id):
        raise InputError("It refuses a model id that is not lower-case letters, digits and hyphens.")


def released_transform(release: Release) -> Transform:
    """What a site gave with its weights."""
    arrays = {name: unpack(array) for name, array in release.transform.items()}
    return Transform.from_arrays(arrays, release.weights.shape[0] - 1, json.loads(release.names))


@dataclass(frozen=True)
class SiteModel:
    """A subject is called a case when `features @ weights + intercept` is above 0, after `transform`."""

    site: str  # empty in the mean model, which is of no site
    model_id: str
    weights: NDArray[np.float64]
    intercept: float
    settings: dict[str, Any]  # penalty, coupling, lam, gamma and so on
    # What the features were, so that other features can be refused.
    measure: str | None
    names_digest: str
    centres: NDArray[np.float64] | None
    transform: Transform = field(default_factory=Transform)
    mean: NDArray[np.float64] | None = None  # the sites' mean weights, and then their mean intercept
    link: Link = field(default_factory=Link)  # gives the probabilities of a logistic model
    mean_link: Link = field(default_factory=Link)

    @staticmethod
    def file_name(model_id: str) -> str:
        return f"weights-{model_id}.npz"

    def mean_model(self) -> "SiteModel | None":
        """For sites that did not train, if the coupling gives one. It holds nothing of this site alone."""
        if self.mean is not None:
            weights, intercept = self.mean[:-1], float(self.mean[-1])
        elif self.settings.get("coupling") == "pooled" or not self.site:
            weights, intercept = self.weights, self.intercept
        else:
            return None
        return replace(
            self,
            site="",
            weights=weights,
            intercept=intercept,
            settings={name: value for name, value in self.settings.items() if name != "adapted"},
            transform=self.transform.for_new_site(),
            mean=None,
            link=self.mean_link,
        )

    def save(self, folder: Path) -> None:
        """With the mean model beside it, to be handed on."""
        folder.mkdir(parents=True, exist_ok=True)
        self.write(folder / self.file_name(self.model_id))
        if mean := self.mean_model():
            mean.write(folder / f"mean-{self.model_id}.npz")

    def write(self, path: Path) -> None:
        fields = {"format": FORMAT, **vars(self)}
        arrays = {name: array for name in _ARRAYS if (array := fields.pop(name)) is not None}
        arrays |= fields.pop("transform").saved_arrays()
        fields |= self.transform.names()
        with atomic_write(path) as file:
            np.savez_compressed(file, about=np.array(json.dumps(fields | {"arrays": list(arrays)})), **arrays)

    @classmethod
    def load(cls, path: Path) -> "SiteModel":
        with open_archive(path, FORMAT, _MAX_BYTES, "`federated fit`") as (about, stored):
            # A damaged name in the archive's index could otherwise hide a part without a word.
            if about["format"] > 1 and sorted(about["arrays"]) != sorted(stored):
                raise ValueError("some of its arrays are missing")
            arrays = {name: array.astype(np.float64) for name, array in stored.items()}
            weights, intercept = arrays.pop("weights"), float(about["intercept"])
            centres, mean = arrays.pop("centres", None), arrays.pop("mean", None)
            if weights.ndim != 1 or not np.isfinite(np.append(weights, intercept)).all():
                raise ValueError("its weights are not a row of finite numbers")
            if mean is not None and not (mean.shape == (weights.size + 1,) and np.isfinite(mean).all()):
                raise ValueError("its mean model does not match its weights")
            links = [Link(*map(float, about.get(name, ()))) for name in ("link", "mean_link")]
            if not np.isfinite(links).all():
                raise ValueError("its calibration is not finite")
            return cls(
                site=str(about["site"]),
                model_id=str(about["model_id"]),
                weights=weights,
                intercept=intercept,
                settings=dict(about["settings"]),
                measure=about["measure"],
                names_digest=about["names_digest"],
                centres=centres,
                transform=Transform.from_arrays(arrays, weights.size, about),
                mean=mean,
                link=links[0],
                mean_link=links[1],
            )

"""A site's saved model: a NumPy archive of plain arrays and one JSON text, never a pickle."""

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from federated.errors import InputError
from federated.storage import atomic_write

FORMAT = 1
_MAX_BYTES = 1 << 30  # unpacked; 1,000 regions need 4 MB


@dataclass(frozen=True)
class SiteModel:
    """A subject is called a case when `features @ weights + intercept` is above 0."""

    site: str
    model_id: str
    weights: NDArray[np.float64]
    intercept: float
    settings: dict[str, Any]  # penalty, coupling, lam, gamma and so on
    # What the features were, so that other features can be refused.
    measure: str | None
    names_digest: str
    centres: NDArray[np.float64] | None

    @staticmethod
    def file_name(model_id: str) -> str:
        return f"weights-{model_id}.npz"

    def save(self, folder: Path) -> None:
        fields = {"format": FORMAT, **vars(self)}
        arrays = {name: array for name in ("weights", "centres") if (array := fields.pop(name)) is not None}
        folder.mkdir(parents=True, exist_ok=True)
        with atomic_write(folder / self.file_name(self.model_id)) as file:
            np.savez_compressed(file, about=np.array(json.dumps(fields)), **arrays)

    @classmethod
    def load(cls, path: Path) -> "SiteModel":
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > _MAX_BYTES:
                    raise ValueError("it unpacks to over 1 GB")
            with np.load(path, allow_pickle=False) as arrays:
                about = json.loads(arrays["about"].item())
                if about["format"] > FORMAT:
                    raise InputError(
                        f"{path} is from a newer release (format {about['format']}). Upgrade federated."
                    )
                model = cls(
                    site=str(about["site"]),
                    model_id=str(about["model_id"]),
                    weights=arrays["weights"].astype(np.float64),
                    intercept=float(about["intercept"]),
                    settings=dict(about["settings"]),
                    measure=about["measure"],
                    names_digest=about["names_digest"],
                    centres=arrays["centres"].astype(np.float64) if "centres" in arrays else None,
                )
            if model.weights.ndim != 1 or not np.isfinite(np.append(model.weights, model.intercept)).all():
                raise ValueError("its weights are not a row of finite numbers")
        except InputError:
            raise
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
        except Exception as error:  # zipfile and NumPy have a dozen kinds for a damaged file
            raise InputError(
                f"{path} is damaged or not a saved model ({error}). Give one that `federated fit` wrote."
            ) from None
        return model

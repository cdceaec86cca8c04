"""What any saved model records, and its file: a NumPy archive of plain arrays and one JSON text."""

import json
import re
import zipfile
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO, ClassVar, Self

import numpy as np

from federated.errors import InputError
from federated.features.blocks import stored_transform
from federated.features.transform import Transform
from federated.outcomes import Outcome, outcome_of
from federated.storage.files import atomic_write
from federated.storage.formats import open_archive

Arrays = dict[str, np.ndarray]

_MAX_TEXT_BYTES = 1 << 30


@dataclass(frozen=True, kw_only=True)
class SavedModel(ABC):
    """Each classifier adds its own fields. These say what the features were, so that others are refused."""

    settings: dict[str, Any]
    site: str = ""  # empty in a model that is of no site
    measure: str | None = "features"
    names_digest: str = ""
    centres: np.ndarray | None = None
    transform: Transform = field(default_factory=Transform)

    prefix: ClassVar[str]  # of its file's name
    format: ClassVar[int]
    max_bytes: ClassVar[int]  # unpacked
    written_by: ClassVar = "`federated fit`"

    @property
    @abstractmethod
    def n_features(self) -> int: ...

    @abstractmethod
    def predict(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """After `transform`: decisions, which the outcome calls, and any probabilities of being a case."""

    @abstractmethod
    def why_not_at(self, site: str | None, trained: str) -> str:
        """The error for subjects of another site than those `trained`, or of none that is named."""

    @abstractmethod
    def _stored(self) -> tuple[dict[str, Any], Arrays]:
        """Its own fields, as JSON and as arrays."""

    @staticmethod
    @abstractmethod
    def _restored(about: dict[str, Any], arrays: Arrays) -> dict[str, Any]:
        """Its own fields, checked. Takes their arrays out of `arrays`."""

    def mean_model(self) -> Self | None:
        """For sites that did not train, if there is one. It holds nothing of this site alone."""
        return None

    @property
    def outcome(self) -> Outcome:
        return outcome_of({"cohort": self.settings})

    @property
    def differs_from_mean(self) -> bool:
        return False

    @classmethod
    def file_name(cls, model_id: str) -> str:
        return f"{cls.prefix}-{model_id}.npz"

    def write(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            self.write_to(file)

    def write_to(self, file: BinaryIO) -> None:
        about, arrays = self._stored()
        arrays |= self.transform.saved_arrays() | ({} if self.centres is None else {"centres": self.centres})
        about |= {name: getattr(self, name) for name in ("settings", "site", "measure", "names_digest")}
        about = {"format": self.format, **about, **self.transform.names(), "arrays": sorted(arrays)}
        # Compressing dense weights takes longer than fitting them, and saves next to nothing.
        is_sparse = 2 * sum(map(np.count_nonzero, arrays.values())) < sum(map(np.size, arrays.values()))
        save = np.savez_compressed if is_sparse else np.savez
        save(file, allow_pickle=False, about=np.array(json.dumps(about)), **arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        with open_archive(path, cls.format, cls.max_bytes, cls.written_by) as (about, arrays):
            # A damaged name in the archive's index could otherwise hide a part without a word.
            if (about["format"] > 1 or "arrays" in about) and sorted(about["arrays"]) != sorted(arrays):
                raise ValueError("some of its arrays are missing")
            if not all(np.isfinite(array).all() for array in arrays.values()):
                raise ValueError("some of its numbers are not finite")
            model = cls(
                **cls._restored(about, arrays),
                settings=dict(about["settings"]),
                site=str(about["site"]),
                measure=about["measure"],
                names_digest=about["names_digest"],
                centres=arrays.pop("centres", None),
            )
            return replace(model, transform=stored_transform(arrays, model.n_features, about))


def classifier_in(path: Path) -> str:
    """Whose model it is. Linear ones do not say. What is wrong with a damaged file is for `load` to say."""
    with suppress(Exception), zipfile.ZipFile(path) as archive, archive.open("about.npy") as text:
        if archive.getinfo("about.npy").file_size <= _MAX_TEXT_BYTES:
            return str(json.loads(np.lib.format.read_array(text, allow_pickle=False).item())["classifier"])
    return "linear"


def check_model_id(model_id: str) -> None:
    """It becomes part of a file's name."""
    if not re.fullmatch(r"[a-z0-9-]{1,64}", model_id):
        raise InputError("It refuses a model id that is not lower-case letters, digits and hyphens.")

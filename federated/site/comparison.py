"""Which of a comparison's finished models a site still has, so that they need not be fitted again."""

import hashlib
import json
from pathlib import Path

import numpy as np

from federated.analyses.saved import check_model_id
from federated.errors import InputError
from federated.protocol.comparison_pb2 import ComparisonRequest
from federated.site.setup import SiteSetup
from federated.storage.files import atomic_write

FORMAT = 1


class FinishedModels:
    """A note beside each model ties its file to the data, the folds and the rules for releasing scores."""

    def __init__(self, setup: SiteSetup, basis: bytes) -> None:
        self._folder = setup.folder
        self._basis = [basis.hex(), setup.policy.min_count, setup.policy.site_figures]

    def handle(self, request: ComparisonRequest) -> list[np.ndarray]:
        model_id = request.keep or request.holds
        check_model_id(model_id)
        if self._folder is None:
            raise InputError("It has no folder, and so keeps no models.")
        path, note = self._folder / f"compared-{model_id}.json", self._note(self._folder, model_id)
        if request.holds:
            return [np.array([path.is_file() and path.read_bytes() == note], dtype=np.int64)]
        if note is None:
            raise InputError("It has saved no model with this id. Run the study again.")
        with atomic_write(path) as file:
            file.write(note)
        return []

    def _note(self, folder: Path, model_id: str) -> bytes | None:
        for path in folder.glob(f"*-{model_id}.npz"):
            prefix, _, rest = path.stem.partition("-")
            if rest == model_id and prefix != "mean":  # which is only a part of the site's own model
                with path.open("rb") as file:
                    parts = [*self._basis, hashlib.file_digest(file, "sha256").hexdigest()]
                digest = hashlib.sha256(json.dumps(parts).encode()).hexdigest()
                return json.dumps({"format": FORMAT, "sha256": digest}).encode()
        return None

"""Digests by which copies of a scan are known. They describe single subjects, so no message holds one."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from federated.storage.files import write_file

_FILE = "fingerprints.txt"
_TRAINED, _FORMAT = "trained-{}.txt", "format=1"


def fingerprint(values: NDArray[np.floating]) -> str:
    """Equal for copies of the same numbers."""
    return hashlib.sha256(values.astype(np.float32).tobytes()).hexdigest()[:32]


def feature_fingerprints(values: NDArray[np.floating]) -> list[str]:
    """One or none: two people can have the same few scores, or the same zeros, but not many measurements."""
    return [fingerprint(values)] if len(np.unique(values[:1000])) >= 20 else []


def write_fingerprints(folder: Path, fingerprints: Iterable[str]) -> None:
    write_file(folder / _FILE, "\n".join(sorted(fingerprints)).encode(), durable=False)


def read_fingerprints(folder: Path) -> list[str]:
    return (folder / _FILE).read_text(encoding="ascii").split()


def write_trained(folder: Path, model_id: str, rows: Iterable[NDArray[np.floating]]) -> None:
    """Of a model's training subjects. They are not in its own file, which may be handed on."""
    scans = sorted(scan for row in rows for scan in feature_fingerprints(row))
    write_file(folder / _TRAINED.format(model_id), "\n".join([_FORMAT, *scans]).encode())


def read_trained(model: Path) -> list[str]:
    """`model` is a file such as weights-ID.npz."""
    path = model.with_name(_TRAINED.format(model.stem.partition("-")[2]))
    lines = path.read_text(encoding="ascii", errors="replace").split() if path.is_file() else []
    return lines[1:] if lines[:1] == [_FORMAT] else []

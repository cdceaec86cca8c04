"""Digests by which copies of a scan are known. They describe single subjects, so no message holds one."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from federated.storage.files import write_file

_FILE = "fingerprints.txt"
_TRAINED, _FORMAT = "trained-{}.txt", "format=1"
_SOME = "incomplete"  # a line in the list of a model that others trained too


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


class Trainers(NamedTuple):
    """The scans that a model is known to have learnt from. Its own file may be handed on, so has none."""

    scans: frozenset[str] = frozenset()
    are_all: bool = False

    def write(self, folder: Path, name: str) -> None:
        lines = [_FORMAT, *[_SOME] * (not self.are_all), *sorted(self.scans)]
        write_file(folder / _TRAINED.format(name), "\n".join(lines).encode())

    @classmethod
    def read(cls, folder: Path, name: str) -> "Trainers":
        """`name` is a model's id, or the stem of an adapted model's file."""
        path = folder / _TRAINED.format(name)
        lines = path.read_text(encoding="ascii", errors="replace").split() if path.is_file() else []
        return cls(frozenset(lines[1:]) - {_SOME}, _SOME not in lines) if lines[:1] == [_FORMAT] else cls()


def scans_of(rows: Iterable[NDArray[np.floating]]) -> frozenset[str]:
    return frozenset(scan for row in rows for scan in feature_fingerprints(row))


def write_trained(folder: Path, model_id: str, rows: Iterable[NDArray[np.floating]]) -> None:
    """All of one site's training subjects."""
    Trainers(scans_of(rows), are_all=True).write(folder, model_id)

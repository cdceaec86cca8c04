"""Digests by which copies of a scan are known. They describe single subjects, so no message holds one."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

_FILE = "fingerprints.txt"


def fingerprint(values: NDArray[np.floating]) -> str:
    """Equal for copies of the same numbers."""
    return hashlib.sha256(values.astype(np.float32).tobytes()).hexdigest()[:32]


def feature_fingerprints(values: NDArray[np.floating]) -> list[str]:
    """One or none: two people can have the same few scores, or the same zeros, but not many measurements."""
    return [fingerprint(values)] if len(np.unique(values[:1000])) >= 20 else []


def write_fingerprints(folder: Path, fingerprints: Iterable[str]) -> None:
    (folder / _FILE).write_text("\n".join(sorted(fingerprints)), encoding="ascii")


def read_fingerprints(folder: Path) -> list[str]:
    return (folder / _FILE).read_text(encoding="ascii").split()

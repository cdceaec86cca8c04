"""Connectomes that are already computed, one file for each subject."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from federated.storage.files import restrict, write_file

FORMAT = 6  # raise it whenever the same files and settings would give other features or facts


class Cache:
    """An entry is a checksum, a line of JSON and float32 values. A damaged or stale one is ignored."""

    def __init__(self, folder: Path, recipe: bytes) -> None:
        self._folder = folder
        self._recipe = hashlib.sha256(recipe).digest()
        with suppress(OSError):
            if folder.stat().st_mode & 0o077:  # a folder of the user's own, which others may enter
                for entry in folder.glob("*.edges"):
                    restrict(entry)

    def stamp(self, files: Sequence[Path]) -> list[Any]:
        """Take it before reading the files. The change time shows even an edit that restores the date."""
        found = [path.stat() if path.exists() else None for path in files]
        return [FORMAT, *(s and [s.st_size, s.st_mtime_ns, s.st_ctime_ns] for s in found)]

    def get(
        self, files: Sequence[Path], stamp: list[Any]
    ) -> tuple[NDArray[np.float32], dict[str, Any]] | None:
        try:
            stored = self._entry(files).read_bytes()
        except OSError:
            return None
        if stored[:4] != _checksum(stored[4:]):
            return None
        line, _, values = stored[4:].partition(b"\n")
        with suppress(ValueError):
            stamped, facts = json.loads(line)
            if stamped == stamp:
                return np.frombuffer(values, dtype="<f4"), facts
        return None

    def put(
        self, files: Sequence[Path], stamp: list[Any], values: NDArray[np.float32], facts: dict[str, Any]
    ) -> None:
        content = json.dumps([stamp, facts]).encode() + b"\n" + values.astype("<f4").tobytes()
        with suppress(OSError):  # a folder that cannot be written costs only time
            if not self._folder.exists():
                self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                (self._folder / ".gitignore").write_text("*\n")
            write_file(self._entry(files), _checksum(content) + content, durable=False)

    def _entry(self, files: Sequence[Path]) -> Path:
        name = hashlib.sha256(self._recipe + b"\0".join(map(bytes, files)))
        return self._folder / f"{name.hexdigest()[:32]}.edges"


def _checksum(content: bytes) -> bytes:
    return isal_zlib.crc32(content).to_bytes(4, "little")

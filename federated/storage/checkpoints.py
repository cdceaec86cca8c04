"""Small named records that outlive a crash. One that is damaged counts as missing, and its work is redone."""

import shutil
import struct
import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from federated.errors import InputError
from federated.protocol.arrays import pack, unpack
from federated.protocol.envelope_pb2 import Arrays
from federated.storage.atomic import atomic_write
from federated.storage.private import make_folder

FORMAT = 1
_HEADER = struct.Struct("<II")  # a checksum of all that follows it, and the format


class Checkpoints:
    """The records of one study, in a folder of their own under `parent`."""

    def __init__(self, parent: Path, study: str) -> None:
        self._folder = parent / "checkpoints" / study

    def save(self, name: str, arrays: Iterable[np.ndarray]) -> None:
        body = Arrays(arrays=map(pack, arrays)).SerializeToString()
        make_folder(self._folder.parent)
        make_folder(self._folder)
        # Waiting for the disk would cost more than many a fit. The checksum shows what a power cut lost.
        with atomic_write(self._folder / name, durable=False) as file:
            file.write(_HEADER.pack(_checksum(FORMAT, body), FORMAT) + body)

    def load(self, name: str) -> list[np.ndarray] | None:
        path = self._folder / name
        try:
            content = path.read_bytes()
            (checksum, found), body = _HEADER.unpack_from(content), content[_HEADER.size :]
        except (FileNotFoundError, struct.error):
            return None
        if checksum != _checksum(found, body):
            return None
        if found > FORMAT:
            raise InputError(
                f"The checkpoints are from a newer release (format {found}). Upgrade federated, or delete "
                "the checkpoints folder to start again."
            )
        return [unpack(array) for array in Arrays.FromString(body).arrays]

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        if self._folder.parent.is_dir() and not any(self._folder.parent.iterdir()):
            self._folder.parent.rmdir()


def _checksum(version: int, body: bytes) -> int:
    return zlib.crc32(body, version)

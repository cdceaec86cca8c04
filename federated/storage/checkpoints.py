"""Small named records that outlive a crash. One that is damaged counts as missing, and its work is redone."""

import errno
import re
import shutil
import struct
import time
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from federated.protocol.arrays import pack, unpack
from federated.protocol.envelope_pb2 import Arrays
from federated.storage.files import atomic_write, make_folder
from federated.storage.formats import check_format

FORMAT = 1
FOLDER = "checkpoints"
KEPT_DAYS = 30  # since a study last finished a fit
_NAME = re.compile("[0-9a-f]{32}")  # of a study's folder; anything else there is the user's
_HEADER = struct.Struct("<II")  # a checksum of all that follows it, and the format


class Checkpoints:
    """The records of one study, in a folder of their own under `parent`."""

    def __init__(self, parent: Path, study: str) -> None:
        self._parent, self._folder = parent, parent / FOLDER / study

    def save(self, name: str, arrays: Iterable[np.ndarray]) -> None:
        body = Arrays(arrays=map(pack, arrays)).SerializeToString()
        if not self._folder.is_dir():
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
        check_format("A checkpoint", found, FORMAT, "Upgrade federated, or delete the checkpoints folder.")
        return [unpack(array) for array in Arrays.FromString(body).arrays]

    def discard(self) -> None:
        """And with them, any other study's that were abandoned."""
        shutil.rmtree(self._folder, ignore_errors=True)
        with suppress(OSError):
            discard_checkpoints(self._parent, is_abandoned)


def studies_with_checkpoints(parent: Path) -> list[Path]:
    return sorted(path for path in (parent / FOLDER).glob("*") if _NAME.fullmatch(path.name))


def is_abandoned(study: Path) -> bool:
    return time.time() - study.stat().st_mtime > KEPT_DAYS * 86400


def discard_checkpoints(parent: Path, is_unwanted: Callable[[Path], bool] = lambda _: True) -> None:
    """`is_unwanted` is given each study's folder."""
    for study in studies_with_checkpoints(parent):
        try:
            if is_unwanted(study):
                shutil.rmtree(study)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTEMPTY):  # from an agent, which clears up too
                raise
    with suppress(OSError):
        (parent / FOLDER).rmdir()  # if it is empty


def _checksum(version: int, body: bytes) -> int:
    return zlib.crc32(body, version)

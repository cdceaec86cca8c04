"""Writing files so that a crash leaves the old content or the new, never a part."""

import io
import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from federated.storage.failures import writing
from federated.storage.private import FILE_MODE


class _Draft(io.FileIO):
    """It names its own failures, since whoever fills it may do other work meanwhile."""

    def __init__(self, path: Path, mode: int) -> None:
        self.path, self._final = path.with_name(f".{path.name}.{secrets.token_hex(4)}"), path
        with writing(path):
            super().__init__(self.path, "x", opener=lambda name, flags: os.open(name, flags, mode))

    def write(self, content: Any) -> int:
        with writing(self._final):
            return super().write(content)

    def close(self) -> None:
        with writing(self._final):  # where a network's disk reports that it is full
            super().close()


@contextmanager
def atomic_write(
    path: Path,
    *,
    durable: bool = True,
    shareable: bool = False,
    place: Callable[[Path, Path], object] = os.replace,
) -> Iterator[BinaryIO]:
    """Only its owner can read the file, unless it is `shareable`: then the umask decides.

    Unless `durable`, a power cut may still leave a part. `place` gives the finished draft its name.
    """
    draft = _Draft(path, 0o666 if shareable else FILE_MODE)
    try:
        with io.BufferedWriter(draft) as file:
            yield file
            if durable:
                file.flush()
                with writing(path):
                    os.fsync(file.fileno())
        with writing(path):
            place(draft.path, path)
    finally:
        with suppress(OSError):
            draft.path.unlink()


def write_file(path: Path, content: bytes, *, durable: bool = True, shareable: bool = False) -> None:
    with atomic_write(path, durable=durable, shareable=shareable) as file:
        file.write(content)

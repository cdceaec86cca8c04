"""Writing files so that a crash leaves the old content or the new, never a part.

This machine's other users are kept out of whatever holds a secret, or anything about a subject.
"""

import errno
import io
import logging
import os
import secrets
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
FILE_MODE = 0o600
_OTHERS = stat.S_IRWXG | stat.S_IRWXO
_log = logging.getLogger("federated")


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


class WriteError(OSError):
    """Says which file could not be written, and what to do about it. The system's own error names none."""

    def __str__(self) -> str:
        return f"{self.filename} cannot be written: {self.strerror}. {self.remedy}"

    @property
    def remedy(self) -> str:
        if self.errno in _FULL:
            return "Free some space on that disk, and run the command again."
        return "Check that the folder can be written to, or choose another."

    @property
    def cause(self) -> str:
        """What a site may tell its coordinator, which is no path."""
        return f"It cannot write to its own folder: {self.strerror}. {self.remedy}"


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """For a block that does nothing but write this file or folder."""
    try:
        yield
    except (WriteError, FileExistsError):
        raise
    except OSError as error:
        raise WriteError(error.errno, error.strerror or str(error), str(path)) from None


def private_folder(folder: Path, *, deep: bool = False) -> Path:
    """Make the folder, or close it if it is open: with `deep`, its contents too."""
    make_folder(folder)
    if deep and folder.stat().st_mode & _OTHERS:
        for path in folder.rglob("*"):
            if not path.is_symlink():
                restrict(path)
    if not restrict(folder):
        _warn_once(folder)
    return folder


@cache
def _warn_once(folder: Path) -> None:
    _log.warning(
        "Other users of this machine can open %s, and its permissions cannot be changed. Use a folder of "
        "your own, on a file system that has permissions.",
        folder,
    )


def make_folder(folder: Path) -> None:
    """If it is missing, for its owner alone."""
    with writing(folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)


def restrict(path: Path) -> bool:
    """Returns whether others are now kept out. Windows has no modes: a file inherits its folder's rules."""
    mode = stat.S_IMODE(path.stat().st_mode)
    if os.name != "posix" or not mode & _OTHERS:
        return True
    with suppress(OSError):
        path.chmod(mode & ~_OTHERS)
    return not path.stat().st_mode & _OTHERS


def open_log(path: Path) -> BinaryIO:
    """To be read, and added to."""
    if not path.parent.is_dir():
        make_folder(path.parent)
    return open(path, "a+b", opener=lambda name, flags: os.open(name, flags, FILE_MODE))

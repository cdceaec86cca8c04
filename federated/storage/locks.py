"""One command at a time in a folder. The system holds the lock, so even a crash releases it."""

import errno
import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from federated.errors import InputError
from federated.storage.files import writing

_log = logging.getLogger("federated")


@contextmanager
def exclusive(folder: Path, wait: float = 0) -> Iterator[None]:
    """Refuses a folder that is still in use after `wait` seconds."""
    path, deadline = folder / ".lock", time.monotonic() + wait
    while (held := _take(path)) is None:
        if time.monotonic() >= deadline:
            raise InputError(
                f"Another federated command is working in {folder}. Wait for it to end, or choose another "
                "folder."
            )
        time.sleep(0.02)
    try:
        yield
    finally:
        with suppress(OSError):
            path.unlink()
        os.close(held)


def is_in_use(folder: Path) -> bool:
    """Holds the lock for an instant, so whoever wants it must be ready to wait.

    The lock is shared, or two who look at once would each take the other for a user.
    """
    if (held := _take(folder / ".lock", shared=True)) is not None:
        os.close(held)
    return held is None


def _take(path: Path, *, shared: bool = False) -> int | None:
    while True:
        with writing(path.parent):
            file = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            _lock(file, shared)
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.EACCES):
                os.close(file)
                return None
            _log.warning(
                "%s cannot be locked (%s). Run one command there at a time.", path.parent, error.strerror
            )
            return file
        with suppress(FileNotFoundError):  # its last holder may have removed it since it was opened
            if os.path.samestat(os.fstat(file), path.stat()):
                return file
        os.close(file)


def _lock(file: int, shared: bool) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(file, msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)

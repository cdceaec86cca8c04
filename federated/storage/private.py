"""Keeping this machine's other users out of whatever holds a secret, or anything about a subject."""

import logging
import os
import stat
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO

from federated.storage.failures import writing

FILE_MODE = 0o600
_OTHERS = stat.S_IRWXG | stat.S_IRWXO

_log = logging.getLogger("federated")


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

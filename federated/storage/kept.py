"""Files that must never be replaced: keys, secrets, and the numbered versions of a record."""

import errno
import os
import re
from pathlib import Path

from federated.errors import InputError
from federated.storage.files import atomic_write, make_folder
from federated.storage.locks import exclusive


def write_new(path: Path, content: bytes, *, private: bool = False) -> Path:
    """The file appears whole or not at all. Raises FileExistsError if it is there already."""
    make_folder(path.parent)
    with atomic_write(path, shareable=not private, place=_place_new) as file:
        file.write(content)
    return path


def _place_new(draft: Path, path: Path) -> None:
    try:
        os.link(draft, path)
    except FileExistsError:
        raise
    except OSError:  # exFAT, and many network and container mounts, have no hard links
        with exclusive(path.parent, wait=10):
            if os.path.lexists(path):
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(path)) from None
            draft.rename(path)


def read_small(path: Path, limit: int = 1 << 20, remedy: str = "Check the path.") -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. {remedy}") from None
    if len(content) > limit:
        raise InputError(f"{path} is over {limit >> 20} MB, too large to be the right file. {remedy}")
    return content


class Versions:
    """The files STEM-1.SUFFIX, STEM-2.SUFFIX and so on in one folder. The highest number is in force."""

    def __init__(self, folder: Path, stem: str, suffix: str) -> None:
        self._folder, self._stem, self._suffix = folder, stem, suffix

    def path(self, number: int) -> Path:
        return self._folder / f"{self._stem}-{number}{self._suffix}"

    def numbers(self) -> list[int]:
        pattern = re.compile(rf"{self._stem}-([1-9][0-9]*){re.escape(self._suffix)}")
        # Not a glob, which would take a folder that may not be read for an empty one.
        paths = self._folder.iterdir() if self._folder.is_dir() else ()
        return sorted(int(found[1]) for path in paths if (found := pattern.fullmatch(path.name)))

    def paths(self) -> list[Path]:
        return [self.path(number) for number in self.numbers()]

    def latest(self) -> Path | None:
        return next(reversed(self.paths()), None)

    def next(self) -> Path:
        return self.path(max(self.numbers(), default=0) + 1)

    def add(self, content: bytes, *, private: bool = False) -> Path:
        return write_new(self.next(), content, private=private)

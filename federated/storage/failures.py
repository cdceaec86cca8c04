"""Saying which file could not be written, and what to do about it. The system's own error names none."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class WriteError(OSError):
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

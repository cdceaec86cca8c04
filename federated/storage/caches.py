"""Where libraries may keep what they compile, when the install is read-only.

Numba's cache is pickle, so whoever can write to it can run code as its user.
"""

import os
import stat
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path


@cache
def cache_folder() -> Path | None:
    """Under the home folder or else the temporary one; None if neither has a place that is safe."""
    for choose in (_at_home, _in_temporary):
        with suppress(OSError, RuntimeError):  # the second if there is no home
            folder = choose()
            if is_writable(folder) and _is_own(folder := folder.parent.resolve() / folder.name):
                return folder
    return None


def is_writable(folder: Path, mode: int = 0o700) -> bool:
    """Makes it if need be."""
    try:
        folder.mkdir(mode, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def settle_matplotlib() -> None:
    """Without a writable home it would complain, and list the fonts again, in every run."""
    if "MPLCONFIGDIR" in os.environ or os.access(os.path.expanduser("~"), os.W_OK):  # noqa: PTH111
        return
    if folder := cache_folder():
        os.environ["MPLCONFIGDIR"] = str(folder / "matplotlib")


def _at_home() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "federated"


def _in_temporary() -> Path:
    return Path(tempfile.gettempdir(), f"federated-cache-{os.geteuid() if os.name == 'posix' else ''}")


def _is_own(folder: Path) -> bool:
    """Whether no other user can write to it, or put another folder in its place."""
    if os.name != "posix":
        return True  # both places are in the user's own profile
    found = folder.lstat()
    if found.st_uid != os.geteuid() or not stat.S_ISDIR(found.st_mode) or found.st_mode & 0o077:
        return False
    for above in map(Path.stat, reversed(folder.parents)):
        # In a rootless container, root's folders show as another user's; the top one tells which.
        if above.st_uid not in (0, os.geteuid(), Path("/").stat().st_uid):
            return False
        if above.st_mode & 0o022 and not above.st_mode & stat.S_ISVTX:
            return False
        if not above.st_mode & 0o011:  # nobody else can reach what lies below
            break
    return True

"""The cores and memory that this process may use.

A container, a batch job or a service sees the whole machine, but is held to the limits of its control group
and of every group above that. psutil reads no such limit, and joblib and Ray read only the topmost.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_PROCESS = Path("/proc/self")
# For versions 2 and 1: the limit, the use, and the parts of that use which are only cached files.
_MEMORY = (
    ("memory.max", "memory.current", ("active_file", "inactive_file")),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")),
)
_QUOTA = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))


def available_cores() -> int:
    cores = _visible_cores()
    for group in _groups("cpu"):
        for files in _QUOTA:
            with suppress(OSError, ValueError):  # of the other version, or "max"
                quota, period = map(int, " ".join((group / name).read_text() for name in files).split())
                if quota > 0:
                    cores = min(cores, math.ceil(quota / period))
    return cores


def hold_blas_to_quota() -> None:
    """Call it before NumPy is imported, which starts a thread for every core that it sees."""
    if (cores := available_cores()) < _visible_cores():
        os.environ.setdefault("OMP_NUM_THREADS", str(cores))


def _visible_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def available_memory() -> int:
    """Bytes that can still be taken."""
    import psutil

    free = psutil.virtual_memory().available
    for group in _groups("memory"):
        for limit, use, cached in _MEMORY:
            with suppress(OSError, ValueError):
                left = int((group / limit).read_text()) - int((group / use).read_text())
                if left < free:
                    with suppress(OSError):
                        parts = map(str.split, (group / "memory.stat").read_text().splitlines())
                        left += sum(int(size) for name, size in parts if name in cached)
                    free = min(free, max(left, 0))
    return free


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of those above it, as far as they can be seen."""
    try:
        memberships = [line.split(":", 2) for line in _lines(_PROCESS / "cgroup")]
        mounts = _mounts(_PROCESS / "mountinfo")
    except OSError:  # not Linux
        return
    for _, controllers, group in memberships:
        for _, _, _, top, folder, *_, kind, _, options in mounts:
            in_version_1 = controller in controllers.split(",") and controller in options.split(",")
            if in_version_1 or (kind == "cgroup2" and not controllers):
                below = Path(group).relative_to(top) if Path(group).is_relative_to(top) else Path()
                yield from (folder / part for part in (below, *below.parents))


@cache
def _mounts(listing: Path) -> list[list[str]]:
    return [line.split() for line in _lines(listing) if " - cgroup" in line]


def _lines(path: Path) -> list[str]:
    return os.fsdecode(path.read_bytes()).splitlines()

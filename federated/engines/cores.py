"""How the sites on one machine share its cores."""

import os
from typing import NamedTuple

LOOPBACK = "127.0.0.1"


class Machine(NamedTuple):
    host: str
    cores: int


def this_machine() -> Machine:
    return Machine(LOOPBACK, available_cores())


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def sites_at_once(n_sites: int, cores: int | None = None) -> int:
    """`cores` are this machine's, unless given."""
    return min(cores or available_cores(), n_sites)


def threads_per_site(n_sites: int, cores: int | None = None) -> int:
    return max(1, (cores or available_cores()) // n_sites)

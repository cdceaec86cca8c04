"""How the sites on one machine share its cores."""

from typing import NamedTuple

from federated.hardware import available_cores

LOOPBACK = "127.0.0.1"


class Machine(NamedTuple):
    host: str
    cores: int


def this_machine() -> Machine:
    return Machine(LOOPBACK, available_cores())


def sites_at_once(n_sites: int, cores: int | None = None) -> int:
    """`cores` are this machine's, unless given."""
    return min(cores or available_cores(), n_sites)


def threads_per_site(n_sites: int, cores: int | None = None) -> int:
    return max(1, (cores or available_cores()) // n_sites)

"""How the sites on one machine share its cores."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from federated.hardware import available_cores

LOOPBACK = "127.0.0.1"

Answer = TypeVar("Answer")


class Machine(NamedTuple):
    host: str
    cores: int


def this_machine() -> Machine:
    return Machine(LOOPBACK, available_cores())


def threads_per_site(n_sites: int, cores: int | None = None) -> int:
    """`cores` are this machine's, unless given."""
    return max(1, (cores or available_cores()) // n_sites)


class Scheduler:
    """Runs one site for each core at a time. The slowest go first, so that no core idles at a round's end."""

    def __init__(self, machines: Sequence[Machine]) -> None:
        """`machines` has the machine of each site."""
        self._seconds = [0.0] * len(machines)  # that each site took in recent rounds
        pools = {
            machine: ThreadPoolExecutor(min(n_sites, machine.cores), thread_name_prefix="site")
            for machine, n_sites in Counter(machines).items()
        }
        self._pools = [pools[machine] for machine in machines]

    def run(self, ask: Callable[[int], Answer]) -> list[Answer]:
        def timed(site: int) -> Answer:
            start = time.perf_counter()
            reply = ask(site)
            self._seconds[site] = (self._seconds[site] + time.perf_counter() - start) / 2
            return reply

        sites = range(len(self._seconds))
        order = sorted(sites, key=self._seconds.__getitem__, reverse=True)
        replies = {site: self._pools[site].submit(timed, site) for site in order}
        return [replies[site].result() for site in sites]

    def close(self) -> None:
        for pool in self._pools:
            pool.shutdown(cancel_futures=True)

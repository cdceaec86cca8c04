"""Taking sites in turn when a machine has more of them than cores."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from federated.engines.cores import Machine, sites_at_once

Answer = TypeVar("Answer")


class Turns:
    """The slowest sites go first, so that no core is left waiting for one at the end of a round."""

    def __init__(self, machines: Sequence[Machine]) -> None:
        """`machines` has the machine of each site."""
        self._seconds = [0.0] * len(machines)  # that each site took in recent rounds
        pools = {
            machine: ThreadPoolExecutor(sites_at_once(n_sites, machine.cores), thread_name_prefix="site")
            for machine, n_sites in Counter(machines).items()
        }
        self._pools = [pools[machine] for machine in machines]

    def run(self, ask: Callable[[int], Answer], in_threads: bool = True) -> list[Answer]:
        def timed(site: int) -> Answer:
            start = time.perf_counter()
            reply = ask(site)
            self._seconds[site] = (self._seconds[site] + time.perf_counter() - start) / 2
            return reply

        sites = range(len(self._seconds))
        if not in_threads:
            return [timed(site) for site in sites]
        order = sorted(sites, key=self._seconds.__getitem__, reverse=True)
        replies = {site: self._pools[site].submit(timed, site) for site in order}
        return [replies[site].result() for site in sites]

    def close(self) -> None:
        for pool in self._pools:
            pool.shutdown(cancel_futures=True)

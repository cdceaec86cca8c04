"""Taking sites in turn when there are more of them than cores."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from federated.engines.cores import sites_at_once


class Turns:
    """The slowest sites go first, so that no core is left waiting for one at the end of a round."""

    def __init__(self, n_sites: int) -> None:
        self._seconds = [0.0] * n_sites  # that each site took in recent rounds
        self._pool = ThreadPoolExecutor(sites_at_once(n_sites), thread_name_prefix="site")

    def run(self, ask: Callable[[int], bytes], in_threads: bool = True) -> list[bytes]:
        def timed(site: int) -> bytes:
            start = time.perf_counter()
            reply = ask(site)
            self._seconds[site] = (self._seconds[site] + time.perf_counter() - start) / 2
            return reply

        order = sorted(range(len(self._seconds)), key=self._seconds.__getitem__, reverse=True)
        replies = dict(zip(order, (self._pool.map if in_threads else map)(timed, order), strict=True))
        return [replies[site] for site in sorted(order)]

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

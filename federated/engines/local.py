"""Sites as objects in the caller's process."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Self

from federated.engines.cores import available_cores, blas, threads_per_site
from federated.site.setup import SiteSetup
from federated.site.site import Site

_WORTH_THREADS = 1e-3  # seconds of work per site; for less, handing over the GIL costs more than it gains


class LocalEngine:
    """Use as a context manager. `sites` are there for their owner, who here is the caller."""

    def __init__(self, setups: Sequence[SiteSetup]) -> None:
        self.names = tuple(setup.name for setup in setups)
        self.sites = [Site(setup, threads_per_site(len(setups))) for setup in setups]
        self._workers = min(available_cores(), len(setups))
        self._pool = ThreadPoolExecutor(self._workers, thread_name_prefix="site")
        self._cleanup = ExitStack()
        self._work = 1.0  # seconds per site in recent rounds; the first few read files, so assume a lot

    def __enter__(self) -> Self:
        self._cleanup.enter_context(blas().limit(limits=1))
        self._cleanup.callback(self._pool.shutdown, cancel_futures=True)
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def exchange(self, request: bytes) -> list[bytes]:
        def timed(site: Site) -> tuple[bytes, float]:
            start = time.thread_time()
            return site.answer(request), time.thread_time() - start

        # Rounds of one kind come in runs, so the last few say how long this one will take.
        in_threads = self._workers > 1 and self._work > _WORTH_THREADS
        replies, seconds = zip(*(self._pool.map if in_threads else map)(timed, self.sites), strict=True)
        self._work = max(self._work / 2, sum(seconds) / len(seconds))
        return list(replies)

"""Sites as objects in the caller's process."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Self

from federated.engines.cores import blas, sites_at_once, threads_per_site
from federated.site.cohort import Cohort
from federated.site.setup import SiteSetup
from federated.site.site import Site

_WORTH_THREADS = 1e-3  # seconds of work per site; for less, handing over the GIL costs more than it gains


class LocalEngine:
    """Use as a context manager. `sites` are there for their owner, who here is the caller."""

    def __init__(self, setups: Sequence[SiteSetup]) -> None:
        self.names = tuple(setup.name for setup in setups)
        self.sites = [Site(setup, threads_per_site(len(setups))) for setup in setups]
        self._workers = sites_at_once(len(setups))
        self._pool = ThreadPoolExecutor(self._workers, thread_name_prefix="site")
        self._cleanup = ExitStack()
        # Seconds per site in recent rounds. Until some have been timed, the amount of data must tell.
        self._work = 0.0 if all(map(_is_small, setups)) else 1.0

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


def _is_small(setup: SiteSetup) -> bool:
    return isinstance(setup.source, Cohort) and setup.source.features.size < 100_000

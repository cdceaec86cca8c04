"""Sites as objects in the caller's process."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import Self

from federated.engines.scheduling import Scheduler, this_machine, threads_per_site
from federated.protocol.engine import for_each
from federated.site.setup import SiteSetup
from federated.site.site import Site
from federated.threads import blas

_NUMBERS_WORTH_THREADS = 100_000  # at a site; with fewer, handing over the GIL costs more than it gains


class LocalEngine:
    """Use as a context manager. `sites` are there for their owner, who here is the caller."""

    def __init__(self, setups: Sequence[SiteSetup]) -> None:
        self.names = tuple(setup.name for setup in setups)
        machine = this_machine()
        threads = threads_per_site(len(setups), machine.cores)
        self.sites: list[Site] = [Site(setup, threads, len(setups)) for setup in setups]
        self._scheduler = Scheduler([machine] * len(setups))
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        self._cleanup.enter_context(blas().limit(limits=1))
        self._cleanup.enter_context(closing(self._scheduler))
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def exchange(self, request: bytes | Sequence[bytes]) -> list[bytes]:
        requests = for_each(request, len(self.sites))
        if len(self.sites) > 1 and any(site.size() > _NUMBERS_WORTH_THREADS for site in self.sites):
            return self._scheduler.run(lambda k: self.sites[k].answer(requests[k]))
        return [site.answer(own) for site, own in zip(self.sites, requests, strict=True)]

"""Each site as a Ray actor: a process of its own, which reads its own files.

Ray starts, places and ends the actors. Messages go over a channel to each, and never into Ray's object store.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import islice

from federated.engines.ray.remote import Placement, RemoteSite
from federated.engines.ray.session import FORKS, quiet_ray, ray_session
from federated.engines.restarts import Restarts
from federated.engines.scheduling import LOOPBACK, Scheduler, this_machine
from federated.errors import InputError, SiteError, SitesRestarted
from federated.hardware import available_memory
from federated.protocol.engine import for_each
from federated.site.setup import SiteSetup
from federated.threads import blas

SAME_POINT = 4  # losses of one site at the same round that end a study
_QUICK = 0.05  # seconds; in a shorter exchange, waking a thread for each site is a large part of the time
_AHEAD_PER_CORE = 8  # a limit, since the next exchange may be one that takes much memory
_ACTOR_BYTES = 50e6 if FORKS else 150e6  # an idle actor's own memory, roughly


class RayEngine:
    def __init__(self, remotes: Sequence[RemoteSite], scheduler: Scheduler, remedy: str, ahead: int) -> None:
        """While exchanges are quick, `ahead` sites are asked before the first is heard, unless that is 0."""
        self._ahead, self._was_quick = ahead, False
        self.remotes, self._scheduler = remotes, scheduler
        self.names = tuple(remote.name for remote in remotes)
        self._restarts = Restarts(remedy, at_one_point=SAME_POINT, among_last=10, in_all=200)
        self._start_missing(RemoteSite.start)

    def exchange(self, request: bytes | Sequence[bytes]) -> list[bytes]:
        requests = for_each(request, len(self.names))
        self._restarts.note_exchange()
        started = time.perf_counter()
        if self._ahead and self._was_quick:
            replies = self._in_turn(requests)
        else:
            replies = self._scheduler.run(lambda k: self.remotes[k].ask(requests[k]))
        self._was_quick = time.perf_counter() - started < _QUICK
        if lost := [remote.name for remote in self.remotes if remote.lost]:
            self._restarts.note_lost(lost)
            self._start_missing(partial(RemoteSite.restart, since=time.monotonic()))
            raise SitesRestarted(lost)
        return replies

    def _in_turn(self, requests: Sequence[bytes]) -> list[bytes]:
        unsent, replies = zip(self.remotes, requests, strict=True), list[bytes]()
        for hearing in self.remotes:
            for remote, request in islice(unsent, 1 if replies else self._ahead):
                remote.send(request)
            replies.append(hearing.receive())
        return replies

    def _start_missing(self, start: Callable[[RemoteSite], None]) -> None:
        """A few at a time, or with many sites on a machine all would miss Ray's deadline for starting."""

        def attempt(k: int) -> SiteError | None:
            try:
                if self.remotes[k].lost:
                    start(self.remotes[k])
            except SiteError as error:
                return error
            return None

        if errors := list(filter(None, self._scheduler.run(attempt))):
            causes = {name: cause for error in errors for name, cause in error.causes.items()}
            raise SiteError(causes, is_input_error=all(error.is_input_error for error in errors))


@contextmanager
def running_actors(placements: Sequence[Placement], wait: float, remedy: str) -> Iterator[RayEngine]:
    """Needs a Ray session. `wait` is the seconds allowed a lost site; `remedy` is for a hopeless one."""
    machines = [placement.machine for placement in placements]
    sharing = Counter(machines)
    with ExitStack() as cleanup:
        cleanup.enter_context(blas().limit(limits=1))  # idle BLAS threads spin on the actors' cores
        scheduler = cleanup.enter_context(closing(Scheduler(machines)))
        # These are closed before the scheduler's threads are joined, so as to wake them.
        remotes = [
            cleanup.enter_context(closing(RemoteSite(p, sharing[p.machine], wait))) for p in placements
        ]
        ahead = _AHEAD_PER_CORE * machines[0].cores if len(sharing) == 1 else 0
        yield RayEngine(remotes, scheduler, remedy, ahead)


@contextmanager
def ray_engine(setups: Sequence[SiteSetup], wait: float = 600) -> Iterator[RayEngine]:
    """With every site on this machine."""
    needed, free = len(setups) * _ACTOR_BYTES, available_memory()
    if needed > free:
        raise InputError(
            f"A process for each of {len(setups)} sites needs about {needed / 1e9:.1f} GB of memory, and "
            f'{free / 1e9:.1f} GB is free. Use the "local" engine, which runs them all in one.'
        )
    with ray_session():
        here = quiet_ray().get_runtime_context().get_node_id(), LOOPBACK
        placements = [Placement(setup.name, setup, this_machine(), [0], lambda: here) for setup in setups]
        remedy = 'If memory ran short, free some, or try the "local" engine.'
        with running_actors(placements, wait, remedy) as engine:
            yield engine

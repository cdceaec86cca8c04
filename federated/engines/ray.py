"""Each site as a Ray actor: a process of its own, which reads its own files.

Ray starts, places and ends the actors. A search's thousands of messages go over a loopback channel to
each, since a Ray call costs over a millisecond, and as much again for each megabyte.
"""

import os
import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, Self

import psutil

from federated.engines.channel import Address, Channel, listen
from federated.engines.cores import blas, sites_at_once, threads_per_site
from federated.engines.ray_session import ray_session
from federated.engines.turns import Turns
from federated.errors import InputError, SiteError
from federated.site.setup import SiteSetup

_ACTOR_BYTES = 150e6  # an idle actor's own memory, roughly
_REMEDY = 'If memory ran short, try the "local" engine.'


class SiteActor:
    def __init__(self, setup: SiteSetup, threads: int, home: str) -> None:
        # Ray would pass on whatever is printed, such as a library's warning that names a file.
        if setup.log:
            setup.log.parent.mkdir(parents=True, exist_ok=True)
        output = os.open(setup.log or os.devnull, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.environ.update(HOME=home, USERPROFILE=home)
        from federated.site.site import Site  # only now, since Numba may look for its cache at home

        blas().limit(limits=1)
        self._site = Site(setup, threads)
        self._listener = listen()

    def address(self) -> Address:
        address: Address = self._listener.getsockname()
        return address

    def serve(self, coordinator: Address) -> None:
        channel = Channel.accept(self._listener, coordinator)
        threading.Thread(target=self._answer_all, args=(channel,), daemon=True).start()

    def _answer_all(self, channel: Channel) -> None:
        with closing(channel), suppress(ConnectionError):
            while True:
                channel.send(self._site.answer(channel.receive()))


class RayEngine:
    """Use as a context manager."""

    def __init__(self, setups: Sequence[SiteSetup]) -> None:
        needed, free = len(setups) * _ACTOR_BYTES, psutil.virtual_memory().available
        if needed > free:
            raise InputError(
                f"A process for each of {len(setups)} sites needs about {needed / 1e9:.1f} GB of memory, and "
                f'{free / 1e9:.1f} GB is free. Use the "local" engine, which runs them all in one.'
            )
        self.names = tuple(setup.name for setup in setups)
        self._setups = setups
        self._actors: list[Any] = []
        self._channels: list[Channel] = []

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            cleanup.enter_context(ray_session())
            cleanup.enter_context(blas().limit(limits=1))  # idle BLAS threads spin on the actors' cores
            # A site works only while one of these threads waits for it.
            self._turns = cleanup.enter_context(closing(Turns(len(self.names))))
            self._start_actors(cleanup)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def exchange(self, request: bytes) -> list[bytes]:
        def ask(k: int) -> bytes:
            name, channel = self.names[k], self._channels[k]
            try:
                channel.send(request)
                return channel.receive()
            except OSError:
                raise SiteError({name: f"Its process ended. {_REMEDY}"}) from None

        return self._turns.run(ask)

    def _start_actors(self, cleanup: ExitStack) -> None:
        import ray

        actor_class = ray.remote(SiteActor).options(
            num_cpus=0,  # cores are shared out here; Ray would never start the sites beyond its count
            label_selector={"ray.io/node-id": ray.get_runtime_context().get_node_id()},  # with the files
        )
        threads, ahead = threads_per_site(len(self.names)), 2 * sites_at_once(len(self.names))
        for k, name in enumerate(self.names):
            # Only a few start at a time, or with many sites all would miss Ray's deadline for starting.
            for setup in self._setups[len(self._actors) : k + ahead]:
                self._actors.append(actor_class.remote(setup, threads, str(Path.home())))
                cleanup.callback(ray.kill, self._actors[-1])
            try:
                channel = Channel.connect(ray.get(self._actors[k].address.remote()))
                self._channels.append(cleanup.enter_context(closing(channel)))
                ray.get(self._actors[k].serve.remote(channel.address))
            except (ray.exceptions.RayError, OSError) as error:
                raise SiteError({name: f"Its process did not start. {_REMEDY}\n{error}"}) from None

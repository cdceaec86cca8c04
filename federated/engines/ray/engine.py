"""Each site as a Ray actor on this machine."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Self

from federated.engines.cores import LOOPBACK, this_machine
from federated.engines.ray.actors import running_actors
from federated.engines.ray.link import Place
from federated.engines.ray.session import ray_session
from federated.errors import InputError
from federated.hardware import available_memory
from federated.site.setup import SiteSetup

_ACTOR_BYTES = 150e6  # an idle actor's own memory, roughly
_REMEDY = 'If memory ran short, free some, or try the "local" engine.'


class RayEngine:
    """Use as a context manager. `wait` is the seconds allowed a lost site."""

    def __init__(self, setups: Sequence[SiteSetup], wait: float = 600) -> None:
        needed, free = len(setups) * _ACTOR_BYTES, available_memory()
        if needed > free:
            raise InputError(
                f"A process for each of {len(setups)} sites needs about {needed / 1e9:.1f} GB of memory, and "
                f'{free / 1e9:.1f} GB is free. Use the "local" engine, which runs them all in one.'
            )
        self.names = tuple(setup.name for setup in setups)
        self._setups, self._wait = setups, wait

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            cleanup.enter_context(ray_session())
            import ray

            here = ray.get_runtime_context().get_node_id(), LOOPBACK  # with the files
            places = [
                Place(setup.name, partial(_given, setup), this_machine(), ports=[0], locate=lambda: here)
                for setup in self._setups
            ]
            self.actors = cleanup.enter_context(running_actors(places, self._wait, _REMEDY))
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def exchange(self, request: bytes) -> list[bytes]:
        return self.actors.exchange(request)


def _given(setup: SiteSetup) -> SiteSetup:
    return setup

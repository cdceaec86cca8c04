"""Each site as a Ray actor: a process of its own, which reads its own files."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, Self

import psutil

from federated.engines.cores import available_cores, blas, threads_per_site
from federated.engines.ray_session import ray_session
from federated.errors import InputError, SiteError
from federated.site.setup import SiteSetup

_ACTOR_BYTES = 150e6  # an idle actor's own memory, roughly
_INLINE_BYTES = 100_000  # Ray would put a larger argument in its object store once for every actor


class SiteActor:
    def __init__(self, setup: SiteSetup, threads: int, home: dict[str, str]) -> None:
        # Ray would pass on whatever is printed, such as a library's warning that names a file.
        if setup.log:
            setup.log.parent.mkdir(parents=True, exist_ok=True)
        output = os.open(setup.log or os.devnull, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.environ.update(home)
        from federated.site.site import Site  # only now, since Numba may look for its cache at home

        blas().limit(limits=1)
        self._site = Site(setup, threads)

    def answer(self, request: bytes) -> bytes:
        return self._site.answer(request)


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
        # Enough that no core idles while the next request is on its way, and no more.
        self._at_once = 4 * available_cores()

    def __enter__(self) -> Self:
        from federated.maths.resampled import compile_kernel
        from federated.site.solver import compile_kernels

        compile_kernels()
        compile_kernel()
        with ExitStack() as cleanup:
            cleanup.enter_context(ray_session())
            cleanup.enter_context(blas().limit(limits=1))  # idle BLAS threads spin on the actors' cores
            cleanup.callback(self._end_actors)
            self._start_actors()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def exchange(self, request: bytes) -> list[bytes]:
        import ray

        argument = ray.put(request) if len(request) > _INLINE_BYTES else request
        replies: list[Any] = []
        working: list[Any] = []
        for actor in self._actors:
            if len(working) == self._at_once:
                _, working = ray.wait(working, fetch_local=False)
            replies.append(actor.answer.remote(argument))
            working.append(replies[-1])
        try:
            return ray.get(replies)
        except ray.exceptions.RayError:
            raise SiteError(self._lost(replies)) from None

    def _start_actors(self) -> None:
        import ray

        actor = ray.remote(SiteActor).options(
            num_cpus=0,  # cores are shared out by thread count; Ray would leave the extra sites waiting
            enable_task_events=False,
            label_selector={"ray.io/node-id": ray.get_runtime_context().get_node_id()},  # with the files
        )
        home = {name: os.path.expanduser("~") for name in ("HOME", "USERPROFILE")}  # noqa: PTH111
        for setup in self._setups:
            self._actors.append(actor.remote(setup, threads_per_site(len(self._setups)), home))

    def _end_actors(self) -> None:
        import ray

        while self._actors:
            ray.kill(self._actors.pop())

    def _lost(self, replies: list[Any]) -> dict[str, str]:
        import ray

        causes = {}
        for name, reply in zip(self.names, replies, strict=True):
            try:
                ray.get(reply)
            except ray.exceptions.RayError as error:
                causes[name] = (
                    f"Its process ended or did not start ({type(error).__name__}). "
                    'If memory ran short, try the "local" engine.'
                )
        return causes

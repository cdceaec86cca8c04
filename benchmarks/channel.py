"""The Ray engine's sockets against Ray's own calls."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from unittest.mock import patch

import numpy as np

from benchmarks.setting import Data, Setting, header, row, timed
from federated.engines.ray import session
from federated.engines.ray.engine import ray_engine
from federated.engines.scheduling import threads_per_site
from federated.engines.simulated import ENGINES
from federated.site.site import Site
from federated.threads import blas

GRID = 2.0 ** np.array([-12, -9, -6, -4])
INLINE = 100_000  # bytes; Ray passes anything larger through its object store


@contextmanager
def calling_engine(setups):
    """Ray at its best: a large request is stored once for all sites, and replies are read in place."""
    ray = session.quiet_ray()

    @ray.remote(num_cpus=0)
    class Actor:
        def __init__(self, setup, sharing):
            blas().limit(limits=1)
            self.site = Site(setup, threads_per_site(sharing), sharing)

        def answer(self, request):
            reply = self.site.answer(request)
            return np.frombuffer(reply, np.uint8) if len(reply) > INLINE else reply

    actors = [Actor.remote(setup, len(setups)) for setup in setups]

    class Engine:
        names = tuple(setup.name for setup in setups)

        def exchange(self, request):
            given = ray.put(request) if len(request) > INLINE else request
            replies = ray.get([actor.answer.remote(given) for actor in actors])
            return [reply if isinstance(reply, bytes) else reply.data for reply in replies]

    with blas().limit(limits=1):
        yield Engine()
    for actor in actors:
        ray.kill(actor)


@contextmanager
def kept_running(start) -> Iterator[str]:
    """The name of an engine whose sites last from one fit to the next, so that start-up is left out."""
    running = []

    def engine(setups):
        running[:] = running or [cleanup.enter_context(start(setups))]
        return nullcontext(running[0])

    with ExitStack() as cleanup, patch.dict(ENGINES, running=engine):
        yield "running"


def channel(setting: Setting) -> None:
    """A whole search over the engine's sockets, and over Ray's own calls"""
    sizes = [(100, 7, 400), (200, 20, 1000)] if setting.full else []
    studies = [*(Data.simulated(regions=d, sites=k, subjects=n) for d, k, n in sizes), setting.data]
    header("GraphNet, 4 × 4 grid, 5 folds", "regions", "sites", "sockets", "Ray's calls", "gain")
    with patch.object(session, "_OBJECT_STORE_BYTES", 2 << 30), session.ray_session():
        for data in studies:
            seconds = []
            for start in (ray_engine, calling_engine):
                with kept_running(start) as engine:
                    search = partial(data.search, penalty="graphnet", engine=engine)
                    search(lam=GRID[2:], gamma=GRID[-1], cv=2)  # loads the kernels
                    seconds.append(timed(partial(search, lam=GRID, gamma=GRID))[0])
            times = (f"{value:.1f} s" for value in seconds)
            row(len(data.centres), len(set(data.sites)), *times, f"{seconds[1] / seconds[0]:.2f}×")

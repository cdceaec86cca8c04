"""Independent jobs on every core, in processes, since the parsers hold Python's lock."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from federated.hardware import available_cores

Result = TypeVar("Result")

_WORTH_STARTING = {"fork": 0.2, "spawn": 4.0}  # seconds of work that are left
_BATCH_SECONDS, _LARGEST_BATCH = 0.03, 16
_MOST_WORKERS = 61  # that Windows allows

_jobs: Sequence[Callable[[], Any]] = ()  # a worker's


def on_every_core(jobs: Sequence[Callable[[], Result]]) -> Generator[Result, None, None]:
    """The results, in order. Jobs are done here for as long as that is quicker than starting workers."""
    # A copy of this process starts at once, but only Linux makes a sound one, and only without gRPC.
    method = "fork" if sys.platform == "linux" and not {"grpc", "ray"} & sys.modules.keys() else "spawn"
    cores = min(available_cores(), _MOST_WORKERS)
    previous = 0.0
    for done, job in enumerate(jobs, 1):
        start = time.perf_counter()
        result = job()
        seconds = time.perf_counter() - start
        yield result
        pace, previous, left = min(previous, seconds), seconds, len(jobs) - done  # one may wait for an import
        if min(cores, left) > 1 and pace * left > _WORTH_STARTING[method]:
            batch = max(1, min(_LARGEST_BATCH, round(_BATCH_SECONDS / pace)))
            yield from _in_workers(jobs[done:], method, min(cores, left), batch)
            return


def _in_workers(
    jobs: Sequence[Callable[[], Result]], method: str, count: int, batch: int
) -> Iterator[Result]:
    pool = ProcessPoolExecutor(count, multiprocessing.get_context(method), _start, (jobs,))
    try:
        yield from pool.map(_do, range(len(jobs)), chunksize=batch)
    except BrokenExecutor:
        raise OSError("A process that was reading files was ended, perhaps for lack of memory.") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start(jobs: Sequence[Callable[[], Any]]) -> None:
    global _jobs
    _jobs = jobs
    threadpool_limits(1)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # the parent reports an interruption
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _do(place: int) -> Any:
    return _jobs[place]()

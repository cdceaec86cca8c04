"""Starts Ray's workers as copies of one process that has imported all that a site needs.

Importing takes a new worker over a second, and copying a few milliseconds. The server never sees a site or
its data, so each copy starts as empty as a new process. Ray runs this file in place of its worker's script,
and for that reason it imports little at the top.
"""

import gc
import json
import os
import runpy
import select
import signal
import socket
import sys
import threading
from contextlib import suppress
from importlib import import_module

ADDRESS = "FEDERATED_FORKSERVER"  # the variable with the path of the server's socket
WORKER = "FEDERATED_WORKER"  # and that with the name of Ray's own script
_PRELOADED = (
    "federated.analyses.linear.analysis",
    "federated.data.loading",
    "federated.engines.ray.actor",
    "federated.site.site",
    "pydantic.v1",  # which Ray imports when it first reads a call
    "scipy.linalg",
    "scipy.special",
)


def serve() -> None:
    """Until its standard input is closed, as it is when its parent ends."""
    from numba.core.registry import cpu_target

    listener, first = socket.socket(fileno=int(sys.argv[1])), None
    for name in _PRELOADED:
        import_module(name)
    cpu_target.target_context.refresh()  # which Numba does before it loads a first kernel
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that ended copies leave no zombies
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as launcher:
            sys.argv, environment = json.loads(launcher.makefile("rb").readline())
            if first is None:  # Ray reads some of a worker's variables only as it is imported
                first = environment
                os.environ.clear()
                os.environ.update(environment)
                import_module(os.environ[WORKER].rpartition(".")[0])
                gc.freeze()  # or each copy's collector would write to the pages that they share
            is_alone = len(os.listdir("/proc/self/task")) == 1  # noqa: PTH208 - a copy lacks other threads
            if environment == first and is_alone and os.fork() == 0:
                listener.close()
                _become_worker(launcher)
                return


def _become_worker(launcher: socket.socket) -> None:
    os.setsid()  # Ray may end a worker's whole process group
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    launcher.sendall(b"!")

    def end_with_launcher() -> None:
        with suppress(OSError):
            launcher.recv(1)
        os._exit(1)

    threading.Thread(target=end_with_launcher, daemon=True).start()
    runpy.run_module(os.environ[WORKER], run_name="__main__")


def _launch() -> None:
    """Stand in for a copy for as long as it lives. If the server makes none, be the worker."""
    with socket.socket(socket.AF_UNIX) as server, suppress(OSError):
        server.connect(os.environ[ADDRESS])
        server.sendall(json.dumps([sys.argv, dict(os.environ)]).encode() + b"\n")
        if server.recv(1):
            server.recv(1)
            return
    runpy.run_module(os.environ[WORKER], run_name="__main__")


if __name__ == "__main__":
    del sys.path[0]  # this file's folder
    _launch()

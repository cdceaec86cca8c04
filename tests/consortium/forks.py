"""`federated` commands as real processes that cost next to nothing to start, on Linux.

Each is a copy of one process that has imported the package, and has started neither gRPC nor a thread.
"""

import ctypes
import gc
import itertools
import json
import os
import pkgutil
import select
import signal
import socket
import subprocess
import sys
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import numpy as np

from tests.consortium.deployment import PATIENCE, ROOT, Deployment

KILLED = -signal.SIGKILL
_NEW_NETWORK = 0x40000000  # CLONE_NEWNET


def repeatable_noise(term, deviation):
    """Stands in for the private model's, so that two runs can be compared."""
    return term + np.rint(np.random.default_rng(len(term)).normal(0, deviation, len(term))).astype(np.int64)


class ForkedDeployment(Deployment):
    """Each party on its own machine from tests.namespaces."""

    def __enter__(self):
        self._requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._server = subprocess.Popen(
                [sys.executable, "-m", __name__],
                cwd=ROOT,
                stdin=theirs,
                env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            )
        return self

    def __exit__(self, *_):
        super().__exit__()
        self._requests.close()
        self._server.wait()

    def start(self, party, line, answers=None):
        """With `answers`, a site's process is killed once it has given that many."""
        places = str(self / party), str(self / f"{party}.log"), self.machines[party].namespace
        own, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            socket.send_fds(
                self._requests, [json.dumps([line, *places, answers]).encode()], [theirs.fileno()]
            )
        self._processes.append(Fork(own))
        return self._processes[-1]

    def at_once(self, lines):
        """Runs each party's command to its end. Returns what each printed."""
        for party in lines:
            (self / f"{party}.log").touch()
        before = {party: len(self.log(party)) for party in lines}
        for party, process in [(party, self.start(party, line)) for party, line in lines.items()]:
            assert process.wait() == 0, self.log(party)
        return {party: self.log(party)[start:] for party, start in before.items()}


class Fork:
    """Like a Popen. The process sends its id, and then its exit status unless it is killed."""

    def __init__(self, line):
        self._line, self.pid, self.returncode = line, int(line.recv(99)), None

    def poll(self):
        if self.returncode is None and select.select([self._line], [], [], 0)[0]:
            self.wait()
        return self.returncode

    def wait(self):
        if self.returncode is None:
            with self._line:
                self.returncode = int(self._line.recv(99) or KILLED)
                self._line.recv(1)  # until it has ended, and its locks and ports are free
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _serve():
    import federated

    for module in pkgutil.walk_packages(federated.__path__, "federated."):
        if not module.name.endswith("__main__"):
            import_module(module.name)
    import_module("numba.core.registry").cpu_target.target_context.refresh()
    import_module("federated.analyses.private.site").with_noise = repeatable_noise
    import_module("federated.consortium.desk").PATIENCE_SECONDS = PATIENCE
    import_module("federated.consortium.courier").draw_apart = lambda *_: ()  # a new process for each page
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests = socket.socket(fileno=0)
    while (received := socket.recv_fds(requests, 1 << 16, 1))[0]:
        request, (line,), *_ = received
        if os.fork() == 0:
            os.write(line, b"%d" % os.getpid())
            os.write(line, b"%d" % _run(*json.loads(request)))
            os._exit(0)
        os.close(line)


def _run(line, folder, log, namespace, answers):
    from federated.cli import main

    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        with Path(log).open("ab") as output, Path(os.devnull).open() as nothing:
            for number, file in enumerate((nothing, output, output)):
                os.dup2(file.fileno(), number)
        with Path("/run/netns", namespace).open() as network:
            assert ctypes.CDLL(None).setns(network.fileno(), _NEW_NETWORK) == 0
        os.chdir(folder)
        if answers:
            _die_after(answers)
        return main(line.split())
    except SystemExit as end:
        return end.code or 0
    except BaseException:
        traceback.print_exc()
        return 1
    finally:
        sys.stdout.flush()


def _die_after(answers):
    from federated.site.site import Site

    answer, counts = Site.answer, itertools.count()

    def counted(site, request):
        if next(counts) == answers:
            os.kill(os.getpid(), signal.SIGKILL)
        return answer(site, request)

    Site.answer = counted


if __name__ == "__main__":
    _serve()

"""Machines for tests: network namespaces on one bridge, with no route out.

with network("head", "north") as machines:
    subprocess.run([*machines["north"].prefix, "command", machines["head"].address])
"""

import os
import secrets
import shutil
import signal
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

import pytest


def _ip(*arguments):
    return subprocess.run(["ip", *arguments], check=True, capture_output=True, text=True).stdout


@dataclass(frozen=True)
class Machine:
    namespace: str
    address: str
    _switch: str
    _port: str

    @property
    def prefix(self):
        """Put before a command to run it here. The command keeps the process id."""
        return ["ip", "netns", "exec", self.namespace]

    def cut(self):
        """Packets vanish, and neither end is told."""
        _ip("-n", self._switch, "link", "set", self._port, "nomaster")

    def mend(self):
        _ip("-n", self._switch, "link", "set", self._port, "master", "switch")

    def reach_only(self, other):
        _ip("-n", self.namespace, "route", "flush", "dev", "eth0")
        _ip("-n", self.namespace, "route", "add", other.address, "dev", "eth0")


@contextmanager
def network(*names):
    """Yields a Machine for each name. Whatever still runs in one is ended afterwards."""
    if not shutil.which("ip"):
        pytest.skip("Network namespaces need the `ip` command.")
    switch = f"federated-{secrets.token_hex(4)}"
    with ExitStack() as cleanup:
        # By default this signal, as from `timeout`, would end the tests without any cleaning up.
        before = signal.signal(signal.SIGTERM, signal.default_int_handler)
        cleanup.callback(signal.signal, signal.SIGTERM, before or signal.SIG_DFL)
        try:
            machines = _build(switch, names, cleanup)
        except subprocess.CalledProcessError as error:
            pytest.skip(f"Network namespaces are not allowed here: {error.stderr.strip()}")
        yield machines


def _build(switch, names, cleanup):
    def add(namespace):
        _ip("netns", "add", namespace)
        cleanup.callback(_remove, namespace)
        _ip("-n", namespace, "link", "set", "lo", "up")

    add(switch)
    _ip("-n", switch, "link", "add", "switch", "up", "type", "bridge")
    machines = {}
    for number, name in enumerate(names, 1):
        namespace, address, port = f"{switch}-{number}", f"10.77.0.{number}", f"port{number}"
        add(namespace)
        _ip("-n", switch, "link", "add", port, "type", "veth", "peer", "name", "eth0", "netns", namespace)
        _ip("-n", switch, "link", "set", port, "master", "switch", "up")
        _ip("-n", namespace, "address", "add", f"{address}/24", "dev", "eth0")
        _ip("-n", namespace, "link", "set", "eth0", "up")
        machines[name] = Machine(namespace, address, switch, port)
    return machines


def _remove(namespace):
    try:
        for pid in _ip("netns", "pids", namespace).split():  # only this test can have started them
            with suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)
    finally:
        _ip("netns", "delete", namespace)

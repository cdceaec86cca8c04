"""The driver's end of one site's actor: starting it, asking it, and noticing that it is lost."""

import logging
import pickle
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from federated import __version__
from federated.engines.ray.actor import SiteActor
from federated.engines.ray.channel import TICK, Channel
from federated.engines.ray.session import live_nodes, quiet_ray
from federated.engines.scheduling import Machine, threads_per_site
from federated.errors import SiteError
from federated.site.setup import SiteSetup

LONGEST_REQUEST = 24 * 3600  # seconds; a site that has a heartbeat may still be stuck, say on a dead disk
_WORRYING = 5  # seconds of silence
_REMINDER = 600  # seconds between lines in the log about a site that is still working
_FIRST_TRIES = 3
_PART = 1 << 24  # bytes; a site's rows may be more than one message can hold
_LEAST_TO_START = 60  # seconds allowed for starting a process, however short the wait for a lost one

log = logging.getLogger("federated")


class Lost(ConnectionError):
    """The actor is of no more use, but another might be. The text is a sentence about the site."""


@dataclass(frozen=True)
class Placement:
    """Where a site runs."""

    name: str
    setup: SiteSetup | Callable[[], SiteSetup]  # which the actor then calls
    machine: Machine
    ports: Sequence[int]  # of which the actor listens on one
    locate: Callable[[], tuple[str, str]]  # its node's id and address, which a rejoin changes; or Lost


class RemoteSite:
    def __init__(self, placement: Placement, sharing: int, wait: float) -> None:
        """`sharing` is the number of sites on its machine."""
        self.name, self._placement = placement.name, placement
        self._ray = quiet_ray()
        self.actor: Any = None
        self.lost: str | None = "It has not started."  # why, while it has no actor
        self._sharing, self._wait = sharing, wait
        self._to_start = max(wait / 2, _LEAST_TO_START)
        self._channel: Channel | None = None
        self._closed = threading.Event()
        self._node = ""
        self._silent = 0.0  # seconds, in the latest wait
        self._asked = self._reminded = 0.0

    def start(self) -> None:
        """For the first time. A fault is then most likely in the set-up, and waiting would not mend it."""
        for _ in range(_FIRST_TRIES):
            if self._try_to_start():
                return
        raise SiteError({self.name: str(self.lost)})

    def restart(self, since: float) -> None:
        """`since` is when the wait began, which is earlier than now if other sites were started first."""
        name, deadline, told = self.name, since + self._wait - self._silent, None
        while True:
            if self.lost != told:
                told = self.lost
                log.warning("Waiting for site %r. %s", name, told)
            if self._try_to_start():
                log.warning("Site %r is back.", name)
                return
            if self._closed.wait(TICK) or time.monotonic() > deadline:
                raise SiteError({name: f"It was not back within {self._wait:g} s. {self.lost}"})

    def ask(self, request: bytes) -> bytes:
        self.send(request)
        return self.receive()

    def send(self, request: bytes) -> None:
        if not self.lost:
            self._silent, self._asked, self._reminded = 0, time.monotonic(), 0
        self._on_channel(lambda channel: channel.send(request))

    def receive(self) -> bytes:
        """Empty if the site is lost."""
        return self._on_channel(Channel.receive) or b""

    def _on_channel(self, use: Callable[[Channel], bytes | None]) -> bytes | None:
        if self.lost or not (channel := self._channel):
            return None
        try:
            return use(channel)
        except OSError as error:
            self.lost = str(error) if isinstance(error, Lost) else "Its process ended."
            self._drop()
            return None

    def close(self) -> None:
        self._closed.set()
        self._drop()

    def _try_to_start(self) -> bool:
        try:
            self._start()
            self.lost = None
        except Lost as error:
            self.lost = str(error)
            self._drop()
        return not self.lost

    def _start(self) -> None:
        """Raises Lost if it is worth trying again, and SiteError if not."""
        self._drop()
        self._check_open()
        self._node, host = self._placement.locate()
        # Cores are shared out by the engine; Ray would never start the sites beyond its count.
        options = {"num_cpus": 0, "label_selector": {"ray.io/node-id": self._node}}
        self.actor = actor = self._ray.remote(**options)(SiteActor).remote()
        if (release := self._result(actor.release.remote())) != __version__:
            raise self._error(
                f"Its node has federated {release}, and this one has {__version__}. Install the same "
                "release on every node, and start the node again."
            )
        opened = self._result(actor.open.remote(host, self._placement.ports))
        if isinstance(opened, str):
            raise self._error(opened)
        try:
            self._channel = Channel.connect(*opened)
        except OSError:
            host, port = opened[0]
            raise Lost(f"Its process cannot be reached at {host}:{port}; check the firewall.") from None
        threads = threads_per_site(self._sharing, self._placement.machine.cores)
        loading = actor.load.remote(threads, self._sharing)
        self._send_setup(self._channel)
        if cause := self._result(loading):
            raise self._error(cause)
        actor.serve.remote()
        self._channel.waiting = self._waiting

    def _send_setup(self, channel: Channel) -> None:
        """It may hold rows, which Ray would put in an object store that its whole cluster can read."""

        def waiting(silent: float) -> None:
            self._check_open()
            if silent > self._to_start:
                raise Lost(f"Its process did not start within {self._to_start:g} s.")

        channel.waiting, pickled = waiting, pickle.dumps(self._placement.setup, pickle.HIGHEST_PROTOCOL)
        try:
            for start in range(0, len(pickled), _PART):
                channel.send(pickled[start : start + _PART])
            channel.send(b"")
        except OSError as error:
            raise error if isinstance(error, Lost) else Lost("Its process ended while starting.") from None

    def _drop(self) -> None:
        channel, actor, self._channel, self.actor = self._channel, self.actor, None, None
        if channel:
            channel.close()
        if actor and self._ray.is_initialized():
            self._ray.kill(actor)

    def _waiting(self, silent: float) -> None:
        name, before, self._silent = self.name, self._silent, silent
        if before < _WORRYING <= silent:
            log.warning("Waiting for site %r, which has been silent for %d s.", name, silent)
        elif silent < _WORRYING <= before:
            log.warning("Site %r is back.", name)
        if silent >= _WORRYING:
            self._check_node()
        if silent >= max(self._wait / 2, _WORRYING):  # the other half is for a new actor
            raise Lost(f"It was silent for {silent:.0f} s.")
        working = time.monotonic() - self._asked
        if working > LONGEST_REQUEST:
            raise Lost("It spent a whole day on one request.")
        if working > self._reminded + _REMINDER:
            self._reminded = working
            log.warning("Waiting for site %r, which has been working for %d minutes.", name, working // 60)

    def _check_open(self) -> None:
        """A thread must leave Ray alone once the study is over: any call would start it with its defaults."""
        if self._closed.is_set():
            raise Lost("The study has ended.")

    def _check_node(self) -> None:
        self._check_open()
        if all(node["NodeID"] != self._node for node in live_nodes()):
            raise Lost("Its node left the cluster.")

    def _result(self, call: Any) -> Any:
        for _ in range(round(self._to_start / TICK)):
            self._check_open()
            try:
                return self._ray.get(call, timeout=TICK)
            except self._ray.exceptions.GetTimeoutError:
                self._check_node()
            except self._ray.exceptions.RayError as error:
                if "ImportError" in str(error) or "ModuleNotFoundError" in str(error):
                    raise self._error(
                        f"Its node cannot import federated {__version__}. Install that release in the "
                        "Python that runs Ray there, and start the node again."
                    ) from None
                raise Lost(f"Its process ended while starting ({type(error).__name__}).") from None
        raise Lost(f"Its process did not start within {self._to_start:g} s.")

    def _error(self, cause: str) -> SiteError:
        return SiteError({self.name: cause}, is_input_error=True)

"""The coordinator's side: a port that sites dial, and the wait for their replies."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Self

import grpc

from federated.engines.grpc.connection import Credentials, coordinator_options
from federated.engines.grpc.desk import Desk
from federated.engines.grpc.frames import MAX_MESSAGE, Hello
from federated.engines.grpc.server import WORKING, Peers, Service
from federated.engines.restarts import Restarts
from federated.errors import InputError, SiteError, SitesRestarted, sites_by
from federated.protocol.limits import MAX_SITES
from federated.settings.consortium import checked_address

log = logging.getLogger("federated")

POLL_SECONDS = 1.0  # between checks of who is missing; replies are not kept waiting for one
SLOW_SECONDS = 30.0  # before a site that is connected and working is named
REMIND_SECONDS = 300.0
MAX_RESTARTS = 20  # of one site at one step
_SPARE_CALLS = 32  # at a time, for probes, for questions and for those who are turned away
GRACE_SECONDS = 1.0
_REMEDY = "Its own log may say why; it may be running out of memory."


class GrpcEngine:
    """Use as a context manager, which starts listening. The first exchange waits for the sites.

    `roster` has each site's certificate as PEM. `patience` is the most seconds that an exchange may take.
    `check` is called before each request and while waiting, and may raise to end the study.
    A `desk` answers questions on the same port, also from sites that are not in the study.
    """

    def __init__(
        self,
        listen: str,
        credentials: Credentials,
        roster: Mapping[str, bytes],
        hello: Hello,
        patience: float,
        check: Callable[[], None] = lambda: None,
        desk: Desk | None = None,
    ) -> None:
        self.names = tuple(sorted(roster))
        self._listen = checked_address(listen, lowest_port=0)  # which asks for any free one
        self._credentials = credentials
        self._patience, self._check = patience, check
        self._peers = Peers(self.names)
        self._service = Service(roster, hello, self._peers, desk)
        self._most_sites = MAX_SITES if desk else len(roster)  # since sites may join meanwhile
        self._asked_at = time.time()
        self._restarts = Restarts(_REMEDY, at_one_point=MAX_RESTARTS)

    def __enter__(self) -> Self:
        calls, own = self._most_sites + _SPARE_CALLS, self._credentials
        self._threads = ThreadPoolExecutor(calls, "federated-stream")
        self._server = grpc.server(
            self._threads,
            [self._service.handler()],
            options=coordinator_options(self._most_sites),
            maximum_concurrent_rpcs=calls,
        )
        tls = grpc.ssl_server_credentials(
            [(own.key, own.certificate)], own.authority, require_client_auth=True
        )
        try:
            self.port: int = self._server.add_secure_port(self._listen, tls)
        except RuntimeError:
            raise InputError(
                f"Cannot listen on {self._listen}. Check that no other coordinator or program has the port, "
                "that the address is this machine's, and that the key belongs to the certificate."
            ) from None
        self._server.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._peers.close()
        self._service.closing.set()
        self._server.stop(GRACE_SECONDS).wait()
        self._threads.shutdown()

    def exchange(self, request: bytes | Sequence[bytes]) -> list[bytes]:
        if (size := len(request) if isinstance(request, bytes) else max(map(len, request))) > MAX_MESSAGE:
            raise InputError(
                f"The study needs a message of {size:,} bytes, and the limit is {MAX_MESSAGE:,}. "
                "Use an atlas with fewer regions."
            )
        self._check()
        self._restarts.note_exchange()
        self._asked_at = time.time()
        try:
            self._peers.post(request)
            self._wait()
            return self._peers.collect()
        except SitesRestarted as restarted:
            self._restarts.note_lost(restarted.names)
            raise

    def connected(self) -> list[str]:
        """Also the sites that are not in the study. Any thread may ask this, and `waiting`."""
        return sorted({*self._peers.connected(), *self._service.idle.copy().values()})

    def waiting(self) -> tuple[float, dict[str, str]]:
        """When the exchange in hand began, and the state of each site that has yet to answer."""
        return self._asked_at, self._peers.awaited(0)

    def _wait(self) -> None:
        start, told_at = time.monotonic(), 0.0
        told: dict[str, str] = {}
        while awaited := self._peers.awaited(min(POLL_SECONDS, self._patience)):
            self._check()
            waited = time.monotonic() - start
            if waited >= self._patience:
                ending = f"Gave up after waiting {self._patience:g} s."
                raise SiteError({name: f"{state} {ending}" for name, state in awaited.items()})
            if waited < min(SLOW_SECONDS, self._patience / 2):
                awaited = {name: state for name, state in awaited.items() if state != WORKING}
            if awaited and (awaited != told or waited - told_at >= REMIND_SECONDS):
                told, told_at = awaited, waited
                for state, names in sites_by(awaited).items():
                    log.warning("Waiting for %s: %s", names, state)

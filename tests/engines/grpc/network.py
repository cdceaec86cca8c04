"""A consortium on loopback: its credentials, its agents in threads, and a relay that can fail."""

import socket
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime

from federated.consortium import certificates
from federated.engines.grpc import Credentials, GrpcEngine, Hello, Route, serve

HELLO = Hello(study=b"s" * 32, atlas=b"a" * 32, version="1.2.3")
PAST = (datetime(2020, 1, 1, tzinfo=UTC), datetime(2021, 1, 1, tzinfo=UTC))


class Authority:
    def __init__(self):
        self._key = certificates.new_key()
        self.certificate = certificates.authority_certificate("test", self._key)

    def coordinator(self, hosts=("127.0.0.1",), valid=None):
        key = certificates.new_key()
        signed = certificates.coordinator_certificate(hosts, key, self.certificate, self._key, valid)
        return Credentials(self.certificate, signed, key)

    def site(self, name, key=None, valid=None):
        key = key or certificates.new_key()
        request = certificates.signing_request(name, key)
        signed = certificates.site_certificate(request, self.certificate, self._key, valid)
        return Credentials(self.certificate, signed, key)


class Members:
    def __init__(self, names):
        self.authority = Authority()
        self.coordinator = self.authority.coordinator()
        self.sites = {name: self.authority.site(name) for name in names}

    def engine(self, port=0, patience=60, hello=HELLO):
        roster = {name: site.certificate for name, site in self.sites.items()}
        return GrpcEngine(at(port), self.coordinator, roster, hello, patience)


class Echo:
    """A site's `open_study`, which keeps a record. It replies with its name and the request."""

    def __init__(self, name, during=lambda request: None):
        self.name, self.during = name.encode(), during
        self.requests, self.hellos, self.closed = [], [], 0

    @contextmanager
    def __call__(self, hello):
        self.hellos.append(hello)
        try:
            yield self._answer
        finally:
            self.closed += 1

    def _answer(self, request):
        self.requests.append(request)
        self.during(request)
        return self.name + request


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def at(port):
    return f"127.0.0.1:{port}"


def to(port):
    return Route(at(port))


@contextmanager
def agent(port, credentials, open_study, route=None):
    stop = threading.Event()
    thread = threading.Thread(
        target=serve, args=(route or to(port), credentials, open_study, stop), daemon=True
    )
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(60)
    assert not thread.is_alive()


@contextmanager
def connected(members, studies):
    """An engine, and an agent for each site's `open_study`."""
    with ExitStack() as agents, members.engine() as engine:
        for name, open_study in studies.items():
            agents.enter_context(agent(engine.port, members.sites[name], open_study))
        yield engine


class Relay:
    """Passes TCP connections on to a port. Up is towards that port."""

    def __init__(self, target):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port, self.target = self._listener.getsockname()[1], target
        self.connections = self.cuts = 0
        self._allowance = {"up": float("inf"), "down": float("inf")}
        self._open, self._silent = [], set()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        _close(self._listener)
        self.cut()

    def cut(self):
        ends, self._open = self._open, []
        _close(*ends)

    def cut_after(self, direction, size):
        self._allowance[direction] = size

    def go_silent(self):
        """The present connections carry nothing more, and neither end is told."""
        self._silent.update(self._open)

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                try:
                    far = socket.create_connection(("127.0.0.1", self.target))
                except OSError:
                    near.close()
                    continue
                self.connections += 1
                self._open += [near, far]
                for route in ((near, far, "up"), (far, near, "down")):
                    threading.Thread(target=self._pump, args=route, daemon=True).start()

    def _pump(self, source, sink, direction):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (data := source.recv(1 << 18)) and source not in self._silent:
                if len(data) > (left := self._allowance[direction]):
                    self._allowance[direction] = float("inf")
                    self.cuts += 1
                    sink.sendall(data[:left])
                    break
                self._allowance[direction] -= len(data)
                sink.sendall(data)
        if source not in self._silent:
            _close(source, sink)


def _close(*sockets):
    for end in sockets:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)  # wakes a thread that waits on it
        end.close()

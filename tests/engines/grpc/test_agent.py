"""What a site turns away, and the agent as a process."""

import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import grpc
import psutil
import pytest

from federated.engines.grpc import Route, Unreachable, probe
from federated.engines.grpc.connection import SERVICE
from federated.engines.grpc.frames import MAX_FRAME, RequestId, greeting, split
from tests.engines.grpc.network import HELLO, PAST, Authority, Echo, agent, at, eventually, to

GREETING = greeting(bytes(16), HELLO)
IMPOSTORS = {
    "a site's": ("role", lambda m: m.authority.site("localhost")),
    "expired": ("expired", lambda m: m.authority.coordinator(["localhost"], PAST)),
    "another authority's": ("authority", lambda m: Authority().coordinator(["localhost"])),
    "another host's": ("host", lambda m: m.authority.coordinator(["example.org"])),
}


@pytest.mark.parametrize(("reason", "credentials"), IMPOSTORS.values(), ids=IMPOSTORS)
def test_only_the_coordinators_certificate_passes_for_a_server(one, reason, credentials):
    one.coordinator = credentials(one)
    with one.engine() as engine, pytest.raises(Unreachable) as raised:
        probe(Route(f"localhost:{engine.port}"), one.sites["a"])
    assert raised.value.reason == reason


def test_a_closed_port_is_explained(one):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(Unreachable, match="No coordinator answers"):
            probe(to(unused.getsockname()[1]), one.sites["a"])


def test_a_web_proxy_is_not_used(one, monkeypatch):
    with one.engine() as engine, socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setenv("https_proxy", f"http://{at(unused.getsockname()[1])}")
        for name in ("no_proxy", "no_grpc_proxy"):
            monkeypatch.delenv(name, raising=False)
        assert probe(to(engine.port), one.sites["a"]) == HELLO


@contextmanager
def scripted(own, frames):
    """A coordinator that sends these frames to the first who dials, and nothing to the next."""
    script = iter([frames])

    def attend(incoming, _):
        yield from next(script, [])
        list(incoming)

    methods = {"Attend": grpc.stream_stream_rpc_method_handler(attend)}
    server = grpc.server(ThreadPoolExecutor(), [grpc.method_handlers_generic_handler(SERVICE, methods)])
    port = server.add_secure_port(at(0), grpc.ssl_server_credentials([(own.key, own.certificate)]))
    server.start()
    try:
        yield port
    finally:
        server.stop(0).wait()


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        (list(split(RequestId(5, 0), b"good")), "replayed or out of order"),
        (list(split(RequestId(4, 0), b"bad")), "replayed or out of order"),
        (list(split(RequestId(7, 0), b"bad")), "replayed or out of order"),
        ([b"bad"], "a malformed frame"),
        ([bytes(MAX_FRAME + 1)], "larger than max"),
    ],
)
def test_a_bad_request_is_not_executed(one, caplog, bad, complaint):
    site, frames = Echo("a"), [GREETING, *split(RequestId(5, 0), b"good"), *bad]
    with scripted(one.coordinator, frames) as port, agent(port, one.sites["a"], site):
        eventually(lambda: complaint in caplog.text)
    assert site.requests == [b"good"]


@pytest.mark.parametrize("bad", [b"", b"\xff", GREETING[:-1]])
def test_a_bad_greeting_opens_no_study(one, caplog, bad):
    site = Echo("a")
    with scripted(one.coordinator, [bad]) as port, agent(port, one.sites["a"], site):
        eventually(lambda: "a malformed greeting" in caplog.text)
    assert site.hellos == []


PROGRAM = """
import signal, sys, threading
from contextlib import nullcontext, suppress
from federated.engines.grpc import Credentials, GrpcEngine, Hello, Route, serve

signal.signal(signal.SIGINT, signal.default_int_handler)
role, address, *pems = sys.argv[1:]
own = Credentials(*(pem.encode() for pem in pems[:3]))
with suppress(KeyboardInterrupt):
    if role == "site":
        serve(Route(address), own, lambda _: nullcontext(bytes.upper), threading.Event())
    with GrpcEngine(address, own, {"a": pems[3].encode()}, Hello(b"", b"", ""), 60) as engine:
        print(engine.port, flush=True)
        engine.exchange(b"")
"""


@contextmanager
def process(role, port, own, *roster):
    """Ends with Ctrl-C, after which the process must leave quietly."""
    pems = [pem.decode() for pem in (own.authority, own.certificate, own.key, *roster)]
    with subprocess.Popen(
        [sys.executable, "-c", PROGRAM, role, at(port), *pems],
        cwd=Path(__file__).parents[3],
        env={name: value for name, value in os.environ.items() if not name.startswith("GRPC_")},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as child:
        try:
            yield child
            child.send_signal(signal.SIGINT)
            noise = [line for line in child.communicate(timeout=30)[1].splitlines() if "site 'a'" not in line]
            assert (child.returncode, noise) == (0, [])
        finally:
            child.kill()


def test_an_agent_has_one_connection_and_no_port_and_obeys_ctrl_c(one):
    with one.engine() as engine, process("site", engine.port, one.sites["a"]) as child:
        assert engine.exchange(b"x") == [b"X"]
        connections = psutil.Process(child.pid).net_connections()
        assert [(c.status, c.raddr.port) for c in connections] == [("ESTABLISHED", engine.port)]


def test_a_waiting_coordinator_is_quiet_about_strangers_and_obeys_ctrl_c(one):
    with process("coordinator", 0, one.coordinator, one.sites["a"].certificate) as child:
        port = int(child.stdout.readline())
        with pytest.raises(Unreachable):
            probe(to(port), one.authority.site("a", valid=PAST))

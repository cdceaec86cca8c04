"""What the coordinator turns away, while its study goes on."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace

import pytest

from federated.engines.grpc import GrpcEngine, Route, Unreachable, connection, frames, probe
from federated.engines.grpc import engine as engine_module
from federated.engines.grpc.connection import dial
from federated.engines.grpc.frames import MAX_REFUSALS, PIECE, RequestId, gather, split
from federated.errors import InputError, SitesRestarted
from federated.protocol.transport_pb2 import Join
from tests.engines.grpc.network import HELLO, PAST, Authority, Echo, agent, connected, eventually, to

JOIN = Join(memory=bytes(16)).SerializeToString()

STRANGERS = {
    "not in the roster": ("roster", lambda m: m.authority.site("z")),
    "revoked": ("roster", lambda m: m.authority.site("a")),
    "a member's key under another's name": ("roster", lambda m: m.authority.site("a", m.sites["b"].key)),
    "expired": ("own dates", lambda m: m.authority.site("a", m.sites["a"].key, PAST)),
    "the coordinator's": ("own certificate", lambda m: m.coordinator),
    "none": ("tls", lambda m: replace(m.sites["a"], key=None, certificate=None)),
    "another authority's": (
        "own authority",
        lambda m: replace(Authority().site("a", m.sites["a"].key), authority=m.authority.certificate),
    ),
}


@pytest.mark.parametrize(("reason", "credentials"), STRANGERS.values(), ids=STRANGERS)
def test_a_wrong_certificate_learns_nothing(two, reason, credentials):
    with connected(two, {name: Echo(name) for name in "ab"}) as engine:
        for method in ("Probe", "Attend"):
            with (
                pytest.raises(Unreachable) as raised,
                dial(to(engine.port), credentials(two), method) as (call, _),
            ):
                next(call)
            assert raised.value.reason == reason
        assert engine.exchange(b"1") == [b"a1", b"b1"]


def test_a_renewed_certificate_keeps_its_place(one):
    with one.engine() as engine:
        assert probe(to(engine.port), one.authority.site("a", one.sites["a"].key)) == HELLO


def test_a_second_agent_and_a_probe_leave_the_first_alone(one, caplog):
    first, second = Echo("a"), Echo("second")
    with connected(one, {"a": first}) as engine:
        engine.exchange(b"1")
        with agent(engine.port, one.sites["a"], second):
            eventually(lambda: "another agent is running" in caplog.text)
            assert probe(to(engine.port), one.sites["a"]) == HELLO
            assert engine.exchange(b"2") == [b"a2"]
    assert (len(first.hellos), second.hellos) == (1, [])
    assert caplog.messages.count("Refused a second connection from site 'a'.") == 1


@pytest.mark.parametrize(
    ("sent", "complaint"),
    [
        ([b"\xff\xff"], "a malformed join"),
        ([b""], "a malformed join"),
        ([Join(memory=b"short").SerializeToString()], "a malformed join"),
        ([Join(refusal="no").SerializeToString()] * MAX_REFUSALS, "100 refusals"),
    ],
)
def test_a_bad_join_lets_the_site_connect_again(one, sent, complaint):
    with one.engine() as engine:
        with pytest.raises(Unreachable) as raised, dial(to(engine.port), one.sites["a"], "Attend") as line:
            line[1](sent)
            list(line[0])
        assert raised.value.detail == complaint
        with agent(engine.port, one.sites["a"], Echo("a")):
            assert engine.exchange(b"1") == [b"a1"]


def too_large(request_id):
    return [frames._HEADER.pack(*request_id, frames.MAX_MESSAGE + 1, 0) + bytes(PIECE)]


BAD_REPLIES = {
    "short": (lambda old, new: [b"x"], "a malformed frame"),
    "replayed": (lambda old, new: split(old, b"x"), "replayed or not asked for"),
    "guessed": (
        lambda old, new: split(RequestId(old.number + 1, old.nonce), b"x"),
        "replayed or not asked for",
    ),
    "reversed": (lambda old, new: list(split(new, bytes(2 * PIECE)))[::-1], "out of order"),
    "large message": (lambda old, new: too_large(new), "where the limit is 1,073,741,824"),
    "large frame": (lambda old, new: [bytes(frames.MAX_FRAME + 1)], "larger than max"),
}


@pytest.mark.parametrize(("bad", "complaint"), BAD_REPLIES.values(), ids=BAD_REPLIES)
def test_a_bad_reply_is_never_used_and_the_site_is_asked_again(two, bad, complaint):
    other = Echo("b")
    with ThreadPoolExecutor() as pool, connected(two, {"b": other}) as engine:
        study = pool.submit(lambda: [engine.exchange(b"1"), engine.exchange(b"2")])
        with (
            pytest.raises(Unreachable) as raised,
            dial(to(engine.port), two.sites["a"], "Attend") as (call, send),
        ):
            next(call)
            send([JOIN])
            old, _ = gather(call)
            send(split(old, b"first"))
            send(bad(old, gather(call)[0]))
            next(call)
        assert complaint in raised.value.detail
        while not study.done():
            with suppress(Unreachable), dial(to(engine.port), two.sites["a"], "Attend") as (call, send):
                next(call)
                send([JOIN])
                send(split(gather(call)[0], b"second"))
                study.result(60)
    assert study.result() == [[b"first", b"b1"], [b"second", b"b2"]]
    assert other.requests == [b"1", b"2"]


def test_a_site_that_hangs_up_politely_is_not_taken_to_have_answered(one):
    with ThreadPoolExecutor() as pool, one.engine() as engine:
        exchange = pool.submit(engine.exchange, b"1")
        with pytest.raises(Unreachable), dial(to(engine.port), one.sites["a"], "Attend") as (call, send):
            next(call)
            send([JOIN])
            send(list(split(gather(call)[0], bytes(2 * PIECE)))[:1])
            send(None)
            next(call)
        with agent(engine.port, one.sites["a"], Echo("a")), pytest.raises(SitesRestarted):
            exchange.result(60)


def test_a_request_over_the_limit_is_not_sent(one, monkeypatch):
    monkeypatch.setattr(engine_module, "MAX_MESSAGE", 10)
    with connected(one, {"a": Echo("a")}) as engine:
        with pytest.raises(InputError, match="the limit is 10"):
            engine.exchange(bytes(11))
        assert engine.exchange(b"1") == [b"a1"]


def is_closed(stranger):
    try:
        return stranger.recv(100, socket.MSG_DONTWAIT) == b""
    except BlockingIOError:
        return False
    except ConnectionError:
        return True


def test_connections_beyond_the_limit_are_dropped_at_once(one, monkeypatch):
    monkeypatch.setattr(connection, "SPARE_CONNECTIONS", 20)
    monkeypatch.setattr(connection, "HANDSHAKE_SECONDS", 600)
    with connected(one, {"a": Echo("a")}) as engine, ExitStack() as cleanup:
        engine.exchange(b"1")
        idle = [
            cleanup.enter_context(socket.create_connection(("127.0.0.1", engine.port))) for _ in range(60)
        ]
        eventually(lambda: sum(map(is_closed, idle)) >= 40)
        assert engine.exchange(b"2") == [b"a2"]
        assert sum(map(is_closed, idle)) == 40


@pytest.mark.parametrize("sent", [b"", b"GET / HTTP/1.1\r\n\r\n"])
def test_a_connection_without_a_handshake_is_dropped(one, sent, monkeypatch):
    monkeypatch.setattr(connection, "HANDSHAKE_SECONDS", 0.3)
    with one.engine() as engine, socket.create_connection(("127.0.0.1", engine.port)) as stranger:
        stranger.sendall(sent)
        eventually(lambda: is_closed(stranger))


def test_two_coordinators_cannot_share_a_port(one):
    with one.engine() as first, pytest.raises(InputError, match="Cannot listen"), one.engine(first.port):
        pass


@pytest.mark.parametrize(
    "address", ["host", "host:", ":1", "host:70000", "unix:1", "https://host:1", "::1:1"]
)
def test_an_address_is_a_host_and_a_port(one, address):
    with pytest.raises(InputError, match="not a host and a port"):
        GrpcEngine(address, one.coordinator, {}, HELLO, 1)
    with pytest.raises(InputError, match="not a host and a port"):
        probe(Route(address), one.sites["a"])

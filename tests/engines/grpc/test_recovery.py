"""Cuts, restarts and waits."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import replace

import pytest

from federated.engines.grpc import connection
from federated.errors import InputError, SiteError, SitesRestarted, SubjectError
from tests.engines.grpc.network import HELLO, Echo, Relay, agent, connected, eventually


@pytest.fixture
def quick_pings(monkeypatch):
    monkeypatch.setattr(connection, "PING_SECONDS", 0.2)
    monkeypatch.setattr(connection, "PONG_SECONDS", 1.0)


@pytest.fixture
def joins(caplog):
    """How often the coordinator has seen site a join."""
    caplog.set_level("INFO", "federated")
    return lambda: caplog.messages.count("Site 'a' has joined.")


def test_large_messages_arrive_whole(two):
    request = random.Random(0).randbytes(40_000_000)
    with connected(two, {name: Echo(name) for name in "ba"}) as engine:
        assert engine.exchange(request) == [b"a" + request, b"b" + request]


@pytest.mark.parametrize("direction", ["down", "up"])
def test_after_a_cut_anywhere_in_a_message_each_request_is_executed_once(two, direction):
    rng, a, b, sent = random.Random(0), Echo("a"), Echo("b"), []
    places = [(100, place) for place in range(0, 130, 10)]
    places += [(2_200_000, place) for place in range(0, 2_200_000, 270_000)]
    with (
        two.engine() as engine,
        Relay(engine.port) as relay,
        agent(relay.port, two.sites["a"], a),
        agent(engine.port, two.sites["b"], b),
    ):
        engine.exchange(b"")
        for size, place in places:
            sent.append(rng.randbytes(size))
            relay.cut_after(direction, place)
            assert engine.exchange(sent[-1]) == [b"a" + sent[-1], b"b" + sent[-1]]
    assert relay.cuts == len(places)
    assert a.requests[1:] == b.requests[1:] == sent
    assert a.hellos == [HELLO]


@pytest.mark.parametrize("direction", ["down", "up"])
def test_a_cut_anywhere_in_the_handshake_is_survived(one, direction):
    site = Echo("a")
    with one.engine() as engine, Relay(engine.port) as relay, agent(relay.port, one.sites["a"], site):
        engine.exchange(b"")
        for place in range(0, 3500, 140):
            relay.cut()
            relay.cut_after(direction, place)
            assert engine.exchange(b"%d" % place) == [b"a%d" % place]
    assert relay.cuts >= 5
    assert len(site.requests) == len(set(site.requests)) == 26


def test_a_cut_while_the_site_computes_loses_no_work(one, caplog):
    def during(_):
        relay.cut()
        eventually(lambda: "Waiting for site 'a': Its connection was lost." in caplog.text)

    site = Echo("a", during)
    with one.engine() as engine, Relay(engine.port) as relay, agent(relay.port, one.sites["a"], site):
        assert engine.exchange(b"1") == [b"a1"]
    assert site.requests == [b"1"]


def test_both_sides_notice_a_silent_cut(one, quick_pings):
    site = Echo("a")
    with (
        one.engine(patience=20) as engine,
        Relay(engine.port) as relay,
        agent(relay.port, one.sites["a"], site),
    ):
        engine.exchange(b"1")
        relay.go_silent()
        assert engine.exchange(b"2") == [b"a2"]
    assert site.requests == [b"1", b"2"]


def test_a_site_that_computes_through_many_pings_stays_connected(one, quick_pings):
    with one.engine() as engine, Relay(engine.port) as relay:
        with agent(relay.port, one.sites["a"], Echo("a", lambda _: time.sleep(2.5))):
            assert engine.exchange(b"1") == [b"a1"]
        assert relay.connections == 1


def test_an_agent_restarted_between_exchanges_is_reported_once_and_not_asked_before(two):
    again = Echo("a")
    with two.engine() as engine, agent(engine.port, two.sites["b"], Echo("b")):
        with agent(engine.port, two.sites["a"], Echo("a")):
            engine.exchange(b"1")
        with agent(engine.port, two.sites["a"], again):
            with pytest.raises(SitesRestarted) as raised:
                engine.exchange(b"2")
            assert engine.exchange(b"3") == [b"a3", b"b3"]
    assert raised.value.names == ("a",)
    assert again.requests == [b"3"]


def test_an_agent_restarted_before_any_request_has_lost_nothing(one, joins):
    with one.engine() as engine:
        with agent(engine.port, one.sites["a"], Echo("a")):
            eventually(lambda: joins() == 1)
        with agent(engine.port, one.sites["a"], Echo("a")):
            eventually(lambda: joins() == 2)  # until then, a request may still go to the first agent's stream
            assert engine.exchange(b"1") == [b"a1"]


@pytest.mark.parametrize("error", [SitesRestarted("a"), MemoryError("patient-7")])
def test_a_site_that_fails_is_opened_afresh(two, error):
    def during(request):
        if request == b"fail":
            raise error

    a, b = Echo("a", during), Echo("b")
    with connected(two, {"a": a, "b": b}) as engine:
        with pytest.raises(SitesRestarted, match=r"^'a'$"):
            engine.exchange(b"fail")
        assert engine.exchange(b"2") == [b"a2", b"b2"]
        assert (len(a.hellos), a.closed, len(b.hellos)) == (2, 1, 1)


def test_a_site_that_always_fails_at_the_same_step_ends_the_study(one):
    site = Echo("a", lambda request: 1 / len(request))
    with (
        connected(one, {"a": site}) as engine,
        pytest.raises(SiteError, match="lost 20 times at the same point"),
    ):
        for _ in range(21):
            with suppress(SitesRestarted):
                engine.exchange(b"1")
                engine.exchange(b"")
    assert site.requests == [b"1", b""] * 20


def test_an_agent_serves_one_coordinator_after_another(one):
    site, other = Echo("a"), replace(HELLO, study=b"other")
    with one.engine() as engine:
        port = engine.port
    with agent(port, one.sites["a"], site):
        for studies, hello in enumerate([HELLO, HELLO, other], 1):
            with one.engine(port, hello=hello) as engine:
                assert engine.exchange(b"1") == [b"a1"]
            eventually(lambda studies=studies: site.closed == studies)
    assert site.hellos == [HELLO, HELLO, other]


def test_a_coordinator_that_vanished_and_is_back_gets_a_fresh_site(one):
    site = Echo("a")
    with (
        one.engine() as first,
        one.engine() as second,
        Relay(first.port) as relay,
        agent(relay.port, one.sites["a"], site),
    ):
        first.exchange(b"1")
        relay.target = second.port
        relay.cut()
        assert second.exchange(b"2") == [b"a2"]
        assert (site.hellos, site.closed) == ([HELLO, HELLO], 1)


@pytest.mark.parametrize(
    ("error", "shown"),
    [
        (InputError("Not approved.\x1b[2J\nYet."), "Not approved. [2J Yet."),
        (SubjectError("patient-7 has no scan.", cause="A scan is missing."), "A scan is missing."),
        (OSError("patient-7"), "Unexpected OSError; the site's log has the detail."),
    ],
)
def test_a_refusal_is_shown_and_a_later_approval_needs_no_new_connection(one, caplog, error, shown):
    def open_study(_):
        if f"Waiting for site 'a': {shown}" not in caplog.messages:
            raise error
        return nullcontext(bytes.upper)

    with one.engine() as engine, Relay(engine.port) as relay, agent(relay.port, one.sites["a"], open_study):
        assert engine.exchange(b"x") == [b"X"]
        assert relay.connections == 1
    assert not any("patient" in line for line in caplog.messages if line.startswith("Waiting"))


def test_absent_and_hung_sites_are_named_and_not_waited_for_for_ever(two, caplog, joins):
    release = threading.Event()
    hung = Echo("a", lambda _: release.wait(60))
    with two.engine(patience=1) as engine, agent(engine.port, two.sites["a"], hung):
        eventually(joins)
        with pytest.raises(SiteError) as raised:
            engine.exchange(b"1")
        release.set()
        with pytest.raises(RuntimeError, match="abandoned"):
            engine.exchange(b"2")
    assert raised.value.causes == {
        "a": "It is connected, and has not answered yet. Gave up after waiting 1 s.",
        "b": "It has not connected. Gave up after waiting 1 s.",
    }
    assert "Waiting for site 'a': It is connected, and has not answered yet." in caplog.messages
    assert 1 <= caplog.messages.count("Waiting for site 'b': It has not connected.") <= 3


def test_random_cuts_and_restarts_never_repeat_skip_or_mix_up_a_request(two):
    """Each site counts what it has executed since it last got b"reset", as a study's state would."""

    def counter(_):
        seen = []

        def answer(request):
            seen[:] = [] if request == b"reset" else [*seen, request]
            return b",".join(seen)

        return nullcontext(answer)

    def trouble():
        rng = random.Random(0)
        for _ in range(60):
            time.sleep(rng.uniform(0, 0.03))
            name = rng.choice("ab")
            relays[name].cut()
            if rng.random() < 0.3:
                agents[name].close()
                agents[name].enter_context(agent(relays[name].port, two.sites[name], counter))

    with ExitStack() as cleanup:
        engine, restarts = cleanup.enter_context(two.engine()), 0
        relays = {name: cleanup.enter_context(Relay(engine.port)) for name in "ab"}
        agents = {name: cleanup.enter_context(ExitStack()) for name in "ab"}
        for name in "ab":
            agents[name].enter_context(agent(relays[name].port, two.sites[name], counter))
        troubling = cleanup.enter_context(ThreadPoolExecutor()).submit(trouble)
        while not troubling.done():
            try:
                engine.exchange(b"reset")
                for n in range(10):
                    assert engine.exchange(b"%d" % n) == [b",".join(b"%d" % k for k in range(n + 1))] * 2
            except SitesRestarted:
                restarts += 1
        troubling.result()
    assert restarts > 0

import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from federated.engines.ray import channel
from federated.engines.ray.channel import Channel, listen

SECRET = bytes(range(32))


@pytest.fixture(autouse=True)
def quick_ticks(monkeypatch):
    monkeypatch.setattr(channel, "TICK", 0.02)


@pytest.fixture
def ends():
    listener = listen("127.0.0.1", [0])
    with (
        closing(Channel.connect(listener.getsockname(), SECRET)) as driver,
        closing(Channel.accept(listener, SECRET)) as actor,
    ):
        yield driver, actor


def test_only_the_holder_of_the_secret_is_served_and_only_once():
    listener = listen("127.0.0.1", [0])
    address = listener.getsockname()
    with (
        socket.create_connection(address) as mute,
        closing(Channel.connect(address, SECRET[::-1])) as stranger,
        closing(Channel.connect(address, SECRET)) as peer,
        closing(Channel.accept(listener, SECRET)) as served,
    ):
        served.send(b"hello")
        assert peer.receive() == b"hello"
        assert mute.recv(1) == b""
        with pytest.raises(ConnectionError):
            stranger.receive()
        with pytest.raises(ConnectionError):
            Channel.connect(address, SECRET)


def test_messages_arrive_whole_between_heartbeats(ends):
    driver, actor = ends
    messages = [np.random.default_rng(size).bytes(size) for size in (0, 1, 65_536, 65_537, 30_000_000)]
    with ThreadPoolExecutor(1) as sender, ThreadPoolExecutor(1) as heart:
        sender.map(actor.send, messages)
        heart.map(Channel.heartbeat, [actor] * 300)
        assert [driver.receive() for _ in messages] == messages
    actor.close()
    with pytest.raises(ConnectionError):
        driver.receive()


@pytest.mark.parametrize("action", [Channel.receive, lambda end: end.send(bytes(50_000_000))])
def test_silence_is_counted_until_the_waiter_gives_up(ends, action):
    def waiting(silent):
        if silent > 2.5 * channel.TICK:
            raise ZeroDivisionError

    ends[0].waiting = waiting
    with pytest.raises(ZeroDivisionError):
        action(ends[0])


def test_a_heartbeat_ends_a_silence(ends):
    driver, actor = ends
    heard, script = [], iter([None, actor.heartbeat, None, lambda: actor.send(b"done")])

    def waiting(silent):
        heard.append(round(silent / channel.TICK))
        if step := next(script, None):
            step()

    driver.waiting = waiting
    assert driver.receive() == b"done"
    assert heard == [1, 2, 0, 1]


def test_an_impossible_length_is_refused_before_anything_is_allocated():
    listener = listen("127.0.0.1", [0])
    with socket.create_connection(listener.getsockname()) as peer:
        peer.sendall(SECRET + struct.pack("<Q", 1 << 31))
        with (
            closing(Channel.accept(listener, SECRET)) as served,
            pytest.raises(ConnectionError, match="2 GiB"),
        ):
            served.receive()


def test_a_port_that_is_taken_is_passed_over():
    with listen("127.0.0.1", [0]) as first:
        taken = first.getsockname()[1]
        with listen("127.0.0.1", [taken, 0]) as second:
            assert second.getsockname()[1] != taken
        with pytest.raises(OSError, match="in use"):
            listen("127.0.0.1", [taken])

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from federated.engines.channel import Channel, listen


def test_only_the_named_peer_is_served_and_messages_arrive_whole():
    listener = listen()
    messages = [np.random.default_rng(size).bytes(size) for size in (0, 1, 65_536, 65_537, 30_000_000)]
    with (
        closing(Channel.connect(listener.getsockname())) as stranger,
        closing(Channel.connect(listener.getsockname())) as peer,
        closing(Channel.accept(listener, peer.address)) as served,
        ThreadPoolExecutor(1) as pool,
    ):
        with pytest.raises(ConnectionError):
            stranger.receive()
        pool.map(served.send, messages)
        assert [peer.receive() for _ in messages] == messages
        served.close()
        with pytest.raises(ConnectionError):
            peer.receive()

import random
import struct

import pytest

from federated.engines.grpc.frames import MAX_FRAME, PIECE, RequestId, Violation, gather, split

REQUEST = RequestId(7, 2**64 - 1)


@pytest.mark.parametrize("size", [0, 1, PIECE - 1, PIECE, PIECE + 1, 3 * PIECE])
def test_a_message_survives_and_the_next_is_left_unread(size):
    message = random.Random(size).randbytes(size)
    frames = list(split(REQUEST, message))
    stream = iter([*frames, b"next"])
    assert gather(stream) == (REQUEST, message)
    assert next(stream) == b"next"
    assert max(map(len, frames)) <= MAX_FRAME


def test_the_header_is_as_described():
    assert list(split(RequestId(1, 2), b"abc")) == [struct.pack("<QQQQ", 1, 2, 3, 0) + b"abc"]


def test_any_damage_to_the_headers_lengths_or_order_is_noticed():
    rng, frames = random.Random(0), list(split(REQUEST, bytes(2 * PIECE + 5)))
    for _ in range(200):
        damaged, k = list(frames), rng.randrange(3)
        match rng.randrange(4):
            case 0:
                damaged[k] = bytearray(frames[k])
                damaged[k][rng.randrange(32)] ^= 1 << rng.randrange(8)
            case 1:
                damaged[k] = rng.choice([frames[k][: rng.randrange(37)], frames[k] + b"x"])
            case 2:
                damaged[k - 1], damaged[k] = frames[k], frames[k - 1]
            case 3:
                damaged.insert(k % 2, frames[k % 2])
        with pytest.raises(Violation):
            gather(iter(damaged), REQUEST)


def test_half_a_message_is_not_a_message():
    with pytest.raises(EOFError):
        gather(iter(list(split(REQUEST, bytes(PIECE + 1)))[:1]))

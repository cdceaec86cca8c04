"""Against the protobuf library, which these functions stand in for."""

import numpy as np
import pytest

from federated.protocol.arrays import pack, unpack
from federated.protocol.envelope_pb2 import Arrays, Failure, Reply
from federated.protocol.wire import read_summands, read_words, write_summands, write_words


def random_arrays(seed):
    rng = np.random.default_rng(seed)
    shapes = [rng.choice([0, 1, 31, 32, 130], rng.integers(3)) for _ in range(rng.integers(5))]
    return [
        np.asarray(100 * rng.random(shape)).astype(rng.choice(["f4", "f8", "i4", "i8"])) for shape in shapes
    ]


def assert_same(found, expected):
    assert len(found) == len(expected)
    for pair in zip(found, expected, strict=True):
        np.testing.assert_array_equal(*pair, strict=True)


@pytest.mark.parametrize("seed", range(20))
def test_either_side_reads_what_the_other_wrote(seed):
    arrays = random_arrays(seed)
    assert_same([unpack(a) for a in Reply.FromString(write_summands(arrays)).summands.arrays], arrays)
    assert_same(read_summands(Reply(summands=Arrays(arrays=map(pack, arrays))).SerializeToString()), arrays)
    words = np.random.default_rng(seed).bytes(1 + 997 * seed)
    assert write_words(memoryview(words)) == Reply(masking={"words": words}).SerializeToString()
    assert read_words(write_words(memoryview(words))) == words


def test_damage_gives_only_value_errors():
    whole, rng = write_summands([np.ones((2, 3), "f4"), np.arange(20)]), np.random.default_rng(0)
    others = [Reply(failure=Failure(cause="x")).SerializeToString(), whole + whole]
    for other in (*others, *(whole[:at] for at in range(len(whole)))):
        with pytest.raises(ValueError):
            read_summands(other)
    refused = 0
    for _ in range(3000):
        changed = bytearray(whole)
        changed[rng.integers(55)] = rng.integers(256)
        try:
            read_summands(bytes(changed))
        except ValueError:
            refused += 1
    assert refused > 500

import numpy as np
import pytest

from federated.protocol.array_pb2 import Array
from federated.protocol.arrays import is_sound, pack, unpack
from federated.protocol.envelope_pb2 import Arrays, Request
from federated.protocol.solver_pb2 import SolverRequest


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i4", "i8", "u1", ">f8"])
@pytest.mark.parametrize("shape", [(), (0, 3), (5,), (2, 3, 4)])
def test_round_trip_keeps_values_type_and_shape(dtype, shape):
    values = np.asarray(np.random.default_rng(0).uniform(0, 200, shape)).astype(dtype).T
    received = unpack(Array.FromString(pack(values).SerializeToString()))
    np.testing.assert_array_equal(received, values.astype(np.dtype(dtype).newbyteorder("<")), strict=True)


def test_bytes_are_little_endian():
    assert pack(np.array([1, 258], dtype=">i4")).data == b"\x01\0\0\0\x02\x01\0\0"


@pytest.mark.parametrize("values", [np.array(["0010020"]), np.array([{}]), np.array([True])])
def test_only_numbers_can_be_sent(values):
    with pytest.raises(TypeError, match="Cannot send"):
        pack(values)


@pytest.mark.parametrize("message", [Array(), Array(type=Array.FLOAT64, shape=[2**40], data=bytes(8))])
def test_malformed_arrays_are_refused(message):
    with pytest.raises(ValueError, match="Malformed"):
        unpack(message)


@pytest.mark.parametrize("number", [0.5, np.nan, np.inf])
def test_a_number_that_is_not_finite_is_found_in_single_and_repeated_fields(number):
    messages = [
        Arrays(arrays=[pack(np.ones(2)), pack(np.array([1, number]))]),
        Request(solver=SolverRequest(setup={"class_weights": [1, number]})),
        Request(solver=SolverRequest(setup={"tol": number})),
    ]
    assert [is_sound(message) for message in messages] == [number == 0.5] * 3

"""NumPy arrays as messages."""

import math
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numpy as np
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from federated.protocol.array_pb2 import Array

_DTYPES: dict[Array.Type, np.dtype] = {
    Array.FLOAT16: np.dtype("<f2"),
    Array.FLOAT32: np.dtype("<f4"),
    Array.FLOAT64: np.dtype("<f8"),
    Array.INT16: np.dtype("<i2"),
    Array.INT32: np.dtype("<i4"),
    Array.INT64: np.dtype("<i8"),
    Array.UINT8: np.dtype("u1"),
}
_TYPES = {(dtype.kind, dtype.itemsize): code for code, dtype in _DTYPES.items()}
_MOST_AXES = 8


def describe(values: np.ndarray, into: Array) -> None:
    """The type and the shape, without the data."""
    code = _TYPES.get((values.dtype.kind, values.dtype.itemsize))
    if code is None:
        raise TypeError(f"Cannot send {values.dtype}; only {', '.join(map(str, _DTYPES.values()))}.")
    into.type = code
    into.shape[:] = values.shape


def pack(values: np.ndarray, into: Array | None = None) -> Array:
    """Passing the field of an enclosing message as `into` saves a copy."""
    message = Array() if into is None else into
    describe(values, message)
    message.data = values.astype(_DTYPES[message.type], copy=False).tobytes()
    return message


def dtype_of(message: Array) -> np.dtype:
    if message.type not in _DTYPES:
        raise ValueError(f"Malformed array: type {message.type}.")
    return _DTYPES[message.type]


def unpack(message: Array) -> np.ndarray:
    """The array is read-only."""
    data, dtype, shape = message.data, dtype_of(message), tuple(message.shape)
    if len(shape) > _MOST_AXES or len(data) != math.prod(shape) * dtype.itemsize:
        raise ValueError(f"Malformed array: type {dtype}, shape {shape[:9]} and {len(data)} bytes.")
    return np.frombuffer(data, dtype).reshape(shape)


def is_sound(message: Message) -> bool:
    """Whether every array in a message, at any depth, can be unpacked, and every number is finite."""
    return all(test(value) for field, value in message.ListFields() if (test := _test_for(field)))


@cache
def _test_for(field: FieldDescriptor) -> Callable[[Any], bool] | None:
    test: Callable[[Any], bool]
    if field.type in (field.TYPE_DOUBLE, field.TYPE_FLOAT):
        test = math.isfinite
    elif field.message_type is None:
        return None
    elif field.message_type.GetOptions().map_entry:
        of_value = _test_for(field.message_type.fields_by_name["value"])
        return (lambda entries: all(map(of_value, entries.values()))) if of_value else None
    else:
        test = is_finite if field.message_type is Array.DESCRIPTOR else is_sound
    return lambda value: all(map(test, _items(value)))


def _items(value: Any) -> Iterable[Any]:
    """Releases of protobuf have no common way to ask whether a field is repeated, but its value tells."""
    return (value,) if isinstance(value, float | Message) else value


def is_finite(message: Array) -> bool:
    try:
        values = unpack(message)
    except ValueError:
        return False
    return values.dtype.kind != "f" or bool(np.isfinite(values).all())

"""NumPy arrays as messages."""

import math

import numpy as np

from federated.protocol.array_pb2 import Array

_DTYPES: dict[Array.Type, np.dtype] = {
    Array.FLOAT16: np.dtype("<f2"),
    Array.FLOAT32: np.dtype("<f4"),
    Array.FLOAT64: np.dtype("<f8"),
    Array.INT32: np.dtype("<i4"),
    Array.INT64: np.dtype("<i8"),
    Array.UINT8: np.dtype("u1"),
}
_TYPES = {(dtype.kind, dtype.itemsize): code for code, dtype in _DTYPES.items()}


def pack(values: np.ndarray, into: Array | None = None) -> Array:
    """Passing the field of an enclosing message as `into` saves a copy."""
    code = _TYPES.get((values.dtype.kind, values.dtype.itemsize))
    if code is None:
        raise TypeError(f"Cannot send {values.dtype}; only {', '.join(map(str, _DTYPES.values()))}.")
    message = Array() if into is None else into
    message.type = code
    message.shape[:] = values.shape
    message.data = values.astype(_DTYPES[code], copy=False).tobytes()
    return message


def unpack(message: Array) -> np.ndarray:
    """The array is read-only."""
    dtype, shape, data = _DTYPES.get(message.type), tuple(message.shape), message.data
    if dtype is None or len(data) != math.prod(shape) * dtype.itemsize:
        raise ValueError(f"Malformed array: type {message.type}, shape {shape} and {len(data)} bytes.")
    return np.frombuffer(data, dtype).reshape(shape)

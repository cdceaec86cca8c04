"""The replies that carry large arrays, in protobuf's wire format.

The library copies a field three times to write it and twice to read it, all under the GIL. These functions
write the same bytes with one copy, and read them with none.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np
from google.protobuf.message import DecodeError

from federated.protocol.array_pb2 import Array
from federated.protocol.arrays import describe, dtype_of, view
from federated.protocol.envelope_pb2 import Arrays, Reply
from federated.protocol.masking_pb2 import MaskingReply

Parts = list[bytes | memoryview]
_INTEGER, _WITH_LENGTH = 0, 2  # wire types
_LONGEST_FORM = 100  # bytes, of an array's type and shape


def field(number: int, parts: Parts) -> Parts:
    """A tag, the length in groups of 7 bits, and the bytes."""
    head, length = [number << 3 | _WITH_LENGTH], sum(map(len, parts))
    while length > 0x7F:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return [bytes([*head, length]), *parts]


def write_summands(arrays: Iterable[np.ndarray]) -> bytes:
    parts = []
    for values in arrays:
        form = Array()
        describe(values, form)
        data = np.ascontiguousarray(values, dtype_of(form)).reshape(-1).view(np.uint8).data
        array = [form.SerializeToString(), *field(Array.DATA_FIELD_NUMBER, [data])]
        parts += field(Arrays.ARRAYS_FIELD_NUMBER, array)
    return b"".join(field(Reply.SUMMANDS_FIELD_NUMBER, parts))


def read_summands(reply: bytes) -> list[np.ndarray]:
    """Read-only views. Raises ValueError if the reply is anything else."""
    arrays = []
    for _, _, array in _fields(_only(Reply.SUMMANDS_FIELD_NUMBER, memoryview(reply))):
        found = ((at, data) for number, at, data in _fields(array) if number == Array.DATA_FIELD_NUMBER)
        at, data = next(found, (len(array), b""))
        if at > _LONGEST_FORM:
            raise ValueError("Malformed array.")
        arrays.append(view(data, *_form(bytes(array[:at]))))
    return arrays


def write_words(words: memoryview) -> bytes:
    return b"".join(field(Reply.MASKING_FIELD_NUMBER, field(MaskingReply.WORDS_FIELD_NUMBER, [words])))


def read_words(reply: bytes) -> memoryview:
    """Raises ValueError if the reply is anything else."""
    return _only(MaskingReply.WORDS_FIELD_NUMBER, _only(Reply.MASKING_FIELD_NUMBER, memoryview(reply)))


@lru_cache(maxsize=1024)
def _form(header: bytes) -> tuple[np.dtype, tuple[int, ...]]:
    try:
        form = Array.FromString(header)
    except DecodeError:
        raise ValueError("Malformed array.") from None
    return dtype_of(form), tuple(form.shape)


def _only(number: int, message: memoryview) -> memoryview:
    ((found, _, content),) = _fields(message)
    if found != number:
        raise ValueError("Another kind of reply.")
    return content


def _fields(message: memoryview) -> Iterator[tuple[int, int, memoryview]]:
    """Each field's number, the offset of its tag, and its bytes, of which an integer has none."""
    at = 0
    while at < len(message):
        number, kind = divmod(message[at], 8)  # every field here has a number below 16, so a tag of one byte
        value, start = _varint(message, at + 1)
        end = start + (value if kind == _WITH_LENGTH else 0)
        if number >= 16 or kind not in (_INTEGER, _WITH_LENGTH) or end > len(message):
            raise ValueError("Malformed message.")
        yield number, at, message[start:end]
        at = end


def _varint(message: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for place, byte in enumerate(message[at : at + 10]):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, at + place + 1
    raise ValueError("Malformed message.")

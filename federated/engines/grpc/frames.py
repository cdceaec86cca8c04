"""What travels on a stream: a greeting, a join, and then requests and replies.

A request or reply of any size is a run of small frames, so that a bad one is refused before it takes memory.
A frame is a header of four little-endian 64-bit numbers, then the next piece of the message. The header
holds the two parts of the RequestId, the size of the whole message and the offset of the piece.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from google.protobuf.message import DecodeError

from federated.protocol.transport_pb2 import Greeting, Join

MAX_MESSAGE = 1 << 30
PIECE = 1 << 20

_HEADER = struct.Struct("<4Q")
MAX_FRAME = _HEADER.size + PIECE


class Violation(Exception):
    """The other side broke the protocol. The text says what it sent."""


class RequestId(NamedTuple):
    """A reply repeats its request's."""

    number: int  # one more for each exchange
    nonce: int  # random, so that nothing sent before the request can pass for its reply


def split(request_id: RequestId, message: bytes) -> Iterator[bytes]:
    view = memoryview(message)
    for offset in range(0, max(len(view), 1), PIECE):
        yield _HEADER.pack(*request_id, len(view), offset) + view[offset : offset + PIECE]


def gather(
    frames: Iterator[bytes], expected: RequestId | None = None, limit: int = MAX_MESSAGE
) -> tuple[RequestId, bytes]:
    """The next message. Raises EOFError if the stream ends first."""
    pieces: list[memoryview] = []
    whole = None
    for frame in frames:
        if len(frame) < _HEADER.size:
            raise Violation("a malformed frame")
        number, nonce, size, offset = _HEADER.unpack_from(frame)
        request_id = RequestId(number, nonce)
        expected, whole = expected or request_id, size if whole is None else whole
        if request_id != expected:
            raise Violation("a frame that was replayed or not asked for")
        if size > limit:
            raise Violation(f"a message of {size:,} bytes, where the limit is {limit:,}")
        if offset != len(pieces) * PIECE:
            raise Violation("frames out of order")
        if size != whole or len(frame) - _HEADER.size != min(PIECE, size - offset):
            raise Violation("a malformed frame")
        pieces.append(memoryview(frame)[_HEADER.size :])
        if offset + PIECE >= size:
            return request_id, b"".join(pieces)
    raise EOFError


TOKEN_BYTES = 16  # of a session and of a memory
MAX_TEXT = 2000  # characters
MAX_REFUSALS = 100  # on one stream

Opening = TypeVar("Opening", Greeting, Join)


@dataclass(frozen=True)
class Hello:
    """What a coordinator is about to run."""

    study: bytes
    atlas: bytes
    version: str
    is_idle: bool = False  # it has no study for this site


def greeting(session: bytes, hello: Hello) -> bytes:
    return Greeting(session=session, **vars(hello)).SerializeToString()


def read_greeting(frames: Iterator[bytes]) -> tuple[bytes, Hello]:
    """The coordinator's session, and its hello."""
    message = _read(frames, Greeting)
    if len(message.session) != TOKEN_BYTES or max(len(message.study), len(message.atlas)) > MAX_TEXT:
        raise Violation("a malformed greeting")
    return message.session, Hello(message.study, message.atlas, one_line(message.version), message.is_idle)


def read_join(frames: Iterator[bytes]) -> Join:
    message = _read(frames, Join)
    if len(message.memory) != TOKEN_BYTES and not message.HasField("refusal"):
        raise Violation("a malformed join")
    return message


def one_line(text: str) -> str:
    """The other side's words, unable to steer a terminal or to forge a line of a log."""
    return "".join(character if character.isprintable() else " " for character in text[:MAX_TEXT])


def _read(frames: Iterator[bytes], kind: type[Opening]) -> Opening:
    try:
        return kind.FromString(next(frames))
    except StopIteration:
        raise EOFError from None
    except DecodeError:
        raise Violation(f"a malformed {kind.__name__.lower()}") from None

"""A message of any size as a run of small frames, so that a bad one is refused before it takes memory.

A frame is a header of four little-endian 64-bit numbers, then the next piece of the message. The header
holds the two parts of the exchange's Ticket, the size of the whole message and the offset of the piece.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

MAX_MESSAGE = 1 << 30
PIECE = 1 << 20

_HEADER = struct.Struct("<4Q")
MAX_FRAME = _HEADER.size + PIECE


class Violation(Exception):
    """The other side broke the protocol. The text says what it sent."""


class Ticket(NamedTuple):
    """A reply repeats its request's."""

    number: int  # one more for each exchange
    nonce: int  # random, so that nothing sent before the request can pass for its reply


def split(ticket: Ticket, message: bytes) -> Iterator[bytes]:
    view = memoryview(message)
    for offset in range(0, max(len(view), 1), PIECE):
        yield _HEADER.pack(*ticket, len(view), offset) + view[offset : offset + PIECE]


def gather(frames: Iterator[bytes], expected: Ticket | None = None) -> tuple[Ticket, bytes]:
    """The next message. Raises EOFError if the stream ends first."""
    pieces: list[memoryview] = []
    whole = None
    for frame in frames:
        if len(frame) < _HEADER.size:
            raise Violation("a malformed frame")
        number, nonce, size, offset = _HEADER.unpack_from(frame)
        ticket = Ticket(number, nonce)
        expected, whole = expected or ticket, size if whole is None else whole
        if ticket != expected:
            raise Violation("a frame that was replayed or not asked for")
        if size > MAX_MESSAGE:
            raise Violation(f"a message of {size:,} bytes, where the limit is {MAX_MESSAGE:,}")
        if offset != len(pieces) * PIECE:
            raise Violation("frames out of order")
        if size != whole or len(frame) - _HEADER.size != min(PIECE, size - offset):
            raise Violation("a malformed frame")
        pieces.append(memoryview(frame)[_HEADER.size :])
        if offset + PIECE >= size:
            return ticket, b"".join(pieces)
    raise EOFError

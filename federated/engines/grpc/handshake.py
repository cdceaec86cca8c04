"""What is said on a stream before the first request."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeVar

from google.protobuf.message import DecodeError

from federated.engines.grpc.frames import Violation
from federated.protocol.transport_pb2 import Greeting, Join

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


def greeting(session: bytes, hello: Hello) -> bytes:
    return Greeting(session=session, **vars(hello)).SerializeToString()


def read_greeting(frames: Iterator[bytes]) -> tuple[bytes, Hello]:
    """The coordinator's session, and its hello."""
    message = _read(frames, Greeting)
    if len(message.session) != TOKEN_BYTES or max(len(message.study), len(message.atlas)) > MAX_TEXT:
        raise Violation("a malformed greeting")
    return message.session, Hello(message.study, message.atlas, one_line(message.version))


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

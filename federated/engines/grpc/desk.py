"""A question and its answer, on a call of their own beside a study's stream."""

import threading
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol, Self

import grpc
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from federated.engines.grpc.connection import Credentials, dial
from federated.engines.grpc.failures import Unreachable
from federated.engines.grpc.frames import RequestId, Violation, gather, split
from federated.engines.grpc.route import Route

MAX_QUESTION = 1 << 18
MAX_ANSWER = 1 << 26
CALLS_AT_ONCE = 8  # of one caller
CALLS_A_MINUTE = 600
ANSWER_SECONDS = 600.0
RETRY_SECONDS = 0.25

ONLY = RequestId(0, 0)  # the one exchange of a call
INVITATION = "invitation"  # a certificate's role


@dataclass(frozen=True)
class Caller:
    """A renewed certificate has the same name and key, and so is the same caller."""

    name: str
    key: bytes  # public, as PEM
    is_invitation: bool

    @classmethod
    def of(cls, certificate: bytes) -> Self:
        loaded = x509.load_pem_x509_certificate(certificate)
        subject = {part.oid: str(part.value) for part in loaded.subject}
        return cls(
            subject.get(x509.OID_COMMON_NAME, ""),
            loaded.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo),
            subject.get(x509.OID_ORGANIZATIONAL_UNIT_NAME) == INVITATION,
        )


class Desk(Protocol):
    """Called from many threads at once."""

    def is_member(self, caller: Caller) -> bool: ...

    def answer(self, caller: Caller, question: bytes) -> bytes:
        """The caller is a member, or holds an invitation that the authority once signed."""


class Allowance:
    """Keeps one caller from taking all the coordinator's threads, or all its time."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open: Counter[Caller] = Counter()
        self._times: dict[Caller, deque[float]] = {}

    @contextmanager
    def spent_by(self, caller: Caller, context: grpc.ServicerContext) -> Iterator[None]:
        with self._lock:
            times, now = self._times.setdefault(caller, deque(maxlen=CALLS_A_MINUTE)), time.monotonic()
            if self._open[caller] >= CALLS_AT_ONCE or (len(times) == CALLS_A_MINUTE and now < times[0] + 60):
                context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "too many calls")
            times.append(now)
            self._open[caller] += 1
        try:
            yield
        finally:
            with self._lock:
                self._open[caller] -= 1


def ask(route: Route, credentials: Credentials, question: bytes, patience: float = 0) -> bytes:
    """Dials for up to `patience` seconds while nobody answers. So a question must be safe to repeat."""
    deadline = time.monotonic() + patience
    while True:
        try:
            with dial(route, credentials, "Ask", timeout=ANSWER_SECONDS) as (call, send):
                send(split(ONLY, question))
                try:
                    return gather(call, ONLY, MAX_ANSWER)[1]
                except EOFError:
                    raise Violation("no answer") from None
        except Unreachable as error:
            if not error.is_absence or time.monotonic() >= deadline:
                raise
        time.sleep(RETRY_SECONDS)

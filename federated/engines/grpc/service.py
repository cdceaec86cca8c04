"""The coordinator's end of each stream: who is let in, and what is said to them."""

import logging
import secrets
from collections.abc import Iterator, Mapping

import grpc
from cryptography import x509

from federated.engines.grpc.connection import SERVICE
from federated.engines.grpc.frames import Violation, gather
from federated.engines.grpc.handshake import MAX_REFUSALS, TOKEN_BYTES, Hello, greeting, one_line, read_join
from federated.engines.grpc.seats import Seat, Seats

log = logging.getLogger("federated")

_MAX_NOTICES = 1000  # different ones; each is given once, since whoever is refused will try again
_LOST = "Its connection was lost."


class Service:
    def __init__(self, roster: Mapping[str, bytes], hello: Hello, seats: Seats) -> None:
        self._keys = {name: _public_key(certificate) for name, certificate in roster.items()}
        self._greeting = greeting(secrets.token_bytes(TOKEN_BYTES), hello)
        self._seats = seats
        self._told: set[str] = set()

    def handler(self) -> grpc.GenericRpcHandler:
        # Probe is a stream too, or gRPC would hold a thread for a caller's message before it is identified.
        methods = {"Attend": self._attend, "Probe": self._probe}
        return grpc.method_handlers_generic_handler(
            SERVICE, {name: grpc.stream_stream_rpc_method_handler(method) for name, method in methods.items()}
        )

    def _probe(self, _: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        self._tell_once(f"Site {self._identify(context)!r} has checked its connection.", logging.INFO)
        yield self._greeting

    def _attend(self, frames: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        name, seats = self._identify(context), self._seats
        seat = seats.take(name, context)
        if seat is None:
            self._tell_once(f"Refused a second connection from site {name!r}.")
            context.abort(grpc.StatusCode.ALREADY_EXISTS, "")
            return
        if not context.add_callback(lambda: seats.leave(seat, context, _LOST)):
            seats.leave(seat, context, _LOST)
            return
        try:
            yield self._greeting
            seats.join(seat, context, self._await_consent(seat, frames, context))
            log.info("Site %r has joined.", name)
            while request := seats.next_request(seat, context):
                ticket, outgoing = request
                yield from outgoing
                seats.deliver(seat, context, gather(frames, ticket)[1])
        except Violation as violation:
            seats.leave(seat, context, f"It was disconnected for sending {violation}.")
            self._tell_once(f"Disconnected site {name!r}, which sent {violation}.")
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(violation))
        except (EOFError, grpc.RpcError):
            context.abort(grpc.StatusCode.ABORTED, "")  # to end well would say that the study is over

    def _await_consent(self, seat: Seat, frames: Iterator[bytes], stream: object) -> bytes:
        for _ in range(MAX_REFUSALS):
            join = read_join(frames)
            if join.memory:
                return join.memory
            self._seats.describe(seat, stream, one_line(join.refusal))
        raise Violation(f"{MAX_REFUSALS} refusals")

    def _identify(self, context: grpc.ServicerContext) -> str:
        """TLS has shown that the authority signed the certificate, which is also true of a revoked one."""
        peer = context.auth_context()
        name = b"".join(peer.get("x509_common_name", [])).decode(errors="replace")
        if self._keys.get(name) != _public_key(peer["x509_pem_cert"][0]):
            self._tell_once(f"Refused a certificate for {name!r}, which is not in the roster.")
            context.abort(grpc.StatusCode.PERMISSION_DENIED, "")
        return name

    def _tell_once(self, text: str, level: int = logging.WARNING) -> None:
        if text not in self._told and len(self._told) < _MAX_NOTICES:
            self._told.add(text)
            log.log(level, "%s", text)


def _public_key(certificate: bytes) -> object:
    """A renewed certificate has the same name and key, and so keeps its place in the roster."""
    return x509.load_pem_x509_certificate(certificate).public_key()

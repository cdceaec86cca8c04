"""A site's connection to the coordinator, and why it failed."""

import queue
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any, Literal

import grpc

from federated.engines.grpc import connection
from federated.engines.grpc.connection import SERVICE, Credentials, checked_address, site_options
from federated.engines.grpc.frames import Violation
from federated.engines.grpc.handshake import Hello, one_line, read_greeting
from federated.errors import InputError

Reason = Literal["name", "port", "host", "tls", "roster", "taken", "protocol"]
Send = Callable[[Iterable[bytes]], None]

_EXPLANATIONS: dict[Reason, str] = {
    "name": "The host in {} is not known to DNS. Check its spelling.",
    "port": "No coordinator answers at {}. Either none is running, or a firewall blocks the port.",
    "host": "The certificate at {} is not for that host. Dial a name that it was issued for.",
    "tls": "TLS with {} failed. Check that both certificates are from the same authority and have not "
    "expired, that both clocks are right, and that no firewall inspects TLS on this port.",
    "roster": "The coordinator at {} does not have this site's certificate in its roster. Either the site "
    "is not in this study, or the certificate was revoked or replaced.",
    "taken": "The coordinator at {} already has a connection from this site. Unless that one has just been "
    "cut, another agent is running with the same certificate.",
    "protocol": "What answers at {} does not speak this release's protocol. Check the address, and install "
    "the same release of federated everywhere.",
}
_BY_CODE: dict[grpc.StatusCode, Reason] = {
    grpc.StatusCode.PERMISSION_DENIED: "roster",
    grpc.StatusCode.ALREADY_EXISTS: "taken",
    grpc.StatusCode.INVALID_ARGUMENT: "protocol",
    grpc.StatusCode.UNIMPLEMENTED: "protocol",
}
# gRPC gives one code to every failure to connect, so only its words tell them apart. The first match counts.
_BY_WORDS: dict[str, Reason] = {
    "errors resolving|lookup failed": "name",
    "Hostname Verification|not in peer certificate": "host",
    "to remote host|Handshake read failed|[Tt]imed out": "port",
    "larger than max": "protocol",
    "Tls handshake failed|security handshaker": "tls",
    # Under TLS 1.3, a coordinator that rejects a certificate just hangs up after the handshake.
    "failed to connect.*(Socket closed|reset|Broken pipe|SSL|TSI_)": "tls",
}


class Unreachable(InputError):
    def __init__(self, address: str, reason: Reason, detail: str = "") -> None:
        super().__init__(_EXPLANATIONS[reason].format(address))
        self.reason = reason
        self.detail = one_line(detail)  # in gRPC's or the coordinator's words


@contextmanager
def dial(
    address: str, credentials: Credentials, method: str, timeout: float | None = None
) -> Iterator[tuple[Any, Send]]:
    """gRPC's call, which iterates over incoming frames, and a way to send. Failures become Unreachable."""
    tls = grpc.ssl_channel_credentials(credentials.authority, credentials.key, credentials.certificate)
    outgoing: queue.SimpleQueue[Any] = queue.SimpleQueue()
    with grpc.secure_channel(f"dns:///{checked_address(address)}", tls, site_options()) as channel:
        try:
            frames = chain.from_iterable(iter(outgoing.get, None))
            yield channel.stream_stream(f"/{SERVICE}/{method}")(frames, timeout=timeout), outgoing.put
        except grpc.RpcError as error:
            detail = error.details() or ""
            by_words = (reason for words, reason in _BY_WORDS.items() if re.search(words, detail))
            raise Unreachable(address, _BY_CODE.get(error.code()) or next(by_words, "port"), detail) from None
        except Violation as violation:
            raise Unreachable(address, "protocol", f"It sent {violation}.") from None
        finally:
            outgoing.put(None)


def probe(address: str, credentials: Credentials) -> Hello:
    """Ask what the coordinator is running, without taking the site's seat. Raises Unreachable."""
    with dial(address, credentials, "Probe", timeout=connection.HANDSHAKE_SECONDS) as (call, _):
        try:
            return read_greeting(call)[1]
        except EOFError:
            raise Violation("no greeting") from None

"""A connection: its settings on both sides, how a site dials it, and why that failed."""

import queue
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Literal

import grpc

from federated.engines.grpc.frames import MAX_FRAME, Hello, Violation, one_line, read_greeting
from federated.errors import InputError

SERVICE = "federated.Coordinator"
PING_SECONDS = 5.0  # of silence, before the other side is pinged
ACK_SECONDS = 10.0  # for the other machine's TCP to acknowledge anything, before the connection counts as cut
PONG_SECONDS = 25.0  # for the ping's answer, which on a slow link queues behind a megabyte of data
HANDSHAKE_SECONDS = 10.0
SPARE_CONNECTIONS = 200  # beyond one for each site; few enough not to run out of file descriptors

Options = list[tuple[str, int]]


@dataclass(frozen=True)
class Credentials:
    """All as PEM."""

    authority: bytes
    certificate: bytes
    key: bytes = field(repr=False)


def checked_address(address: str) -> str:
    """gRPC would take anything else for the name of a resolver, or assume port 443."""
    match = re.fullmatch(r"(?:[\w.-]{1,253}|\[[0-9A-Fa-f:.]{2,45}\]):([0-9]{1,5})", address, re.ASCII)
    if not match or int(match[1]) > 65535 or address.startswith(("unix:", "unix-abstract:", "external:")):
        raise InputError(f"{address!r} is not a host and a port, such as 'example.org:7443' or '[::1]:7443'.")
    return address


def site_options() -> Options:
    return [
        *_common_options(),
        ("grpc.enable_http_proxy", 0),  # a proxy set for the web would otherwise get the site's traffic
        ("grpc.service_config_disable_resolution", 1),  # no settings from DNS records
        ("grpc.enable_retries", 0),
        ("grpc.use_local_subchannel_pool", 1),  # each attempt is a new connection, free of earlier failures
        ("grpc.min_reconnect_backoff_ms", _ms(HANDSHAKE_SECONDS)),  # despite its name, the time to connect
    ]


def coordinator_options(sites: int) -> Options:
    return [
        *_common_options(),
        ("grpc.so_reuseport", 0),  # or a second coordinator would silently get some of the sites
        ("grpc.http2.min_ping_interval_without_data_ms", _ms(PING_SECONDS / 2)),
        ("grpc.max_allowed_incoming_connections", sites + SPARE_CONNECTIONS),
        ("grpc.max_concurrent_streams", 1),
        ("grpc.server_handshake_timeout_ms", _ms(HANDSHAKE_SECONDS)),
        ("grpc.max_connection_idle_ms", _ms(HANDSHAKE_SECONDS)),  # idle means without a stream
    ]


def _common_options() -> Options:
    """gRPC's own threads answer pings, so a side that is busy computing stays connected."""
    return [
        ("grpc.max_receive_message_length", MAX_FRAME),
        ("grpc.compression_enabled_algorithms_bitset", 1),  # none, so no small frame can unpack to a huge one
        ("grpc.enable_channelz", 0),  # statistics that nobody reads
        ("grpc.keepalive_time_ms", _ms(PING_SECONDS)),
        ("grpc.keepalive_timeout_ms", _ms(ACK_SECONDS)),  # on Linux, this sets TCP_USER_TIMEOUT
        ("grpc.http2.ping_timeout_ms", _ms(PONG_SECONDS)),
        ("grpc.http2.max_pings_without_data", 0),
    ]


def _ms(seconds: float) -> int:
    return round(1000 * seconds)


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
    """Ask what the coordinator is running, without joining it. Raises Unreachable."""
    with dial(address, credentials, "Probe", timeout=HANDSHAKE_SECONDS) as (call, _):
        try:
            return read_greeting(call)[1]
        except EOFError:
            raise Violation("no greeting") from None

"""A connection: its settings on both sides, and how a site dials it."""

import queue
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import grpc

from federated.engines.grpc.failures import Unreachable, diagnose, is_failed_handshake
from federated.engines.grpc.frames import MAX_FRAME, Hello, Violation, read_greeting
from federated.engines.grpc.route import Route

SERVICE = "federated.Coordinator"
PING_SECONDS = 5.0  # of silence, before the other side is pinged
ACK_SECONDS = 10.0  # for the other machine's TCP to acknowledge anything, before the connection counts as cut
PONG_SECONDS = 25.0  # for the ping's answer, which on a slow link queues behind a megabyte of data
HANDSHAKE_SECONDS = 10.0
ANSWER_SECONDS = 30.0  # for a short call; longer than a handshake, whose failure says more
SPARE_CONNECTIONS = 200  # beyond one for each site; few enough not to run out of file descriptors

Options = list[tuple[str, int]]
Send = Callable[[Iterable[bytes]], None]


@dataclass(frozen=True)
class Credentials:
    """All as PEM."""

    authority: bytes
    certificate: bytes
    key: bytes = field(repr=False)


def site_options() -> Options:
    return [
        *_common_options(),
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


@contextmanager
def dial(
    route: Route, credentials: Credentials, method: str, timeout: float | None = None
) -> Iterator[tuple[Any, Send]]:
    """gRPC's call, which iterates over incoming frames, and a way to send. Failures become Unreachable."""
    outgoing: queue.SimpleQueue[Any] = queue.SimpleQueue()
    with _channel(route, credentials) as channel:
        try:
            frames = chain.from_iterable(iter(outgoing.get, None))
            yield channel.stream_stream(f"/{SERVICE}/{method}")(frames, timeout=timeout), outgoing.put
        except grpc.RpcError as error:
            failure = diagnose(error, route, credentials.authority, credentials.certificate)
            if failure.reason == "own certificate" and not _hangs_up_again(route, credentials):
                failure = Unreachable(route, "port")
            raise failure from None
        except Violation as violation:
            raise Unreachable(route, "protocol", f"It sent {violation}.") from None
        finally:
            outgoing.put(None)


def probe(route: Route, credentials: Credentials) -> Hello:
    """Ask what the coordinator is running, without joining it. Raises Unreachable."""
    with dial(route, credentials, "Probe", timeout=ANSWER_SECONDS) as (call, _):
        try:
            return read_greeting(call)[1]
        except EOFError:
            raise Violation("no greeting") from None


def _channel(route: Route, credentials: Credentials) -> grpc.Channel:
    tls = grpc.ssl_channel_credentials(credentials.authority, credentials.key, credentials.certificate)
    return grpc.secure_channel(route.target(), tls, [*site_options(), *route.options()])


def _hangs_up_again(route: Route, credentials: Credentials) -> bool:
    """A coordinator that is just stopping hangs up too, but only once."""
    with _channel(route, credentials) as channel:
        try:
            channel.unary_unary(f"/{SERVICE}/Nothing")(b"", timeout=ANSWER_SECONDS)
        except grpc.RpcError as error:
            return is_failed_handshake(error)
    return False

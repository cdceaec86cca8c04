"""The settings of a connection, on both sides."""

import re
from dataclasses import dataclass, field

from federated.engines.grpc.frames import MAX_FRAME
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

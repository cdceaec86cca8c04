"""Keep one node of a cluster running."""

import ipaddress
import logging
import math
import os
import re
import socket
import time
from collections.abc import Callable
from pathlib import Path

from federated.engines.ray.head import Unreachable, live_nodes
from federated.engines.ray.session import (
    NODE_LABEL,
    NODE_PORTS,
    WORKER_PORTS,
    quiet_ray,
    running_node,
    using_token,
)
from federated.engines.ray.tokens import make_token, read_token
from federated.errors import InputError

REJOIN_SECONDS = 3600

log = logging.getLogger("federated")


def run_head(host: str, port: int, name: str, token_file: Path) -> None:
    """Returns only by an exception."""
    if not 0 < port < 1 << 16 or port in NODE_PORTS or port in WORKER_PORTS:
        raise InputError(
            f"The port must be from 1 to 65535, and not from {NODE_PORTS[0]} to {WORKER_PORTS[-1]}."
        )
    _check(host, (port, *NODE_PORTS), name)
    if not token_file.exists():
        make_token(token_file)
    with running_node(host, port, None, name, read_token(token_file)) as healthy:
        log.info(
            "The head %r is running at %s:%d. Every node needs a copy of %s.", name, host, port, token_file
        )
        _watch(healthy)
    raise OSError("One of Ray's processes ended, so the cluster has stopped. Start the head again.")


def run_worker(host: str, head: str, name: str, token_file: Path) -> None:
    """Returns only by an exception. Ray ends a node that was out of touch, so it is started again."""
    _check(host, NODE_PORTS, name)
    token, deadline = read_token(token_file), -math.inf  # at first, a fault is most likely in the set-up
    quiet_ray()
    while True:
        try:
            with using_token(token):
                _check_name_is_free(head, host, name)
            with running_node(host, 0, head, name, token) as healthy:
                log.info("Node %r has joined the cluster at %s.", name, head)
                _watch(healthy)
        except (Unreachable, OSError):
            if time.monotonic() > deadline:
                raise
        else:
            log.warning("Node %r has lost the cluster, and will try for an hour to join it again.", name)
            deadline = time.monotonic() + REJOIN_SECONDS
        time.sleep(2)


def _watch(healthy: Callable[[], bool]) -> None:
    while healthy():
        time.sleep(1)


def _check_name_is_free(head: str, host: str, name: str) -> None:
    for node in live_nodes(head):
        if node.labels.get(NODE_LABEL) == name and node.node_manager_address != host:
            raise InputError(
                f"The node at {node.node_manager_address} is named {name!r}. Give another --name."
            )


def _check(host: str, ports: tuple[int, ...], name: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?", name, re.ASCII):
        raise InputError(
            "A node's name is up to 63 letters, digits, dots, hyphens and underscores, and starts and ends "
            "with a letter or digit. Give another --name."
        )
    try:
        if ipaddress.IPv4Address(host).is_unspecified:
            raise ValueError
    except ValueError:
        raise InputError(f"{host!r} is not a machine's IPv4 address. Give one such as 10.0.0.1.") from None
    for port in ports:
        try:
            socket.create_server((host, port)).close()
        except OSError as error:
            raise InputError(
                f"Cannot listen at {host}:{port}: {os.strerror(error.errno or 0)}. Check that the address "
                "is this machine's, and that no other node is running here."
            ) from None

"""Keep one node of a cluster running, and read the token that admits it."""

import ipaddress
import logging
import math
import os
import re
import secrets
import socket
import time
from pathlib import Path
from typing import Any

from federated.engines.ray.session import (
    NODE_LABEL,
    HeadUnreachable,
    joined_session,
    live_nodes,
    running_node,
)
from federated.errors import InputError
from federated.storage.files import restrict
from federated.storage.kept import read_small, write_new

NODE_PORTS = (10000, 10001)
WORKER_PORTS = range(10002, 20000)  # Ray's usual ones
_LONGEST_TOKEN = 4096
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
        write_new(token_file, secrets.token_hex().encode(), private=True)
    with running_node(host, read_token(token_file), gcs_server_port=port, **_identity(name)) as node:
        log.info(
            "The head %r is running at %s:%d. Every node needs a copy of %s.", name, host, port, token_file
        )
        _watch(node)
    raise OSError("One of Ray's processes ended, so the cluster has stopped. Start the head again.")


def run_worker(host: str, head: str, name: str, token_file: Path) -> None:
    """Returns only by an exception. Ray ends a node that was out of touch, so it is started again."""
    _check(host, NODE_PORTS, name)
    token, deadline = read_token(token_file), -math.inf  # at first, a fault is most likely in the set-up
    while True:
        try:
            with running_node(host, token, head, **_identity(name)) as node:
                with joined_session(head, token, host):
                    _check_name_is_free(host, name)
                log.info("Node %r has joined the cluster at %s.", name, head)
                _watch(node)
        except (HeadUnreachable, OSError):
            if time.monotonic() > deadline:
                raise
        else:
            log.warning("Node %r has lost the cluster, and will try for an hour to join it again.", name)
            deadline = time.monotonic() + REJOIN_SECONDS
        time.sleep(2)


def read_token(path: Path) -> str:
    remedy = "Copy the token file from the cluster's head."
    token = read_small(path, remedy=remedy).decode("utf-8-sig", errors="replace").strip()
    if not re.fullmatch(f"[!-~]{{16,{_LONGEST_TOKEN}}}", token):
        raise InputError(
            f"{path} does not hold a token, which is one word of 16 or more characters. {remedy}"
        )
    restrict(path)  # a copy is usually readable by all, and whoever reads it can run code on every node
    return token


def _identity(name: str) -> dict[str, Any]:
    return {
        "labels": {NODE_LABEL: name},
        "node_manager_port": NODE_PORTS[0],
        "object_manager_port": NODE_PORTS[-1],
        "min_worker_port": WORKER_PORTS[0],
        "max_worker_port": WORKER_PORTS[-1],
    }


def _watch(node: Any) -> None:
    while not node.dead_processes():
        time.sleep(1)


def _check_name_is_free(host: str, name: str) -> None:
    for node in live_nodes():
        if node["Labels"].get(NODE_LABEL) == name and (other := node["NodeManagerAddress"]) != host:
            raise InputError(f"The node at {other} is named {name!r}. Give another --name.")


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

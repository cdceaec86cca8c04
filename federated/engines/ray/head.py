"""Reaching a cluster's head. Ray itself would try for minutes, and then give no cause."""

import socket
import threading
from concurrent.futures import Future
from typing import Any

from federated.engines.ray.session import quiet_ray
from federated.errors import InputError
from federated.settings.cluster import split_address

_SECONDS = 5


class Unreachable(InputError):
    """The head may answer later."""


def live_nodes(head: str) -> list[Any]:
    """Ray's record of each node, once it is certain that this process can join the cluster."""
    try:
        socket.create_connection(split_address(head), timeout=_SECONDS).close()
    except OSError as error:
        raise Unreachable(
            f"The cluster's head at {head} cannot be reached: {error.strerror or error}. Check the address "
            "and the firewall, and that `federated cluster start` is running there."
        ) from None
    ray = quiet_ray()
    answer: Future[list[Any]] = Future()
    threading.Thread(target=_ask, args=(head, answer), daemon=True).start()  # it cannot be given a deadline
    try:
        return answer.result(2 * _SECONDS)
    except ray.exceptions.AuthenticationError:
        raise InputError(
            f"The cluster's head at {head} did not accept this machine's token, or there is none. Copy the "
            "token file from the head."
        ) from None
    except (TimeoutError, ray.exceptions.RayError):
        raise Unreachable(
            f"Something listens at {head}, but does not answer as a Ray cluster's head. Check the port."
        ) from None


def _ask(head: str, answer: Future[list[Any]]) -> None:
    from ray._common.usage.usage_lib import get_cluster_metadata
    from ray._private.utils import check_version_info
    from ray._raylet import GcsClient  # type: ignore[attr-defined]

    try:
        client = GcsClient(address=head)
        nodes = client.get_all_node_info(timeout=_SECONDS).values()
        try:
            if versions := get_cluster_metadata(client):
                check_version_info(versions, "this machine")
        except RuntimeError as error:
            raise InputError(f"{error}Install the same Python and Ray on every node.") from None
        answer.set_result([node for node in nodes if node.state == node.ALIVE])
    except Exception as error:
        answer.set_exception(error)

"""Sites on the nodes of a Ray cluster, each with its own site file. The driver reads none of their files."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from federated.atlas import Atlas
from federated.consortium.digests import atlas_digest
from federated.coordinator.federation import Federation
from federated.engines.cores import Machine
from federated.engines.ray.actors import running_actors
from federated.engines.ray.head import live_nodes
from federated.engines.ray.link import Lost, Place
from federated.engines.ray.session import NODE_LABEL, WORKER_PORTS, joined_session, quiet_ray, using_token
from federated.engines.ray.tokens import read_token
from federated.errors import InputError, SiteError
from federated.settings.cluster import ClusterSettings
from federated.settings.files import read_settings
from federated.settings.site import SiteSettings
from federated.settings.study import StudySettings
from federated.site.from_file import setup_from_settings
from federated.site.setup import Files, SiteSetup

_REMEDY = "Its node has probably run out of memory. Free some there, and run the study again."
# Ports that a cluster's firewall must leave open anyway.
_PORTS = WORKER_PORTS[::-1][:1000]


@contextmanager
def cluster_federation(study: StudySettings, atlas: Atlas | None) -> Iterator[Federation]:
    cluster = study.cluster
    assert cluster is not None
    with ExitStack() as cleanup:
        _join(cluster, cleanup)
        actors = cleanup.enter_context(running_actors(_places(cluster, atlas), cluster.wait, _REMEDY))
        yield Federation(actors, study.privacy.masked)


def _join(cluster: ClusterSettings, cleanup: ExitStack) -> None:
    if quiet_ray().is_initialized():
        raise InputError("This process is connected to Ray already. Call ray.shutdown() before the study.")
    if cluster.token:
        cleanup.enter_context(using_token(read_token(cluster.token)))
    own = {address.address for addresses in psutil.net_if_addrs().values() for address in addresses}
    for node in live_nodes(cluster.address):
        if node.node_manager_address in own and os.access(node.raylet_socket_name, os.W_OK):
            cleanup.enter_context(joined_session(cluster.address, node.node_manager_address))
            return
    raise InputError(
        "Ray runs a study only from one of the cluster's nodes. Run it on the head, as the user who "
        "started the head."
    )


def _places(cluster: ClusterSettings, atlas: Atlas | None) -> list[Place]:
    places, missing, digest = [], {}, atlas_digest(atlas)
    for name, site in sorted(cluster.sites.items()):
        try:
            node = _find(site.node)
        except Lost as error:
            missing[name] = str(error)
            continue
        load = partial(_load, name, site.file, digest)
        places.append(Place(name, load, _machine(node), _PORTS, partial(_locate, site.node)))
    if missing:
        present = ", ".join(sorted(map(_describe, _nodes())))
        raise InputError(f"{SiteError(missing)}\nThe cluster's nodes are: {present}.")
    return places


def _nodes() -> list[dict[str, Any]]:
    return [node for node in quiet_ray().nodes() if node["Alive"]]


def _find(wanted: str) -> dict[str, Any]:
    """By the name that it was given, or else by its address or host name."""
    nodes = _nodes()
    found = [node for node in nodes if node["Labels"].get(NODE_LABEL) == wanted] or [
        node for node in nodes if wanted in (node["NodeManagerAddress"], node["NodeManagerHostname"])
    ]
    if not found:
        raise Lost(f"Its node {wanted!r} is not in the cluster. Run `federated cluster start` there.")
    if len({node["NodeManagerAddress"] for node in found}) > 1:
        raise Lost(f"More than one node is called {wanted!r}. Give the address of the one with its files.")
    return min(found, key=lambda node: node["NodeID"])


def _locate(wanted: str) -> tuple[str, str]:
    node = _find(wanted)
    return node["NodeID"], node["NodeManagerAddress"]


def _machine(node: dict[str, Any]) -> Machine:
    return Machine(node["NodeManagerAddress"], max(1, int(node["Resources"].get("CPU", 1))))


def _describe(node: dict[str, Any]) -> str:
    return f"{node['Labels'].get(NODE_LABEL, node['NodeManagerHostname'])} ({node['NodeManagerAddress']})"


def _load(name: str, file: str, atlas: bytes) -> SiteSetup:
    """Runs on the site's node. The text of an InputError goes to the driver."""
    path = Path(file).expanduser()
    if not os.access(path, os.R_OK):
        raise InputError(f"Its node has no file {file} that it may read. Check file under [cluster.sites].")
    try:
        settings = read_settings(path, SiteSettings)
        setup = setup_from_settings(settings)
    except InputError:  # which may quote the file, and so an id
        raise InputError(
            f"{file} or its atlas has a fault. `federated check` on that file, on its node, says which."
        ) from None
    if setup.name != name:
        raise InputError(f"{file} is the file of site {setup.name!r}. Correct the name here or there.")
    if settings.consortium:
        raise InputError(
            f"{file} serves only approved studies of a consortium. Give the cluster another file."
        )
    if not isinstance(setup.source, Files) or atlas_digest(setup.source.atlas) != atlas:
        raise InputError(f"{file} does not have the study's atlas. Give the same atlas in both files.")
    return setup

"""Sites on the nodes of a Ray cluster, each with its own site file. The driver reads none of their files."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from federated.atlas import Atlas
from federated.consortium.digests import atlas_digest
from federated.coordinator.federation import Federation
from federated.engines.ray.engine import running_actors
from federated.engines.ray.node import WORKER_PORTS, read_token
from federated.engines.ray.remote import Lost, Placement
from federated.engines.ray.session import NODE_LABEL, joined_session, live_nodes, quiet_ray
from federated.engines.scheduling import Machine
from federated.errors import InputError, SiteError
from federated.settings.cluster import ClusterSettings, checked_address
from federated.settings.files import read_settings
from federated.settings.site import SiteSettings
from federated.settings.study import StudySettings
from federated.site.from_file import setup_from_settings
from federated.site.setup import Files, SiteSetup

_REMEDY = "Its node has probably run out of memory. Free some there, and run the study again."
_PORTS = WORKER_PORTS[::-1][:1000]  # which a cluster's firewall must leave open anyway

Node = dict[str, Any]  # as `ray.nodes` describes it


@contextmanager
def cluster_federation(study: StudySettings, atlas: Atlas | None) -> Iterator[Federation]:
    cluster = study.cluster
    assert cluster is not None
    with (
        _session(cluster),
        running_actors(_placements(cluster, atlas, study), cluster.wait, _REMEDY) as engine,
    ):
        yield Federation(engine, study.privacy.masked)


def _session(cluster: ClusterSettings) -> AbstractContextManager[None]:
    if quiet_ray().is_initialized():
        if cluster.address:
            raise InputError(
                "This process is connected to Ray already. Leave out address under [cluster] to use that "
                "cluster, or call ray.shutdown() before the study."
            )
        return nullcontext()
    head = cluster.address or os.environ.get("RAY_ADDRESS") or "auto"
    try:
        head = head if head == "auto" else checked_address(head)
    except ValueError as error:
        raise InputError(f"RAY_ADDRESS is {head!r}. There, or as address under [cluster], {error}") from None
    running = (process.info for process in psutil.process_iter(["name", "uids"]))
    if not any(info["name"] == "raylet" and os.getuid() in (0, info["uids"].real) for info in running):
        raise InputError(
            "Ray runs a study only from one of the cluster's nodes, and none is running here. Run it on the "
            "head, as the user who started the head."
        )
    return joined_session(head, read_token(cluster.token) if cluster.token else None)


def _placements(cluster: ClusterSettings, atlas: Atlas | None, study: StudySettings) -> list[Placement]:
    placements, missing, digest = [], {}, atlas_digest(atlas)
    unpinned = sorted(name for name, site in cluster.sites.items() if not site.node)
    for name, site in sorted(cluster.sites.items()):
        find = partial(_named, site.node) if site.node else partial(_any, unpinned.index(name))
        try:
            node = find()
        except Lost as error:
            missing[name] = str(error)
            continue
        machine = Machine(node["NodeManagerAddress"], max(1, _cores(node)))
        load = partial(_load, name, site.file, digest, study)
        placements.append(Placement(name, load, machine, _PORTS, partial(_locate, find)))
    if missing:
        present = ", ".join(sorted(map(_describe, live_nodes())))
        raise InputError(f"{SiteError(missing)}\nThe cluster's nodes are: {present}.")
    return placements


def _named(wanted: str) -> Node:
    """By the name that it was given, or else by its address or host name."""
    nodes = live_nodes()
    found = [node for node in nodes if node["Labels"].get(NODE_LABEL) == wanted] or [
        node for node in nodes if wanted in (node["NodeManagerAddress"], node["NodeManagerHostname"])
    ]
    if not found:
        raise Lost(f"Its node {wanted!r} is not in the cluster. Start it, or correct the name.")
    if len({node["NodeManagerAddress"] for node in found}) > 1:
        raise Lost(f"More than one node is called {wanted!r}. Give the address of the one with its files.")
    return min(found, key=lambda node: node["NodeID"])


def _any(k: int) -> Node:
    """For the kth site that names no node. Nodes get such sites in proportion to their CPUs."""
    nodes = sorted(live_nodes(), key=lambda node: (-_cores(node), node["NodeID"]))
    slots = sorted((i / _cores(node), n) for n, node in enumerate(nodes) for i in range(_cores(node)))
    if not slots:
        raise Lost("No node of the cluster offers a CPU. Start one that does, or give the site's node.")
    return nodes[slots[k % len(slots)][1]]


def _locate(find: Callable[[], Node]) -> tuple[str, str]:
    node = find()
    return node["NodeID"], node["NodeManagerAddress"]


def _cores(node: Node) -> int:
    return int(node["Resources"].get("CPU", 0))


def _describe(node: Node) -> str:
    return f"{node['Labels'].get(NODE_LABEL, node['NodeManagerHostname'])} ({node['NodeManagerAddress']})"


def _load(name: str, file: str, atlas: bytes, study: StudySettings) -> SiteSetup:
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
        raise InputError(
            f"{file} does not have the study's atlas, or its blocks. Give the same in both files."
        )
    return replace(setup, source=replace(setup.source, data=study.applied_to(setup.source.data)))

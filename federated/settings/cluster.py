"""The study file's [cluster] table. docs/reference/cluster.md describes every setting."""

from pathlib import PurePosixPath
from typing import Annotated

from pydantic import AfterValidator, Field

from federated.protocol.limits import MAX_SITES
from federated.settings.section import Number, Section, SettingsPath, host_and_port


def split_address(address: str) -> tuple[str, int]:
    if not (found := host_and_port(address)) or found[0].startswith("["):
        raise ValueError("write the head's host name or IPv4 address and its port, as in 10.0.0.1:6379.")
    return found


def checked_address(address: str) -> str:
    return "{}:{}".format(*split_address(address))


def _on_the_node(path: str) -> str:
    if not (PurePosixPath(path).is_absolute() or path.startswith("~/")) or "\0" in path:
        raise ValueError("write the whole path on the site's node, starting with / or ~/.")
    return path


class ClusterSite(Section):
    node: Annotated[str, Field(min_length=1, max_length=253)] | None = None  # its name or address
    file: Annotated[str, Field(max_length=4096), AfterValidator(_on_the_node)]  # the site file


class ClusterSettings(Section):
    address: Annotated[str, AfterValidator(checked_address)] | None = None  # left out, as Ray finds it
    token: SettingsPath | None = None  # left out, wherever Ray looks for it
    wait: Annotated[Number, Field(gt=0, le=7 * 86400)] = 600  # seconds, for a site that is lost
    sites: Annotated[dict[str, ClusterSite], Field(min_length=1, max_length=MAX_SITES)]

"""The selected edges, and their counts by network, as files for other programs."""

import re
import unicodedata
from collections.abc import Iterator

import numpy as np

from federated.data.tables.cells import csv_text
from federated.features.edges import edge_ends
from federated.results.fields import ByNetwork, Results, is_restricted
from federated.results.support import Regions, Support
from federated.text import csv_bytes


def feature_files(results: Results) -> Iterator[tuple[str, bytes]]:
    if by_network := results["model"].get("by_network"):
        yield "networks.csv", _network_table(by_network)
    if is_restricted(results):
        support = Support.of(results)
        yield f"{support.noun}s.csv", edge_table(support)
        if support.regions and support.regions.centres is not None:
            parts = {"brain": support} | ({"largest": part} if (part := support.pictured()).part_of else {})
            for name, edges in parts.items():
                yield f"{name}.node", _brainnet_nodes(edges, support.regions)
                yield f"{name}.edge", _brainnet_edges(edges, support.regions)


def feature_columns(
    features: np.ndarray, names: list[str] | None, regions: Regions | None
) -> dict[str, list]:
    """Which features these are. They and their regions count from 0."""
    columns: dict[str, list] = {"edge" if regions else "feature": features.tolist()}
    if names:
        columns["name"] = [csv_text(names[index]) for index in features]
    if regions:
        known = {"region": np.arange(len(regions)), "name": _cells(regions.names)}
        if regions.networks:
            known[regions.group_noun] = _cells(regions.networks)
        if regions.centres is not None:
            known |= dict(zip("xyz", regions.centres.T.astype(str).astype(object), strict=True))
        for name, values in known.items():
            columns[f"{name}_a"], columns[f"{name}_b"] = values[edge_ends(features)].tolist()
    return columns


def edge_table(support: Support) -> bytes:
    """CSV, with a row for each selected feature."""
    columns = feature_columns(support.selected, support.names, support.regions)
    columns |= {kind: count.tolist() for kind, (count, _) in support.counts.items()}
    for name, figures in (("rank", support.ranks), ("sign", support.signs), ("weight", support.weights)):
        if figures is not None:
            columns[name] = [value or "" for value in figures.tolist()]
    return csv_table(columns)


def _network_table(by_network: ByNetwork) -> bytes:
    """CSV, with a row for each pair of networks."""
    names = _cells(by_network["names"])
    pairs = np.tril_indices(len(names))
    columns = {"network_a": names[pairs[0]].tolist(), "network_b": names[pairs[1]].tolist()}
    for key in filter(by_network.get, ("edges", "selected", "largest")):
        columns[key] = np.array(by_network.get(key), dtype=object)[pairs].tolist()
    return csv_table(columns)


def csv_table(columns: dict[str, list]) -> bytes:
    return csv_bytes([columns, *zip(*columns.values(), strict=True)])


def _brainnet_nodes(support: Support, regions: Regions) -> bytes:
    """x, y and z; the network's number, for colour; the selected edges, for size; and a label."""
    assert regions.centres is not None
    rows = zip(regions.centres, regions.groups()[1], support.degrees(), regions.names, strict=True)
    lines = (
        f"{x:g}\t{y:g}\t{z:g}\t{group + 1}\t{size}\t{_label(name)}\n" for (x, y, z), group, size, name in rows
    )
    return "".join(lines).encode()


def _brainnet_edges(support: Support, regions: Regions) -> bytes:
    """A symmetric matrix, with 1 for a selected edge."""
    characters = np.tile(np.frombuffer(b"0\t", dtype=np.uint8), (len(regions), len(regions), 1))
    a, b = support.ends
    characters[a, b, 0] = characters[b, a, 0] = ord("1")
    characters[:, -1, 1] = ord("\n")
    return characters.tobytes()


def _cells(names: list[str]) -> np.ndarray:
    return np.array([csv_text(name) for name in names], dtype=object)


def _label(name: str) -> str:
    """BrainNet Viewer reads ASCII, ends a label at a space, takes # for a comment, and - for no label."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return re.sub(r"[^A-Za-z0-9_-]+", ".", plain).strip(".-") or "-"

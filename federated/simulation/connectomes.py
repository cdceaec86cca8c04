"""Simulated multisite connectomes with a known answer."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from federated.errors import InputError

_SPACING = 18.0  # mm, as in the paper
_SEMI_AXES = np.array([70.0, 95.0, 62.0])  # of an ellipsoid with about a brain's shape, in mm
_NETWORKS = 7
_SMALLEST_SITE = 12


@dataclass(frozen=True)
class SimulatedStudy:
    features: NDArray[np.float32]  # subjects × edges: Pearson correlations
    labels: NDArray[np.int8]  # 1 case, 0 control
    sites: NDArray[np.str_]
    centres: NDArray[np.float64]  # regions × 3, in mm
    networks: NDArray[np.intp]  # of each region
    planted: NDArray[np.int8]  # per edge: +1 stronger in cases, -1 weaker, 0 the same


def simulate(
    *,
    regions: int | ArrayLike = 347,
    sites: int = 7,
    subjects: int = 628,
    effect: float = 0.12,
    patches: int = 4,
    seed: int = 0,
) -> SimulatedStudy:
    """Correlate spatially smooth time series that have network structure.

    `regions` is a count, placed on a lattice, or an array of centres. Sites differ in size, share of
    cases, scan length, smoothness, global signal and scanner pattern. Each patch joins two small
    clusters of regions; `effect` is about the change in their correlations in cases, at every site.
    """
    given = np.asarray(regions, dtype=np.float64)
    centres = given if given.ndim else lattice(int(given))
    if len(centres) < 2 or sites < 1 or subjects < _SMALLEST_SITE * sites or not 0 <= effect <= 1:
        raise InputError(
            f"A simulation needs at least 2 regions, 1 site, {_SMALLEST_SITE} subjects per site and "
            f"an effect from 0 to 1; got {len(centres)} regions, {sites} sites, {subjects} subjects "
            f"and effect {effect}."
        )
    rng = np.random.default_rng(seed)
    distance = np.linalg.norm(centres[:, None] - centres, axis=2)
    networks = _networks(centres, rng)
    ends = _patch_ends(distance, patches, rng)
    shares = rng.dirichlet(np.full(sites, 3.0))
    sizes = _SMALLEST_SITE + rng.multinomial(subjects - _SMALLEST_SITE * sites, shares)
    labels = [rng.permutation(np.arange(n) < round(n * rng.uniform(0.25, 0.55))) for n in sizes]

    edges = np.tril_indices(len(centres), -1)
    features = np.empty((subjects, len(edges[0])), dtype=np.float32)
    scans = (scan for cases in labels for scan in _scans(cases, distance, networks, ends, effect, rng))
    for row, series in zip(features, scans, strict=True):
        row[:] = np.asarray(np.corrcoef(series, dtype=np.float32))[edges]
    direction = (ends[:, 0].T * _directions(len(ends))) @ ends[:, 1]
    names = [f"site{k + 1:0{len(str(sites))}}" for k in range(sites)]
    return SimulatedStudy(
        features=features,
        labels=np.concatenate(labels).astype(np.int8),
        sites=np.repeat(names, sizes),
        centres=centres,
        networks=networks,
        planted=np.sign(direction + direction.T)[edges].astype(np.int8) * np.int8(effect > 0),
    )


def lattice(regions: int) -> NDArray[np.float64]:
    """That many points of an 18 mm lattice, filling an ellipsoid from its centre."""
    reach = int(np.cbrt(max(regions, 1))) + 1
    steps = np.arange(-reach, reach + 1)
    points = _SPACING * np.stack(np.meshgrid(steps + 0.5, steps, steps), axis=-1).reshape(-1, 3)
    inner = np.argsort(np.linalg.norm(points / _SEMI_AXES, axis=1), kind="stable")[: max(regions, 0)]
    return points[np.sort(inner)]


def _networks(centres: NDArray[np.float64], rng: np.random.Generator) -> NDArray[np.intp]:
    """Each network is a few separate territories, mirrored across the midline."""
    mirrored = np.column_stack([np.abs(centres[:, 0]), centres[:, 1:]])
    hubs = rng.permutation(mirrored)[: 3 * _NETWORKS]
    return np.linalg.norm(mirrored[:, None] - hubs, axis=2).argmin(axis=1) % _NETWORKS


def _patch_ends(distance: NDArray[np.float64], patches: int, rng: np.random.Generator) -> NDArray[np.bool_]:
    """Disjoint clusters of regions, as patches × 2 × regions; fewer patches where they do not fit."""
    regions = len(distance)
    size = int(np.clip(regions // 16, 1, 7))
    ends = np.zeros((min(patches, regions // (2 * size)), 2, regions), dtype=bool)
    for cluster in ends.reshape(-1, regions):
        free = np.flatnonzero(~ends.any(axis=(0, 1)))
        cluster[free[np.argsort(distance[rng.choice(free), free], kind="stable")[:size]]] = True
    return ends


def _directions(patches: int) -> NDArray[np.float64]:
    return np.resize([1.0, -1.0], patches)


def _scans(
    cases: NDArray[np.bool_],
    distance: NDArray[np.float64],
    networks: NDArray[np.intp],
    ends: NDArray[np.bool_],
    effect: float,
    rng: np.random.Generator,
) -> Iterator[NDArray[np.float32]]:
    """One site's scans, as regions × time."""
    regions = len(distance)
    length = rng.integers(120, 240)
    blur = np.exp(-0.5 * (distance / rng.uniform(9.0, 12.0)) ** 2)
    blur = (blur / np.linalg.norm(blur, axis=1, keepdims=True)).astype(np.float32)
    membership = np.eye(_NETWORKS)[networks]
    global_signal = rng.uniform(0.15, 0.4)
    scanner = 0.2 * blur @ rng.standard_normal((regions, 2))
    for is_case in cases:
        # A patch's two ends share one source in everybody. Only its sign differs between the classes,
        # so the edges within each end carry no information.
        sign = _directions(len(ends))[:, None] * (1 if is_case else -1)
        loadings = np.column_stack(
            [
                membership * rng.normal(0.6, 0.12, _NETWORKS),
                0.15 * blur @ rng.standard_normal((regions, 6)),  # the person's own pattern
                np.full(regions, global_signal * rng.uniform(0.6, 1.4)),
                scanner,
                np.sqrt(effect) * (ends[:, 0] + sign * ends[:, 1]).T,
            ]
        ).astype(np.float32)
        sources = rng.standard_normal((loadings.shape[1], length), dtype=np.float32)
        yield loadings @ sources + blur @ rng.standard_normal((regions, length), dtype=np.float32)

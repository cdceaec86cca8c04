"""Scans that are at two real sites: which copies are found, who is matched by mistake, and what it costs."""

import time
from collections import Counter
from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd
import scipy
from sklearn.covariance import ledoit_wolf

from benchmarks.abide import Abide
from benchmarks.setting import REAL, Data, Setting, header, row
from federated.coordinator.federation import Federation
from federated.data.cohort import Cohort
from federated.engines.local import LocalEngine
from federated.features.logarithm import matrix_logarithm
from federated.overlap.coordinator import check_overlap
from federated.overlap.tokens import Scans
from federated.site.setup import SiteSetup

Copies = Iterator[tuple[str, np.ndarray]]


def overlap(setting: Setting) -> None:
    """Copies of a scan at two real sites: found, matched by mistake, and the cost"""
    header("Cost of comparing scans", "sites", "scans each", "rounds", "CPU s a site", "MB a site, both ways")
    for sites, scans in ((3, 100), (20, 500)) if setting.full else ((3, 100),):
        row(sites, scans, *_cost(sites, scans))
    if setting.full and REAL.exists():
        _real_data()


def _real_data() -> None:
    abide, adhd = Abide.load(), Data.real("adhd200")
    once = np.unique([each[0] for each in abide.series], axis=0, return_index=True)[1]  # two are the same
    series, sites = [abide.series[i] for i in once], abide.sites[once]
    edges = _correlations(series)
    _table("ABIDE", edges, sites, [*_rewritten(edges), *_reprocessed(series)], is_connectome=True)
    edges = _correlations(some := abide.series[::6])
    changed = [*list(_rewritten(edges))[2:], *_reprocessed(some)]
    logarithms = [(change, matrix_logarithm(copy.astype(np.float32))) for change, copy in changed]
    _table("ABIDE's logarithms", matrix_logarithm(edges), abide.sites[::6], logarithms, is_connectome=True)
    _table("ADHD-200", adhd.X, adhd.sites, list(_rewritten(adhd.X)), is_connectome=True)
    paths = sorted((REAL / "abide" / "freesurfer").glob("*.tsv"))
    tables = [pd.read_csv(path, sep="\t", index_col=0) for path in paths]
    whole = pd.concat(tables, axis=1).dropna().drop_duplicates()
    sites = np.array([name.split("_")[0] for name in whole.index])
    for values in (whole.to_numpy(float), whole.to_numpy(float)[:, :12]):
        copies = [
            (f"{n} significant digits", np.char.mod(f"%.{n}g", values).astype(float)) for n in (6, 4, 3)
        ]
        _table(
            f"ABIDE's FreeSurfer tables, {values.shape[1]} columns",
            values,
            sites,
            copies,
            is_connectome=False,
        )


def _cost(sites: int, scans: int) -> tuple[int, str, str]:
    rng, ids, labels = np.random.default_rng(0), tuple(map(str, range(scans))), np.ones(scans)
    cohorts = (Cohort(ids, rng.standard_normal((scans, 2_048), np.float32), labels) for _ in range(sites))
    with LocalEngine([SiteSetup(f"site{k}", each) for k, each in enumerate(cohorts)]) as engine:
        federation, start = Federation(engine, masked=True), time.process_time()
        federation.begin()
        check_overlap(federation)
        seconds, traffic = time.process_time() - start, federation.traffic
    return (
        traffic.rounds,
        f"{seconds / sites:.1f}",
        f"{(traffic.bytes_up + traffic.bytes_down) / sites / 1e6:.2f}",
    )


def _correlations(series: list[np.ndarray]) -> np.ndarray:
    with np.errstate(invalid="ignore"):  # of flat regions
        return np.nan_to_num(np.array([_edges(np.corrcoef(each.T)) for each in series]))


def _edges(matrix: np.ndarray) -> np.ndarray:
    return matrix[np.tril_indices(len(matrix), -1)].astype(np.float32)


def _rewritten(edges: np.ndarray) -> Copies:
    yield "the same numbers", edges
    yield "Fisher's z, taken for correlations", np.arctanh(edges.clip(-0.999999, 0.999999))
    yield "float16", edges.astype(np.float16)
    for digits in (4, 3, 2):
        yield f"{digits} decimals", edges.round(digits)


def _reprocessed(series: list[np.ndarray]) -> Copies:
    yield "time series with 2 decimals of a deviation", _correlations([each.round(2) for each in series])
    yield "Ledoit-Wolf shrinkage", np.array([_edges(ledoit_wolf(each)[0]) for each in series])
    yield "detrended again", _correlations([scipy.signal.detrend(each, axis=0) for each in series])
    for volumes in (1, 4):
        yield f"{volumes} of the first volumes left out", _correlations([each[volumes:] for each in series])
    yield "global signal regressed out", _correlations([*map(_without_global_signal, series)])


def _without_global_signal(series: np.ndarray) -> np.ndarray:
    signal = series.mean(axis=1)
    return series - np.outer(signal, signal @ series) / (signal @ signal)


def _table(name: str, features: np.ndarray, sites: np.ndarray, copies: list, *, is_connectome: bool) -> None:
    def tokens(rows: np.ndarray, fineness: int) -> list[set[bytes]]:
        return [set(scan) - {b""} for scan in Scans(rows, is_connectome=is_connectome).tokens(fineness)]

    needs = [Scans(features[sites == site], is_connectome=is_connectome).fineness for site in set(sites)]
    own, pairs = tokens(features, max(needs)), len(features) * (len(features) - 1) // 2
    header(f"{name}: {len(own)} scans, fineness {min(needs)} to {max(needs)}", "the copy", "found")
    for change, copy in copies:
        found = [bool(first & second) for first, second in zip(own, tokens(copy, max(needs)), strict=True)]
        row(change, f"{np.mean(found):.1%}")
    for coarser in (0, 2, 4, 6):
        holders: dict[bytes, list[int]] = {}
        for scan, each in enumerate(tokens(features, max(needs) - coarser)):
            for token in each:
                holders.setdefault(token, []).append(scan)
        false = Counter(pair for scans in holders.values() for pair in combinations(scans, 2))
        row(f"strangers, on a grid {2 ** (coarser // 2)} times as coarse", f"{len(false)} of {pairs:,} pairs")

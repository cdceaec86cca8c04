"""Group statistics: speed against peers, error rates on null data, and what the sums give away."""

import contextlib
import io
from typing import Any
from unittest.mock import patch

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.setting import REAL, ROOT, Data, Setting, header, row, timed
from federated import edgewise_test, load_study
from federated.analyses.statistics.regression import false_discovery_rate, two_sided_p
from federated.coordinator.federation import Federation
from federated.estimators import edgewise

PERMUTATIONS = 1_000
NULLS: dict[str, dict[str, Any]] = {
    "Two groups": {},
    "A number": {"number": True},
    "15% cases, skewed edges": {"share": 0.15, "skewed": True},
    "A fifth of cases have flat regions": {"flat": 0.2},
    "Families of 1 to 4, given as groups": {"sizes": (1, 2, 3, 4), "given": True},
    "Everybody scanned twice, not given": {"sizes": (2,)},
}


def _study(setting: Setting) -> tuple[Data, np.ndarray]:
    """With its covariates."""
    if setting.full and REAL.exists():
        study = load_study(ROOT / "sites" / "abide.toml")
        return Data(
            study.features, study.outcome, study.sites, study.atlas.centres
        ), study.covariates.to_numpy()
    data = setting.data
    return data, np.random.default_rng(0).normal(size=(len(data.y), 3))


def _ours(data: Data, covariates: np.ndarray, **settings: Any) -> tuple[float, float, float]:
    """Seconds, and the megabytes that one site sends and gets."""
    with patch.object(edgewise, "find", wraps=edgewise.find) as find:
        seconds, _ = timed(
            lambda: edgewise_test(data.X, data.y, data.sites, covariates, atlas=data.centres, **settings)
        )
    federation: Federation = find.call_args.args[0]
    megabytes = 1e6 * federation.n_sites
    return seconds, federation.traffic.bytes_up / megabytes, federation.traffic.bytes_down / megabytes


def _nilearn(data: Data, covariates: np.ndarray, permutations: int, jobs: int) -> float:
    from nilearn.mass_univariate import permuted_ols

    confounds = np.column_stack([covariates, data.sites[:, None] == np.unique(data.sites)[1:]])
    tested = (data.y[:, None] > 0).astype(float)
    return timed(
        lambda: permuted_ols(tested, data.X, confounds, n_perm=permutations, n_jobs=jobs, verbose=0)
    )[0]


def _bctpy(data: Data, permutations: int) -> float:
    """It knows no covariates or sites, so it does less."""
    import bct

    regions = len(data.centres)
    matrices = np.zeros((regions, regions, len(data.y)))
    matrices[np.tril_indices(regions, -1)] = data.X.T
    matrices += matrices.swapaxes(0, 1)
    cases, controls = matrices[..., data.y > 0], matrices[..., data.y <= 0]
    with contextlib.redirect_stdout(io.StringIO()):
        return timed(lambda: bct.nbs_bct(cases, controls, 3.1, k=permutations, seed=0))[0]


def _extrapolated(time: Any, few: int, more: int) -> float:
    """To all the permutations, from two shorter runs, so that the set-up counts once."""
    first, second = time(few), time(more)
    return first + (second - first) * (PERMUTATIONS - few) / (more - few)


def statistics_speed(setting: Setting) -> None:
    """Group statistics, against nilearn's permuted_ols and bctpy's network-based statistic"""
    data, covariates = _study(setting)
    small = Data.simulated(regions=40, sites=3, subjects=60)
    edgewise_test(small.X, small.y, small.sites, permutations=2, masked=True)  # loads the kernels
    _nilearn(small, np.zeros((60, 0)), 4, jobs=2)  # and starts its workers
    nilearn = min(
        _extrapolated(lambda n, j=jobs: _nilearn(data, covariates, n, j), 20, 200) for jobs in (1, 2)
    )
    bctpy = _extrapolated(lambda n: _bctpy(data, n), 1, 11)
    title = f"{len(data.y)} subjects, {data.X.shape[1]:,} edges, {len(set(data.sites))} sites"
    header(title, "", "Seconds", "Against nilearn", "Against bctpy", "A site sends, MB", "and gets")
    row("nilearn, 1,000 permutations", f"{nilearn:.1f}", *[""] * 4)
    row("bctpy, 1,000 permutations", f"{bctpy:.0f}", *[""] * 4)
    for permutations in (PERMUTATIONS, 0):
        for masked in (False, True):
            seconds, sends, gets = _ours(data, covariates, permutations=permutations, masked=masked)
            ratios = (f"{peer / seconds:.1f}×" * bool(permutations) for peer in (nilearn, bctpy))
            name = f"{permutations:,} permutations{', masked' * masked}"
            row(name, f"{seconds:.1f}", *ratios, f"{sends:.2f}", f"{gets:.2f}")


def null_study(
    seed: int,
    *,
    regions: int = 30,
    number: bool = False,
    share: float = 0.5,
    skewed: bool = False,
    flat: float = 0,
    sizes: tuple[int, ...] = (1,),
    given: bool = False,
) -> dict[str, Any]:
    """The arguments of `edgewise_test`. The edges depend on site and age, and so does the outcome."""
    rng, (a, b) = np.random.default_rng(seed), np.tril_indices(regions, -1)
    site = np.repeat(np.arange(4), [24, 36, 40, 60])
    person = np.repeat(np.arange(len(site)), rng.choice(sizes, len(site)))
    age = rng.normal(size=len(site)) + site / 2
    liability = age - 0.8 * site + rng.normal(size=len(site))
    y = liability if number else liability > np.quantile(liability, 1 - share)

    def noise(rows: int) -> np.ndarray:
        own = rng.normal(size=(rows, regions))
        return 0.4 * (own[:, a] + own[:, b]) + rng.normal(size=(rows, len(a)))

    X = (noise(len(site))[person] + 0.7 * noise(len(person))) / 1.4
    X = np.exp(X / 2) if skewed else X
    X += (rng.normal(size=(4, len(a)))[site] + np.outer(age, rng.normal(size=len(a)) / 2))[person]
    for subject in np.flatnonzero(y[person] * rng.random(len(person)) > 1 - flat) if flat else ():
        region = rng.integers(3)
        X[subject, (a == region) | (b == region)] = 0
    return {
        "X": X,
        "y": y[person],
        "sites": site[person],
        "covariates": age[person],
        "groups": person if given else None,
    }


def error_rates(runs: int, **null: Any) -> np.ndarray:
    """Shares of edges with p ≤ 0.05; and of studies with any finding by each of five corrections."""
    rates = []
    for seed in range(runs):
        study = null_study(seed, **null)
        found = edgewise_test(**study, permutations=199, threshold=2.5, random_state=seed)
        has_component = any(each.p <= 0.05 for each in found.components)
        by_fdr = min(found.q) <= 0.05, edgewise_test(**study).passes.any(), found.passes.any()
        rates.append([np.mean(found.p <= 0.05), *by_fdr, min(found.p_fwe) <= 0.05, has_component])
    return np.mean(rates, axis=0)


def statistics_levels(setting: Setting) -> None:
    """How often group statistics find something in null data"""
    runs = 400 if setting.full else 20
    confirmed = ("FDR, confirmed by moments", "by permutations")
    header(f"{runs} null studies each", "", "p ≤ 0.05", "FDR", *confirmed, "Largest t", "Component")
    for name, null in NULLS.items():
        row(name, *(f"{rate:.3f}" for rate in error_rates(runs, **null)))


def _rebuilt(sums: np.ndarray, rows: np.ndarray, rank: int, rng: np.random.Generator) -> float:
    """The share of rows that independent component analysis of the sums finds, with r over 0.9."""
    whitened = np.linalg.eigh(sums @ sums.T)[1][:, -rank:] * np.sqrt(len(sums))
    unmixing = rng.normal(size=(rank, 3 * len(rows)))
    for _ in range(300):  # towards the least kurtosis, as a shuffled diagnosis has only two values
        unmixing /= np.linalg.norm(unmixing, axis=0)
        cubes = (sources := whitened @ unmixing) * sources * sources
        unmixing -= 0.15 * (whitened.T @ cubes / len(sums) - (cubes * sources).mean(axis=0) * unmixing)
    matches = np.corrcoef(rows, (whitened @ unmixing).T @ sums)[: len(rows), len(rows) :]
    return float(np.mean(np.abs(matches).max(axis=1) > 0.9))


def _from_results(data: Data, halves: int, rng: np.random.Generator) -> tuple[float, float]:
    """The AUC of telling who is in a random half: from its count of discoveries, and from its map of t."""
    X, y = data.X.astype(float), data.y.astype(float)
    for name in np.unique(data.sites):
        for values in (X, y):
            values[data.sites == name] -= values[data.sites == name].mean(axis=0)
    terms = X / X.std(axis=0) * y[:, None] / y.std()
    inside = rng.random((halves, len(y))) < 0.5
    t = inside @ terms / np.sqrt(inside.sum(axis=1, keepdims=True))
    counts = np.array([np.sum(false_discovery_rate(two_sided_p(each, len(y) / 2)) <= 0.05) for each in t])
    # The tester knows the population, and how each person moves the count.
    influence = terms @ np.sign(t.mean(axis=0) * (np.abs(t.mean(axis=0)) > 2))
    from_count = np.outer(counts - counts.mean(), influence - influence.mean())
    from_map = (t - t.mean(axis=0)) @ terms.T
    return tuple(roc_auc_score(inside.ravel(), scores.ravel()) for scores in (from_count, from_map))


def statistics_leak(setting: Setting) -> None:
    """What the results and the sums of permutations give away"""
    data, rng, each = _study(setting)[0], np.random.default_rng(0), 20
    header("AUC of telling who took part, in 200 random halves", "From the count of discoveries", "From t")
    row(*(f"{auc:.2f}" for auc in _from_results(data, 200, np.random.default_rng(1))))
    names, counts = np.unique(data.sites, return_counts=True)
    drawn = [rng.permutation(np.flatnonzero(data.sites == name)) for name in names[np.argsort(-counts)[:3]]]
    inside, outside = (np.array([rows[start : start + each] for rows in drawn]) for start in (0, each))
    X, y, means = (
        data.X.astype(float),
        data.y[inside].astype(float),
        data.X[inside].mean(axis=1, keepdims=True),
    )
    members, others = (np.vstack(X[rows] - means) for rows in (inside, outside))
    header("60 subjects at 3 sites", "Permutations", "AUC of telling who took part", "Subjects rebuilt")
    for count in (30, 60, 240, 480, 1_000):
        shuffled = rng.permuted(np.tile(y - y.mean(axis=1, keepdims=True), (count, 1, 1)), axis=2)
        sums, rank = shuffled.reshape(count, -1) @ members, min(count, len(members) - 3)
        span = np.linalg.svd(sums, full_matrices=False)[2][:rank]
        shares = [
            np.linalg.norm(rows @ span.T, axis=1) / np.linalg.norm(rows, axis=1) for rows in (others, members)
        ]
        auc = roc_auc_score(np.repeat([0, 1], len(members)), np.concatenate(shares))
        row(f"{count:,}", f"{auc:.2f}", f"{_rebuilt(sums, members, rank, rng):.0%}")

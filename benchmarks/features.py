"""Tangent features beside nilearn's, and what adapting a model to a new site gains."""

from functools import partial
from itertools import product

import numpy as np
from nilearn.connectome import ConnectivityMeasure
from scipy.stats import zscore
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from benchmarks.connectomes import compare
from benchmarks.setting import REAL, Data, Setting, header, row
from federated.coordinator.federation import Federation
from federated.coordinator.preparation import prepare
from federated.engines.local import LocalEngine
from federated.maths.adaptation import adapt
from federated.maths.preparation import Preparation
from federated.maths.transform import Rows
from federated.protocol.layout import FINAL
from federated.site.cohort import Cohort
from federated.site.data.connectomes import flat_regions, from_series
from federated.site.policy import Policy
from federated.site.setup import SiteSetup

SITES = 4
DRAWS = 40


def our_tangent(series: list[np.ndarray]) -> np.ndarray:
    """From time series, with the last pass done twice, since no message holds a site's features."""
    edges, shrinkage = map(
        np.array, zip(*(from_series([s], flat_regions(s), "correlation") for s in series), strict=True)
    )
    setups = []
    for k in range(SITES):
        rows = np.arange(k, len(series), SITES)
        cohort = Cohort(
            tuple(map(str, rows)), edges[rows], np.ones(len(rows), np.int8), shrinkage=shrinkage[rows]
        )
        setups.append(SiteSetup(f"site{k}", cohort, policy=Policy(plain_sums=True)))
    with LocalEngine(setups) as engine:
        transform = prepare(Federation(engine), Preparation(tangent=True), FINAL)
    return transform.apply(Rows(edges, shrinkage=shrinkage))


def tangent(setting: Setting) -> None:
    """Tangent features, with the reference found across sites, against nilearn"""
    subjects, regions = (200, 200) if setting.full else (40, 50)
    real = sorted((REAL / "abide" / "timeseries").glob("*.npy"))[::4]
    if real:
        series = [np.load(path)[:, :regions].astype(np.float64) for path in real]
    else:
        rng = np.random.default_rng(0)
        mixing = rng.standard_normal((20, regions))
        series = [rng.normal(rng.standard_normal((180, 20)) @ mixing, 2) for _ in range(subjects)]
    series = [zscore(run) for run in series if not flat_regions(run).any()][:subjects]
    peer = ConnectivityMeasure(kind="tangent", vectorize=True, discard_diagonal=True, standardize=False)
    header(
        "Tangent features, CPU time with one BLAS thread", "data", "ours", "nilearn", "ratio", "difference"
    )
    with threadpool_limits(1):
        our_tangent([run[:, :5] for run in series])  # loads the kernel
        title = f"{'ABIDE' if real else 'generated'}, {len(series)} subjects, {regions} regions"
        compare(title, partial(our_tangent, series), partial(peer.fit_transform, series), repeats=1)


def adaptation(setting: Setting) -> None:
    """The mean model at a site that did not train, before and after adapting it"""
    data = Data.simulated(regions=40, sites=6, subjects=720 if setting.full else 360, effect=0.05)
    signs, rng = np.where(data.y > 0, 1, -1), np.random.default_rng(0)
    scores: dict[tuple[int, int], list[list[float]]] = {}
    for site in np.unique(data.sites):
        if (new := data.sites == site).sum() < 60:
            continue
        others = Data(data.X[~new], data.y[~new], data.sites[~new], data.centres)
        model = others.search(coupling="pooled", lam=[2**-10, 2**-8], gamma=[2**-7, 2**-4], cv=3)
        X, y, weights = data.X[new], signs[new], model.coef_[0]
        for offset, subjects, draw in product((0, 1), (5, 10, 20), range(DRAWS)):
            used, tested = np.split(rng.permutation(len(y)), [subjects])
            if np.ptp(y[used]) and np.ptp(y[tested]):
                before = weights, model.intercept_[0] + offset * (-1) ** draw * (X @ weights).std()
                decisions = [X[tested] @ w + b for w, b in (before, adapt(X[used], y[used], *before))]
                scores.setdefault((offset, subjects), []).append(
                    [np.mean(np.sign(d) == y[tested]) for d in decisions]
                    + [roc_auc_score(y[tested], d) for d in decisions]
                )
    columns = "added offset, in SDs", "labelled subjects", "accuracy", "adapted", "AUC", "adapted"
    header("Each simulated site in turn as the new one", *columns)
    for setup, found in sorted(scores.items()):
        row(*setup, *(f"{score:.3f}" for score in np.mean(found, axis=0)))

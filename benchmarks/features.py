"""Tangent features beside nilearn's, and what adapting a model to a new site gains."""

from collections import defaultdict
from functools import partial
from itertools import product

import numpy as np
from nilearn.connectome import ConnectivityMeasure
from scipy.stats import zscore
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from benchmarks.connectomes import compare
from benchmarks.setting import REAL, Data, Setting, header, row
from federated.analyses.linear.adaptation import adapt
from federated.coordinator.federation import Federation
from federated.data.cohort import Cohort
from federated.data.connectomes.connectivity import flat_regions, from_series
from federated.engines.local import LocalEngine
from federated.features.coordinator.preparation import prepare
from federated.features.preparation import Preparation
from federated.features.transform import Rows
from federated.site.privacy.policy import Policy
from federated.site.setup import SiteSetup
from federated.validation.layout import FINAL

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


def adapted_scores(data: Data, gamma: float) -> dict[tuple[int, int], list[list[float]]]:
    """Accuracy and AUC, before and after, by the added offset and the number of labelled subjects."""
    signs, rng, scores = np.where(data.y > 0, 1, -1), np.random.default_rng(0), defaultdict(list)
    for site in np.unique(data.sites):
        if (new := data.sites == site).sum() < 40:
            continue
        others = Data(data.X[~new], data.y[~new], data.sites[~new], data.centres)
        model = others.fit(coupling="pooled", lam=0, gamma=gamma)
        X, y, weights = data.X[new], signs[new], model.coef_[0]
        for offset, subjects, draw in product((0, 1), (5, 10, 20), range(DRAWS)):
            used, tested = np.split(rng.permutation(len(y)), [subjects])
            if np.ptp(y[used]) and np.ptp(y[tested]):
                before = weights, model.intercept_[0] + offset * (-1) ** draw * (X @ weights).std()
                decisions = [X[tested] @ w + b for w, b in (before, adapt(X[used], y[used], *before))]
                # At the site's own share of cases, or drawing many cases would leave few to be tested.
                shares = [np.mean(y == sign) / np.mean(y[tested] == sign) for sign in y[tested]]
                scores[offset, subjects].append(
                    [np.average(np.sign(d) == y[tested], weights=shares) for d in decisions]
                    + [roc_auc_score(y[tested], d) for d in decisions]
                )
    return scores


def adaptation(setting: Setting) -> None:
    """A pooled model at a site that did not train, before and after adapting it"""
    studies = {"simulated": (Data.simulated(regions=30, sites=6, subjects=800, effect=0.04), 2**-9)}
    if setting.full and REAL.is_dir():
        studies["ABIDE"] = Data.real("abide"), 2**-3
    columns = "data", "added offset, in SDs", "labelled subjects", "accuracy", "adapted", "AUC", "adapted"
    header("Each site of at least 40 subjects in turn as the new one", *columns)
    for name, study in studies.items():
        for setup, found in sorted(adapted_scores(*study).items()):
            row(name, *setup, *(f"{score:.3f}" for score in np.mean(found, axis=0)))

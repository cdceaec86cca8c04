"""Whether intervals, thresholds and probabilities hold on new subjects. No figure depends on the machine."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.special import logit
from scipy.stats import rankdata
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, roc_curve

from benchmarks.abide import Abide
from benchmarks.accuracy import edges
from benchmarks.setting import REAL, SEED, Data, Setting, header, row
from federated import MultisiteSVCCV, recommended
from federated.analyses.linear.coordinator import training
from federated.analyses.linear.grids import plan_for
from federated.analyses.linear.objective.model import Model
from federated.data.cohort import Cohort
from federated.estimators.training import train_sites
from federated.simulation import simulate
from federated.validation.plan import HYPERPARAMETERS

SITES, RUNS_PER_POPULATION = 4, 100
SMALL_GRIDS: dict[str, dict[str, Any]] = {  # so that thousands of searches take minutes
    "multitask": {
        "penalty": "elastic_net",
        "coupling": "multitask",
        "lam": [2**-9, 2**-6, 2**-4],
        "gamma": [2**-8, 2**-4],
    },
    "shared": recommended.MODEL | {"lam": [2**-11, 2**-6, 2**-4], "gamma": [2**-7, 2**-1], "mu": 2},
}
SHARES = (0.05, 0.1, 0.2, 0.35, 0.5)


@cache
def population(effect: float, seed: int) -> Data:
    """So many subjects that a model's score on those who did not train it is its true score."""
    study = simulate(regions=20, sites=SITES, subjects=24_000, effect=effect, seed=seed)
    return Data(study.features, study.labels, study.sites, study.centres)


def draw(data: Data, subjects: int, rng: np.random.Generator, share: float | None = None) -> np.ndarray:
    """Rows of a study, with sites of unequal size. `share` is of cases; left out, it differs by site."""
    names, available = np.unique(data.sites, return_counts=True)
    sizes = 12 + rng.multinomial(subjects - 12 * SITES, available / available.sum())
    rows = []
    for name, size in zip(names, sizes, strict=True):
        cases = max(round(size * (share or rng.uniform(0.25, 0.55))), 1)
        for label, count in ((1, cases), (0, size - cases)):
            pool = np.flatnonzero((data.sites == name) & (data.y == label))
            rows.append(rng.choice(pool, count, replace=False))
    return np.concatenate(rows)


def true_auc(weights: np.ndarray, data: Data, scored: np.ndarray, seen: np.ndarray) -> float:
    """On all who were not `seen`, with each site weighted by its share of the `scored`."""
    new, total = np.isin(np.arange(len(data.y)), seen, invert=True), 0.0
    names, starts = np.unique(data.sites, return_index=True)
    for name, own, site in zip(names, weights, map(slice, starts, [*starts[1:], None]), strict=True):
        ranks, is_case = (
            rankdata((data.X[site] @ own.astype(np.float32))[new[site]]),
            data.y[site][new[site]] == 1,
        )
        auc = (ranks[is_case].mean() - (is_case.sum() + 1) / 2) / (~is_case).sum()
        total += auc * np.mean(data.sites[scored] == name)
    return total


def estimates(kind: str, subjects: int, effect: float, runs: range, seed: int) -> Iterator[tuple[float, ...]]:
    """Each run's estimate, the ends of its interval, and the truth. The two models take turns."""
    for run in runs:
        data, rng = population(effect, seed + run // RUNS_PER_POPULATION), np.random.default_rng([seed, run])
        settings, rows = list(SMALL_GRIDS.values())[run % 2], draw(data, subjects, rng)
        if kind != "corrected":
            settings = settings | {name: settings[name][1] for name in ("lam", "gamma")}
        if kind == "held-out":
            yield held_out_estimate(data, rows, rng, settings)
            continue
        search = MultisiteSVCCV(random_state=run, **settings).fit(
            data.X[rows], data.y[rows], data.sites[rows]
        )
        yield search.auc_, *search.auc_interval_, true_auc(search.coef_, data, rows, rows) if effect else 0.5


def held_out_estimate(data: Data, tested: np.ndarray, rng: np.random.Generator, settings: dict) -> tuple:
    """The estimators hold nobody out, so this goes beneath them."""
    rows = np.union1d(draw(data, 200, rng), tested)
    cohorts = {}
    for name in np.unique(data.sites):
        own = rows[data.sites[rows] == name]
        ids, signs = tuple(map(str, own)), 2 * data.y[own] - 1
        cohorts[str(name)] = Cohort(ids, data.X[own], signs, held_out=np.isin(own, tested))
    strengths = {name: [settings[name]] for name in HYPERPARAMETERS if name in settings}
    model = Model(
        data.X.shape[1], **{name: value for name, value in settings.items() if name not in strengths}
    )
    plan = plan_for(model, strengths, folds=0)
    trained = train_sites(
        cohorts, partial(training.train, model=model, plan=plan), seed=0, engine="local", masked=False
    )
    found = trained.results["held_out"]["intervals"]["within_site_auc"]
    return found["value"], found["low"], found["high"], true_auc(trained.weights, data, tested, rows)


def intervals(setting: Setting) -> None:
    """Coverage, width and false verdicts of the 95% intervals; about 40 minutes in full"""
    runs = 400 if setting.full else 4
    columns = ("hold the truth", "width / (3.92 × spread)", "better than chance")
    header(f"{runs} simulations each", "estimate", "subjects", "effect", "true AUC", *columns)
    for effect in (0, 0.04):
        for kind, seed in (("corrected", SEED), ("one model", SEED + 10), ("held-out", SEED + 10)):
            for subjects in (80, 300, 1000):
                found = np.array(list(estimates(kind, subjects, effect, range(runs), seed)))
                row(kind, subjects, effect, *summary(found))


def summary(found: np.ndarray) -> list[str]:
    value, low, high, truth = found.T
    # The spread is that of one model on one population, so that their differences do not inflate it.
    alike = 2 * (np.arange(len(value)) // RUNS_PER_POPULATION) + np.arange(len(value)) % 2
    spread = np.sqrt(np.mean([value[alike == one].var(ddof=1) for one in np.unique(alike)]))
    return [
        f"{truth.mean():.2f}",
        f"{np.mean((low <= truth) & (truth <= high)):.1%}",
        f"{np.mean(high - low) / (3.92 * spread):.2f}",
        f"{np.mean(low > 0.5):.1%}",
    ]


def calibration_slope(y: np.ndarray, probabilities: np.ndarray) -> float:
    return LogisticRegression(C=1e9).fit(logit(probabilities)[:, None], y).coef_.item()


def thresholds(setting: Setting) -> None:
    """The default search's balanced accuracy beside the best threshold's, and logistic calibration slopes"""
    runs = 8 if setting.full else 1
    columns = ("balanced accuracy", "at the best threshold", "slope, multitask", "slope, shared")
    header(f"{runs} simulations of 400 subjects each", "cases", *columns)
    for share in SHARES:
        found = []
        for run in range(runs):
            data, rng = population((0.05, 0.08)[run % 2], SEED), np.random.default_rng([SEED, run])
            rows = draw(data, 400, rng, share)
            new = np.setdiff1d(draw(data, 4000, rng, share), rows)
            searches = [
                MultisiteSVCCV(random_state=run, **settings).fit(data.X[rows], data.y[rows], data.sites[rows])
                for settings in ({}, {"loss": "logistic"}, {"loss": "logistic", "coupling": "shared"})
            ]
            X, y, sites = data.X[new], data.y[new], data.sites[new]
            false, true, _ = roc_curve(y, searches[0].decision_function(X, sites))
            slopes = (calibration_slope(y, search.predict_proba(X, sites)[:, 1]) for search in searches[1:])
            balanced = balanced_accuracy_score(y, searches[0].predict(X, sites))
            found.append((balanced, (1 + np.max(true - false)) / 2, *slopes))
        row(f"{share:.0%}", *(f"{value:.3f}" for value in np.mean(found, axis=0)))


def abide_calibration(setting: Setting) -> None:
    """Calibration and calls of the default logistic searches on ABIDE's outer folds; full mode only"""
    if not (setting.full and REAL.exists()):
        return
    data = Abide.load()
    X = edges(data)
    header("ABIDE, five outer folds", "coupling", "calibration slope", "sensitivity", "specificity")
    for coupling in ("shared", "multitask"):
        chances, called = np.empty((2, len(X)))
        for train, test in data.folds(SEED):
            search = MultisiteSVCCV(coupling=coupling, loss="logistic")
            search.fit(X[train], data.y[train], data.sites[train])
            chances[test] = search.predict_proba(X[test], data.sites[test])[:, 1]
            called[test] = search.predict(X[test], data.sites[test])
        figures = (
            calibration_slope(data.y, chances),
            called[data.y == 1].mean(),
            1 - called[data.y == 0].mean(),
        )
        row(coupling, *(f"{value:.2f}" for value in figures))

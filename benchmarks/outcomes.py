"""Numbers and several classes: how well they are predicted, how honestly they are scored, and how fast."""

from collections import defaultdict
from functools import partial

import numpy as np
from nilearn.connectome import ConnectivityMeasure
from sklearn.linear_model import RidgeCV

from benchmarks.abide import Abide
from benchmarks.setting import REAL, SEED, Data, Setting, header, row, timed
from federated import MultisiteRegressorCV, MultisiteSVCCV, matrix_logarithm, recommended


def site_means(values: np.ndarray, sites: np.ndarray) -> np.ndarray:
    _, site_of, sizes = np.unique(sites, return_inverse=True, return_counts=True)
    return (np.bincount(site_of, values) / sizes)[site_of]


def ridge(X: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Tuned by leave-one-out among the training rows."""
    return RidgeCV(np.logspace(-2, 5, 29), gcv_mode="eigen").fit(X[train], y[train]).predict(X[test])


def abide_age(setting: Setting) -> None:
    """Age on ABIDE, nested, against nilearn and scikit-learn; full mode only, about 5 minutes"""
    if not (setting.full and REAL.exists()):
        return
    data = Abide.load()
    age, sites, lower = data.covariates[:, 0], data.sites, np.tril_indices(200, -1)
    logarithms = matrix_logarithm(np.array([(x.T @ x / len(x))[lower] for x in data.series], "f"))
    offsets = 100.0 * (sites[:, None] == np.unique(sites))  # so large that the ridge leaves them free
    predicted = defaultdict(lambda: np.zeros(len(age)))
    for train, test in data.folds(0):
        search = MultisiteRegressorCV(coupling="shared").fit(logarithms[train], age[train], sites[train])
        predicted["shared, logarithm"][test] = search.predict(logarithms[test], sites[test])
        measure = ConnectivityMeasure(kind="tangent", vectorize=True, discard_diagonal=True)
        tangents = measure.fit([data.series[i] for i in train]).transform(data.series)
        for name, X in (("tangent", tangents), ("logarithm", logarithms)):
            predicted[f"RidgeCV, {name}"][test] = ridge(X, age, train, test)
            predicted[f"RidgeCV, {name} and the site"][test] = ridge(
                np.hstack([X, offsets]), age, train, test
            )
        predicted["the site's mean"][test] = ridge(offsets, age, train, test)
    header("Age on ABIDE, five outer folds", "model", "mean error, years", "within-site R²")
    for name, values in predicted.items():
        r2 = 1 - np.square(age - values).sum() / np.square(age - site_means(age, sites)).sum()
        row(name, f"{np.abs(age - values).mean():.3f}", f"{r2:.3f}")


def numbers(setting: Setting) -> None:
    """The corrected R² and its interval against the score on new subjects, with and without an effect"""
    runs, rng = 200 if setting.full else 6, np.random.default_rng(SEED)
    header(f"{runs} studies of a number", "subjects", "effect", "R²", "true", "held", "called better")
    for subjects, effect in ((80, 0), (300, 0), (80, 1), (300, 1)):
        found = []
        for run in range(runs):
            sites = np.arange(subjects + 8000) % 4
            X = rng.normal(size=(len(sites), 60)) + 3 * rng.normal(size=(4, 60))[sites]
            signal = X[:, :10] @ rng.normal(size=10) / 10**0.5
            y = 50 * sites + effect * signal + rng.normal(size=len(sites))
            settings = {"coupling": "shared", "mu": 16} if run % 2 else {}
            search = MultisiteRegressorCV(lam=[0.03, 0.3], gamma=[0.1, 1, 10], random_state=run, **settings)
            search.fit(X[:subjects], y[:subjects], sites[:subjects])
            true, (low, high) = (
                search.score(X[subjects:], y[subjects:], sites=sites[subjects:]),
                search.r2_interval_,
            )
            found.append((search.r2_, true, low <= true <= high, low > 0))
        (r2, true, held, better), error = np.mean(found, axis=0), np.std(found, axis=0)[0] / runs**0.5
        row(subjects, effect, f"{r2:.3f} ± {error:.3f}", f"{true:.3f}", f"{held:.1%}", f"{better:.1%}")


def shuffled_classes(setting: Setting) -> None:
    """The corrected AUC of three classes that follow nothing but the site"""
    runs, rng, found = 200 if setting.full else 6, np.random.default_rng(SEED), []
    sites, shares = np.arange(240) % 4, [(0.7, 0.2, 0.1), (0.1, 0.7, 0.2), (0.3, 0.3, 0.4), (0.5, 0.5, 0)]
    for run in range(runs):
        X = rng.normal(size=(240, 60)) + 3 * rng.normal(size=(4, 60))[sites]
        search = MultisiteSVCCV(**recommended.MODEL, lam=[0, 0.1], gamma=[0.3, 3], mu=16, random_state=run)
        search.fit(X, [rng.choice(3, p=shares[site]) for site in sites], sites)
        found.append((search.auc_, search.auc_interval_[0] > 0.5))
    (auc, better), error = np.mean(found, axis=0), np.std(found, axis=0)[0] / runs**0.5
    header(f"{runs} studies of three classes", "mean within-site AUC", "called better")
    row(f"{auc:.3f} ± {error:.3f}", f"{better:.1%}")


def outcome_searches(setting: Setting) -> None:
    """The default searches for a number and for three classes, beside that for two; on ADHD-200 if full"""
    data = Data.real("adhd200") if setting.full and REAL.exists() else setting.data
    rng, X, is_case = np.random.default_rng(SEED), matrix_logarithm(data.X), data.y > 0
    number, three = is_case + rng.normal(size=len(X)) / 2, is_case * rng.integers(1, 3, len(X))
    header("Seconds for a default search", "coupling", "two classes", "a number", "three classes")
    for settings in (recommended.MODEL, {"coupling": "multitask"}):
        classifier, regressor = (
            MultisiteSVCCV(**settings),
            MultisiteRegressorCV(coupling=settings["coupling"]),
        )
        fits = (
            partial(each.fit, X, y, data.sites)
            for each, y in ((classifier, is_case), (regressor, number), (classifier, three))
        )
        row(settings["coupling"], *(f"{timed(fit)[0]:.1f}" for fit in fits))

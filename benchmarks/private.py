"""The private model's accuracy and cost. Its noise is not seeded, so no two runs give the same figures."""

import tempfile
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.abide import SEEDS, Abide
from benchmarks.accuracy import edges
from benchmarks.setting import REAL, ROOT, SEED, Setting, header, row, timed
from federated import (
    MultisiteSVC,
    MultisiteSVCCV,
    PrivateClassifier,
    matrix_logarithm,
    recommended,
    run_study,
)
from federated.analyses.private.accounting import WHOLE, Budget
from federated.atlas import load_atlas
from federated.outcomes import TwoClasses
from federated.outcomes.outcome import Predictions
from federated.simulation import simulate
from federated.validation.site.membership import membership_sums

EPSILONS, DRAWS = (1, 2, 4, 8), 3
_POPULATION = 15_000
_DESCENTS = ((1, 1), (5, 3), (5, 30), (20, 1), (20, 10))  # steps, and their size


def within_site_auc(decisions: np.ndarray, y: np.ndarray, sites: np.ndarray) -> float:
    found = [(roc_auc_score(y[at], decisions[at]), at.sum()) for at in sites == np.unique(sites)[:, None]]
    aucs, sizes = np.transpose(found)
    return float(np.average(aucs, weights=sizes))


def noisy_descents(X: np.ndarray, y: np.ndarray, n_sites: int, epsilon: float) -> np.ndarray:
    """Logistic regression on all edges by clipped, noisy gradients, as features × each of _DESCENTS."""
    rng, signs, lengths = np.random.default_rng(), 2 * y.astype(np.float32) - 1, np.linalg.norm(X, axis=1)
    scale, models = np.median(lengths), []
    deviation = Budget(epsilon).total_deviation(WHOLE, n_sites, n_sites)
    for steps, size in _DESCENTS:
        weights = np.zeros(X.shape[1], np.float32)
        for _ in range(steps):
            pulls = np.minimum(1 / (1 + np.exp(signs * (X @ weights) / scale)) / scale, 0.5 / lengths)
            noise = 0.5 * deviation * steps**0.5 * rng.standard_normal(len(weights), np.float32)
            weights += size * ((signs * pulls) @ X + noise) / len(X)
        models.append(weights)
    return np.transpose(models)


def _each(decisions: np.ndarray, y: np.ndarray, sites: np.ndarray) -> list[float]:
    return [within_site_auc(column, y, sites) for column in decisions.T]


def private_abide(setting: Setting) -> None:
    """The private model on ABIDE over ε, beside noisy gradient descent; full mode only, about 10 minutes"""
    if not (setting.full and REAL.exists()):
        return
    data, centres = Abide.load(), load_atlas(REAL / "abide" / "nodes.csv").centres
    X, y, sites = matrix_logarithm(edges(data)), data.y, data.sites
    columns = ("private", "its accuracy", "its own estimate", "adapted at each site", "noisy descent")
    header("ABIDE, five outer folds, three seeds, three draws of noise: within-site AUC", "ε", *columns)
    for epsilon in EPSILONS:
        found, descents = [], []
        model = PrivateClassifier(epsilon=epsilon, atlas=centres, logarithm=False)
        for train, test in DRAWS * [fold for seed in SEEDS for fold in data.folds(seed)]:
            decisions = (adapted := model.fit(X[train], y[train], sites[train])).decision_function(X[test])
            for site in model.sites_:
                own = train[sites[train] == site]
                adapted = adapted.adapt(X[own], y[own], site)
            tested = y[test], sites[test]
            private, local = _each(np.c_[decisions, adapted.decision_function(X[test], sites[test])], *tested)
            found.append([private, np.mean((decisions > 0) == y[test]), model.auc_ or np.nan, local])
            descended = noisy_descents(X[train], y[train], len(model.sites_), epsilon)
            descents.append(_each(X[test] @ descended, *tested))
        row(
            epsilon,
            *(f"{mean:.3f}" for mean in (*np.nanmean(found, axis=0), np.mean(descents, axis=0).max())),
        )


def private_sizes(setting: Setting) -> None:
    """The private model over 1,000 to 20,000 simulated subjects, beside models without a guarantee"""
    sizes, regions, tested = ((1000, 2000, 5000, 20000), 100, 3000) if setting.full else ((500,), 20, 500)
    study = simulate(regions=regions, sites=16, subjects=max(sizes) + tested, effect=0.015, seed=SEED)
    X, y, sites = matrix_logarithm(study.features), study.labels, study.sites
    order = np.random.default_rng(SEED).permutation(len(y))
    test = order[:tested][np.bincount(codes := np.unique_inverse(sites[order[:tested]])[1])[codes] >= 20]
    columns = ("private, ε = 2", "ε = 8", "noisy descent, ε = 2", "ε = 8", "multitask", "shared")
    header(f"{regions} regions, 16 sites: within-site AUC", "subjects", *columns)
    chosen: list[dict] = []
    for size in sizes:
        train = order[tested : tested + size]
        given, found = (X[train], y[train], sites[train]), []

        def auc(decisions: np.ndarray) -> float:
            return max(_each(decisions.reshape(len(test), -1), y[test], sites[test]))

        for epsilon in (2, 8):
            model = PrivateClassifier(epsilon=epsilon, atlas=study.centres, logarithm=False)
            found.append(np.mean([auc(model.fit(*given).decision_function(X[test])) for _ in range(2)]))
        found += [auc(X[test] @ noisy_descents(*given[:2], 16, epsilon)) for epsilon in (2, 8)]
        if not chosen:  # a search at every size would take hours
            for settings in (recommended.LOSS, recommended.MODEL):
                best = MultisiteSVCCV(cv=2, tol=0.01, **settings).fit(*given)
                chosen.append(settings | {"lam": best.lam_, "gamma": best.gamma_, "mu": best.mu_ or 1.0})
        for settings in chosen:
            exact = MultisiteSVC(tol=0.01, **settings).fit(*given)
            found.append(auc(exact.decision_function(X[test], sites[test])))
        row(f"{size:,}", *(f"{value:.3f}" for value in found))


def _populations(effect: float) -> dict[str, tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray | None]]:
    """Features, diagnoses, sites and any centres. Sites differ in their share of cases and their means."""
    study, rng = simulate(regions=20, sites=4, subjects=_POPULATION, effect=effect, seed=SEED), _rng()
    table = (
        rng.standard_normal((_POPULATION, 20))
        + rng.normal(0, 0.5, (4, 20))[np.unique_inverse(study.sites)[1]]
    )
    table = (table + 10 * effect * study.labels[:, None]) * np.logspace(-1, 4, 20)
    return {
        "connectome": (matrix_logarithm(study.features), study.labels, study.sites, study.centres),
        "table": (table, study.labels, study.sites, None),
    }


def _rng() -> np.random.Generator:
    return np.random.default_rng(SEED)


def private_scores(setting: Setting) -> None:
    """The AUC that the private model gives of itself, against that on 5,000 fresh subjects"""
    sizes, runs, rng = (300, 3000) if setting.full else (300,), 30 if setting.full else 3, _rng()
    columns = ("subjects", "fresh AUC", "mean error", "intervals that cover", "their width")
    header(f"ε = 2 at four sites, {runs} samples for each row", "features", *columns)
    for effect in (0, 0.025):
        for name, (X, y, sites, centres) in _populations(effect).items():
            fresh, others = np.split(rng.permutation(_POPULATION), [5000])
            model = PrivateClassifier(atlas=centres, logarithm=False)
            for size in sizes:
                found = []
                for train in (rng.choice(others, size, replace=False) for _ in range(runs)):
                    low, high = model.fit(X[train], y[train], sites[train]).auc_interval_
                    auc = within_site_auc(model.decision_function(X[fresh]), y[fresh], sites[fresh])
                    found.append(
                        [
                            auc,
                            (model.auc_ or np.nan) - auc,
                            low <= auc <= high,
                            high - low,
                        ]
                    )
                auc, error, covered, width = np.nanmean(found, axis=0)
                row(name, f"{size:,}", f"{auc:.2f}", f"{error:+.3f}", f"{covered:.0%}", f"{width:.2f}")


def _private_leak() -> float:
    """By the tests that other models' sites run on themselves. A private study spends nothing on it."""
    data, centres, sums = Abide.load(), load_atlas(REAL / "abide" / "nodes.csv").centres, np.zeros(3)
    X, signs = matrix_logarithm(edges(data)), 2 * data.y - 1
    for train, test in (fold for seed in SEEDS for fold in data.folds(seed)):
        model = PrivateClassifier(atlas=centres, logarithm=False).fit(
            X[train], signs[train], data.sites[train]
        )
        decisions = model.decision_function(X)
        for site in model.sites_:
            members, others = (rows[data.sites[rows] == site] for rows in (train, test))
            unseen = Predictions(decisions[None, others], signs[others], others, 0 * others)
            sums += membership_sums(TwoClasses(), signs[members], decisions[members], unseen)
    return float(max(sums[:2]) / sums[2])


def private_cost(setting: Setting) -> None:
    """Time, traffic and leak of ABIDE's study with each model, from files whose features are cached"""
    if not REAL.exists():
        return
    text = (ROOT / "sites" / "abide.toml").read_text().replace("../../shared/data", REAL.as_posix())
    data, loss = text.partition("\n[features]")[0].partition("\n[model]")[0], 'loss = "squared_hinge"'
    studies = {"private": f'{data}\n[model]\nclassifier = "private"'}
    if setting.full:
        studies |= {"multitask": f'{data}\n[model]\n{loss}\nclass_weight = "balanced"', "shared": text}
    header(
        "ABIDE in one process",
        "model",
        "seconds",
        "of which training",
        "rounds",
        "MB for each site",
        "who trained",
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "study.toml")
        for attempt, (name, study) in enumerate([next(iter(studies.items())), *studies.items()]):
            path.write_text(study)
            out = Path(folder, str(attempt))  # the first run fills the cache
            seconds, results = timed(lambda out=out: run_study(path, out, engine="local"))
            rounds, *sent = results["traffic"].values()
            megabytes = sum(sent) / len(results["sites"]) / 1e6
            if attempt:
                leak = results.get("membership_auc") or _private_leak()
                row(
                    name,
                    f"{seconds:.1f}",
                    f"{results['seconds']['training']:.1f}",
                    rounds,
                    f"{megabytes:,.2f}",
                    f"{leak:.2f}",
                )

"""How well the models classify and find edges. No figure here depends on the machine."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.abide import FOLDS, SEEDS, Abide, centralised
from benchmarks.setting import REAL, SEED, Setting, header, row
from federated import MultisiteSVCCV, matrix_logarithm, recommended
from federated.analyses.linear.objective.model import COUPLINGS
from federated.analyses.linear.objective.penalties import PENALTIES
from federated.simulation import simulate

RECOMMENDED = recommended.MODEL | recommended.FEATURES
Decide = Callable[[int, int], dict[str, np.ndarray]]  # from a seed and a fold to each model's decisions


def edges(data: Abide) -> np.ndarray:
    """Pearson correlations."""
    matrices = (x.T @ x / len(x) for x in data.series)
    lower = np.tril_indices(data.series[0].shape[1], -1)
    return np.array([(m / np.sqrt(np.outer(*[m.diagonal().clip(1e-9)] * 2)))[lower] for m in matrices], "f")


def federated(data: Abide, X: np.ndarray, name: str, settings: dict, seed: int, fold: int) -> dict:
    """The default grid is searched inside the training fold."""
    train, test = data.folds(seed)[fold]
    search = MultisiteSVCCV(random_state=seed, **settings).fit(X[train], data.y[train], data.sites[train])
    return {name: search.decision_function(X[test], data.sites[test])}


def scores(data: Abide, decide: Decide) -> Iterator[tuple[str, np.ndarray]]:
    """Each model's accuracy and within-site AUC, as seeds × 2."""
    found: dict[str, np.ndarray] = {}
    for seed in SEEDS:
        for fold, (_, test) in enumerate(data.folds(seed)):
            y, sites = data.y[test], data.sites[test]
            for name, decisions in decide(seed, fold).items():
                within = sum(
                    roc_auc_score(y[sites == site], decisions[sites == site]) * np.mean(data.sites == site)
                    for site in np.unique(sites)
                )
                total = found.setdefault(name, np.zeros((len(SEEDS), 2)))
                total[seed] += np.sum((decisions > 0) == y) / len(data.y), within / FOLDS
    yield from found.items()


def abide(setting: Setting) -> None:
    """Nested cross-validation on ABIDE against a centralised pipeline; full mode only, about 40 minutes"""
    if not (setting.full and REAL.exists()):
        return
    data = Abide.load()
    header("ABIDE, five outer folds, three seeds", "model", "accuracy", "within-site AUC")
    for decide in (
        partial(federated, data, matrix_logarithm(edges(data)), "shared, logarithm", recommended.MODEL),
        partial(federated, data, edges(data), "multitask, correlations", {}),
        partial(centralised, data),
    ):
        for name, values in scores(data, decide):
            row(name, *(f"{v.mean():.3f} ({v.min():.3f} to {v.max():.3f})" for v in values.T))


def left_out_sites(setting: Setting) -> None:
    """Leave-one-site-out on ABIDE, beside age, sex and motion alone; full mode only"""
    if not (setting.full and REAL.exists()):
        return
    data = Abide.load()
    search = MultisiteSVCCV(**RECOMMENDED, leave_site_out=True)
    results = search.fit(edges(data), data.y, data.sites, covariates=data.covariates).results_
    header("ABIDE", "scored", "accuracy", "within-site AUC")
    for name, figures in (
        ("at sites that trained, bias-corrected", results["estimate"]),
        ("at a site that did not train", results["leave_site_out"]["intervals"]),
        ("age, sex and motion alone", results["confounds"]["estimate"]),
    ):
        scored = (figures[score] for score in ("accuracy", "within_site_auc"))
        row(name, *("{value:.3f} ({low:.3f} to {high:.3f})".format(**score) for score in scored))


def shuffled_labels(setting: Setting) -> None:
    """The whole pipeline on labels that are shuffled within sites, where nothing can be found"""
    study = simulate(regions=16, sites=4, subjects=160, effect=0.3, seed=SEED)
    rng, runs, shuffles = np.random.default_rng(SEED), 100 if setting.full else 10, 9
    covariates = rng.normal(size=(len(study.labels), 2))
    steps = {"combat": True, "remove_covariates": True, "standardize": True}
    search = MultisiteSVCCV(
        **RECOMMENDED, **steps, lam=[1e-3, 0.03], gamma=4, mu=16, cv=3, nested=True, permutations=shuffles
    )
    aucs, ranks = [], []
    for run in range(runs):
        y = study.labels.copy()
        for site in np.unique(study.sites):
            y[study.sites == site] = rng.permutation(y[study.sites == site])
        search.set_params(random_state=run).fit(study.features, y, study.sites, covariates=covariates)
        aucs.append(search.auc_)
        ranks.append(round(search.p_value_ * (shuffles + 1)) - 1)
    header(f"{runs} shuffles", "within-site AUC", "its standard error", "runs with p = 0.1, 0.2, ..., 1")
    error = np.std(aucs, ddof=1) / runs**0.5
    row(f"{np.mean(aucs):.3f}", f"{error:.3f}", np.bincount(ranks, minlength=shuffles + 1).tolist())


def planted_edges(setting: Setting) -> None:
    """How well each penalty and coupling finds the simulator's patches"""
    size = (
        {"regions": 64, "sites": 4, "subjects": 240}
        if setting.full
        else {"regions": 32, "sites": 3, "subjects": 90}
    )
    studies = [simulate(**size, effect=0.04, seed=SEED + k) for k in range(3 if setting.full else 1)]
    grid = tuple(2.0**power for power in (-12, -9, -6, -3))
    header("Average precision for the planted edges (within-site AUC)", "penalty", *COUPLINGS)
    for penalty in PENALTIES:
        cells = []
        for coupling in COUPLINGS:
            strengths = {} if coupling == "shared" else {"lam": grid, "gamma": grid}
            found = []
            for study in studies:
                search = MultisiteSVCCV(penalty=penalty, coupling=coupling, atlas=study.centres, **strengths)
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    search.fit(study.features, study.labels, study.sites)
                precision = average_precision_score(study.planted != 0, np.linalg.norm(search.coef_, axis=0))
                found.append((precision, search.auc_))
            cells.append("{:.2f} ({:.2f})".format(*np.mean(found, axis=0)))
        row(penalty, *cells)

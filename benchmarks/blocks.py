"""Several blocks of features: what they gain on ABIDE, what they cost, and their estimate on noise."""

import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from nilearn.connectome import ConnectivityMeasure
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.abide import SEEDS, Abide
from benchmarks.setting import REAL, ROOT, SEED, Setting, header, row
from federated import MultisiteSVCCV, recommended
from federated.data.loading import load_cohort, site_names
from federated.settings.blocks import atlas_of
from federated.settings.files import read_settings
from federated.settings.study import StudySettings
from federated.simulation import simulate

SERIES = {"CC200": "timeseries/{}_rois_cc200.npy", "Harvard-Oxford": "timeseries_ho/{}_rois_ho.npy"}
Decisions = Iterator[tuple[str, np.ndarray]]  # of each model, for a test fold


@dataclass(frozen=True)
class Blocks:
    features: dict[str, np.ndarray]
    subjects: Abide  # without their time series
    ids: tuple[str, ...] = ()

    @classmethod
    def abide(cls) -> "Blocks":
        """The 733 subjects who have all three blocks."""
        study = read_settings(ROOT / "sites" / "abide-blocks.toml", StudySettings)
        data, atlas = study.local_data(), atlas_of(study)
        cohorts = {site: load_cohort(data, atlas, site, workspace=None) for site in site_names(data)}
        features = {
            name: np.vstack([c.blocks[name].features for c in cohorts.values()]) for name in study.blocks
        }
        y = np.concatenate([cohort.labels > 0 for cohort in cohorts.values()]).astype(int)
        sites = np.repeat(list(cohorts), [len(cohort.ids) for cohort in cohorts.values()])
        return cls(features, Abide([], y, sites, np.zeros(0)), sum((c.ids for c in cohorts.values()), ()))

    @classmethod
    def simulated(cls, subjects: int, regions: int) -> "Blocks":
        study, rng = (
            simulate(regions=regions, sites=4, subjects=subjects, seed=SEED),
            np.random.default_rng(SEED),
        )
        features = {
            "edges": study.features,
            "wide": rng.normal(size=(subjects, 300)),
            "narrow": rng.normal(size=(subjects, 10)),
        }
        return cls(features, Abide([], study.labels, study.sites, np.zeros(0)))

    def search(self, names: list[str], **settings: object) -> tuple[MultisiteSVCCV, np.ndarray]:
        """The recommended model with its default grid, and the X that it takes."""
        ends = np.cumsum([0, *(self.features[name].shape[1] for name in names)]).tolist()
        blocks = dict(zip(names, map(slice, ends, ends[1:]), strict=False)) if names[1:] else None
        model = MultisiteSVCCV(**recommended.MODEL, blocks=blocks, **settings)
        return model, np.hstack([self.features[name] for name in names])


def federated(data: Blocks, seed: int, train: np.ndarray, test: np.ndarray) -> Decisions:
    y, sites = data.subjects.y, data.subjects.sites
    for label, names in (("CC200", ["CC200"]), ("all three", list(data.features))):
        model, X = data.search(names, random_state=seed)
        yield (
            f"federated, {label}",
            model.fit(X[train], y[train], sites[train]).decision_function(X[test], sites[test]),
        )


def centralised(data: Blocks, seed: int, train: np.ndarray, test: np.ndarray) -> Decisions:
    """nilearn's tangent features, and an SVM on the pooled rows whose C and blocks' weights are tuned."""
    y, kernels = data.subjects.y, {}
    for name, X in data.features.items():
        if name in SERIES:
            series = [
                StandardScaler().fit_transform(np.load(REAL / "abide" / SERIES[name].format(i)).astype(float))
                for i in data.ids
            ]
            measure = ConnectivityMeasure(kind="tangent", vectorize=True, discard_diagonal=True)
            X = measure.fit([series[i] for i in train]).transform(series)
        X = StandardScaler(with_std=name not in SERIES).fit(X[train]).transform(X)
        kernels[name] = X @ X[train].T / np.square(X[train]).sum(axis=1).mean()

    def tuned(second: float, third: float) -> tuple[float, np.ndarray]:
        kernel = (1 - third) * ((1 - second) * kernels["CC200"] + second * kernels["Harvard-Oxford"])
        kernel += third * kernels["FreeSurfer"]
        folds = data.subjects.folds(seed, train)
        model = SVC(kernel="precomputed", class_weight="balanced")
        search = GridSearchCV(model, {"C": np.logspace(0, 2, 5)}, cv=folds, scoring="roc_auc")
        return search.fit(kernel[train], y[train]).best_score_, search.decision_function(kernel[test])

    found = list(itertools.starmap(tuned, itertools.product((0, 0.25, 0.5, 0.75), (0, 0.05, 0.15, 0.33))))
    yield "nilearn and scikit-learn, CC200", found[0][1]
    yield "nilearn and scikit-learn, all three", max(found, key=lambda each: each[0])[1]


def outer_scores(
    subjects: Abide, seed: int, decide: Callable[..., Decisions]
) -> dict[str, tuple[float, float]]:
    """Each model's accuracy and within-site AUC. A site's is its mean over folds with both classes."""
    correct: dict[str, int] = {}
    aucs: dict[tuple[str, str], list[float]] = {}
    for train, test in subjects.folds(seed):
        y, sites = subjects.y[test], subjects.sites[test]
        for name, decisions in decide(seed, train, test):
            correct[name] = correct.get(name, 0) + np.sum((decisions > 0) == y)
            for site in set(sites[y == 1]) & set(sites[y == 0]):
                aucs.setdefault((name, site), []).append(
                    roc_auc_score(y[sites == site], decisions[sites == site])
                )
    return {
        name: (
            count / len(subjects.y),
            float(np.mean([np.mean(aucs[name, site]) for site in subjects.sites])),
        )
        for name, count in correct.items()
    }


def abide_blocks(setting: Setting) -> None:
    """Three blocks against CC200 alone on ABIDE, nested, beside a centralised pipeline; full mode only"""
    if not (setting.full and REAL.exists()):
        return
    data = Blocks.abide()
    header(
        f"ABIDE, {len(data.ids)} subjects, five outer folds, three seeds",
        "model",
        "accuracy",
        "within-site AUC",
    )
    for decide in (federated, centralised):
        found = [outer_scores(data.subjects, seed, partial(decide, data)) for seed in SEEDS]
        for name in found[0]:
            values = np.transpose([each[name] for each in found])
            row(name, *(f"{v.mean():.3f} ({v.min():.3f} to {v.max():.3f})" for v in values))


def blocks_time(setting: Setting) -> None:
    """A search of three blocks against the sum of their own searches"""
    data = Blocks.abide() if setting.full and REAL.exists() else Blocks.simulated(160, 60)
    studies, seconds = [*([name] for name in data.features), list(data.features)], []
    for _ in range(3):  # in turn, so that a change in the machine's speed touches all alike
        for model, X in map(data.search, studies):
            start = time.perf_counter()
            model.fit(X, data.subjects.y, data.subjects.sites)
            seconds.append(time.perf_counter() - start)
    *alone, together = np.median(np.reshape(seconds, (3, -1)), axis=0)
    header("Seconds for a search", *data.features, "their sum", "as blocks")
    row(*(f"{each:.2f}" for each in (*alone, sum(alone), together)))


def blocks_on_noise(setting: Setting) -> None:
    """The estimate of three blocks, and what each is said to add, with labels shuffled within sites"""
    data, rng, found = Blocks.simulated(160, 16), np.random.default_rng(SEED), []
    for run in range(200 if setting.full else 10):
        y, sites = data.subjects.y.copy(), data.subjects.sites
        for site in np.unique(sites):
            y[sites == site] = rng.permutation(y[sites == site])
        model, X = data.search(list(data.features), random_state=run)
        blocks = model.fit(X, y, sites).results_["blocks"]
        found.append(
            [model.auc_, model.auc_interval_[0] > 0.5, np.mean([b["adds"]["low"] > 0 for b in blocks])]
        )
    auc, beats_chance, adds = np.transpose(found)
    header(f"{len(found)} shuffles", "mean within-site AUC", "said to beat chance", "a block is said to add")
    row(
        f"{auc.mean():.3f} ± {auc.std() / len(auc) ** 0.5:.3f}",
        f"{beats_chance.mean():.1%}",
        f"{adds.mean():.1%}",
    )

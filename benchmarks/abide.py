"""ABIDE I, its outer folds, and what a centralised pipeline makes of them."""

import csv
from dataclasses import dataclass

import numpy as np
from nilearn.connectome import ConnectivityMeasure
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.svm import SVC

from benchmarks.setting import REAL

SEEDS = (0, 1, 2)
FOLDS = 5


@dataclass(frozen=True)
class Abide:
    series: list[np.ndarray]  # each region scaled to unit variance; a flat one is zero
    y: np.ndarray  # 1 is autism
    sites: np.ndarray
    covariates: np.ndarray  # age, sex and motion

    @classmethod
    def load(cls) -> "Abide":
        """All 859 subjects that have a file."""
        with (REAL / "abide" / "phenotypes.csv").open() as file:
            paths = {
                REAL / "abide" / "timeseries" / f"{row['FILE_ID']}_rois_cc200.npy": row
                for row in csv.DictReader(file)
            }
        rows = {path: row for path, row in sorted(paths.items()) if path.exists()}
        raw = (np.load(path).astype(np.float64) for path in rows)
        return cls(
            [(x - x.mean(axis=0)) / np.where(x.std(axis=0) > 0, x.std(axis=0), 1) for x in raw],
            np.array([row["DX_GROUP"] == "1" for row in rows.values()], dtype=int),
            np.array([row["SITE_ID"] for row in rows.values()]),
            np.array(
                [[row[c] for c in ("AGE_AT_SCAN", "SEX", "func_mean_fd")] for row in rows.values()], float
            ),
        )

    def folds(self, seed: int, rows: np.ndarray | slice = slice(None)) -> list[tuple[np.ndarray, np.ndarray]]:
        """Training and test rows, stratified by site and diagnosis."""
        strata = np.char.add(self.sites[rows], self.y[rows].astype(str))
        return list(StratifiedKFold(FOLDS, shuffle=True, random_state=seed).split(strata, strata))


def centralised(data: Abide, seed: int, fold: int) -> dict[str, np.ndarray]:
    """Decisions for a test fold from nilearn's tangent features and scikit-learn's tuned linear models."""
    train, test = data.folds(seed)[fold]
    measure = ConnectivityMeasure(kind="tangent", vectorize=True, discard_diagonal=True)
    X = measure.fit_transform([data.series[i] for i in train])
    unseen = measure.transform([data.series[i] for i in test])
    # Ridge-penalised weights lie in the span of the training rows, so this changes nothing but the time.
    basis = np.linalg.qr(X.T)[0]
    decisions = {}
    for name, model in (("SVM", SVC(kernel="linear")), ("logistic", LogisticRegression(max_iter=1000))):
        search = GridSearchCV(model, {"C": np.logspace(-3, 3, 13)}, cv=data.folds(seed, train))
        decisions[name] = search.fit(X @ basis, data.y[train]).decision_function(unseen @ basis)
    return decisions

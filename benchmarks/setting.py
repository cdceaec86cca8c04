"""What every benchmark is run on, and how it is timed and shown."""

import gc
import time
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from federated import MultisiteSVC, MultisiteSVCCV
from federated.analyses.linear.objective.penalties import PENALTIES
from federated.atlas import load_atlas
from federated.data.loading import load_cohort, site_names
from federated.settings.files import read_settings
from federated.settings.study import StudySettings
from federated.simulation import SimulatedStudy, simulate

ROOT = Path(__file__).resolve().parents[1]
REAL = ROOT.parent / "shared" / "data"
SEED = 7  # the solver's constants were chosen on seeds 0 and 1

Result = TypeVar("Result")


@dataclass(frozen=True)
class Data:
    X: np.ndarray
    y: np.ndarray
    sites: np.ndarray
    centres: np.ndarray
    ids: np.ndarray | None = None  # of real subjects

    @classmethod
    def simulated(cls, **size: Any) -> "Data":
        study: SimulatedStudy = simulate(seed=SEED, **size)
        return cls(study.features, study.labels, study.sites, study.centres)

    @classmethod
    def real(cls, name: str) -> "Data":
        study = read_settings(ROOT / "sites" / f"{name}.toml", StudySettings)
        assert study.data  # which gives plain correlations, whatever [features] says
        atlas, names = load_atlas(REAL / name / "nodes.csv"), site_names(study.data)
        cohorts = [load_cohort(study.data, atlas, site, workspace=None) for site in names]
        X, y, ids = (np.concatenate([getattr(c, f) for c in cohorts]) for f in ("features", "labels", "ids"))
        return cls(X, y, np.repeat(names, [len(c.labels) for c in cohorts]), atlas.centres, ids)

    def fit(self, **settings: Any) -> MultisiteSVC:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # some fits are cut short on purpose
            return MultisiteSVC(atlas=self.centres, **settings).fit(self.X, self.y, sites=self.sites)

    def search(self, **settings: Any) -> MultisiteSVCCV:
        with warnings.catch_warnings():
            warnings.simplefilter("error", ConvergenceWarning)  # a time without its certificates is void
            return MultisiteSVCCV(atlas=self.centres, **settings).fit(self.X, self.y, sites=self.sites)

    def fold(self) -> "Data":
        """Four fifths of the subjects, which is what each fit of a search trains on."""
        rows = np.arange(len(self.y)) % 5 > 0
        return Data(self.X[rows], self.y[rows], self.sites[rows], self.centres)


@dataclass(frozen=True)
class Setting:
    full: bool
    penalties: tuple[str, ...] = tuple(PENALTIES)  # of the searches

    @cached_property
    def data(self) -> Data:
        """The paper's size, on the paper's own nodes where they are at hand; or a small study."""
        if not self.full:
            return Data.simulated(regions=60, sites=4, subjects=160)
        nodes = REAL / "grid347" / "nodes.csv"
        return Data.simulated(regions=load_atlas(nodes).centres if nodes.exists() else 347)


def timed(work: Callable[[], Result], repeats: int = 1) -> tuple[float, Result]:
    """The median wall time, and a result."""
    seconds = []
    for _ in range(repeats):
        gc.collect()
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds)), result


def header(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def warm_up(penalties: Iterable[str]) -> None:
    """Compile or load the kernels, which is timed apart."""
    small = Data.simulated(regions=50, sites=2, subjects=40)
    for penalty in penalties:
        for coupling in ("multitask", "pooled"):
            small.search(penalty=penalty, coupling=coupling, lam=[0.01, 0.02], gamma=[1e-4, 0.01], cv=2)

"""Whether a study's files tell who trained, to someone who has a scan, its diagnosis and its site.

Half of ABIDE trains, through a study file. The tester also has a reference sample: other people who did not.
"""

import json
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from nilearn.connectome import sym_matrix_to_vec, vec_to_sym_matrix
from scipy.cluster.hierarchy import fcluster, ward

from benchmarks.setting import REAL, ROOT, Data, Setting, header, row
from federated import run_study
from federated.results.fields import n_selected
from federated.results.support import study_regions

Results = dict[str, Any]

_SHARED = 'coupling = "shared"\nloss = "squared_hinge"\nclass_weight = "balanced"\ngamma = 0.5\nmu = 64\n'
_TANGENT = "[features]\ntangent = true\nshrinkage = 0.2\n"
MODELS = {
    "shared, tangent, dense": f"{_TANGENT}[model]\n{_SHARED}lam = 0.0001",
    "shared, tangent, sparse": f"{_TANGENT}[model]\n{_SHARED}lam = 0.03",
    "pooled, sparse": '[model]\ncoupling = "pooled"\nlam = 0.016\ngamma = 0.125',
    "multitask, sparse": '[model]\ncoupling = "multitask"\nlam = 0.016\ngamma = 0.125',
}
_GROUPS = 3  # of the people who are tested; those of the other groups who did not train are the reference
_COMPONENTS = 30  # of the reference, which are taken out of a scan since they tell people apart least
_NETWORKS = 20  # the most that a report keeps apart, and so the most telling


@dataclass(frozen=True)
class Tester:
    """Each statistic is turned so that theory expects those who trained to score higher."""

    rows: np.ndarray  # who is tested
    y: np.ndarray  # their diagnoses, as ±1
    scans: tuple[np.ndarray, np.ndarray]  # standardised; and the same, less the leading components
    effect: np.ndarray  # of the diagnosis on each edge, in the reference

    @classmethod
    def of(cls, X: np.ndarray, y: np.ndarray, rows: np.ndarray, reference: np.ndarray) -> "Tester":
        known, scans = ((X[each] - X[reference].mean(0)) / X[reference].std(0) for each in (reference, rows))
        leading = np.linalg.svd(known, full_matrices=False)[2][:_COMPONENTS]
        return cls(rows, y[rows], (scans, scans - scans @ leading.T @ leading), y[reference] @ known)

    def statistics(self, values: np.ndarray) -> Iterator[np.ndarray]:
        """`values` is what the files say of each edge."""
        if values.min() < 0:  # a member pushes each weight towards their own side
            yield from (self.y * (scans @ values) for scans in self.scans)
            return
        # With no signs given, the reference's stand in. What it would predict by itself tells nothing.
        alike = np.argsort(np.argsort(np.abs(self.effect))) * 20 // len(values)
        surprise = values - (np.bincount(alike, values) / np.bincount(alike))[alike]
        for scans in self.scans:
            yield self.y * (scans @ (np.sign(self.effect) * values))
            yield (towards := self.y * (scans @ (self.effect * surprise)))
            # A member's extreme edges are selected more often, whatever their signs.
            yield (extreme := scans**2 @ (values - values.mean()) / (scans**2).mean(axis=1))
            yield towards / towards.std() + extreme / extreme.std()


def disclosures(results: Results) -> dict[str, np.ndarray]:
    """All that results say of the edges, each as a number for every edge. Pages and exports add nothing."""
    model, found = results["model"], {}

    def spread(edges: list[int], values: Any) -> np.ndarray:
        dense = np.zeros(results["cohort"]["features"])
        dense[edges] = values
        return dense

    for name, edges, values in (
        ("signs", model["largest"], model["signs"]),
        ("largest", model["largest"], 1),
        ("support", model["selected"], 1),
        ("fold counts", model["selected"], model["fold_counts"]),
    ):
        if edges and values:
            found[name] = spread(edges, values)
    if counts := (results["selection_frequency"] or {}).get("counts"):
        found["refit counts"] = np.array(counts, dtype=float)
    if by_network := model.get("by_network"):
        group_of = study_regions(results).groups()[1]
        a, b = (group_of[end] for end in np.tril_indices(len(group_of), -1))
        for key in filter(by_network.get, ("selected", "largest")):
            shares = np.array(by_network[key], dtype=float)[a, b] / np.array(by_network["edges"])[a, b]
            found[f"networks' {key}"] = np.where(np.isnan(shares), np.nanmean(shares), shares)
    return {name: values for name, values in found.items() if np.ptp(values)}


def testers(X: np.ndarray, y: np.ndarray, strata: np.ndarray, trained: np.ndarray) -> list[Tester]:
    group = np.argsort(np.lexsort((strata, trained))) % _GROUPS
    return [Tester.of(X, y, group == each, ~trained & (group != each)) for each in range(_GROUPS)]


def aucs(values: np.ndarray, testers: list[Tester], strata: np.ndarray, trained: np.ndarray) -> np.ndarray:
    """Of each statistic, among people of one site and diagnosis, which the tester knows."""
    found, sizes = [], []
    for tester in testers:
        scores = np.array(list(tester.statistics(values)))
        for stratum in np.unique(strata):
            among = strata[tester.rows] == stratum
            members, others = (scores[:, among & (trained[tester.rows] == each)] for each in (True, False))
            if members.size and others.size:
                found.append((1 + np.sign(members[:, :, None] - others[:, None]).mean(axis=(1, 2))) / 2)
                sizes.append(among.sum())
    return np.average(found, axis=0, weights=sizes)


def half(strata: np.ndarray, seed: int) -> np.ndarray:
    shuffled = np.random.default_rng(seed).random(len(strata))
    return np.argsort(np.lexsort((shuffled, strata))) % 2 == 0


def _logarithms(X: np.ndarray) -> np.ndarray:
    """Nearly the tangent features, and needing nothing of the study."""

    def logarithm(edges: np.ndarray) -> np.ndarray:
        matrix = vec_to_sym_matrix(0.7 * edges, np.full(int((2 * len(edges)) ** 0.5) + 1, 0.5**0.5))
        values, vectors = np.linalg.eigh(matrix)
        return sym_matrix_to_vec((vectors * np.log(values)) @ vectors.T, discard_diagonal=True)

    return np.array(list(map(logarithm, X)), dtype=np.float32)


def _fit(folder: Path, model: str, ids: np.ndarray, centres: np.ndarray) -> list[Results]:
    """The restricted results and the shareable ones, as they were written."""
    networks = fcluster(ward(centres), _NETWORKS, "maxclust")
    table = np.column_stack([centres, networks])
    np.savetxt(folder / "nodes.csv", table, "%g", ",", header="x,y,z,network", comments="")
    data = (ROOT / "sites" / "abide.toml").read_text().partition("[data]")[2].partition("covariates")[0]
    (folder / "study.toml").write_text(
        f'atlas = "nodes.csv"\n[data]{data.replace("../../shared/data", REAL.as_posix())}'
        f"keep = {{ FILE_ID = {json.dumps(ids.tolist())} }}\n{model}\n[validation]\nfolds = 3\nrefits = 5\n"
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        run_study(folder / "study.toml", folder, engine="local")
    return [json.loads((folder / name).read_text()) for name in ("restricted/results.json", "results.json")]


def membership(setting: Setting) -> None:
    """A test of who trained, on ABIDE's shareable and restricted results; one random half, or five in full"""
    if not REAL.exists():
        return
    data, seeds = Data.real("abide"), range(5 if setting.full else 1)
    strata = np.unique(np.char.add(data.sites, data.y.astype(str)), return_inverse=True)[1]
    features, y = {False: data.X, True: _logarithms(data.X)}, data.y.astype(np.float32)
    found: dict[str, dict[str, list[np.ndarray]]] = {name: {} for name in MODELS}
    sizes: dict[str, list[int]] = {name: [] for name in MODELS}
    with tempfile.TemporaryDirectory() as folder:
        for seed in seeds:
            trained = half(strata, seed)
            ready = {is_tangent: testers(X, y, strata, trained) for is_tangent, X in features.items()}
            for name, model in MODELS.items():
                whole, shared = _fit(Path(folder), model, data.ids[trained], data.centres)
                sizes[name].append(n_selected(shared["model"]))
                told = disclosures(whole) | {f"shared {key}": v for key, v in disclosures(shared).items()}
                for key, values in told.items():
                    found[name].setdefault(key, []).append(
                        aucs(values, ready[_TANGENT in model], strata, trained)
                    )
                if "signs" in told:  # the simplest test of all
                    plain = aucs(told["signs"], ready[False], strata, trained)[:1]
                    found[name].setdefault("signs, on plain correlations", []).append(plain)
    restricted = (
        "signs, on plain correlations",
        "signs",
        "largest",
        "support",
        "fold counts",
        "refit counts",
    )
    title = f"Who trained: the AUC of the best statistic, as a mean over {len(seeds)} random halves of ABIDE"
    header(title, "model", "edges selected", "shareable files", *(f"restricted: {key}" for key in restricted))
    for name, scores in found.items():
        best = {key: np.mean(values, axis=0).max() for key, values in scores.items()}
        shareable = max(value for key, value in best.items() if key.startswith("shared"))
        cells = (f"{best[key]:.2f}" if key in best else "" for key in restricted)
        row(name, f"{np.mean(sizes[name]):,.0f}", f"{shareable:.2f}", *cells)

"""How well sites find repeat scans: what noise scores, and who is joined by mistake."""

from collections.abc import Callable
from unittest.mock import patch

import numpy as np

from benchmarks.abide import Abide
from benchmarks.setting import REAL, Data, Setting, header, row
from federated import MultisiteSVCCV
from federated.validation.site.repeats import find_repeats

Scans = tuple[np.ndarray, np.ndarray, np.ndarray]  # features, and each row's person and site

DESIGNS = {
    "160 people twice": [2] * 160,
    "80 people four times": [4] * 80,
    "32 people ten times": [10] * 32,
    "40 of 280 people twice": [2] * 40 + [1] * 240,
}
RELIABILITIES = (0.2, 0.4, 0.7, 1.0)


def repeat_scans(setting: Setting) -> None:
    """The AUC of random labels when people have several scans"""
    seeds, titles = range(10 if setting.full else 1), (f"reliability {r}" for r in RELIABILITIES)
    header("AUC of noise, without and with the search for repeats", "435 features at 2 sites", *titles)
    for name, counts in DESIGNS.items():
        row(name, *(_aucs([_simulated(counts, r, seed) for seed in seeds]) for r in RELIABILITIES))
    if not (setting.full and REAL.exists()):
        return
    header("AUC of noise when each ABIDE scan is cut into parts", "parts", "without and with")
    abide = Abide.load()
    for parts in (2, 4):
        row(parts, _aucs([_cut(abide, parts)] * 2))
    header("Subjects joined to another at their site", "data", "subjects", "joined")
    for name in ("abide", "adhd200"):
        data = Data.real(name)
        sites = (data.X[data.sites == site] for site in np.unique(data.sites))
        row(name, len(data.y), sum(len(own) - len(set(find_repeats(own))) for own in sites))


def _simulated(counts: list[int], reliability: float, seed: int) -> Scans:
    rng, person = np.random.default_rng(seed), np.repeat(np.arange(len(counts)), counts)
    own, noise = rng.normal(size=(len(counts), 435))[person], rng.normal(size=(len(person), 435))
    return np.sqrt(reliability) * own + np.sqrt(1 - reliability) * noise, person, person % 2


def _cut(abide: Abide, parts: int) -> Scans:
    edges, person = np.tril_indices(200, -1), np.arange(len(abide.y)).repeat(parts)
    with np.errstate(invalid="ignore"):  # of flat regions
        features = [
            np.corrcoef(part.T)[edges] for each in abide.series for part in np.array_split(each, parts)
        ]
    return np.nan_to_num(np.array(features, dtype=np.float32), copy=False), person, abide.sites[person]


def _aucs(studies: list[Scans]) -> str:
    def mean_auc(finder: Callable[[np.ndarray], np.ndarray]) -> float:
        aucs = []
        for seed, (features, person, sites) in enumerate(studies):
            labels = np.random.default_rng(seed).permutation(person.max() + 1)[person] % 2
            with patch("federated.validation.site.grouping.find_repeats", finder):
                aucs.append(MultisiteSVCCV(lam=0, gamma=1).fit(features, labels, sites=sites).auc_)
        return float(np.mean(aucs))

    return f"{mean_auc(lambda features: np.arange(len(features))):.2f}, {mean_auc(find_repeats):.2f}"

"""People who were scanned at several simulated sites. Only the owner of all the sites can find them.

Such a person gets a negative group code, which `draw_folds` puts in the same fold at every site. A study's
sites run apart from their owner, so they leave a sample of their features in their folders, and find the
codes there. No message holds either.
"""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from federated.data.cohort import Cohort
from federated.storage.files import atomic_write
from federated.validation.site.repeats import Codes, find_repeats, merged

_SAMPLE, _MATCHES = "sample.npz", "shared-people.npy"
_COLUMNS = 2_048
_FEW = 0.01  # of all scans; even exact copies then add only 2% to a variance


def shared_codes(
    features: np.ndarray, targets: np.ndarray, sites: Codes, groups: Codes | None, seed: int
) -> Codes | None:
    """`groups`, with a negative code for each that has someone's scans at several sites."""
    repeats = find_repeats(features, sites)
    if not _at_several(repeats, sites).any():
        return groups
    groups = repeats if groups is None else merged(groups, repeats)
    shared = _at_several(groups, sites)
    _, first, places = np.unique(groups[shared], return_index=True, return_inverse=True)
    # Neighbouring codes go to different folds, so this order stratifies them.
    order = np.lexsort((np.random.default_rng(abs(seed)).random(len(first)), targets[shared][first]))
    groups[shared] = -1 - np.argsort(order)[places]
    return groups


def _at_several(codes: Codes, sites: Codes) -> NDArray[np.bool_]:
    return np.isin(codes, codes[_at_a_later_site(codes, sites)])


def surplus(codes: Codes, sites: Codes) -> NDArray[np.bool_]:
    """The scans to leave out so that each person is at one site, unless they are too few to matter."""
    later = _at_a_later_site(codes, sites)
    return later & (later.mean() > _FEW)


def _at_a_later_site(codes: Codes, sites: Codes) -> NDArray[np.bool_]:
    """The scans of someone whom a site earlier in order has too."""
    _, places = np.unique(codes, return_inverse=True)
    first = np.full(len(codes), sites.max())
    np.minimum.at(first, places, sites)
    return sites != first[places]


def leave_sample(folder: Path, cohort: Cohort, trains: NDArray[np.bool_]) -> None:
    columns = np.sort(np.random.default_rng(0).permutation(cohort.features.shape[1])[:_COLUMNS])
    (folder / _MATCHES).unlink(missing_ok=True)
    with atomic_write(folder / _SAMPLE, durable=False) as file:
        np.savez(file, features=cohort.features.take(columns, axis=1), targets=cohort.labels, trains=trains)


def match_samples(folders: Iterable[Path], seed: int, *, wanted: bool) -> None:
    """Takes the samples away. They are not `wanted` if the study scores nobody."""
    samples = {}
    for folder in folders:
        with np.load(folder / _SAMPLE) as sample:
            samples[folder] = dict(sample) if wanted else {}
        (folder / _SAMPLE).unlink()
    if not wanted or len(samples) < 2:
        return
    features, targets, trains = (
        np.concatenate([sample[part] for sample in samples.values()])
        for part in ("features", "targets", "trains")
    )
    sites = np.repeat(np.arange(len(samples)), [len(sample["targets"]) for sample in samples.values()])
    if (codes := shared_codes(features, targets, sites, None, seed)) is not None:
        matches = np.stack([codes, np.isin(codes, codes[trains]), surplus(codes, sites)])
        for site, folder in enumerate(samples):
            with atomic_write(folder / _MATCHES, durable=False) as file:
                np.save(file, matches[:, sites == site])


def take_matches(folder: Path, subjects: int) -> NDArray[np.bool_]:
    """Who has trained at another site. For a site that then leaves them out, so that its rows change."""
    has_trained = read_matches(folder, subjects)[1]
    (folder / _MATCHES).unlink(missing_ok=True)
    return has_trained


def read_matches(folder: Path | None, subjects: int) -> tuple[Codes, NDArray[np.bool_]]:
    """Each subject's code, and whether someone with that code is known to train at any site."""
    if folder is None or not (folder / _MATCHES).is_file():
        return np.arange(subjects), np.zeros(subjects, dtype=bool)
    codes, has_trained, *_ = np.load(folder / _MATCHES)
    return codes, has_trained.astype(bool)


def counted_elsewhere(folder: Path | None, subjects: int) -> NDArray[np.bool_]:
    """For an analysis that takes each person from one site only."""
    if folder is None or not (folder / _MATCHES).is_file():
        return np.zeros(subjects, dtype=bool)
    return np.load(folder / _MATCHES)[2].astype(bool)

"""Read one site's subjects, and find everything that is wrong with them."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import mode

import numpy as np
from numpy.typing import NDArray

from federated.atlas import Atlas
from federated.data.connectomes import regions
from federated.data.connectomes.scans import Attempt, Extractor, Facts
from federated.data.files.finding import one_file_each
from federated.data.fingerprints import feature_fingerprints
from federated.data.readers.features import read_features
from federated.data.subjects.listing import FAULTY, Listing
from federated.data.subjects.table import Subject
from federated.errors import SubjectError, fault
from federated.features.edges import regions_of
from federated.mappings import collect
from federated.settings.data import DataSettings


@dataclass
class Inspection:
    """One site's subjects after their files were read. `Subject.reason` says who is out."""

    listing: Listing
    subjects: list[Subject]
    features: dict[Subject, NDArray[np.float32]] = field(default_factory=dict)
    facts: dict[Subject, Facts] = field(default_factory=dict)
    faults: list[SubjectError] = field(default_factory=list)
    feature_names: list[str] = field(default_factory=list)  # where the features are the columns of tables
    blocks: "dict[str, Inspection]" = field(default_factory=dict)  # of the same subjects, by name

    @property
    def included(self) -> list[Subject]:
        return [subject for subject in self.subjects if not subject.reason]

    @property
    def excluded(self) -> dict[str, int]:
        return dict(Counter(subject.reason for subject in self.subjects if subject.reason).most_common())

    @property
    def with_flat_regions(self) -> int:
        return sum(self.facts[subject].flat > 0 for subject in self.included)

    @property
    def names_digest(self) -> str:
        return max((self.facts[subject].names for subject in self.included), default="")

    def report(self, subject: Subject, found: SubjectError) -> None:
        subject.leave_out(FAULTY, str(found))
        self.faults.append(found)


def inspect_site(
    listing: Listing,
    atlas: Atlas | None,
    site: str | None,
    *,
    workspace: Path | None = None,
    attempts: Iterator[Attempt] | None = None,
) -> Inspection:
    """`attempts` are the results of `readings`, if the caller runs those itself."""
    data = listing.data
    inspection = Inspection(listing, listing.at(site))
    if data.blocks:
        for name, (own, its_atlas) in _blocks(listing, atlas, site).items():
            inspection.blocks[name] = inspect_site(
                own, its_atlas, None, workspace=workspace, attempts=attempts
            )
        return _joined(inspection)
    if one_file_each(data):
        _take(inspection, attempts or (read() for read in readings(listing, atlas, site, workspace)))
    else:
        _read_tables(inspection)
    _leave_out_unusable(inspection)
    if inspection.included:
        _report_odd_sizes(inspection)
        _report_odd_names(inspection)
        inspection.faults += _wrong_for_everybody(inspection, atlas)
    if listing.labelled:
        _leave_out_copies(inspection.included, inspection.facts)
    return inspection


def readings(
    listing: Listing, atlas: Atlas | None, site: str | None, workspace: Path | None = None
) -> list[Callable[[], Attempt]]:
    """A job for each of the site's subjects who is still in and has files of their own."""
    data, subjects = listing.data, [subject for subject in listing.at(site) if not subject.reason]
    if data.blocks:
        return [
            job for own in _blocks(listing, atlas, site).values() for job in readings(*own, None, workspace)
        ]
    if not one_file_each(data):
        return []
    cache = data.cache if data.cache is not None else workspace and workspace / "cache"
    extractor = Extractor(
        data, atlas, [path for subject in subjects for path in subject.files], cache or None
    )
    return [partial(extractor.attempt, subject.files) for subject in subjects]


def _blocks(
    listing: Listing, atlas: Atlas | None, site: str | None
) -> dict[str, tuple[Listing, Atlas | None]]:
    """For each block, a copy of the site's rows with that block's files, and its atlas."""
    subjects, found = listing.at(site), {}
    for name, data in listing.data.blocks.items():
        own = [replace(subject, files=subject.block_files[name]) for subject in subjects]
        found[name] = Listing(data, own, listing.labelled), atlas and atlas.blocks[name]
    return found


def _joined(inspection: Inspection) -> Inspection:
    """Whoever is out of one block is out of all."""
    names, parts = list(inspection.blocks), list(inspection.blocks.values())
    for subject, *rows in zip(inspection.subjects, *(part.subjects for part in parts), strict=True):
        for name, row in zip(names, rows, strict=True):
            if row.reason:
                subject.leave_out(
                    FAULTY if row.reason == FAULTY else f"{row.reason} in block {name}", row.note
                )
        for row in rows if subject.reason else ():
            row.leave_out(subject.reason)
        if not subject.reason:
            pairs = list(zip(parts, rows, strict=True))
            facts = [part.facts[row] for part, row in pairs]
            inspection.features[subject] = np.concatenate([part.features[row] for part, row in pairs])
            runs = [run for each in facts for run in each.runs]
            flat, volumes = sum(each.flat for each in facts), max(each.volumes for each in facts)
            inspection.facts[subject] = Facts(flat=flat, runs=runs, volumes=volumes)
            subject.note = "; ".join(dict.fromkeys(row.note for row in rows if row.note))
    inspection.faults = [found for part in parts for found in part.faults]
    return inspection


def _take(inspection: Inspection, attempts: Iterator[Attempt]) -> None:
    for subject, attempt in zip(inspection.included, attempts, strict=False):
        if isinstance(attempt, SubjectError):
            inspection.report(subject, attempt)
        else:
            inspection.features[subject], inspection.facts[subject] = attempt


def _read_tables(inspection: Inspection) -> None:
    subjects = inspection.included
    values, names, inspection.faults = read_features(inspection.listing.data, subjects)
    inspection.feature_names, digest = names, regions.digest(names)
    for subject, row in zip(subjects, values, strict=True):
        inspection.features[subject] = row
        inspection.facts[subject] = Facts(names=digest, runs=feature_fingerprints(row))


def _leave_out_unusable(inspection: Inspection) -> None:
    data = inspection.listing.data
    for subject in inspection.included:
        facts, features = inspection.facts[subject], inspection.features[subject]
        flat = f"{facts.flat} of {facts.regions} regions are flat" if facts.flat else ""
        short = f"{facts.short_runs} of {len(subject.files)} runs are too short" if facts.short_runs else ""
        if short and not facts.runs:
            subject.leave_out("scan too short", f"min_volumes is {data.min_volumes}")
        elif facts.flat > data.max_flat * facts.regions or not features.size:
            subject.leave_out("too many flat regions", flat)
        elif not np.isfinite(features).all():
            subject.leave_out("missing features", f"{np.count_nonzero(~np.isfinite(features))} values")
        else:
            gaps = [f"no {column}" for column in data.covariates if not subject.cells[column]]
            subject.note = "; ".join(filter(None, (flat, short, *gaps)))


def _report_odd_sizes(inspection: Inspection) -> None:
    data = inspection.listing.data
    sizes = {subject: inspection.features[subject].size for subject in inspection.included}
    usual = mode(sizes.values())
    cause = "Subjects differ in their number of regions or features. Process them all with one atlas."
    for subject, size in sizes.items():
        if size != usual:
            facts = f"It has {_extent(size, data)}, most have {_extent(usual, data)}."
            inspection.report(subject, fault(subject.files[0], cause, facts))


def _report_odd_names(inspection: Inspection) -> None:
    named = {subject: names for subject in inspection.included if (names := inspection.facts[subject].names)}
    usual = mode(named.values()) if named else ""
    cause = (
        "Subjects' files name other regions, or the same in another order. Give an atlas with these names in "
        "a `name` column, so that they can be sorted."
    )
    for subject, names in named.items():
        if names != usual:
            inspection.report(subject, fault(subject.files[0], cause))


def _wrong_for_everybody(inspection: Inspection, atlas: Atlas | None) -> Iterator[SubjectError]:
    data, kept = inspection.listing.data, [inspection.facts[subject] for subject in inspection.included]
    where = ", ".join(map(str, data.files or data.subjects))
    size = inspection.features[inspection.included[0]].size
    if atlas is not None and data.kind == "features" and size != (edges := math.comb(atlas.n_regions, 2)):
        cause = "The features are not the atlas's edges. Give one feature for each edge, or remove the atlas."
        yield fault(where, cause, f"There are {size}, for {edges} edges.")
    if all(each.stored_regions < each.regions for each in kept):
        cause = "No file has all the atlas's regions. Give the atlas that the files were made with."
        yield fault(where, cause, f"The first has {kept[0].stored_regions} of {kept[0].regions}.")
    if data.kind == "fisher_z" and all(each.like_correlation for each in kept):
        cause = 'Every matrix has a diagonal of 1 and nothing larger, unlike z. Set kind = "correlation".'
        yield fault(where, cause)


def _extent(size: int, data: DataSettings) -> str:
    return f"{size} features" if data.kind == "features" else f"{regions_of(size)} regions"


def _leave_out_copies(subjects: list[Subject], facts: dict[Subject, Facts]) -> None:
    """A scan under two ids would be tested on itself. It is used once, or never if its rows disagree."""
    in_order = sorted(subjects, key=lambda subject: subject.key)
    holders = collect((run, subject) for subject in in_order for run in facts[subject].runs)
    for first, *others in holders.values():
        agree = all(other.label == first.label for other in others)
        for other in others:
            other.leave_out("same scan as another id", first.id)
        if not agree:
            what = "diagnosis" if isinstance(first.called, str) else "target"
            first.leave_out("same scan as another id", f"{others[0].id}, whose {what} differs")

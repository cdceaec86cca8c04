"""Read one site's subjects, and find everything that is wrong with them."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import mode

import numpy as np
from numpy.typing import NDArray

from federated.atlas import Atlas
from federated.data.connectomes import regions
from federated.data.connectomes.scans import Attempt, Extractor, Facts, Failure
from federated.data.faults import fault
from federated.data.files.finding import one_file_each
from federated.data.fingerprints import feature_fingerprints
from federated.data.readers.features import read_features
from federated.data.subjects.roster import FAULTY, Roster
from federated.data.subjects.table import Subject
from federated.errors import SubjectError
from federated.features.edges import regions_of
from federated.mappings import collect
from federated.settings.data import DataSettings


@dataclass
class Review:
    """One site's subjects after their files were read. `Subject.reason` says who is out."""

    roster: Roster
    subjects: list[Subject]
    features: dict[Subject, NDArray[np.float32]] = field(default_factory=dict)
    facts: dict[Subject, Facts] = field(default_factory=dict)
    faults: list[SubjectError] = field(default_factory=list)
    feature_names: list[str] = field(default_factory=list)  # where the features are the columns of tables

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


def review_site(
    roster: Roster,
    atlas: Atlas | None,
    site: str | None,
    *,
    workspace: Path | None = None,
    attempts: Iterator[Attempt] | None = None,
) -> Review:
    """`attempts` are the results of `readings`, if the caller runs those itself."""
    data = roster.data
    review = Review(roster, roster.at(site))
    if one_file_each(data):
        _take(review, attempts or (read() for read in readings(roster, atlas, site, workspace)))
    else:
        _read_tables(review)
    _leave_out_unusable(review)
    if review.included:
        _report_odd_sizes(review)
        _report_odd_names(review)
        review.faults += _wrong_for_everybody(review, atlas)
    if roster.labelled:
        _leave_out_copies(review.included, review.facts)
    return review


def readings(
    roster: Roster, atlas: Atlas | None, site: str | None, workspace: Path | None = None
) -> list[Callable[[], Attempt]]:
    """A job for each of the site's subjects who is still in and has files of their own."""
    data, subjects = roster.data, [subject for subject in roster.at(site) if not subject.reason]
    if not one_file_each(data):
        return []
    cache = data.cache if data.cache is not None else workspace and workspace / "cache"
    extractor = Extractor(
        data, atlas, [path for subject in subjects for path in subject.files], cache or None
    )
    return [partial(extractor.attempt, subject.files) for subject in subjects]


def _take(review: Review, attempts: Iterator[Attempt]) -> None:
    for subject, attempt in zip(review.included, attempts, strict=False):
        if isinstance(attempt, Failure):
            review.report(subject, SubjectError(attempt.detail, cause=attempt.cause))
        else:
            review.features[subject], review.facts[subject] = attempt


def _read_tables(review: Review) -> None:
    subjects = review.included
    values, names, review.faults = read_features(review.roster.data, subjects)
    review.feature_names, digest = names, regions.digest(names)
    for subject, row in zip(subjects, values, strict=True):
        review.features[subject] = row
        review.facts[subject] = Facts(names=digest, runs=feature_fingerprints(row))


def _leave_out_unusable(review: Review) -> None:
    data = review.roster.data
    for subject in review.included:
        facts, features = review.facts[subject], review.features[subject]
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


def _report_odd_sizes(review: Review) -> None:
    data, sizes = review.roster.data, {subject: review.features[subject].size for subject in review.included}
    usual = mode(sizes.values())
    cause = "Subjects differ in their number of regions or features. Process them all with one atlas."
    for subject, size in sizes.items():
        if size != usual:
            facts = f"It has {_extent(size, data)}, most have {_extent(usual, data)}."
            review.report(subject, fault(subject.files[0], cause, facts))


def _report_odd_names(review: Review) -> None:
    named = {subject: names for subject in review.included if (names := review.facts[subject].names)}
    usual = mode(named.values()) if named else ""
    cause = (
        "Subjects' files name other regions, or the same in another order. Give an atlas with these names in "
        "a `name` column, so that they can be sorted."
    )
    for subject, names in named.items():
        if names != usual:
            review.report(subject, fault(subject.files[0], cause))


def _wrong_for_everybody(review: Review, atlas: Atlas | None) -> Iterator[SubjectError]:
    data, kept = review.roster.data, [review.facts[subject] for subject in review.included]
    where, size = ", ".join(map(str, data.files or data.subjects)), review.features[review.included[0]].size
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
            first.leave_out("same scan as another id", f"{others[0].id}, whose diagnosis differs")

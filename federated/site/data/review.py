"""Read one site's subjects, find everything that is wrong, and make the cohort."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from federated.atlas import Atlas
from federated.errors import SubjectError
from federated.settings.data import DataSettings
from federated.site.cohort import Cohort
from federated.site.data import covariates, regions, screening
from federated.site.data.faults import combine, fault
from federated.site.data.features import read_features
from federated.site.data.files import one_file_each
from federated.site.data.fingerprints import feature_fingerprints, write_fingerprints
from federated.site.data.listing import write_listing
from federated.site.data.roster import FAULTY, Roster, draw_up, nobody_left
from federated.site.data.scans import Extractor, Facts
from federated.site.data.subjects import Subject
from federated.tables.cells import code

Track = Callable[[list[Subject]], Iterable[Subject]]


@dataclass
class Review:
    """One site's subjects after their files were read. `Subject.reason` says who is out."""

    roster: Roster
    subjects: list[Subject]
    features: dict[Subject, NDArray[np.float32]] = field(default_factory=dict)
    facts: dict[Subject, Facts] = field(default_factory=dict)
    faults: list[SubjectError] = field(default_factory=list)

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


def load_cohort(
    data: DataSettings,
    atlas: Atlas | None,
    site: str | None,
    *,
    workspace: Path | None,
    labelled: bool = True,
    screening: NDArray[np.float64] | None = None,
) -> Cohort:
    """One site's subjects, in the order of the table.

    `site` is a value of the site column, or None for the whole table. `screening` is `screening_sums`
    added over all sites; without it, this table is the whole study. Who is in and out, and why, is
    written to `workspace`. For prediction, `labelled=False` applies only `keep` and `drop`.
    """
    roster = draw_up(data, labelled=labelled)
    roster.screen(screening)
    review = review_site(roster, atlas, site, workspace=workspace)
    if workspace is not None:
        write_listing(workspace, review.subjects, roster.strays)
        write_fingerprints(workspace, (run for s in review.included for run in review.facts[s].runs))
    if roster.faults or review.faults:
        raise combine(roster.faults + review.faults)
    if not review.included:
        raise nobody_left(review.subjects)
    return _cohort(review)


def review_site(
    roster: Roster,
    atlas: Atlas | None,
    site: str | None,
    *,
    workspace: Path | None = None,
    track: Track = iter,
) -> Review:
    data = roster.data
    review = Review(roster, roster.at(site))
    if one_file_each(data):
        cache = data.cache if data.cache is not None else workspace and workspace / "cache"
        files = [path for subject in review.included for path in subject.files]
        _read_files(review, Extractor(data, atlas, files, cache or None), track)
    else:
        _read_tables(review)
    _leave_out_unusable(review)
    _check_alike(review, atlas)
    if roster.labelled:
        leave_out_copies(review.included, review.facts)
    return review


def _read_files(review: Review, extractor: Extractor, track: Track) -> None:
    for subject in track(review.included):
        try:
            review.features[subject], review.facts[subject] = extractor.extract(subject.files)
        except SubjectError as found:
            # Without its traceback, which would keep the file's contents in memory.
            review.report(subject, SubjectError(str(found), cause=found.cause))


def _read_tables(review: Review) -> None:
    subjects = review.included
    values, names, review.faults = read_features(review.roster.data, subjects)
    digest = regions.digest(names)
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


def _check_alike(review: Review, atlas: Atlas | None) -> None:
    """The odd ones out are those that differ from most."""
    if not review.included:
        return
    data, facts = review.roster.data, review.facts
    (size, _), *_ = Counter(review.features[subject].size for subject in review.included).most_common()
    for subject in review.included:
        if (own := review.features[subject].size) != size:
            cause = "Subjects differ in their number of regions or features. Process them all with one atlas."
            review.report(
                subject,
                fault(
                    subject.files[0], cause, f"It has {_extent(own, data)}, most have {_extent(size, data)}."
                ),
            )
    names = Counter(facts[subject].names for subject in review.included if facts[subject].names).most_common(
        1
    )
    for subject in review.included:
        if facts[subject].names and facts[subject].names != names[0][0]:
            cause = (
                "Subjects' files name other regions, or the same in another order. Give an atlas with these "
                "names in a `name` column, so that they can be sorted."
            )
            review.report(subject, fault(subject.files[0], cause))

    where, kept = ", ".join(map(str, data.files or data.subjects)), [facts[s] for s in review.included]
    if atlas is not None and data.kind == "features" and size != math.comb(atlas.n_regions, 2):
        cause = "The features are not the atlas's edges. Give one feature for each edge, or remove the atlas."
        review.faults.append(
            fault(where, cause, f"There are {size}, for {math.comb(atlas.n_regions, 2)} edges.")
        )
    if all(each.stored_regions < each.regions for each in kept):
        cause = "No file has all the atlas's regions. Give the atlas that the files were made with."
        review.faults.append(
            fault(where, cause, f"The first has {kept[0].stored_regions} of {kept[0].regions}.")
        )
    if data.kind == "fisher_z" and all(each.like_correlation for each in kept):
        cause = 'Every matrix has a diagonal of 1 and nothing larger, unlike z. Set kind = "correlation".'
        review.faults.append(fault(where, cause))


def _extent(size: int, data: DataSettings) -> str:
    return f"{size} features" if data.kind == "features" else f"{math.isqrt(2 * size) + 1} regions"


def leave_out_copies(subjects: list[Subject], facts: dict[Subject, Facts]) -> None:
    """A scan under two ids would be tested on itself. It is used once, or never if its rows disagree."""
    holders: dict[str, list[Subject]] = {}
    for subject in sorted(subjects, key=lambda subject: subject.key):
        for run in facts[subject].runs:
            holders.setdefault(run, []).append(subject)
    for first, *others in holders.values():
        agree = all(other.label == first.label for other in others)
        for other in others:
            other.leave_out("same scan as another id", first.id)
        if not agree:
            first.leave_out("same scan as another id", f"{others[0].id}, whose diagnosis differs")


def _cohort(review: Review) -> Cohort:
    data, subjects, labelled = review.roster.data, review.included, review.roster.labelled
    features = np.empty((len(subjects), review.features[subjects[0]].size), dtype=np.float32)
    for row, subject in zip(features, subjects, strict=True):
        row[:] = review.features.pop(subject)  # one at a time, so that they are not held twice
    groups = held_out = None
    if labelled and data.group:
        codes: dict[object, int] = {}  # a subject without a group is alone in one
        members = [code(subject.cells[data.group]) or subject for subject in subjects]
        groups = np.array([codes.setdefault(member, len(codes)) for member in members], dtype=np.intp)
    if labelled and data.held_out:
        held_out = np.array([screening.is_held_out(subject, data) for subject in subjects])
    return Cohort(
        ids=tuple(subject.id for subject in subjects),
        features=features,
        labels=np.array([subject.label for subject in subjects], dtype=np.int8),
        groups=groups,
        held_out=held_out,
        covariates=covariates.values(data, subjects) if data.covariates else None,
        shrinkage=None
        if data.kind == "features"
        else np.array([review.facts[s].shrinkage for s in subjects]),
        excluded=review.excluded,
        with_flat_regions=review.with_flat_regions,
        files_without_row=len(review.roster.strays),
        names_digest=review.names_digest,
        connectivity=data.connectivity,
        covariates_in_words=covariates.in_words(data, subjects),
    )

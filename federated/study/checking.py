"""Read a study's data as training would, and collect every problem instead of stopping at the first."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from federated.analyses.linear.objective.model import Model
from federated.atlas import Atlas
from federated.coordinator.cohorts import mismatch
from federated.data import wild
from federated.data.connectomes.scans import Attempt, Failure
from federated.data.faults import summarise
from federated.data.review import Review, readings, review_site
from federated.data.subjects import covariates, groups, unmatched
from federated.data.subjects.roster import ELSEWHERE, FAULTY, Roster, draw_up, nobody_left
from federated.data.subjects.screening import is_held_out
from federated.data.subjects.table import Subject
from federated.errors import InputError
from federated.features.covariates import clash, codings
from federated.features.preparation import least_left_out
from federated.progress import Progress, no_progress
from federated.settings.site import read_study_or_site
from federated.settings.study import StudySettings
from federated.site.setup import ONLY_SITE
from federated.study.planning import plan_study, study_atlas
from federated.workers import on_every_core


@dataclass(frozen=True)
class SiteCheck:
    rows: int
    out: int
    cases: int  # these two are for training
    controls: int
    held_out: int
    with_flat_regions: int
    n_features: int
    names_digest: str


@dataclass
class Check:
    sites: dict[str, SiteCheck] = field(default_factory=dict)
    subjects: list[Subject] = field(default_factory=list)
    strays: list[Path | str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # each would stop training, or spoil it
    notes: list[str] = field(default_factory=list)


def check_study(path: Path, progress: Progress = no_progress) -> Check:
    """The result names subjects, so it is for whoever holds the data."""
    study, check = read_study_or_site(path), Check()
    data = study.local_data()
    atlas = model = None
    try:
        atlas = study_atlas(study)
        if data.label is not None:
            model = getattr(plan_study(study, atlas), "model", None)
    except InputError as error:
        check.problems.append(str(error))
    try:
        roster = draw_up(data, labelled=data.label is not None)
        roster.screen()
        check.subjects, check.strays = roster.subjects, roster.strays
        check.problems += summarise(roster.faults)
        check.notes += unmatched.notes(data, roster.subjects)
        check.notes += _gaps(roster)
        check.notes += covariates.notes(data, _by_site(roster), study.privacy.min_count)
        if isinstance(model, Model) and data.site:
            check.problems += _groups_at_two_sites(roster, model)
        if study.features.remove_covariates and not roster.faults:
            check.problems += _clashing_codes(roster)
        if atlas is not None or study.atlas is None:
            _read_sites(check, roster, atlas, progress)
    except InputError as error:
        check.problems.append(str(error))
    if data.label is not None:
        check.problems += _too_few(check, study)
        check.notes += _notes(check)
    return check


def _read_sites(check: Check, roster: Roster, atlas: Atlas | None, progress: Progress) -> None:
    faults = []
    first_with_scan: dict[str, Subject] = {}
    for name, review in _reviews(roster, atlas, progress):
        check.sites[name] = _count(review)
        faults += review.faults
        check.notes += wild.notes(review)
        for subject in review.included if roster.labelled else []:
            for run in review.facts[subject].runs:
                if (first := first_with_scan.setdefault(run, subject)) is not subject:
                    check.problems.append(
                        f"{first.id} at {first.site} and {subject.id} at {name} have the same scan. "
                        "Leave one out with `drop`."
                    )
    check.problems += summarise(faults)
    if not check.problems and not roster.remaining():
        raise nobody_left(roster.subjects)
    sizes = {name: site.n_features for name, site in check.sites.items() if site.n_features}
    if problem := mismatch(sizes, {name: site.names_digest for name, site in check.sites.items()}):
        check.problems.append(problem)


def _reviews(roster: Roster, atlas: Atlas | None, progress: Progress) -> Iterator[tuple[str, Review]]:
    """The files of all sites are read on every core, while each site is reviewed in turn."""
    found = {subject.site for subject in roster.subjects if subject.reason != ELSEWHERE}
    names = sorted(found - {""}) if roster.data.site else [ONLY_SITE]
    jobs = [job for name in names for job in readings(roster, atlas, name)]
    if roster.data.kind not in wild.UNBOUNDED:
        jobs = [partial(_size_only, job) for job in jobs]

    def counted(attempts: Iterator[Attempt]) -> Iterator[Attempt]:
        for done, attempt in enumerate(attempts, 1):
            progress("Reading the subjects' files", done, len(jobs))
            yield attempt

    progress("Reading the subjects' files", 0, len(roster.remaining()))
    with closing(on_every_core(jobs)) as results:
        attempts = counted(results)
        for name in names:
            yield name, review_site(roster, atlas, name, attempts=attempts)


def _size_only(job: Callable[[], Attempt]) -> Attempt:
    """Only the number of sound features matters here, so they come back from a worker in a shorter form."""
    attempt = job()
    if isinstance(attempt, Failure) or not np.isfinite(attempt[0]).all():
        return attempt
    return np.zeros(attempt[0].size, np.bool_), attempt[1]  # type: ignore[return-value]


def _count(review: Review) -> SiteCheck:
    roster, included = review.roster, review.included
    training = [s for s in included if not (roster.labelled and is_held_out(s, roster.data))]
    return SiteCheck(
        rows=len(review.subjects),
        out=len(review.subjects) - len(included),
        cases=sum(subject.label > 0 for subject in training),
        controls=sum(subject.label < 0 for subject in training),
        held_out=len(included) - len(training),
        with_flat_regions=review.with_flat_regions,
        n_features=review.features[included[0]].size if included else 0,
        names_digest=review.names_digest,
    )


def _too_few(check: Check, study: StudySettings) -> Iterator[str]:
    least = max(study.privacy.min_count, study.validation.folds)
    used = {name: site for name, site in check.sites.items() if site.n_features}
    faulty = {subject.site or ONLY_SITE for subject in check.subjects if subject.reason == FAULTY}
    for name, site in used.items():
        if name in faulty:  # its size is not known until they are fixed
            continue
        if (size := site.cases + site.controls) < least:
            yield (
                f"Site {name} has {size} training subjects; the folds and min_count need {least}. "
                "Leave the site out with `drop`."
                if study.local_data().site
                else f"There are {size} training subjects; the folds and [privacy] need {least}."
            )
        elif any(study.features.model_dump().values()) and (folds := study.validation.folds):
            smallest = (size * (folds - 1) // folds if study.validation.nested else size) // folds
            if smallest < (needed := least_left_out(study.privacy.min_count, len(used))):
                yield (
                    f"Site {name} has a fold of {smallest} subjects; learnt features and min_count need "
                    f"{needed}. Use fewer folds, or leave the site out with `drop`."
                )
    both = any(site.cases for site in used.values()) and any(site.controls for site in used.values())
    if used and study.local_data().site and not both:
        yield "All training subjects are of one class, and a classifier needs both. Check case and control."


def _notes(check: Check) -> Iterator[str]:
    for name, site in check.sites.items():
        if bool(site.cases) != bool(site.controls):
            yield f"Site {name} has one class only, so it has no AUC and adds nothing to a multitask model."
    if several := sum(len(subject.files) > 1 for subject in check.subjects if not subject.reason):
        yield f"Subjects with several files, which are combined as runs: {several:,}."
    sizes = Counter(s.group for s in check.subjects if not s.reason and s.group is not None)
    if shared := [size for size in sizes.values() if size > 1]:
        yield f"Relatives or repeat scans, who stay in one fold: {sum(shared):,} in {len(shared):,} groups."


def _gaps(roster: Roster) -> Iterator[str]:
    for column in roster.data.covariates:
        if missing := sum(not subject.cells[column] for subject in roster.remaining()):
            yield f"Subjects with no '{column}', who are kept and given the mean: {missing:,}."


def _by_site(roster: Roster) -> list[list[Subject]]:
    return [roster.remaining(name) for name in roster.sites()] or [roster.remaining()]


def _groups_at_two_sites(roster: Roster, model: Model) -> Iterator[str]:
    members = groups.across_sites(roster.data, roster.remaining())
    first: dict[str, str] = {}
    if split := next((tie for tie, site in members if first.setdefault(tie, site) != site), None):
        try:
            model.check_groups(members)
        except InputError as error:
            yield f"{error} One is {split}."


def _clashing_codes(roster: Roster) -> Iterator[str]:
    data, sites = roster.data, _by_site(roster)
    found = [codings(covariates.values(data, own), covariates.in_words(data, own)) for own in sites]
    if found and (problem := clash(np.sum(found, axis=0))):
        yield f"{problem} Write it in one way everywhere."

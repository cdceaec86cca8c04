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
from federated.data.connectomes.scans import Attempt
from federated.data.files.finding import one_file_each
from federated.data.inspection import Inspection, inspect_site, readings
from federated.data.subjects import covariates, groups
from federated.data.subjects.listing import ELSEWHERE, FAULTY, Listing, list_subjects, nobody_left
from federated.data.subjects.screening import is_held_out, unmatched_values
from federated.data.subjects.table import Subject
from federated.data.wild_values import UNBOUNDED, wild_values
from federated.errors import InputError, SubjectError, summarise
from federated.features.covariates import clash, codings
from federated.features.preparation import least_left_out
from federated.mappings import collect
from federated.progress import Progress, no_progress
from federated.settings.site import read_study_or_site
from federated.settings.study import StudySettings
from federated.site.setup import ONLY_SITE
from federated.study.planning import check_held_out_sites, plan_study, study_atlas
from federated.text import first_few
from federated.workers import on_every_core


@dataclass(frozen=True)
class SiteCheck:
    rows: int
    out: int
    classes: dict[str, int]  # the training subjects in each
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
    blocks: dict[str, dict[str, SiteCheck]] = field(default_factory=dict)  # as `sites`, for each block
    files_each: int = 1  # with one run of each scan


def check_study(path: Path, progress: Progress = no_progress) -> Check:
    """The result names subjects, so it is for whoever holds the data."""
    study, check = read_study_or_site(path), Check()
    data = study.local_data()
    atlas = analysis = None
    check.files_each = sum(map(one_file_each, data.blocks.values())) or 1
    try:
        atlas = study_atlas(study)
        if data.label is not None:
            analysis = plan_study(study, atlas)
    except InputError as error:
        check.problems.append(str(error))
    try:
        listing = list_subjects(data, labelled=data.label is not None)
        listing.screen()
        check.subjects, check.strays = listing.subjects, listing.strays
        check.problems += summarise(listing.faults)
        check.notes += unmatched_values(data, listing.subjects)
        check.notes += _gaps(listing)
        check.notes += covariates.notes(data, _by_site(listing), study.privacy.min_count)
        if isinstance(model := getattr(analysis, "model", None), Model) and data.site:
            check.problems += _groups_at_two_sites(listing, model)
        removes = study.features.remove_covariates or any(b.remove_covariates for b in study.blocks.values())
        if not listing.faults:
            (check.problems if removes else check.notes).extend(_clashing_codes(listing))
        if atlas is not None or not (study.atlas or study.blocks):
            _read_sites(check, listing, atlas, progress)
        if analysis:
            check_held_out_sites(analysis, _held_out_sites(check))
    except InputError as error:
        check.problems.append(str(error))
    if data.label is not None:
        check.problems += _too_few(check, study)
        check.notes += _notes(check)
        check.notes += _far_targets(check) if data.target else ()
    return check


def _read_sites(check: Check, listing: Listing, atlas: Atlas | None, progress: Progress) -> None:
    faults = []
    first_with_scan: dict[str, Subject] = {}
    for name, inspection in _inspections(listing, atlas, progress):
        check.sites[name] = _count(inspection)
        for block, part in inspection.blocks.items():
            check.blocks.setdefault(block, {})[name] = _count(part)
        faults += inspection.faults
        check.notes += wild_values(inspection)
        for subject in inspection.included if listing.labelled else []:
            for run in inspection.facts[subject].runs:
                if (first := first_with_scan.setdefault(run, subject)) is not subject:
                    check.problems.append(
                        f"{first.id} at {first.site} and {subject.id} at {name} have the same scan. "
                        "Leave one out with `drop`."
                    )
    check.problems += summarise(faults)
    if not check.problems and not listing.remaining():
        raise nobody_left(listing.subjects)
    for block, sites in check.blocks.items() or [("", check.sites)]:
        sizes = {name: site.n_features for name, site in sites.items() if site.n_features}
        if problem := mismatch(sizes, {name: site.names_digest for name, site in sites.items()}):
            check.problems.append(f"In block {block}: " * bool(block) + problem)
        elif block and sizes:
            check.notes.append(f"Block {block} has {max(sizes.values()):,} features.")


def _inspections(
    listing: Listing, atlas: Atlas | None, progress: Progress
) -> Iterator[tuple[str, Inspection]]:
    """The files of all sites are read on every core, while each site is inspected in turn."""
    found = {subject.site for subject in listing.subjects if subject.reason != ELSEWHERE}
    names = sorted(found - {""}) if listing.data.site else [ONLY_SITE]
    jobs = [job for name in names for job in readings(listing, atlas, name)]
    of_files = filter(one_file_each, listing.data.blocks.values() or [listing.data])
    if not any(data.kind in UNBOUNDED for data in of_files):
        jobs = [partial(_size_only, job) for job in jobs]

    def counted(attempts: Iterator[Attempt]) -> Iterator[Attempt]:
        for done, attempt in enumerate(attempts, 1):
            progress("Reading the subjects' files", done, len(jobs))
            yield attempt

    progress("Reading the subjects' files", 0, len(listing.remaining()))
    with closing(on_every_core(jobs)) as results:
        attempts = counted(results)
        for name in names:
            yield name, inspect_site(listing, atlas, name, attempts=attempts)


def _size_only(job: Callable[[], Attempt]) -> Attempt:
    """Only the number of sound features matters here, so they come back from a worker in a shorter form."""
    attempt = job()
    if isinstance(attempt, SubjectError) or not np.isfinite(attempt[0]).all():
        return attempt
    return np.zeros(attempt[0].size, np.bool_), attempt[1]  # type: ignore[return-value]


def _count(inspection: Inspection) -> SiteCheck:
    listing, included = inspection.listing, inspection.included
    training = [s for s in included if not (listing.labelled and is_held_out(s, listing.data))]
    outcome, targets = listing.data.outcome, np.array([each.label for each in training if each.called != ""])
    return SiteCheck(
        rows=len(inspection.subjects),
        out=len(inspection.subjects) - len(included),
        classes=outcome.classes(outcome.figures_of(targets)) or {"training": len(targets)},
        held_out=len(included) - len(training),
        with_flat_regions=inspection.with_flat_regions,
        n_features=inspection.features[included[0]].size if included else 0,
        names_digest=inspection.names_digest,
    )


def _held_out_sites(check: Check) -> list[str]:
    """Those that only test the mean model of the others."""
    training = [name for name, site in check.sites.items() if any(site.classes.values())]
    return [name for name, site in check.sites.items() if training and site.held_out and name not in training]


def _too_few(check: Check, study: StudySettings) -> Iterator[str]:
    least = max(study.privacy.min_count, study.validation.folds)
    used = {name: site for name, site in check.sites.items() if site.n_features}
    faulty = {subject.site or ONLY_SITE for subject in check.subjects if subject.reason == FAULTY}
    for name, site in used.items():
        if name in faulty:  # its size is not known until they are fixed
            continue
        if name in _held_out_sites(check):
            continue
        if (size := sum(site.classes.values())) < least:
            yield (
                f"Site {name} has {size} training subjects; the folds and min_count need {least}. "
                "Leave the site out with `drop`."
                if study.local_data().site
                else f"There are {size} training subjects; the folds and [privacy] need {least}."
            )
        elif _learns_features(study) and (folds := study.validation.folds):
            smallest = (size * (folds - 1) // folds if study.validation.nested else size) // folds
            if smallest < (needed := least_left_out(study.privacy.min_count, len(used))):
                yield (
                    f"Site {name} has a fold of {smallest} subjects; learnt features and min_count need "
                    f"{needed}. Use fewer folds, or leave the site out with `drop`."
                )
    data = study.local_data()
    training = [each for each in check.subjects if not (each.reason or is_held_out(each, data))]
    if used and data.site and not faulty:
        outcome = data.outcome
        by_site = [np.array(own) for own in collect((each.site, each.label) for each in training).values()]
        cohort = outcome.cohort_figures(np.sum([*map(outcome.cohort_sums, by_site)], axis=0))
        try:
            scale_sums = np.sum([*map(outcome.scale_sums, by_site)], axis=0)
            outcome.settled(cohort | {"sites": len(by_site), "subjects": len(training)}, scale_sums)
        except InputError as error:
            yield str(error)


def _learns_features(study: StudySettings) -> bool:
    try:
        return any(each.features.preparation() for each in (study, *map(study.of_block, study.blocks)))
    except InputError:  # which is among the problems already
        return False


def _notes(check: Check) -> Iterator[str]:
    for name, site in check.sites.items():
        if len(site.classes) > 1 and np.count_nonzero(list(site.classes.values())) == 1:
            yield f"Site {name} has one class only, so it has no AUC and adds nothing to a multitask model."
        elif any(site.classes.values()) and (absent := [key for key, n in site.classes.items() if not n]):
            yield f"Site {name} has nobody of {', '.join(absent)}, and so no AUC for such a class."
    if several := sum(
        len(subject.files) > check.files_each for subject in check.subjects if not subject.reason
    ):
        yield f"Subjects with several files, which are combined as runs: {several:,}."
    sizes = Counter(s.group for s in check.subjects if not s.reason and s.group is not None)
    if shared := [size for size in sizes.values() if size > 1]:
        yield f"Relatives or repeat scans, who stay in one fold: {sum(shared):,} in {len(shared):,} groups."


def _far_targets(check: Check) -> Iterator[str]:
    subjects = [subject for subject in check.subjects if not subject.reason]
    low, high = np.quantile([subject.label for subject in subjects] or [0], [0.1, 0.9])
    reach = 4 * (high - low) or np.inf
    if far := [f"{s.id} ({s.label:g})" for s in subjects if not low - reach <= s.label <= high + reach]:
        yield f"Targets far from all others: {first_few(far, 4)}. If that is a code, list it under `missing`."


def _gaps(listing: Listing) -> Iterator[str]:
    for column in listing.data.covariates:
        if missing := sum(not subject.cells[column] for subject in listing.remaining()):
            yield f"Subjects with no '{column}', who are kept and given the mean: {missing:,}."


def _by_site(listing: Listing) -> list[list[Subject]]:
    return [listing.remaining(name) for name in listing.sites()] or [listing.remaining()]


def _groups_at_two_sites(listing: Listing, model: Model) -> Iterator[str]:
    members = groups.across_sites(listing.data, listing.remaining())
    first: dict[str, str] = {}
    if split := next((tie for tie, site in members if first.setdefault(tie, site) != site), None):
        try:
            model.check_groups(members)
        except InputError as error:
            yield f"{error} One is {split}."


def _clashing_codes(listing: Listing) -> Iterator[str]:
    data, sites = listing.data, _by_site(listing)
    found = [codings(covariates.values(data, own), covariates.in_words(data, own)) for own in sites]
    if found and (problem := clash(np.sum(found, axis=0), data.covariates_known_as)):
        yield f"{problem} Write it in one way everywhere."

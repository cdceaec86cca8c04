"""Who takes part, as far as the subject table and the names of files can tell, and the list of them."""

import math
from collections import Counter
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from federated.data.files import runs
from federated.data.files.finding import Found, find_files, one_file_each
from federated.data.readers.features import ids_in_tables
from federated.data.subjects import covariates, groups, screening, visits
from federated.data.subjects.table import RUN, VISIT, Ids, Subject, merge_rows, read_subjects
from federated.data.tables.cells import code, csv_text
from federated.errors import SubjectError, combine, fault
from federated.mappings import collect
from federated.settings.data import DataSettings
from federated.storage.files import make_folder, write_file
from federated.text import column_key, csv_bytes

FAULTY = "needs fixing"
_DROPPED, _NOT_KEPT = "dropped by", "not kept by"
_NO_FILE, _NO_FEATURES = "no file", "no features"
ELSEWHERE = "at another site"  # than those that `keep` names; a site's own file keeps only itself
LISTING = "cohort.csv"


@dataclass
class Listing:
    data: DataSettings
    subjects: list[Subject]  # of every site in the table, unless it is `only` one's
    labelled: bool
    strays: list[Path | str] = field(default_factory=list)  # files, or feature tables' ids, that have no row
    faults: list[SubjectError] = field(default_factory=list)

    def at(self, site: str | None) -> list[Subject]:
        """Without a site column, the whole table is one site, whatever its name."""
        if site is None or self.data.site is None:
            return self.subjects
        spellings = {name for name in {subject.site for subject in self.subjects} if code(name) == code(site)}
        return [subject for subject in self.subjects if subject.site in spellings]

    def only(self, site: str | None) -> "Listing":
        """A copy with one site's rows, or all. What becomes of them there leaves these as they are."""
        return replace(self, subjects=[copy(subject) for subject in self.at(site)], faults=list(self.faults))

    def remaining(self, site: str | None = None) -> list[Subject]:
        return [subject for subject in self.at(site) if not subject.reason]

    def sites(self) -> list[str]:
        return sorted({subject.site for subject in self.remaining()} - {""})

    def screen(self, totals: NDArray[np.float64] | None = None) -> None:
        """Without `totals`, this table is the whole study."""
        if self.labelled and self.data.within_sd:
            remaining = self.remaining()
            totals = screening.sums(self.data, remaining) if totals is None else totals
            screening.leave_out_outliers(self.data, remaining, totals)

    def report(self, subject: Subject, found: SubjectError) -> None:
        subject.leave_out(FAULTY, str(found))
        self.faults.append(found)

    def raise_faults(self) -> None:
        if self.faults:
            raise combine(self.faults)


def nobody_left(subjects: list[Subject]) -> SubjectError:
    reasons = Counter(subject.reason for subject in subjects).most_common()
    cause = "No subject is left to use. Run `federated check` to see why each is left out."
    counts = "; ".join(f"{reason} ({count})" for reason, count in reasons)
    return SubjectError(f"{cause} Left out: {counts}." if counts else cause, cause=cause)


def list_subjects(data: DataSettings, *, labelled: bool) -> Listing:
    """Apply every rule but `within_sd`, which needs the other sites."""
    if data.blocks:
        return _in_every_block(data, labelled)
    if labelled:
        data.require_outcome()
    for_training = [data.label, data.group, *data.held_out, *data.require, *data.within_sd, *data.covariates]
    filters = [column for column in (*data.keep, *data.drop) if column != data.label]
    needed = [column for column in (data.site, *filters, *for_training * labelled) if column]
    optional = [column for column in (data.label, *data.covariates) if column]
    listing = Listing(data, read_subjects(data, needed, optional), labelled)
    screening.check_numbers_are_clear(data, listing.subjects)
    _name_sites(listing)
    found = find_files(data, listing.subjects) if one_file_each(data) else None
    keys = {key for key, _ in found.by_owner} if found else _in_feature_tables(listing)
    merge_rows([subject for subject in listing.subjects if subject.key in keys], data)
    _name_sites(listing)  # again, for the rows that took their site from another
    if found:
        _attach_files(listing, found)
    for subject in listing.subjects:
        try:
            _apply_rules(subject, listing, has_data=bool(subject.files) if found else subject.key in keys)
        except SubjectError as error:
            listing.report(subject, error)
    _resolve_repeated_ids(listing)
    if found:
        _settle_runs(listing, found)
    _apply_to_other_rows(listing)
    _name_visits(listing)
    listing.faults += covariates.faults(data, listing.remaining())
    if labelled:
        listing.faults += screening.misspellings(data, listing.subjects)
        groups.assign(data, listing.remaining())
    if labelled and data.held_out:
        _check_somebody_is_held_out(listing)
        _check_groups_are_not_split(listing)
    return listing


def _in_every_block(data: DataSettings, labelled: bool) -> Listing:
    """Each block lists the same rows. A subject takes part only if they do in all."""
    parts = {name: list_subjects(own, labelled=labelled) for name, own in data.blocks.items()}
    listing = Listing(data, [], labelled)
    for rows in zip(*(part.subjects for part in parts.values()), strict=True):
        own = dict(zip(parts, rows, strict=True))
        lacked = [name for name, row in own.items() if row.reason in (_NO_FILE, _NO_FEATURES)]
        having = [row for name, row in own.items() if name not in lacked] or rows
        subject = replace(max(having, key=lambda row: (bool(row.reason), len(row.id))), group=None)
        subject.block_files = {name: row.files for name, row in own.items()}
        subject.files = [path for row in rows for path in row.files]
        if len(lacked) == len(parts):
            subject.reason = "lacks every block"
        elif lacked:
            subject.leave_out(f"lacks block {lacked[0]}")
        listing.subjects.append(subject)
    listing.strays = list(dict.fromkeys(stray for part in parts.values() for stray in part.strays))
    listing.faults = [found for part in parts.values() for found in part.faults]
    if labelled:
        groups.assign(data, listing.remaining())
    if labelled and data.held_out and not listing.faults:
        _check_somebody_is_held_out(listing)
    return listing


def _name_sites(listing: Listing) -> None:
    """`NYU` and `nyu` are one site, under its commonest spelling; `3.0` is `3`."""
    if (column := listing.data.site) is None:
        return
    spellings = Counter(subject.cells[column] for subject in listing.subjects)
    names = {code(name): name for name in sorted(spellings, key=lambda name: (spellings[name], name))}
    for subject in listing.subjects:
        key = code(subject.cells[column])
        subject.site = names[key] if names[key].isdecimal() or not key.isdecimal() else key


def _attach_files(listing: Listing, found: Found) -> None:
    listing.strays, listing.faults = list(found.strays), list(found.faults)
    for subject in listing.subjects:
        subject.files = list(dict.fromkeys(path for paths in found.of(subject).values() for path in paths))


def _in_feature_tables(listing: Listing) -> set[str]:
    ids, tables = Ids(subject.key for subject in listing.subjects), ids_in_tables(listing.data)
    strays = {key: name for own in tables for key, name in own.items() if not ids.find(key)}
    listing.strays = list(strays.values())
    present = [set(map(ids.find, table)) for table in tables]
    return {subject.key for subject in listing.subjects if all(subject.key in keys for keys in present)}


def _apply_rules(subject: Subject, listing: Listing, *, has_data: bool) -> None:
    data = listing.data
    sites_kept = {column: rule for column, rule in data.keep.items() if column == data.site}
    if subject.site and screening.failed(subject, sites_kept):
        subject.leave_out(ELSEWHERE)
    elif not subject.id:
        subject.leave_out("no id")
    elif data.site and not subject.site:
        subject.leave_out(f"no {data.site}")
    elif not has_data:
        subject.leave_out(_NO_FILE if one_file_each(data) else _NO_FEATURES)
    if subject.reason:
        return
    # The diagnosis of a subject to be predicted may be unknown, so it cannot be a condition.
    keep = {column: rule for column, rule in data.keep.items() if listing.labelled or column != data.label}
    drop = {column: rule for column, rule in data.drop.items() if listing.labelled or column != data.label}
    for column in screening.failed(subject, keep):
        subject.leave_out(f"{_NOT_KEPT} {column}", subject.cells[column])
    for column in drop:
        if not screening.failed(subject, {column: drop[column]}):
            subject.leave_out(f"{_DROPPED} {column}", subject.cells[column])
    if data.label:
        target = data.outcome.parse(subject.cells[data.label])
        if target is not None and not math.isnan(target):
            subject.label, subject.called = target, data.outcome.call(target)
        elif target is not None and listing.labelled:
            subject.leave_out(f"{data.label} in no class", subject.cells[data.label])
    if listing.labelled and data.label:
        _check_complete(subject, data, data.label)


def _check_complete(subject: Subject, data: DataSettings, label: str) -> None:
    for column in (label, *data.require, *data.within_sd):
        if not subject.cells[column]:
            subject.leave_out(f"no {column}")
    if subject.reason:
        return
    if subject.called == "":
        raise fault(
            f"Line {subject.line} of {data.subjects[0]}",
            f"A value of '{label}' {data.outcome.unparsed}.",
            f"It is '{subject.cells[label]}'.",
        )
    # Only to meet text in a numeric column now, with the other faults.
    screening.sums(data, [subject])
    screening.is_held_out(subject, data)


def _resolve_repeated_ids(listing: Listing) -> None:
    first: dict[object, Subject] = {}
    for subject in listing.remaining():
        # Sites may each have a subject 1, provided that they have their own files.
        earlier = first.setdefault((subject.key, *subject.files), subject)
        if earlier is subject:
            continue
        differing = [
            column
            for column, value in subject.cells.items()
            if code(value) != code(earlier.cells[column])
            and column != listing.data.id
            and not RUN.fullmatch(column_key(column))
        ]
        if not differing:
            subject.leave_out("repeats another row", f"line {earlier.line}")
            continue
        found = fault(
            f"Lines {earlier.line} and {subject.line} of {listing.data.subjects[0]}",
            "One id has two rows that disagree. Remove one, choose with `keep`, or, if ids repeat between "
            "sites, put {site} in `files`.",
            f"Both are {subject.id}, and they differ in '{differing[0]}'.",
        )
        listing.report(subject, found)


def _scan(subject: Subject) -> tuple[str, ...]:
    """The same for the rows of one id and visit."""
    told = [code(value) for name, value in sorted(subject.told.items()) if VISIT.fullmatch(name)]
    return subject.key, subject.site, subject.visit, *told


def _check_rejected_rows(subject: Subject, rejected: list[Subject], data: DataSettings) -> None:
    """A scan or run that is left out on one row must not stay in by another."""
    numbers = {path: runs.number(path) for path in subject.files}
    for row in rejected:
        where = f"Lines {row.line} and {subject.line} of {data.subjects[0]}"
        if row.run and row.run != subject.run and all(numbers.values()):
            subject.files = [path for path in subject.files if numbers[path] != row.run]
        elif row.reason.startswith(_DROPPED):  # whereas choosing a row is what `keep` is for
            cause = (
                "One id has a row that `drop` leaves out and a row that it does not. Remove the wrong row, "
                "or choose the right one with `keep`."
            )
            raise fault(where, cause, f"Both are {subject.id}.")
    if not subject.files and one_file_each(data):
        subject.leave_out(_NO_FILE)


def _apply_to_other_rows(listing: Listing) -> None:
    rejected = collect((_scan(s), s) for s in listing.subjects if s.reason.startswith((_DROPPED, _NOT_KEPT)))
    for subject in listing.remaining() if rejected else ():
        try:
            _check_rejected_rows(subject, rejected.get(_scan(subject), []), listing.data)
        except SubjectError as error:
            listing.report(subject, error)


def _settle_runs(listing: Listing, found: Found) -> None:
    for subject in listing.remaining():
        try:
            subject.files = found.runs(subject, listing.data)
        except SubjectError as error:
            listing.report(subject, error)
    # Sessions may differ between people, unless the table has visits that they cannot be matched to.
    free = {*listing.data.entities, *(() if found.visits.unmatched else ("ses",))}
    listing.faults += runs.unlike_entities(listing.remaining(), free)
    subjects = [subject for subject in listing.subjects if subject.reason in ("", ELSEWHERE)]
    for entry in listing.data.files:
        if {"*", "?"} & set(str(entry)):
            owners = {paths[0]: subject for subject in subjects if (paths := found.of(subject).get(entry))}
            listing.faults += runs.unlike_names(owners)


def _name_visits(listing: Listing) -> None:
    """Where several visits of one id take part, each is a subject with an id of its own."""
    counts = Counter((subject.key, subject.site) for subject in listing.remaining())
    for subject in listing.remaining():
        if subject.visit and counts[subject.key, subject.site] > 1:
            subject.id = visits.scan_id(subject)


def _check_somebody_is_held_out(listing: Listing) -> None:
    """Or a misspelt value would send the test set into training."""
    data, remaining = listing.data, listing.remaining()
    if remaining and not any(screening.is_held_out(subject, data) for subject in remaining):
        cause = (
            "No usable subject matches `held_out`, so all would be trained on. Give it the value that marks "
            "the test set, or remove it."
        )
        listing.faults.append(fault(data.subjects[0], cause))


def _check_groups_are_not_split(listing: Listing) -> None:
    first: dict[int | None, Subject] = {}
    for subject in listing.remaining():
        earlier = subject if subject.group is None else first.setdefault(subject.group, subject)
        if screening.is_held_out(earlier, listing.data) != screening.is_held_out(subject, listing.data):
            cause = (
                "A group is split between training and the held-out set. Put all its members, and all scans "
                "of one person, in one."
            )
            listing.report(subject, fault(f"{earlier.id} and {subject.id}", cause))


def write_listing(folder: Path, subjects: Sequence[Subject], strays: Sequence[Path | str]) -> Path:
    """The site's own record of who is in, who is out and why."""
    rows = [["id", "site", "class", "status", "reason", "note", "files"], *map(_row, subjects)]
    for stray in strays:
        name, file = ("", str(stray)) if isinstance(stray, Path) else (stray, "")
        rows.append([name, "", "", "out", "no row in the subject table", "", file])
    make_folder(folder)
    write_file(folder / LISTING, csv_bytes(map(csv_text, row) for row in rows), durable=False)
    return folder / LISTING


def _row(subject: Subject) -> list[str]:
    status, files = "out" if subject.reason else "in", "; ".join(map(str, subject.files))
    return [subject.id, subject.site, str(subject.called), status, subject.reason, subject.note, files]

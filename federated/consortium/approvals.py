"""The studies that a site has agreed to. Each approval has a folder, which also gets that study's results."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field

from federated.consortium.digests import digest, spoken
from federated.consortium.roster import JsonFile
from federated.data.inspection import inspect_site
from federated.data.subjects import covariates, groups
from federated.data.subjects.listing import Listing, list_subjects
from federated.data.subjects.screening import is_held_out, measurement
from federated.data.subjects.table import Subject
from federated.data.tables.cells import category
from federated.errors import InputError, combine
from federated.features.covariates import WORD_CODES
from federated.results.own import Returned, returned_to
from federated.settings.data import DataSettings
from federated.settings.files import read_settings
from federated.settings.site import SitePrivacySettings
from federated.settings.study import StudySettings
from federated.site.privacy.operation import APPROVAL_FORMAT
from federated.site.setup import Files
from federated.storage.checkpoints import (
    KEPT_DAYS,
    discard_checkpoints,
    is_abandoned,
    studies_with_checkpoints,
)
from federated.storage.files import WriteError
from federated.storage.kept import Versions, write_new


class Snapshot(BaseModel):
    """Digests of a site's subjects, by which any later change shows. They never leave the site.

    They are taken before `within_sd` is applied, since that needs the other sites.
    """

    table: str  # of the rules under [data], and of every row, in order
    subjects: dict[str, str]  # for each usable subject's id, of its diagnosis and its features
    training: int
    held_out: int
    # What the sums depend on, whichever rules led to it. An approval from before 0.4.0 has none of these.
    roles: str = ""
    covariates: tuple[str, ...] = ()  # of each one's values, whatever it is called
    incomplete: tuple[str, ...] = ()  # the subjects who lack a covariate, or are in a rare category

    @classmethod
    def take(cls, files: Files, site: str, min_count: int = 1) -> Self:
        listing = list_subjects(files.data, labelled=True)
        table = _table_digest(listing, site)
        inspection = inspect_site(listing, files.atlas, site)
        if listing.faults or inspection.faults:
            raise combine(listing.faults + inspection.faults)
        subjects = {}
        for subject in inspection.included:
            features = hashlib.sha256(inspection.features[subject].tobytes()).hexdigest()
            content = [subject.label, features]
            subjects[_key(subject)] = digest("subject", content).hex()[:32]
        held_out = sum(is_held_out(subject, files.data) for subject in inspection.included)
        columns, incomplete = _covariates(files.data, inspection.included, min_count)
        return cls(
            table=table,
            subjects=subjects,
            training=len(subjects) - held_out,
            held_out=held_out,
            roles=_roles_digest(files.data, inspection.subjects),
            covariates=columns,
            incomplete=incomplete,
        )

    def matches(self, other: "Snapshot") -> bool:
        """Whether an approval of one holds for the other."""
        return (self.table, self.subjects) == (other.table, other.subjects)

    def has_table_of(self, files: Files, site: str) -> bool:
        """Reads no scan."""
        return self.table == _table_digest(list_subjects(files.data, labelled=True), site)

    def since(self, earlier: "Snapshot") -> tuple[int, int, int]:
        """How many subjects were added, removed and changed."""
        now, then = self.subjects, earlier.subjects
        changed = sum(now[key] != then[key] for key in now.keys() & then.keys())
        return len(now.keys() - then.keys()), len(then.keys() - now.keys()), changed

    def other_change(self, earlier: "Snapshot") -> str:
        """What could set a few of the same subjects apart in the sums. Empty if nothing could."""
        if not earlier.roles:
            return "" if self.table == earlier.table else "in the rules under [data], or in the table"
        if self.roles != earlier.roles:
            return "in the order of the rows, the groups, who is held out or left out, or within_sd"
        # One that replaces another may be the same but for one value, under any name.
        now, then = Counter(self.covariates), Counter(earlier.covariates)
        return "in the values of a covariate" if now - then and then - now else ""


def _key(subject: Subject) -> str:
    return digest("id", subject.key).hex()[:32]


def _roles_digest(data: DataSettings, rows: list[Subject]) -> str:
    """Of all that decides which sums and counts each row is in. The folds follow the rows' order."""
    included, screened = [row for row in rows if not row.reason], sorted(data.within_sd)
    ties = groups.codes(included)
    roles = [
        [row.key, is_held_out(row, data), [measurement(row, column) for column in screened]]
        for row in included
    ]
    left_out = sorted([row.key, row.reason, str(row.label)] for row in rows if row.reason)
    widths = [data.within_sd[column] for column in screened]
    return digest("roles", [roles, None if ties is None else ties.tolist(), left_out, widths]).hex()


def _covariates(
    data: DataSettings, subjects: list[Subject], min_count: int
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The digest of each, and the subjects for whom any may count as missing."""
    worded, digests, incomplete = covariates.in_words(data, subjects), [], set[str]()
    for place, column in enumerate(data.covariates):
        values = [category(each.cells[column]) if each.cells[column] else None for each in subjects]
        digests.append(digest("covariate", [place in worded, values]).hex())
        counts = Counter(values if place in worded else ())
        gaps = {None, *(value for value, count in counts.items() if count < min_count)} - WORD_CODES.keys()
        incomplete.update(_key(each) for each, value in zip(subjects, values, strict=True) if value in gaps)
    return tuple(digests), tuple(sorted(incomplete))


def _table_digest(listing: Listing, site: str) -> str:
    """Without paths, so that the data may move to another disk."""
    rules = _rules(listing.data)
    return digest("table", [rules, [[subject.cells, subject.reason] for subject in listing.at(site)]]).hex()


def _rules(data: DataSettings) -> dict[str, Any]:
    if data.blocks:
        return {name: _rules(part) for name, part in data.blocks.items()}
    return data.model_dump(mode="json", exclude={"subjects", "files", "cache"}, exclude_defaults=True)


class ApprovalRecord(JsonFile):
    what = "an approval"
    remedy = "Restore it from a backup, or move it away and approve the study again."
    max_bytes = 1 << 27  # a million subjects

    format: int = Field(default=APPROVAL_FORMAT, ge=1, strict=True)  # which says what its text showed
    hash: str
    time: datetime
    roster: dict[str, bytes]  # each site's public key
    cohort: Snapshot
    privacy: SitePrivacySettings  # as the administrator was shown it
    name: str | None = None  # as the coordinator proposed it
    follows: tuple[str, ...] = ()  # the hashes that the study had before sites left it


@dataclass(frozen=True)
class Approval:
    folder: Path

    @property
    def study_file(self) -> Path:
        return self.folder / "study.toml"

    @property
    def record_file(self) -> Path:
        return self.folder / "approval.json"

    def record(self) -> ApprovalRecord:
        return ApprovalRecord.read(self.record_file)

    def is_withdrawn(self) -> bool:
        return (self.folder / "withdrawn").exists()

    def analysis_name(self) -> str:
        """Empty for a study that can no longer be read."""
        with suppress(InputError):
            return read_settings(self.study_file, StudySettings).analysis_name
        return ""

    def is_finished(self) -> bool:
        """As far as the site can tell."""
        compares = read_settings(self.study_file, StudySettings).compare is not None
        has_results = Returned.of(self.folder, is_comparison=compares).results.exists()
        return has_results or (not compares and any(self.folder.glob("*.npz")))

    def withdraw(self) -> None:
        try:
            write_new(self.folder / "withdrawn", f"{datetime.now(UTC).isoformat()}\n".encode())
        except FileExistsError:
            pass
        except WriteError:  # a full disk must not keep a study running
            self.discard_work()
            (self.folder / "withdrawn").touch()
        self.discard_work()

    def discard_work(self) -> None:
        """What it holds of single subjects only so that an interrupted study can go on."""
        discard_checkpoints(self.folder)
        (self.folder / "fingerprints.txt").unlink(missing_ok=True)


class Approvals:
    def __init__(self, site_folder: Path) -> None:
        self._folders = Versions(site_folder, "study", "")

    def __iter__(self) -> Iterator[Approval]:
        """Oldest first. The record is written last, so a folder without one is no approval."""
        return (each for each in map(Approval, self._folders.paths()) if each.record_file.exists())

    def in_force(self, study_hash: bytes) -> Approval | None:
        wanted = study_hash.hex()
        return next((each for each in self if not each.is_withdrawn() and each.record().hash == wanted), None)

    def before_leaving(self, study_text: bytes, sites: Iterable[str]) -> Approval | None:
        """The newest in force of that study file, if it was for these sites and more."""
        for approval in reversed(list(self)):
            if not approval.is_withdrawn() and approval.study_file.read_bytes() == study_text:
                return approval if approval.record().roster.keys() > set(sites) else None
        return None

    def add(self, record: ApprovalRecord, study_text: bytes) -> Approval:
        """Takes the place of an earlier approval of the same study, whose checkpoints are deleted."""
        if earlier := self.in_force(bytes.fromhex(record.hash)):
            earlier.withdraw()
        approval = Approval(self._folders.next())
        write_new(approval.study_file, study_text)
        write_new(approval.record_file, record.content(), private=True)
        return approval

    def tidy(self, roster: Mapping[str, bytes]) -> None:
        """Delete the checkpoints of studies that cannot or will not go on. `roster` has the keys in force."""
        for approval in self:
            if not studies_with_checkpoints(approval.folder):
                continue
            if approval.is_withdrawn() or not approval.record().roster.items() <= roster.items():
                approval.discard_work()
            else:
                discard_checkpoints(approval.folder, is_abandoned)

    def describe(self) -> Iterator[str]:
        for approval in self:
            record = approval.record()
            state = "withdrawn" if approval.is_withdrawn() else "approved"
            yield f"{spoken(bytes.fromhex(record.hash))}  {state}  {record.name or ''}".rstrip()
            yield (
                f"  {len(record.cohort.subjects):,} subjects; sites {', '.join(record.roster)}; "
                f"approved on {record.time:%Y-%m-%d %H:%M} UTC"
            )
            yield f"  Study: {approval.study_file}"
            if studies_with_checkpoints(approval.folder):
                yield f"  Unfinished. Its checkpoints stay for {KEPT_DAYS} days, unless it is withdrawn."
            yield from (f"  Model: {path}{_named(path)}" for path in sorted(approval.folder.glob("*.npz")))
            yield from (f"  {line}" for files in returned_to(approval.folder) for line in files.pointers())


def _named(model: Path) -> str:
    """A comparison leaves many files of weights, whose own names hold only an id."""
    from federated.analyses.linear.site.weights import SiteModel  # which a status need not wait for

    if not model.name.startswith((SiteModel.prefix, "mean")):
        return ""
    try:
        settings = SiteModel.load(model).settings
        return " ({coupling}-{penalty})".format_map(settings) if "coupling" in settings else ""
    except InputError:
        return " (damaged)"

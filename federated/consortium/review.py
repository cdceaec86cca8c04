"""A study that is put before a site's administrator."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from federated.consortium.approvals import Approval, ApprovalRecord, Approvals, Snapshot
from federated.consortium.member import Member
from federated.consortium.proposal import Proposal
from federated.consortium.roster import Roster, changes
from federated.consortium.schemas import compared_part
from federated.consortium.wording import (
    if_a_site_leaves,
    what_is_computed,
    what_is_refused,
    what_leaves,
    with_whom,
)
from federated.data.provenance import methods, rules
from federated.data.subjects.listing import list_subjects
from federated.errors import InputError
from federated.participants.site import RULES
from federated.protocol.cohort_pb2 import Schema
from federated.settings.files import parse_settings
from federated.settings.study import StudySettings
from federated.site.from_file import setup_from_settings, site_atlas
from federated.site.privacy.policy import NotAllowed, Policy
from federated.storage.kept import read_small

_MAX_BYTES = 1 << 20


@dataclass(frozen=True)
class StudyText:
    """No path in it is ever opened at a site."""

    content: bytes
    settings: StudySettings
    sites: tuple[str, ...] | None

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.parse(read_small(path), path)

    @classmethod
    def parse(cls, content: bytes, source: object) -> Self:
        if len(content) > _MAX_BYTES:
            raise InputError(f"{source} is over {_MAX_BYTES >> 20} MB, too large for a study file.")
        study = parse_settings(content, source, StudySettings)
        if study.consortium is None:
            raise InputError(
                f"{source} has no [consortium] table. Give the study file that the coordinator sent."
            )
        return cls(content, study, study.consortium.sites)


def policy_for(member: Member, proposal: Proposal, n_sites: int) -> Policy:
    """Refuses a study that the site's file does not fit or allow. No data are read."""
    site, study = member.settings, proposal.study
    study.check_site(site.data)
    pairs = zip((study, *study.blocks.values()), (site, *site.blocks.values()), strict=True)
    if any((theirs.atlas is None) != (own.atlas is None) for theirs, own in pairs):  # type: ignore[attr-defined]
        raise InputError(f"Only one of the study and {member.path} gives an atlas. Give both the same one.")
    try:
        policy = proposal.bind(setup_from_settings(site).policy, n_sites)
    except NotAllowed as error:
        raise InputError(f"{member.path}: {error.for_administrator}") from None
    proposal.work().check_outcome(site.data.outcome)
    return policy


@dataclass(frozen=True)
class _Summed:
    """Whom a study's totals are over."""

    analysis: str
    cohort: Snapshot
    sites: dict[str, bytes]

    @classmethod
    def of(cls, approval: Approval) -> Self:
        record = approval.record()
        return cls(approval.analysis_name(), record.cohort, record.roster)

    def cohort_against(self, earlier: Self) -> tuple[int, str] | None:
        """By how many subjects they differ, or 0 if that is not known, and how."""
        added, removed, changed = self.cohort.since(earlier.cohort)
        if count := added + removed + changed:
            return count, f"{added} added, {removed} removed, {changed} changed"
        if how := self.cohort.other_change(earlier.cohort):
            return 0, how
        if count := len(self._left_out() ^ earlier._left_out()):
            return count, f"by {count} who lack a covariate, and whom group statistics leave out"
        return None

    def _left_out(self) -> set[str]:
        return set(self.cohort.incomplete if self.analysis == "statistics" else ())


class Review:
    """Making one reads the site's data, and refuses a study that the site's file does not allow."""

    def __init__(self, member: Member, study: StudyText, roster: Roster, name: str | None = None) -> None:
        """`roster` has the study's sites alone."""
        site = member.settings
        if member.name not in roster.sites:
            raise InputError(f"The study is for {', '.join(roster.keys())}, and not for {member.name}.")
        roster.check_size()
        self.proposal = Proposal(study.settings, site_atlas(site), roster)
        self._policy = policy_for(member, self.proposal, len(roster.sites))
        self._cohort = member.usable_cohort()
        self._work, self._site, self._text, self.name = self.proposal.work(), site, study.content, name
        self._data, self._privacy = site.data, site.privacy
        self._approvals = Approvals(member.folder)

    @cached_property
    def _about_site(self) -> list[str]:
        """Refuses a study for which the site's ledger has no room."""
        setup = replace(setup_from_settings(self._site), folder=None)
        return list(self._work.at_site(setup, len(self.proposal.roster.sites)))

    def schema(self) -> Schema | None:
        """What must be alike at all sites, if the analysis has them compared."""
        data = self.proposal.study.applied_to(self._site.data)
        setup = setup_from_settings(self._site.model_copy(update={"data": data}))
        schema = self._work.schema_at(replace(setup, folder=None))
        return schema and compared_part(schema)

    def describe(self) -> Iterator[str]:
        yield from what_is_computed(self.proposal)
        yield from with_whom(self.proposal.roster.keys())
        yield "Who takes part here"
        yield (
            f"  {self._cohort.training:,} subjects for training and {self._cohort.held_out:,} held out"
            f"{', before within_sd is applied' * bool(self._data.within_sd)}."
        )
        if self._data.covariates and hasattr(self._policy.approved, "baseline"):
            yield f"  A baseline model is also fitted, to {', '.join(self._data.covariates)} alone."
        yield "  Any change to their rows, their scans or [data] stops the study."
        if not (self._without_noise() or self._work.is_private):
            yield "  If the other sites have run a study without this one, subtracting its totals reveals"
            yield "  this site's counts and sums. Ask them."
        yield from self._about_site
        if RULES in self._work.outputs():
            yield "  The report's methods will be told these rules:"
            yield from (
                f"    Left out if {each.rule}."
                for each in rules(list_subjects(self._data, labelled=True))
                if each.is_chosen
            )
            yield from (f"    {line}" for line in methods(self._data))
        yield from what_is_refused(self._policy, len(self.proposal.roster.sites))
        yield from what_leaves(self._policy, len(self.proposal.roster.sites), self._data.covariates)
        yield "If a site leaves"
        yield from (f"  {line}" for line in if_a_site_leaves(self._work, len(self.proposal.roster.sites)))

    def _without_noise(self) -> list[Approval]:
        """The approvals whose totals can be subtracted, whether or not they are still in force."""
        return [approval for approval in self._approvals if approval.analysis_name() != "private"]

    def risks(self, beside: Sequence["Review"] = ()) -> Iterator[str]:
        """What subtracting the totals of any earlier study, or of one approved `beside` it, could reveal."""
        if self._work.is_private:
            return
        earlier = [_Summed.of(approval) for approval in self._without_noise()]
        earlier += [each._summed for each in beside if not each._work.is_private]
        own = self._summed
        # Of several, the nearest tells most.
        if found := [difference for each in earlier if (difference := own.cohort_against(each))]:
            yield (
                f"The cohort differs from one that was approved before ({min(found)[1]}). Two cohorts that "
                "differ by one person reveal that person, since the coordinator can subtract one run's "
                "totals from the other's. If the earlier study has run, wait until many subjects have "
                "changed."
            )
        if others := [each.sites for each in earlier if each.sites.keys() != own.sites.keys()]:
            before = min(others, key=lambda sites: len(sites.keys() ^ own.sites.keys()))
            yield (
                f"The sites differ from those of an earlier approval ({changes(before, own.sites)}). If that "
                "study has run, subtracting its totals can reveal the figures of a site that joined or left."
            )

    @property
    def _summed(self) -> _Summed:
        return _Summed(self.proposal.study.analysis_name, self._cohort, self.proposal.roster.keys())

    def existing(self) -> Approval | None:
        approval = self._approvals.in_force(self.proposal.hash())
        record = approval and approval.record()
        is_same = record and record.cohort.matches(self._cohort) and record.privacy == self._privacy
        return approval if is_same else None

    def not_covered(self, approval: Approval) -> Iterator[str]:
        """What this release would send, and an approval that was given under an earlier one does not."""
        if later := [each.title for each in self._work.outputs() if each.since > approval.record().format]:
            yield f"That approval is from an earlier release, so these stay here: {'; '.join(later)}."
            yield "The report then lacks them. To add them, withdraw the study and approve it again."

    def approve(self) -> Approval:
        return self._store()

    def carry_over(self, earlier: ApprovalRecord) -> Approval:
        """The same consent as `earlier`, which was for more sites, and nothing more."""
        if approval := self._approvals.in_force(self.proposal.hash()):
            return approval
        if not self._cohort.matches(earlier.cohort):
            raise InputError("The site's data have changed since. Run `federated site approve`.")
        return self._store(
            format=earlier.format, privacy=earlier.privacy, follows=(*earlier.follows, earlier.hash)
        )

    def _store(self, **carried: Any) -> Approval:
        _ = self._about_site
        record = ApprovalRecord(
            hash=self.proposal.hash().hex(),
            time=datetime.now(UTC),
            roster=self.proposal.roster.keys(),
            cohort=self._cohort,
            privacy=self._privacy,
            name=self.name,
        )
        return self._approvals.add(record.model_copy(update=carried), self._text)

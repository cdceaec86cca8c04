"""A study that is put before a site's administrator."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from federated.consortium.approvals import Approval, Approvals, Snapshot
from federated.consortium.member import Member
from federated.consortium.proposal import Proposal
from federated.consortium.roster import changes
from federated.consortium.wording import what_is_computed, what_is_refused, what_leaves
from federated.data.provenance import methods, rules
from federated.data.subjects.listing import list_subjects
from federated.errors import InputError
from federated.participants.site import RULES
from federated.settings.files import read_settings
from federated.settings.study import StudySettings
from federated.site.from_file import setup_from_settings, site_atlas
from federated.site.privacy.policy import NotAllowed
from federated.site.setup import Files
from federated.storage.kept import read_small


class Review:
    """Making one reads the site's data, and refuses a study that the site's file does not allow."""

    def __init__(self, member: Member, path: Path) -> None:
        self._text, study = read_small(path), read_settings(path, StudySettings)
        site, atlas = member.settings, site_atlas(member.settings)
        if study.consortium is None:
            raise InputError(
                f"{path} has no [consortium] table. Give the study file that the coordinator sent."
            )
        study.check_site(site.data)
        pairs = zip((study, *study.blocks.values()), (site, *site.blocks.values()), strict=True)
        if any((theirs.atlas is None) != (own.atlas is None) for theirs, own in pairs):  # type: ignore[attr-defined]
            raise InputError(f"Only one of {path} and {member.path} gives an atlas. Give both the same one.")
        self.proposal = Proposal(study, atlas, member.roster())
        try:
            self._policy = self.proposal.bind((setup := setup_from_settings(site)).policy)
        except NotAllowed as error:
            raise InputError(f"{member.path}: {error.for_administrator}") from None
        self.proposal.work().check_outcome(site.data.outcome)
        self._cohort = Snapshot.take(Files(site.data, atlas), site.name)
        if self._cohort.training < (least := max(site.privacy.min_cohort, site.privacy.min_count)):
            raise InputError(
                f"The site has {self._cohort.training} training subjects, and [privacy] in {member.path} "
                f"asks for {least}. `federated check` on that file shows who is out and why."
            )
        self._work = self.proposal.work()
        self._about_site = list(self._work.at_site(replace(setup, folder=None), len(member.roster().sites)))
        self._data, self._privacy = site.data, site.privacy
        self._approvals = Approvals(member.folder)

    def describe(self) -> Iterator[str]:
        yield from what_is_computed(self.proposal)
        yield "Who takes part here"
        yield (
            f"  {self._cohort.training:,} subjects for training and {self._cohort.held_out:,} held out"
            f"{', before within_sd is applied' * bool(self._data.within_sd)}."
        )
        if self._data.covariates and hasattr(self._policy.approved, "baseline"):
            yield f"  A baseline model is also fitted, to {', '.join(self._data.covariates)} alone."
        yield "  Any change to their rows, their scans or [data] stops the study."
        if not (any(self._approvals) or self._work.is_private):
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

    def risks(self) -> Iterator[str]:
        """What the coordinator could learn by subtracting the totals of an earlier study."""
        earlier = [approval.record() for approval in self._approvals]
        if not earlier or self._work.is_private:
            return
        if earlier[-1].cohort != self._cohort:
            # Any earlier cohort can be subtracted, and the nearest tells most.
            others = (self._cohort.since(each.cohort) for each in earlier if each.cohort != self._cohort)
            added, removed, changed = min(others, key=sum)
            how = f"{added} added, {removed} removed, {changed} changed"
            yield (
                "The cohort differs from one that was approved before "
                f"({how if added or removed or changed else 'in the rules under [data], or in the table'}). "
                "Two cohorts that differ by one person reveal that person, since the coordinator can "
                "subtract one run's totals from the other's. If the earlier study has run, wait until many "
                "subjects have changed."
            )
        before, now = earlier[-1].roster, self.proposal.roster.keys()
        if before.keys() != now.keys():
            yield (
                f"The sites differ from those last approved ({changes(before, now)}). If the earlier study "
                "has run, subtracting its totals can reveal the figures of a site that joined or left."
            )

    def existing(self) -> Approval | None:
        approval = self._approvals.in_force(self.proposal.hash())
        record = approval and approval.record()
        return (
            approval if record and (record.cohort, record.privacy) == (self._cohort, self._privacy) else None
        )

    def not_covered(self, approval: Approval) -> Iterator[str]:
        """What this release would send, and an approval that was given under an earlier one does not."""
        if later := [each.title for each in self._work.outputs() if each.since > approval.record().format]:
            yield f"That approval is from an earlier release, so these stay here: {'; '.join(later)}."
            yield "The report then lacks them. To add them, withdraw the study and approve it again."

    def approve(self) -> Approval:
        return self._approvals.add(self.proposal, self._text, self._cohort, self._privacy)

"""A study as the coordinator and every site must agree on it."""

from dataclasses import dataclass, replace

from federated.analyses.analysis import Analysis
from federated.atlas import Atlas
from federated.consortium.digests import atlas_digest, study_hash
from federated.consortium.roster import Roster
from federated.settings.study import StudySettings
from federated.site.privacy.policy import Policy
from federated.study.planning import plan_comparison, plan_study


@dataclass(frozen=True)
class Proposal:
    """Each party makes its own, from its own atlas and roster."""

    study: StudySettings
    atlas: Atlas | None
    roster: Roster  # of the study's sites alone

    def hash(self) -> bytes:
        return study_hash(self.study.terms(), atlas_digest(self.atlas), self.roster)

    def work(self) -> Analysis:
        """Refuses settings that make no sense."""
        return plan_study(self.study, self.atlas)

    def compared(self) -> dict[str, Analysis]:
        """The models under [compare] that the settings allow. Without that table, none is proposed."""
        names = [] if self.study.compare is None else self.study.compared()
        planned, _ = plan_comparison(self.study, self.atlas, names)
        return {name: each.analysis for name, each in planned.items()}

    def bind(self, policy: Policy, n_sites: int | None = None) -> Policy:
        """A site's policy, held to this study. Refuses a [model] that it does not allow."""
        bound = replace(policy, approved=self.work(), compared=self.compared())
        bound.check_study(n_sites or len(self.roster.sites))
        return bound

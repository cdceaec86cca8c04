"""A study as the coordinator and every site must agree on it."""

from dataclasses import dataclass

from federated.atlas import Atlas
from federated.consortium.fingerprints import atlas_digest, digest
from federated.consortium.roster import Roster
from federated.maths.gp.model import GpModel
from federated.planning import model_and_plan
from federated.settings.study import StudySettings
from federated.site.policy import Approved


@dataclass(frozen=True)
class Proposal:
    """Each party makes its own, from its own atlas and roster."""

    study: StudySettings
    atlas: Atlas | None
    roster: Roster

    def hash(self) -> bytes:
        return digest(
            "study", [self.study.terms(), atlas_digest(self.atlas).hex(), self.roster.digest().hex()]
        )

    def work(self) -> Approved:
        """Refuses settings that make no sense."""
        model, plan = model_and_plan(self.study, self.atlas)
        return Approved(plan=plan, gp=model) if isinstance(model, GpModel) else Approved(model, plan)

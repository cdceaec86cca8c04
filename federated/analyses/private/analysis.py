"""A study with classifier = "private"."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from federated.analyses.analysis import Analysis, Run
from federated.analyses.linear.site.weights import SiteModel
from federated.analyses.private import wording
from federated.analyses.private.accounting import Budget, epsilon_for
from federated.analyses.private.coordinator import Guarantee, PrivateResult, checked_range, run_private
from federated.analyses.private.operations import OPERATIONS
from federated.analyses.private.site import (
    PrivateSite,
    check_data,
    check_repeats,
    ledger_of,
    predicted,
    read_cohort,
    schema_of,
)
from federated.errors import InputError, check_groups_within_sites
from federated.outcomes import Outcome
from federated.protocol.arrays import pack
from federated.protocol.cohort_pb2 import Schema
from federated.protocol.envelope_pb2 import Request
from federated.protocol.private_pb2 import PrivateSaveRequest
from federated.site.operations import CORE

if TYPE_CHECKING:
    from federated.atlas import Atlas
    from federated.report.model import Report
    from federated.report.page.gallery import Gallery
    from federated.report.page.markup import Content
    from federated.settings.study import StudySettings
    from federated.site.setup import SiteSetup
    from federated.site.site import Site


@dataclass(frozen=True, eq=False)
class Private(Analysis):
    budget: Budget
    centres: np.ndarray | None = None
    target_range: tuple[float, float] | None = None  # if it predicts a number

    title = "A differentially private model"
    operations = OPERATIONS
    core = tuple(each for each in CORE if each.sends.is_private)
    Result = PrivateResult
    saved = SiteModel
    tests_held_out = False  # by a mean model. A held-out site joins the noisy sums instead
    keeps = "The ledger of what this site has spent, and any model that it adapts to its own subjects."

    @classmethod
    def from_study(cls, study: "StudySettings", atlas: "Atlas | None") -> Self:
        if study.analysis:
            raise InputError('For the private model, write classifier = "private" under [model] instead.')
        if study.data:
            check_data(study.data)
        model, has_target = study.model, study.data and study.data.target
        ends = checked_range(model.target_range) if model.target_range or has_target else None
        return cls(Budget(model.epsilon, model.delta), atlas.centres if atlas else None, ends)

    def check_outcome(self, outcome: Outcome) -> None:
        if outcome.name != (own := predicted(bool(self.target_range))).name:
            raise InputError(
                f"The study predicts {own.noun}, but [data] gives {outcome.noun}. The private model takes "
                "two classes; or a number, with target under [data] and target_range under [model]."
            )

    def describe(self) -> Iterator[str]:
        yield "One linear model is trained for all sites, from sums to which every site adds noise."
        yield "It is scored on those who train, less their own part in it, and on any who are held out."

    def at_site(self, setup: "SiteSetup", n_sites: int) -> Iterator[str]:
        alike = check_repeats(read_cohort(setup))
        ledger = ledger_of(setup)
        assert ledger.limit
        yield "The guarantee"
        yield from (f"  {line}" for line in wording.guarantee(Guarantee.of(self.budget, n_sites)))
        before, after = (ledger.spent(ledger.limit.delta, also) for also in (None, self.budget))
        yield (
            f"  This site's private studies have spent ε = {before:.3g} so far. A new run of this one makes "
            f"that {after:.3g}, and the limit is {ledger.limit.epsilon:g} (at δ = {ledger.limit.delta:g})."
        )
        yield "  No other kind of study on the same people is covered."
        twice = epsilon_for(2 * self.budget.mu, self.budget.delta)
        yield f"  The sites' scans are not compared. For a person who is at two sites, ε is {twice:.3g}."
        if alike:
            yield (
                f"  These scans look alike, and count as two people: {'; '.join(alike)}. If a pair is one "
                "person's, first join it with `group` under [data]."
            )
        ledger.check_room(self.budget)

    def schema_at(self, setup: "SiteSetup") -> Schema:
        return schema_of(setup, read_cohort(setup))

    def run(self, run: Run) -> PrivateResult:
        check_groups(run.groups)
        run.progress("Training", 0, 1)
        result = run_private(run.federation, self.budget, self.centres, self.target_range, run.check_scans)
        weights, model_id = pack(np.array(result.weights)), run.journal.model_id
        request = PrivateSaveRequest(model_id=model_id, weights=weights, intercept=result.intercept)
        request.deviations.extend(result.deviations)
        if result.target:
            request.target_mean, request.target_scale = result.target.mean, result.target.deviation
        run.federation.total(Request(private_save=request))
        run.progress("Training", 1, 1)
        return result

    def own_result(self, site: "Site", kind: str, request: Any) -> Any:
        return site.part(PrivateSite).own_result(request) if kind == "private_save" else None

    @classmethod
    def own_report(cls, own: Any, results: Any, gallery: "Gallery") -> "Mapping[str, Content]":
        from federated.analyses.private.report import own_scores
        from federated.report.page.own import weight_section

        return {
            "Scores": own_scores(own, results and cls.result_in(results)),
            "Weights": weight_section(own, gallery),
        }

    def fields(self, run: Run) -> Any:
        return {"analysis": "private", "package": None} | super().fields(run)

    @classmethod
    def shareable_fields(cls, results: Any) -> Any:
        """The whole result. Only a simulation's unused rows and the time taken are outside the guarantee."""
        return {key: value for key, value in results.items() if key not in ("unused_sites", "seconds")}

    @classmethod
    def summary(cls, result: PrivateResult) -> Iterable[str]:
        return [*wording.scores(result), *wording.guarantee(result.guarantee)]

    @classmethod
    def report_of(cls, results: Any) -> "Report":
        from federated.analyses.private.report import PrivateReport

        return PrivateReport(results)


def check_groups(members: Iterable[tuple[Any, Any]]) -> None:
    check_groups_within_sites(members, "Each site would spend the whole budget on it")

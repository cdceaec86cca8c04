"""What the analyses that choose, fit and score a model have in common."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from federated.analyses.analysis import Analysis, Run
from federated.features.preparation import Preparation
from federated.features.site.operations import LEARNT, PREPARATION
from federated.outcomes import Outcome, TwoClasses, outcome_of
from federated.participants import site as participants
from federated.results.fields import Results
from federated.results.sharing import without_small_counts
from federated.site.operations import COHORT, COMPARISON
from federated.site.privacy.operation import Output
from federated.site.privacy.policy import WITHOUT_A_SITE
from federated.validation.plan import Plan
from federated.validation.site import performance
from federated.validation.site.operations import SCORING
from federated.validation.site.own import own_scores

if TYPE_CHECKING:
    from federated.atlas import Atlas
    from federated.report.page.gallery import Gallery
    from federated.report.page.markup import Content
    from federated.settings.study import StudySettings
    from federated.site.site import Site

OPERATIONS = (*COHORT, COMPARISON, *PREPARATION, *SCORING, *participants.OPERATIONS, *performance.OPERATIONS)


@dataclass(frozen=True)
class Classifier(Analysis):
    model: Any
    plan: Plan

    keeps = "A file of its own subjects' out-of-fold and held-out predictions."

    @property
    @abstractmethod
    def baseline(self) -> Self:
        """The study of the covariates alone, which is approved with this one."""

    @property
    def preparation(self) -> Preparation:  # type: ignore[override]
        return self.plan.preparation

    def check_outcome(self, outcome: Outcome) -> None:
        self.plan.outcome.require(outcome)

    def has_split(self, split: int) -> bool:
        return -self.plan.refits <= split <= self.plan.layout.n_splits

    def describe(self) -> Iterator[str]:
        plan = self.plan
        if not isinstance(plan.outcome, TwoClasses):
            yield f"It predicts {plan.outcome.noun}."
        if plan.preparation:
            yield "First the features are transformed, by statistics of all the sites' training subjects."
        if plan.folds and len(plan.points) == 1:
            yield f"The model is scored by {plan.folds}-fold cross-validation."
        elif plan.folds:
            yield f"{len(plan.points):,} settings are compared by {plan.folds}-fold cross-validation."
        if plan.permutations:
            yield f"That is repeated {plan.permutations:,} times, with outcomes shuffled within each site."
        if plan.refits:
            yield f"The chosen model is fitted {plan.refits:,} more times, each on half of the subjects."
        if plan.leave_site_out:
            yield "Each site in turn is left out of training, and the others' model is tested on it."

    def outputs(self) -> list[Output]:
        always = [output for output in super().outputs() if output != LEARNT or self.preparation]
        return always + [WITHOUT_A_SITE] * self.plan.leave_site_out

    @classmethod
    @abstractmethod
    def shareable(cls, result: Results) -> Results:
        """A copy that tells nothing of a single feature."""

    @abstractmethod
    def own_weights(self, site: "Site", model_id: str) -> dict[str, Any]:
        """For the site's own page: its `weights`, and what the `weights_are`."""

    def own_result(self, site: "Site", kind: str, request: Any) -> Any:
        if kind != "keep_predictions":
            return None
        return {**own_scores(site, request), **self.own_weights(site, request.model_id)}

    @classmethod
    def own_report(cls, own: Any, results: Any, gallery: "Gallery") -> "Mapping[str, Content]":
        from federated.report.page.own import classifier_sections

        return classifier_sections(own, results, gallery)

    def fields(self, run: Run) -> Results:
        """docs/reference/results.md describes their layout."""
        return self.run(run)

    @classmethod
    def shareable_fields(cls, results: Results) -> Results:
        shared = cls.shareable(without_small_counts(results))
        cohort = outcome_of(results).publishable(shared["cohort"], is_rounded="cohort" in shared["rounded"])
        return shared | {"cohort": cohort}

    @classmethod
    def result_in(cls, results: Any) -> Results:
        return results


def preparation_for(study: "StudySettings", atlas: "Atlas | None") -> Preparation:
    if study.data:
        study.data.require_outcome()
    preparation = study.features.preparation(study.data)
    return preparation if atlas is None else replace(preparation, rescale=False)  # edges are in one unit

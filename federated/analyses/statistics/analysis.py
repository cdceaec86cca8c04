"""A study of group statistics."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field, TypeAdapter

from federated.analyses.analysis import Analysis, Run
from federated.analyses.statistics.coordinator import StudyDesign, find
from federated.analyses.statistics.findings import Findings
from federated.analyses.statistics.operations import OPERATIONS, PERMUTED
from federated.analyses.statistics.permutation import LARGEST, MAX_PERMUTATIONS
from federated.analyses.statistics.results import Discoveries, SharedSummary, StudyResult
from federated.coordinator.cohorts import Cohorts
from federated.coordinator.journal import Journal
from federated.errors import InputError, check_groups_within_sites
from federated.outcomes import Continuous, Outcome, TwoClasses
from federated.progress import no_progress
from federated.results.folder import atlas_fields
from federated.results.support import Regions, regions_for
from federated.settings.section import Number, Section, Whole
from federated.site.operations import COHORT
from federated.site.own import Alone
from federated.site.privacy.operation import Output
from federated.site.setup import classes_of

if TYPE_CHECKING:
    from federated.atlas import Atlas
    from federated.report.page.gallery import Gallery
    from federated.report.page.markup import Content
    from federated.settings.study import StudySettings
    from federated.site.site import Site

THRESHOLD = 3.1  # of |t|, which is p = 0.002 in a large study
_PERMUTATIONS = 1_000
_SHARED_COMPONENTS = 5
_SMALL_CLASS = 5


class StatisticsSettings(Section):
    permutations: Annotated[Whole, Field(ge=0, le=MAX_PERMUTATIONS)] | None = None
    threshold: Annotated[Number, Field(gt=0, le=LARGEST)] = THRESHOLD


@dataclass(frozen=True)
class Statistics(Analysis):
    design: StudyDesign
    atlas: dict[str, Any] | None = None  # as results hold it
    classes: dict[str, Any] | None = None  # real sites keep their own

    title = "Group statistics"
    operations = (*COHORT, *OPERATIONS)
    Result = StudyResult
    tests_held_out, exports_at_once = False, True

    @classmethod
    def from_study(cls, study: "StudySettings", atlas: "Atlas | None") -> Self:
        if study.data:
            study.data.require_outcome()
        settings, in_consortium = study.analysis_as(StatisticsSettings), study.consortium is not None
        unless_asked = 0 if in_consortium else _PERMUTATIONS
        permutations = unless_asked if settings.permutations is None else settings.permutations
        design = StudyDesign(permutations, settings.threshold, is_capped=in_consortium)
        return cls(design, atlas_fields(atlas), classes_of(study.data) if study.data else None)

    def describe(self) -> Iterator[str]:
        yield "Each feature is regressed on the outcome and the covariates, with an offset for each site."
        yield "So is the mean edge of each pair of networks. The sites' own estimates are compared."
        if self.design.permutations:
            yield f"That is repeated up to {self.design.permutations:,} times, shuffled within each site."

    def check_outcome(self, outcome: Outcome) -> None:
        if not isinstance(outcome, TwoClasses | Continuous):
            raise InputError(
                "Group statistics compare two groups, or follow a number. Give case and control, or target, "
                "under [data]."
            )

    def outputs(self) -> list[Output]:
        return [output for output in super().outputs() if output != PERMUTED or self.design.permutations]

    def run(self, run: Run) -> StudyResult:
        check_groups(run.groups)
        cohorts = run.open_cohorts()
        self.check_outcome(cohorts.outcome)
        regions = regions_for(cohorts.n_features, cohorts.measure, self.atlas)
        design = replace(on_regions(self.design, regions), covariates=cohorts.covariate_columns)
        found = find(run.federation, design, run.progress)
        return StudyResult(
            self._summarise(found, cohorts, regions), found, list(cohorts.feature_names), self.atlas
        )

    def _summarise(self, found: Findings, cohorts: Cohorts, regions: Regions | None) -> SharedSummary:
        counts, outcome = found.counts, cohorts.outcome
        largest = [(len(each.edges), each.p) for each in (found.components or [])[:_SHARED_COMPONENTS]]
        # Beside a classifier's figures, exact totals would give those of a small site or of a few subjects.
        left_out = cohorts.counts.subjects - counts.subjects
        is_rounded = left_out > 0 or any(
            "withheld" in site or min(outcome.class_sizes(site)) < _SMALL_CLASS
            for site in cohorts.sites.values()
        )
        subjects, cases = (
            round(count, -1) if is_rounded else count for count in (counts.subjects, counts.cases)
        )
        return SharedSummary(
            outcome=outcome.explain(self.classes),
            measure=cohorts.measure,
            covariates=list(cohorts.covariates),
            noun="edge" if regions else "feature",
            group_noun="network" if regions and regions.group_noun == "network" else "area",
            sites=counts.sites,
            subjects=subjects,
            cases=cases if counts.cases else None,
            is_rounded=is_rounded,
            left_out=round(left_out, -1) if left_out else None,
            dependent=found.dependent,
            has_wider_gaps=counts.with_gaps > 0 and counts.min_count > len(cohorts.sites),
            permutations=found.permutations,
            permutations_asked=self.design.permutations,
            threshold=found.threshold,
            features=Discoveries.of(found),
            networks=Discoveries.of(found.networks) if found.networks else None,
            components=None if found.components is None else largest,
        )

    def own_result(self, site: "Site", kind: str, request: Any) -> Any:
        """The same tests, without permutations, of this site's subjects alone."""
        if kind != "statistics" or not request.HasField("random_effects"):
            return None
        alone, found = Alone(site, site.cohort, site.evaluation), None
        own = replace(self, design=replace(self.design, permutations=0))
        cohorts = replace(alone.cohorts, feature_names=site.cohort.feature_names, outcome=site.cohort.outcome)
        with suppress(InputError):  # as where all are of one class
            found = own.run(Run(alone.federation, Journal(), no_progress, lambda: cohorts))
        result = TypeAdapter(StudyResult | None).dump_python(found, mode="json")
        return alone.described(site.cohort.outcome) | {"result": result}

    @classmethod
    def own_report(cls, own: Any, results: Any, gallery: "Gallery") -> "Mapping[str, Content]":
        from federated.analyses.statistics.page import own_sections

        return own_sections(cls.result_in(own), results and cls.result_in(results), gallery)

    @classmethod
    def shareable(cls, result: StudyResult) -> StudyResult:
        return StudyResult(result.summary)

    @classmethod
    def shareable_fields(cls, results: Any) -> Any:
        shared = super().shareable_fields(results)
        if shared["result"]["summary"]["is_rounded"]:  # and the messages would show which site is small
            shared = {key: value for key, value in shared.items() if key != "sent"} | {"rounded": ["cohort"]}
        return shared

    @classmethod
    def summary(cls, result: StudyResult) -> Iterable[str]:
        from federated.analyses.statistics.wording import cohort_lines, finding_lines

        return (*cohort_lines(result.summary), *finding_lines(result.summary))

    @classmethod
    def report(cls, result: StudyResult, gallery: "Gallery") -> "Mapping[str, Content]":
        from federated.analyses.statistics.page import sections

        return sections(result, gallery)

    @classmethod
    def exports(cls, result: StudyResult) -> Iterable[tuple[str, bytes]]:
        from federated.analyses.statistics.exports import tables

        return tables(result)


def on_regions(design: StudyDesign, regions: Regions | None) -> StudyDesign:
    if regions is None:
        return design
    names, network_of = regions.groups()
    if len(names) == 1:
        return replace(design, regions=len(regions))
    return replace(design, regions=len(regions), networks=names, network_of=network_of.tolist())


def check_groups(members: Iterable[tuple[Hashable, Hashable]]) -> None:
    check_groups_within_sites(members, "Sites are taken to be independent, so p-values would be too small")

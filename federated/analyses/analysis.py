"""What every analysis has. docs/guides/add-an-analysis.md adds one from outside the package."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Self

from federated.coordinator.cohorts import Cohorts
from federated.coordinator.federation import Federation
from federated.coordinator.journal import Journal
from federated.features.preparation import Preparation
from federated.outcomes import Outcome, TwoClasses
from federated.progress import Progress
from federated.protocol.cohort_pb2 import Schema, SchemaRequest
from federated.site.operations import CORE, SCHEMA
from federated.site.privacy.operation import Operation, Output

if TYPE_CHECKING:
    from federated.analyses.saved import SavedModel
    from federated.atlas import Atlas
    from federated.report.model import Report
    from federated.report.page.gallery import Gallery
    from federated.report.page.markup import Content
    from federated.settings.study import StudySettings
    from federated.site.setup import SiteSetup
    from federated.site.site import Site


@dataclass(frozen=True)
class Run:
    """One attempt at a study. If a site restarts, the analysis is run again with the same journal."""

    federation: Federation
    journal: Journal
    progress: Progress
    open_cohorts: Callable[[], Cohorts]  # by the operations of `site.operations.COHORT`
    groups: Sequence[tuple[str, str]] = ()  # each subject's group and site, which only a simulation knows
    check_scans: Callable[[], None] = lambda: None  # that no two simulated sites have read the same


class Analysis(ABC):
    """An instance is the plan of one study. The coordinator and each site make their own from its file."""

    title: ClassVar[str]
    operations: ClassVar[Sequence[Operation]]  # all that any of its studies asks, but for the core
    core: ClassVar[Sequence[Operation]] = CORE
    Result: ClassVar[Any]  # of `run`: a dataclass, or whatever else pydantic can write as JSON

    preparation = Preparation(rescale=False)  # which features it may have the sites learn or scale
    blocks: Mapping[str, Any] = MappingProxyType({})  # the analysis of each block of features, by name
    keeps: ClassVar[str] = ""  # what it leaves in a site's folder, for the approval
    tests_held_out: ClassVar[bool] = True  # or else a site whose subjects are all held out is left alone
    exports_at_once: ClassVar[bool] = False  # if its tables are the point, and need no `federated report`
    saved: ClassVar["type[SavedModel] | None"] = None  # the model that it leaves there, for `predict`

    @classmethod
    def from_study(cls, study: "StudySettings", atlas: "Atlas | None") -> Self:
        """Refuses all that can be refused without data. A dataclass's fields are its settings."""
        return study.analysis_as(cls)

    @abstractmethod
    def describe(self) -> Iterator[str]:
        """What is computed, in sentences for whoever approves it."""

    def at_site(self, setup: "SiteSetup", n_sites: int) -> Iterable[str]:
        """More lines for the approval, about this site. Raises an InputError if it cannot take part."""
        return ()

    def schema_at(self, setup: "SiteSetup") -> Schema | None:
        """What the site will say of its features, so that sites can be compared before the study runs."""
        from federated.site.enrolment import Enrolment

        return Enrolment(setup).schema(SchemaRequest()) if SCHEMA in self.outputs() else None

    @property
    def is_private(self) -> bool:
        """Whether differential privacy covers all that it sends."""
        return all(output.is_private for output in self.outputs())

    @property
    def serves_new_sites(self) -> bool:
        """Whether it saves a mean model, which a site that is held out whole can test."""
        return False

    @property
    def variant(self) -> str:
        """What the approval of a comparison must add to its name."""
        return ""

    def check_outcome(self, outcome: Outcome) -> None:
        """Refuses a kind of outcome that it cannot take."""
        TwoClasses().require(outcome)

    def outputs(self) -> list[Output]:
        """All that this study has a site send. A site that approves it sends nothing else."""
        return list(dict.fromkeys(operation.sends for operation in (*self.core, *self.operations)))

    @classmethod
    def operation(cls, name: str) -> Operation | None:
        return next((each for each in (*cls.operations, *cls.core) if each.name == name), None)

    @abstractmethod
    def run(self, run: Run) -> Any:
        """The coordinator's half."""

    @classmethod
    def shareable(cls, result: Any) -> Any:
        """As much of a result as may be published. Until that has been measured, it is nothing."""
        return None

    @classmethod
    def report(cls, result: Any, gallery: "Gallery") -> "Mapping[str, Content]":
        """The sections of the page, by their headings. Called for the whole result and the shareable one."""
        return {}

    @classmethod
    def summary(cls, result: Any) -> Iterable[str]:
        """Lines for the terminal, from the shareable result."""
        return ()

    @classmethod
    def exports(cls, result: Any) -> Iterable[tuple[str, bytes]]:
        """Files for other programs, by name. Called like `report`."""
        return ()

    def own_result(self, site: "Site", kind: str, request: Any) -> Any:
        """What a consortium's site keeps for its own page, and never sends. See `site.own.Alone.described`.

        It is called after each sum that the site answers, and returns None after all but one.
        """
        return None

    @classmethod
    def own_report(cls, own: Any, results: Any, gallery: "Gallery") -> "Mapping[str, Content]":
        """The sections of that page. `results` are the study's shareable ones, or None until they arrive."""
        return {}

    # The rest joins the above to results.json. A classifier has a layout of its own, and replaces it.

    def fields(self, run: Run) -> Any:
        """Run it, and return its part of results.json."""
        from pydantic import TypeAdapter

        result, adapter = self.run(run), TypeAdapter(self.Result | None)
        return {
            "model": {"id": run.journal.model_id},
            "sites": [{"name": name} for name in run.federation.names],
            "result": adapter.dump_python(result, mode="json"),
            "shareable_result": adapter.dump_python(self.shareable(result), mode="json"),
        }

    @classmethod
    def shareable_fields(cls, results: Any) -> Any:
        kept = {key: value for key, value in results.items() if key != "unused_sites"}
        return kept | {"result": results["shareable_result"], "shareable_result": None}

    @classmethod
    def report_of(cls, results: Any) -> "Report":
        from federated.report.model import Report  # which a site never needs

        return Report(results)

    @classmethod
    def result_in(cls, results: Mapping[str, Any]) -> Any:
        from pydantic import TypeAdapter

        return TypeAdapter(cls.Result | None).validate_python(results["result"])

"""A study of Gaussian processes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from federated.analyses import classifier
from federated.analyses.analysis import Run
from federated.analyses.gp.coordinator import gp_plan, train_gp
from federated.analyses.gp.inference.model import MAX_MODALITIES, GpModel
from federated.analyses.gp.saved import SavedGp
from federated.analyses.gp.site import SiteGp
from federated.features.preparation import BASELINE
from federated.features.site.operations import Stage
from federated.protocol.gp_pb2 import GpRequest
from federated.results.fields import Results
from federated.site.own import largest_weights
from federated.site.privacy.operation import Operation, Output, Ranges, Terms
from federated.site.site import Site
from federated.validation.plan import MAX_FOLDS

if TYPE_CHECKING:
    from federated.atlas import Atlas
    from federated.report.model import Report
    from federated.settings.study import StudySettings


def _limits(request: GpRequest) -> Ranges:
    yield "modalities", len(request.begin.modalities), 0, MAX_MODALITIES
    yield "folds", len(request.density.point_of_fold), 0, MAX_FOLDS


def _terms(site: Site, request: GpRequest) -> Terms:
    if request.HasField("begin"):
        begin, study = request.begin, site.part(Stage.of).study
        yield "inference", begin.inference == study.model.inference
        widths = site.preparer.transform.widths or study.model.modalities
        yield "modalities", tuple(begin.modalities) == widths
        yield "folds", study.has_split(begin.split)


def _site_gp(site: Site) -> SiteGp:
    return SiteGp(site.setup, site.cohort, site.evaluation, site.preparer)


def _answer(site: Site, request: GpRequest) -> list[np.ndarray]:
    terms = site.part(_site_gp).handle(request)
    if request.HasField("save"):
        site.enrolment.note_trained(request.save.model_id)
    return terms


_SUMS = Output(
    title="The Gaussian process's sums",
    holds="In each training round, the site gives a likelihood, which says how well the model's settings fit "
    "its subjects, and the gradient of that likelihood. For each fit, it also gives the median distance "
    "between its subjects' features.",
    consent="always",
)
OPERATION = Operation(name="gp", sends=_SUMS, limits=_limits, as_approved=_terms, answer=_answer)


@dataclass(frozen=True)
class GaussianProcess(classifier.Classifier):
    model: GpModel

    title = "A Gaussian process"
    operations = (OPERATION, *classifier.OPERATIONS)
    saved = SavedGp
    keeps = "This site's Gaussian-process file, which holds its subjects' features, and their predictions."

    @classmethod
    def from_study(cls, study: "StudySettings", atlas: "Atlas | None") -> Self:
        model = GpModel(**study.gp.model_dump()) if study.gp else GpModel()
        preparation = classifier.preparation_for(study, atlas)
        preparation = replace(preparation, rescale=preparation.rescale and model.follows_the_features)
        return cls(model, gp_plan(study.validation.folds, preparation))

    @property
    def baseline(self) -> Self:
        return type(self)(GpModel(self.model.inference), replace(self.plan, preparation=BASELINE))

    def describe(self) -> Iterator[str]:
        yield "Each site fits its own Gaussian process, and only a few hyperparameters are learnt together."
        yield from super().describe()

    def run(self, run: Run) -> Results:
        return train_gp(run.federation, run.open_cohorts(), self.model, self.plan, run.progress, run.journal)

    def own_weights(self, site: Site, model_id: str) -> dict[str, Any]:
        """There are none, so each feature's correlation with the decisions stands in (Haufe et al., 2014)."""
        trains, decisions = site.evaluation.trains, site.evaluation.final_decisions
        assert decisions is not None
        features, centred = site.cohort.features[trains], decisions[trains] - decisions[trains].mean()
        features -= features.mean(axis=0)
        lengths = np.linalg.norm(features, axis=0) * np.linalg.norm(centred)
        correlations = centred.astype(features.dtype) @ features / np.where(lengths > 0, lengths, np.inf)
        found = largest_weights(site, site.cohort, correlations, per_deviation=False)
        return {"weights_are": "correlations", "weights": found}

    @classmethod
    def shareable(cls, result: Results) -> Results:
        return result.copy()

    @classmethod
    def report_of(cls, results: Results) -> "Report":
        from federated.analyses.gp.report import GpReport

        return GpReport(results)

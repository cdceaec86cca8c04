"""A study of a linear model."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from federated.analyses import classifier
from federated.analyses.analysis import Run
from federated.analyses.linear.coordinator.training import baseline_study, train
from federated.analyses.linear.grids import plan_for
from federated.analyses.linear.objective.couplings import COUPLINGS
from federated.analyses.linear.objective.model import Model
from federated.analyses.linear.site.operations import MEAN_MODEL, OPERATIONS
from federated.analyses.linear.site.weights import SiteModel
from federated.results.fields import Results
from federated.site.own import largest_weights
from federated.site.privacy.operation import Output

if TYPE_CHECKING:
    from federated.atlas import Atlas
    from federated.report.model import Report
    from federated.settings.study import StudySettings
    from federated.site.site import Site


@dataclass(frozen=True)
class Linear(classifier.Classifier):
    model: Model  # whose size is the atlas's, until data are read

    title = "A linear model"
    operations = (*OPERATIONS, *classifier.OPERATIONS)
    saved = SiteModel

    @classmethod
    def from_study(cls, study: "StudySettings", atlas: "Atlas | None") -> Self:
        chosen, preparation = study.model, classifier.preparation_for(study, atlas)
        model = Model(
            n_features=math.comb(atlas.n_regions, 2) if atlas else 0,
            penalty=chosen.penalty,
            coupling=chosen.coupling,
            fit_intercept=chosen.fit_intercept,
            solver=chosen.solver,
            centres=atlas.centres if atlas else None,
            loss=chosen.loss,
            class_weight=chosen.class_weight,
        )
        plan = plan_for(
            model,
            {"lam": chosen.lam, "gamma": chosen.gamma, "mu": chosen.mu},
            tol=chosen.tol,
            max_iter=chosen.max_iter,
            preparation=preparation,
            outcome=study.outcome,
            **study.validation.model_dump(),
        )
        return cls(model, plan)

    @cached_property
    def baseline(self) -> Self:
        return type(self)(*baseline_study(self.model, self.plan, n_covariates=1))

    @property
    def serves_new_sites(self) -> bool:
        return self.model.has_mean

    @property
    def variant(self) -> str:
        return f", with the {self.model.loss} loss{' and balanced classes' * bool(self.model.class_weight)}"

    def describe(self) -> Iterator[str]:
        yield COUPLINGS[self.model.coupling].approval
        yield from super().describe()

    def outputs(self) -> list[Output]:
        is_plain = COUPLINGS[self.model.coupling].plain_sums
        return [output for output in super().outputs() if output != MEAN_MODEL or is_plain]

    def run(self, run: Run) -> Results:
        self.model.check_groups(run.groups)
        cohorts = run.open_cohorts()
        model = replace(self.model, n_features=cohorts.n_features)
        return train(run.federation, cohorts, model, self.plan, run.progress, run.journal)

    def own_weights(self, site: "Site", model_id: str) -> dict[str, Any]:
        assert site.setup.folder
        saved = SiteModel.load(site.setup.folder / SiteModel.file_name(model_id))
        found = largest_weights(site, site.cohort, saved.weights)
        for each in found:
            if self.blocks.get(each["block"], self).preparation.tangent:
                each["measure"] = "logarithm"
        return {"weights_are": "weights", "weights": found}

    @classmethod
    def shareable(cls, result: Results) -> Results:
        from federated.analyses.linear.sharing import shareable_model  # which a site never needs

        return shareable_model(result)

    @classmethod
    def report_of(cls, results: Results) -> "Report":
        from federated.analyses.linear.report import LinearReport

        return LinearReport(results)

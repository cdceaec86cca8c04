"""A Gaussian process's steps in the course of a study. See docs/explanation/gaussian-process.md."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from federated.analyses.gp.inference.covariance import hyperparameter_names
from federated.analyses.gp.inference.gaussian import Vector
from federated.analyses.gp.inference.model import GpModel
from federated.analyses.gp.inference.prior import Optimum, Prior, optimise
from federated.analyses.training import Training, Validation
from federated.coordinator.cohorts import Cohorts
from federated.coordinator.federation import Federation
from federated.coordinator.journal import Journal
from federated.features.coordinator.preparation import prepare, settle
from federated.features.preparation import BASELINE, Preparation
from federated.progress import Progress, no_progress
from federated.protocol.envelope_pb2 import Request
from federated.protocol.gp_pb2 import GpRequest
from federated.protocol.scoring_pb2 import Predictions
from federated.results.fields import FinalModel, Intervals, Results, Scores, SearchSummary
from federated.validation.coordinator.scores import Scored, score
from federated.validation.coordinator.selection import draw_folds, estimate
from federated.validation.layout import FINAL
from federated.validation.plan import Plan


def gp_plan(folds: int, preparation: Preparation) -> Plan:
    """To the sites' scoring, a Gaussian process is a search of one grid point."""
    return Plan((0.0,), (0.0,), folds=folds, preparation=preparation)


def train_gp(
    federation: Federation,
    cohorts: Cohorts,
    model: GpModel,
    plan: Plan,
    progress: Progress = no_progress,
    journal: Journal | None = None,
) -> Results:
    plan.outcome.require(cohorts.outcome)
    plan = settle(federation, cohorts, plan, model.modality_of(cohorts.n_features))
    return GpTraining(federation, plan, model, cohorts.n_features, journal or Journal()).run(
        cohorts, progress
    )


@dataclass
class GpTraining(Training):
    model: GpModel
    n_features: int
    journal: Journal
    stage: str = "gp"  # names its checkpoints

    def on_covariates(self, n_covariates: int) -> Self:
        model, plan = GpModel(self.model.inference), replace(self.plan, preparation=BASELINE)
        return replace(self, plan=plan, model=model, n_features=n_covariates, stage="gpbaseline")

    def validate(self, progress: Progress, baseline: Intervals | None) -> Validation:
        federation, plan, fits = self.federation, self.plan, []
        if not plan.folds:
            return Validation()
        draw_folds(federation, plan)
        progress("Cross-validating", 0, plan.folds)
        for split in plan.layout.keys:
            fits.append(self._fit(split))
            progress("Cross-validating", len(fits), plan.folds)
        predictions = Predictions(point_of_fold=[0] * plan.folds)
        overall, sites = score(federation, plan.outcome, predictions)
        self._add_density(overall, predictions)
        overall["stability"] = None  # no feature is selected
        search: SearchSummary = {
            "folds": plan.folds,
            "fits": len(fits),
            "rounds": sum(fit["rounds"] for fit in fits),
            "unconverged": sum(not fit["converged"] for fit in fits),
            "hyperparameters": [fit["hyperparameters"] for fit in fits],
        }
        return Validation(
            estimate(federation, plan, predictions, overall, baseline), search, (overall, sites)
        )

    def fit_baseline(self) -> None:
        self._fit(FINAL)

    def fit_and_save(self) -> FinalModel:
        final = self._fit(FINAL)
        self.federation.total(Request(gp=GpRequest(save=GpRequest.Save(model_id=self.journal.model_id))))
        return {
            "id": self.journal.model_id,
            "classifier": "gp",
            "inference": self.model.inference,
            "thresholds": True,
            **self.plan.preparation.describe(),
            **final,
        }

    def test(self, baseline: Intervals | None) -> Scored:
        overall, sites = super().test(baseline)
        self._add_density(overall, Predictions())
        return overall, sites

    def prepare(self, split: int) -> None:
        prepare(self.federation, self.plan.preparation, split)

    def modalities(self) -> Sequence[object]:
        """Their names."""
        return range(1, self.model.n_modalities + 1)

    def _add_density(self, scores: Scores, predictions: Predictions) -> None:
        subjects, *sums = self._ask(density=predictions).tolist()
        means = [total / subjects if subjects else None for total in sums]
        scores["log_predictive_density"], scores["baseline"]["log_predictive_density"] = means

    def _fit(self, split: int) -> FinalModel:
        """Afterwards each site holds its predictions for the subjects whom the split leaves out."""
        self.prepare(split)
        model, name = self.model, f"{self.stage}_{split}"
        sums = self._ask(begin={"split": split, "inference": model.inference, "modalities": model.modalities})
        prior = model.prior(self.n_features, sums[1:] / sums[0])
        optimum = self._finished(name, prior) or optimise(self._evidence, prior)
        values = prior.hyperparameters(optimum.logs)
        log_marginal_likelihood, unconverged = self._ask(keep={"values": values}).tolist()
        if self.journal.checkpoints:
            figures = np.array([log_marginal_likelihood, optimum.evaluations, optimum.converged])
            self.journal.checkpoints.save(name, [optimum.logs, figures])
        names = hyperparameter_names(self.modalities())
        return {
            "hyperparameters": dict(zip(names, values.tolist(), strict=True)),
            "on_bounds": optimum.on_bounds(prior, names),
            "log_marginal_likelihood": log_marginal_likelihood,
            "rounds": optimum.evaluations,
            "converged": optimum.converged and not unconverged,
        }

    def _finished(self, name: str, prior: Prior) -> Optimum | None:
        """An earlier attempt's optimum, if the sites still find the same likelihood there.

        Sites keep no checkpoint of their own: with the hyperparameters known, one fit restores all.
        """
        record = self.journal.checkpoints and self.journal.checkpoints.load(name)
        if not record:
            return None
        logs, (earlier, evaluations, converged) = record
        if not math.isclose(self._evidence(prior.hyperparameters(logs))[0], earlier, rel_tol=1e-11):
            return None
        self.journal.fits_reused += 1
        return Optimum(logs, int(evaluations), bool(converged))

    def _evidence(self, hyperparameters: Vector) -> tuple[float, Vector]:
        sums = self._ask(evaluate={"values": hyperparameters})
        return float(sums[0]), sums[1:]

    def _ask(self, **kind: Any) -> Vector:
        (sums,) = self.federation.total(Request(gp=GpRequest(**kind)))
        return sums

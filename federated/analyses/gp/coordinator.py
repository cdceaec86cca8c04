"""A study of Gaussian processes, from open cohorts to saved and scored models. docs/gp.md describes it."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from federated.analyses.gp.inference.covariance import hyperparameter_names
from federated.analyses.gp.inference.gaussian import Vector
from federated.analyses.gp.inference.model import GpModel
from federated.analyses.gp.inference.prior import Optimum, Prior, optimise
from federated.coordinator.cohorts import Cohorts
from federated.coordinator.federation import Federation
from federated.coordinator.journal import Journal
from federated.features.coordinator.preparation import prepare, settle
from federated.features.preparation import BASELINE, Preparation
from federated.outcomes import TwoClasses
from federated.outcomes.outcome import Figures
from federated.progress import Progress, no_progress
from federated.protocol.envelope_pb2 import Request
from federated.protocol.gp_pb2 import GpRequest
from federated.protocol.scoring_pb2 import Predictions
from federated.validation.coordinator.figures import outcome
from federated.validation.coordinator.scores import Scored, held_out_scores, score
from federated.validation.coordinator.selection import draw_folds, estimate
from federated.validation.layout import FINAL
from federated.validation.plan import Plan


@dataclass(frozen=True)
class GpFitter:
    federation: Federation
    model: GpModel
    n_features: int
    preparation: Preparation
    journal: Journal
    stage: str  # names its checkpoints

    def fit(self, split: int) -> dict[str, Any]:
        """Afterwards each site holds its predictions for the subjects whom the split leaves out."""
        prepare(self.federation, self.preparation, split)
        model, name = self.model, f"{self.stage}_{split}"
        sums = self._ask(begin={"split": split, "inference": model.inference, "modalities": model.modalities})
        prior = model.prior(self.n_features, sums[1:] / sums[0])
        optimum = self._finished(name, prior) or optimise(self._evidence, prior)
        values = prior.hyperparameters(optimum.logs)
        log_marginal_likelihood, unconverged = self._ask(keep={"values": values}).tolist()
        if self.journal.checkpoints:
            figures = np.array([log_marginal_likelihood, optimum.evaluations, optimum.converged])
            self.journal.checkpoints.save(name, [optimum.logs, figures])
        names = hyperparameter_names(range(1, model.n_modalities + 1))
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
) -> dict[str, Any]:
    """What `training.train` does for a linear model."""
    plan = settle(federation, cohorts, plan, model.modality_of(cohorts.n_features))
    fitter = GpFitter(federation, model, cohorts.n_features, plan.preparation, journal or Journal(), "gp")
    has_held_out, confounds = cohorts.counts.held_out > 0, None
    if cohorts.n_covariates and (plan.folds or has_held_out):
        confounds = _confounds(fitter, plan, cohorts.n_covariates, has_held_out)
    alone = confounds or {}
    found, search, validated = (
        _cross_validate(fitter, plan, progress, alone.get("estimate")) if plan.folds else (None, None, None)
    )
    progress("Fitting the final model", 0, 1)
    final = fitter.fit(FINAL)
    federation.total(Request(gp=GpRequest(save=GpRequest.Save(model_id=fitter.journal.model_id))))
    held_out = _test(federation, alone.get("held_out")) if has_held_out else None
    progress("Fitting the final model", 1, 1)
    settings = {
        "classifier": "gp",
        "inference": model.inference,
        "thresholds": True,
        **plan.preparation.describe(),
    }
    return outcome(
        cohorts,
        {"id": fitter.journal.model_id, **settings, **final},
        estimate=found,
        search=search,
        confounds=confounds,
        cross_validation=validated,
        held_out=held_out,
    )


def _cross_validate(
    fitter: GpFitter, plan: Plan, progress: Progress, baseline: Figures | None = None
) -> tuple[Figures, Figures, Scored]:
    """The estimate, how the fits ended, and the scores."""
    federation, fits = fitter.federation, []
    draw_folds(federation, plan)
    progress("Cross-validating", 0, plan.folds)
    for split in plan.layout.keys:
        fits.append(fitter.fit(split))
        progress("Cross-validating", len(fits), plan.folds)
    predictions = Predictions(point_of_fold=[0] * plan.folds)
    overall, sites = score(federation, TwoClasses(), predictions)
    _add_density(overall, federation, predictions)
    for figures in (overall, *(site for site in sites.values() if "withheld" not in site)):
        figures["stability"] = None  # no feature is selected
    search = {
        "folds": plan.folds,
        "fits": len(fits),
        "rounds": sum(fit["rounds"] for fit in fits),
        "unconverged": sum(not fit["converged"] for fit in fits),
        "hyperparameters": [fit["hyperparameters"] for fit in fits],
    }
    return estimate(federation, plan, predictions, overall, baseline), search, (overall, sites)


def _test(federation: Federation, baseline: Figures | None) -> Scored:
    overall, sites = held_out_scores(federation, TwoClasses(), baseline)
    _add_density(overall, federation, Predictions())
    return overall, sites


def _add_density(figures: Figures, federation: Federation, predictions: Predictions) -> None:
    subjects, *sums = federation.total(Request(gp=GpRequest(density=predictions)))[0].tolist()
    for part, total in zip((figures, figures["baseline"]), sums, strict=True):
        part["log_predictive_density"] = total / subjects if subjects else None


def _confounds(fitter: GpFitter, plan: Plan, n_covariates: int, has_held_out: bool) -> Figures:
    """What the covariates alone can tell, by a Gaussian process on the same folds."""
    model = GpModel(fitter.model.inference)
    fitter = replace(fitter, model=model, n_features=n_covariates, preparation=BASELINE, stage="gpbaseline")
    plan = replace(plan, preparation=BASELINE)
    found = _cross_validate(fitter, plan, no_progress)[0] if plan.folds else None
    held_out = None
    if has_held_out:
        fitter.fit(FINAL)
        held_out = held_out_scores(fitter.federation, TwoClasses(), is_baseline=True)[0]["intervals"]
    return {"covariates": n_covariates, "estimate": found, "held_out": held_out}

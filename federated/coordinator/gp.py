"""A study of Gaussian processes, from open cohorts to saved and scored models. docs/gp.md describes it."""

from dataclasses import replace
from typing import Any

from federated.coordinator.cohorts import Cohorts
from federated.coordinator.federation import Federation
from federated.coordinator.gp_fitter import GpFitter
from federated.coordinator.journal import Journal
from federated.coordinator.outcome import Scored, outcome
from federated.coordinator.plan import Plan
from federated.coordinator.preparation import settle
from federated.coordinator.scores import Figures, held_out_scores, score
from federated.coordinator.selection import draw_folds, estimate
from federated.maths.gp.model import GpModel
from federated.maths.preparation import BASELINE, Preparation
from federated.progress import Progress, no_progress
from federated.protocol.envelope_pb2 import Request
from federated.protocol.gp_pb2 import GpRequest
from federated.protocol.layout import FINAL
from federated.protocol.scoring_pb2 import Predictions


def gp_plan(folds: int, preparation: Preparation) -> Plan:
    """To the sites' scoring, a Gaussian process is a search of one cell."""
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
    predictions = Predictions(cell_of_fold=[0] * plan.folds)
    overall, sites = score(federation, predictions)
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
    overall, sites = held_out_scores(federation, baseline)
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
        held_out = held_out_scores(fitter.federation, is_baseline=True)[0]["intervals"]
    return {"covariates": n_covariates, "estimate": found, "held_out": held_out}

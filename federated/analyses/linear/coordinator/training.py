"""A study from open cohorts to a saved and scored model. docs/scores.md describes what is returned."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from federated.analyses.linear.coordinator.confounds import confound_baseline
from federated.analyses.linear.coordinator.fitter import Fitter
from federated.analyses.linear.coordinator.new_sites import check_sites, leave_each_out, mean_model
from federated.analyses.linear.coordinator.search import calibrate, search, sets_thresholds
from federated.analyses.linear.grids import check_plan
from federated.analyses.linear.objective.model import Model, Problem
from federated.coordinator.cohorts import Cohorts
from federated.coordinator.federation import Federation
from federated.coordinator.journal import Journal
from federated.features.coordinator.preparation import settle
from federated.progress import Progress, no_progress
from federated.protocol.arrays import pack
from federated.protocol.envelope_pb2 import Request
from federated.protocol.weights_pb2 import SaveRequest
from federated.validation.coordinator.figures import outcome
from federated.validation.coordinator.scores import held_out_scores
from federated.validation.layout import FINAL
from federated.validation.plan import Plan, Point


def train(
    federation: Federation,
    cohorts: Cohorts,
    model: Model,
    plan: Plan,
    progress: Progress = no_progress,
    journal: Journal | None = None,
) -> dict[str, Any]:
    check_plan(plan, model)
    check_sites(plan, federation.n_sites)
    plan = settle(federation, cohorts, plan)
    if federation.n_sites == 1:  # whose weights are their own mean, so that mu changes nothing
        plan = replace(plan, mu=(0.0,))
    fitter = Fitter(federation, model, plan.preparation, journal or Journal(), plan.max_iter)
    has_held_out, confounds = cohorts.counts.held_out > 0, None
    if cohorts.n_covariates and (plan.folds or has_held_out):
        confounds = confound_baseline(fitter, plan, cohorts.n_covariates, has_held_out)
    chosen = (
        search(fitter, plan, progress, baseline=confounds and confounds["estimate"]) if plan.folds else None
    )
    plan, point = (chosen.plan, chosen.point) if chosen else (plan, plan.points[0])
    left_out = leave_each_out(fitter, plan, progress) if plan.leave_site_out else None
    frequency = _selection_frequency(fitter, plan, point, progress) if plan.refits else None
    progress("Fitting the final model", 0, 1)
    final = _fit_and_save(fitter, plan, point)
    held_out = (
        held_out_scores(federation, plan.outcome, confounds and confounds["held_out"])
        if has_held_out
        else None
    )
    progress("Fitting the final model", 1, 1)
    return outcome(
        cohorts,
        final | {"fold_counts": chosen and chosen.fold_counts[final["selected"]].tolist()},
        estimate=chosen.estimate if chosen else None,
        search=chosen.search if chosen else None,
        confounds=confounds,
        cross_validation=(chosen.overall, chosen.sites) if chosen else None,
        held_out=held_out,
        leave_site_out=left_out,
        permutation_test=chosen.permutation_test if chosen else None,
        selection_frequency=frequency,
    )


def _selection_frequency(fitter: Fitter, plan: Plan, point: Point, progress: Progress) -> dict[str, Any]:
    """How often each feature is selected by the chosen model, refitted to half of each site's subjects."""
    lam, gamma, mu = point
    problems = [Problem(-half, lam, gamma, -half, mu) for half in range(1, plan.refits + 1)]
    counts, unconverged = np.zeros(fitter.model.n_features, dtype=np.int64), 0
    progress("Refitting to halves", 0, plan.refits)
    for done, fit in enumerate(fitter.fit("halves", problems, plan.search_tol), start=1):
        counts += fit.support
        unconverged += not fit.converged
        progress("Refitting to halves", done, plan.refits)
    return {"refits": plan.refits, "unconverged": unconverged, "counts": counts.tolist()}


def _fit_and_save(fitter: Fitter, plan: Plan, point: Point) -> dict[str, Any]:
    federation, model, (lam, gamma, mu) = fitter.federation, fitter.model, point
    (fit,) = fitter.fit("final", [Problem(FINAL, lam, gamma, FINAL, mu)], plan.tol)
    fitter.prepare(FINAL)  # which a finished fit has skipped, and which is saved with the weights
    probabilities = calibrate(federation, model, plan, plan.points.index(point))
    settings = {
        "penalty": model.penalty,
        "coupling": model.coupling,
        "loss": model.loss,
        "class_weight": model.class_weight,
        "fit_intercept": model.fit_intercept,
        "solver": model.solver,
        **plan.preparation.describe(),
        **dict(zip(model.hyperparameters, point, strict=False)),
        "thresholds": sets_thresholds(model, plan),
        "calibrated": bool(probabilities),
    }
    request = SaveRequest(model_id=fitter.journal.model_id, description=json.dumps(settings))
    if probabilities:
        request.slope, request.mean_link[:] = probabilities
    if model.coupling == "shared":
        pack(mean_model(federation), request.mean)
    (nonzero,) = federation.total(Request(save=request))
    return {
        "id": request.model_id,
        **settings,
        "objective": float(fit.objective),
        "gap": float(fit.gap),
        "tol": plan.tol,
        "rounds": int(fit.rounds),
        "converged": bool(fit.converged),
        "trace": [[int(at), float(f"{objective:.7g}")] for at, objective in fit.trace],
        "sparsity": nonzero.item() / (model.n_features * federation.n_sites),
        "selected": np.flatnonzero(fit.support).tolist(),
        "largest": [edge for edge, _ in fit.largest],
        "signs": [sign for _, sign in fit.largest] if model.has_mean else None,
    }

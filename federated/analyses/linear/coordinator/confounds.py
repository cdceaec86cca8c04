"""What the covariates alone can tell, by the same kind of model on the same folds."""

from dataclasses import replace
from typing import Any

from federated.analyses.linear.coordinator.fitter import Fitter
from federated.analyses.linear.coordinator.search import search, set_thresholds
from federated.analyses.linear.objective.model import Model, Problem
from federated.features.preparation import BASELINE
from federated.progress import no_progress
from federated.validation.coordinator.scores import held_out_scores
from federated.validation.layout import FINAL
from federated.validation.plan import Plan


def baseline_study(model: Model, plan: Plan, n_covariates: int) -> tuple[Model, Plan]:
    """A lightly ridged logistic regression, which needs no tuning on a few standardised columns.

    It keeps the study's coupling, so it asks of the sites nothing that the study does not.
    """
    simple = Model(
        n_covariates, "elastic_net", model.coupling, loss="logistic", class_weight=model.class_weight
    )
    mu = 1.0 if "mu" in model.hyperparameters else 0.0
    return simple, Plan((0.0,), (2.0**-5,), (mu,), plan.folds, plan.criterion, preparation=BASELINE)


def confound_baseline(fitter: Fitter, plan: Plan, n_covariates: int, has_held_out: bool) -> dict[str, Any]:
    model, plan = baseline_study(fitter.model, plan, n_covariates)
    fitter = replace(fitter, model=model, preparation=plan.preparation, max_iter=None)
    estimate = search(fitter, plan, no_progress, "baseline").estimate if plan.folds else None
    held_out = None
    if has_held_out:
        lam, gamma, mu = plan.points[0]
        list(fitter.fit("baselinefinal", [Problem(FINAL, lam, gamma, FINAL, mu)], plan.tol))
        set_thresholds(fitter.federation, model, plan, point=0)
        held_out = held_out_scores(fitter.federation, plan.outcome, is_baseline=True)[0]["intervals"]
    return {"covariates": n_covariates, "estimate": estimate, "held_out": held_out}

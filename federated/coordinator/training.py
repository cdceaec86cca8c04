"""A study from open cohorts to a saved and scored model. docs/scores.md describes what is returned."""

import json
import secrets
import warnings
from datetime import UTC, datetime
from typing import Any

import numpy as np

from federated.coordinator.cohorts import Cohorts
from federated.coordinator.federation import Federation
from federated.coordinator.plan import Plan, Progress, no_progress
from federated.coordinator.scores import Figures, intervals, score
from federated.coordinator.selection import select
from federated.coordinator.solver import solve
from federated.maths.model import Model, Problem
from federated.protocol.envelope_pb2 import Request
from federated.protocol.layout import FINAL
from federated.protocol.scoring_pb2 import Predictions, ResampleRequest
from federated.protocol.weights_pb2 import SaveRequest


def train(
    federation: Federation, cohorts: Cohorts, model: Model, plan: Plan, progress: Progress = no_progress
) -> dict[str, Any]:
    plan.check(model)
    chosen = select(federation, model, plan, progress) if plan.folds else None
    lam, gamma = (chosen.lam, chosen.gamma) if chosen else plan.cells[0]
    progress("Fitting the final model", 0, 1)
    final = _fit_and_save(federation, model, Problem(FINAL, lam, gamma, FINAL), plan)
    held_out, held_out_sites = _test(federation) if cohorts.counts.held_out else (None, {})
    progress("Fitting the final model", 1, 1)
    return {
        "cohort": {"sites": federation.n_sites, "features": cohorts.n_features, **cohorts.counts._asdict()},
        "estimate": chosen and chosen.estimate,
        "cross_validation": chosen and chosen.overall,
        "held_out": held_out,
        "sites": [
            {
                "name": name,
                "cohort": cohorts.sites[name],
                "cross_validation": chosen and chosen.sites[name],
                "held_out": held_out_sites.get(name),
            }
            for name in federation.names
        ],
        "search": chosen and chosen.search,
        "model": final,
    }


def convergence_problems(results: dict[str, Any]) -> list[str]:
    model, search, found = results["model"], results["search"], []
    if not model["converged"]:
        found.append(
            f"The final model did not converge in {model['rounds']:,} rounds: its duality gap is "
            f"{_gap(model['gap'])}, not {model['tol']:g}. Raise max_iter or tol."
        )
    if search and search["unconverged"]:
        found.append(
            f"{search['unconverged']:,} of {search['fits']:,} cross-validation fits did not converge: "
            f"the worst duality gap is {_gap(search['worst_gap'])}, not {search['tol']:g}. Raise max_iter."
        )
    return found


def warn_if_unconverged(results: dict[str, Any]) -> None:
    for problem in convergence_problems(results):
        from sklearn.exceptions import ConvergenceWarning  # a second to import, so only when needed

        warnings.warn(problem, ConvergenceWarning, stacklevel=3)


def _gap(gap: float | None) -> str:
    return "unknown" if gap is None else f"{gap:.2g}"


def _fit_and_save(federation: Federation, model: Model, problem: Problem, plan: Plan) -> dict[str, Any]:
    (fit,) = solve(federation, model, [problem], tol=plan.tol, max_iter=plan.max_iter)
    model_id = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
    settings = {
        "penalty": model.penalty,
        "coupling": model.coupling,
        "fit_intercept": model.fit_intercept,
        "solver": model.solver,
        "lam": problem.lam,
        "gamma": problem.gamma,
    }
    (nonzero,) = federation.total(
        Request(save=SaveRequest(model_id=model_id, description=json.dumps(settings)))
    )
    return {
        "id": model_id,
        **settings,
        "objective": float(fit.objective),
        "gap": float(fit.gap),
        "tol": plan.tol,
        "rounds": int(fit.rounds),
        "converged": bool(fit.converged),
        "sparsity": nonzero.item() / (model.n_features * federation.n_sites),
        "selected": np.flatnonzero(fit.support).tolist(),
    }


def _test(federation: Federation) -> tuple[Figures, dict[str, Figures]]:
    overall, sites = score(federation, Predictions())
    ranges = intervals(federation, ResampleRequest(predictions=Predictions()))
    overall["intervals"] = {name: entry | {"value": overall[name]} for name, entry in ranges.items()}
    return overall, sites

"""Cross-validate a grid, choose a cell, and estimate how well that choice does on new subjects."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from federated.coordinator.federation import Federation
from federated.coordinator.plan import SEARCH_TOL, Plan, Progress
from federated.coordinator.scores import RESAMPLES, Figures, intervals, score, weighted_means
from federated.coordinator.solver import solve
from federated.errors import InputError
from federated.maths.model import Model, Problem
from federated.maths.scores import stability
from federated.protocol.counts import CRITERIA
from federated.protocol.envelope_pb2 import Request
from federated.protocol.scoring_pb2 import GridRequest, Predictions, ResampleRequest, SearchRequest


@dataclass(frozen=True)
class Selection:
    lam: float
    gamma: float
    search: dict[str, Any]
    estimate: dict[str, Any]
    overall: Figures
    sites: dict[str, Figures]


@dataclass(frozen=True)
class _Grid:
    scores: NDArray[np.float64]  # criteria × resamples × cells
    nonzero: NDArray[np.int64]  # per cell, over sites and folds

    @classmethod
    def ask(cls, federation: Federation, request: GridRequest) -> "_Grid":
        sums, weights, nonzero = federation.total(Request(grid=request))
        return cls(weighted_means(sums, weights), nonzero)

    def winners(self, plan: Plan) -> list[int]:
        return best_cells(self.scores[CRITERIA.index(plan.criterion)], self.nonzero, plan.cells).tolist()


def best_cells(
    scores: NDArray[np.float64], nonzero: NDArray[np.int64], cells: list[tuple[float, float]]
) -> NDArray[np.intp]:
    """The best of each row. Ties go to the sparser model, and then to the stronger penalties."""
    lam, gamma = np.transpose(cells)
    preferred = np.lexsort((-gamma, -lam, nonzero))
    scores = np.nan_to_num(scores[:, preferred])
    # Equal scores that were added up in a different order can differ in their last digits.
    return preferred[(scores >= scores.max(axis=1, keepdims=True) - 1e-12).argmax(axis=1)]


def select(federation: Federation, model: Model, plan: Plan, progress: Progress) -> Selection:
    _draw_folds(federation, plan)
    supports, convergence = _fit_all(federation, model, plan, progress)
    grid = _Grid.ask(federation, GridRequest())
    (best,) = grid.winners(plan)
    cell_of_fold = [
        _Grid.ask(federation, GridRequest(outer_fold=fold)).winners(plan)[0] if plan.nested else best
        for fold in range(plan.folds)
    ]
    predictions = Predictions(cell_of_fold=cell_of_fold)
    overall, sites = score(federation, predictions)
    overall["stability"] = stability(supports[np.arange(plan.folds), cell_of_fold], model.n_features)
    sparsity = grid.nonzero / (plan.folds * federation.n_sites * model.n_features)
    cells = [
        {"lam": lam, "gamma": gamma, "within_site_auc": auc, "accuracy": accuracy, "sparsity": share}
        for (lam, gamma), auc, accuracy, share in zip(
            plan.cells, *grid.scores[:, 0].tolist(), sparsity.tolist(), strict=True
        )
    ]
    search = {"folds": plan.folds, "criterion": plan.criterion, "nested": plan.nested, **convergence}
    search |= {"best_cell": best, "cell_of_fold": cell_of_fold, "cells": cells}
    lam, gamma = plan.cells[best]
    return Selection(lam, gamma, search, _estimate(federation, plan, predictions, overall), overall, sites)


def _draw_folds(federation: Federation, plan: Plan) -> None:
    request = SearchRequest(folds=plan.folds, cells=plan.layout.cells, nested=plan.nested)
    (sites_with_auc,) = federation.total(Request(search=request))
    if plan.criterion == "auc" and plan.layout.cells > 1 and not sites_with_auc.item():
        raise InputError(
            "No fold at any site holds both a case and a control, so there is no within-site AUC to choose "
            "by. Use fewer folds. If every site has only one class, diagnosis cannot be told from site."
        )


def _fit_all(
    federation: Federation, model: Model, plan: Plan, progress: Progress
) -> tuple[NDArray[np.uint8], dict[str, Any]]:
    """The outer fits' packed supports, as folds × cells × bytes, and how all the fits ended."""
    layout, cells = plan.layout, plan.cells
    problems = [Problem(key, *cells[layout.place(key).cell], layout.split(key)) for key in layout.keys]
    supports = np.zeros((layout.folds, layout.cells, (model.n_features + 7) // 8), dtype=np.uint8)
    tol, gaps, unconverged, rounds = max(SEARCH_TOL, plan.tol), [], 0, 0
    progress("Cross-validating", 0, len(problems))
    for fit in solve(federation, model, problems, tol=tol, max_iter=plan.max_iter):
        fold, inner, cell = layout.place(fit.problem.key)
        if inner is None:
            supports[fold, cell] = np.packbits(fit.support)
        gaps.append(fit.gap)
        rounds += fit.rounds
        unconverged += not fit.converged
        progress("Cross-validating", len(gaps), len(problems))
    return supports, {
        "fits": len(gaps),
        "rounds": rounds,
        "unconverged": unconverged,
        "tol": tol,
        "worst_gap": float(np.max(gaps)),
    }


def _estimate(
    federation: Federation, plan: Plan, predictions: Predictions, overall: Figures
) -> dict[str, Any]:
    if plan.layout.cells > 1 and not plan.nested:
        # Bootstrap bias correction: choose again on each resample, and score on those it left out.
        winners = _Grid.ask(federation, GridRequest(resamples=RESAMPLES)).winners(plan)
        return {
            "method": "bias_corrected",
            **intervals(federation, ResampleRequest(cell_of_resample=winners)),
        }
    # No choice has seen these predictions, so they need no correction, only an interval.
    estimate = intervals(federation, ResampleRequest(predictions=predictions))
    method = "nested" if plan.nested else "single_model"
    return {"method": method, **{name: entry | {"value": overall[name]} for name, entry in estimate.items()}}

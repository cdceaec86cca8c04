"""Cross-validate a grid, choose a cell, and estimate how well that choice does on new subjects."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from federated.analyses.linear.coordinator.fitter import Fitter
from federated.analyses.linear.grids import STRENGTHS, unit
from federated.analyses.linear.objective.model import Model, Problem
from federated.coordinator.federation import Federation
from federated.errors import InputError
from federated.progress import Progress
from federated.protocol.counts import CRITERIA
from federated.protocol.envelope_pb2 import Request
from federated.protocol.scoring_pb2 import (
    GridRequest,
    IntervalRequest,
    Predictions,
    ResampleRequest,
    SearchRequest,
    SpreadRequest,
)
from federated.validation.coordinator.calibration import set_thresholds
from federated.validation.coordinator.scores import (
    RESAMPLES,
    SCORES,
    Figures,
    intervals,
    score,
    weighted_means,
)
from federated.validation.plan import Cell, Plan
from federated.validation.scores import stability


@dataclass(frozen=True)
class Selection:
    plan: Plan  # with its grid scaled to the features
    cell: Cell
    search: dict[str, Any]
    estimate: dict[str, Any]
    permutation_test: dict[str, Any] | None
    overall: Figures
    sites: dict[str, Figures]
    fold_counts: NDArray[np.intp]  # for each feature, the folds whose fit of this cell selects it


@dataclass(frozen=True)
class _Grid:
    scores: NDArray[np.float64]  # criteria × resamples × cells
    nonzero: NDArray[np.int64]  # per cell, or per permutation and cell; over sites and folds

    @classmethod
    def ask(cls, federation: Federation, request: GridRequest) -> "_Grid":
        sums, weights, nonzero = federation.total(Request(grid=request))
        return cls(weighted_means(sums, weights), nonzero)

    def winners(self, plan: Plan) -> list[int]:
        return best_cells(self.scores[CRITERIA.index(plan.criterion)], self.nonzero, plan.cells).tolist()


def best_cells(
    scores: NDArray[np.float64], nonzero: NDArray[np.int64], cells: list[Cell]
) -> NDArray[np.intp]:
    """The best of each row. Ties go to the sparser model, and then to the stronger penalties."""
    nonzero, strengths = np.broadcast_to(nonzero, scores.shape), np.transpose(cells)
    preferred = np.lexsort(-strengths[::-1])
    scores = np.nan_to_num(scores[:, preferred])
    # Equal scores that were added up in a different order can differ in their last digits.
    is_best = scores >= scores.max(axis=1, keepdims=True) - 1e-12
    return preferred[np.where(is_best, nonzero[:, preferred], np.inf).argmin(axis=1)]


def winner(federation: Federation, plan: Plan, outer_fold: int | None = None) -> int:
    return _Grid.ask(federation, GridRequest(outer_fold=outer_fold)).winners(plan)[0]


def select(
    fitter: Fitter, plan: Plan, progress: Progress, stage: str = "search", baseline: Figures | None = None
) -> Selection:
    federation, model = fitter.federation, fitter.model
    draw_folds(federation, plan)
    if plan.relative:
        plan = plan.scaled(model, _unit(fitter), model.n_features)
    supports, convergence = _fit_all(fitter, plan, progress, stage)
    set_thresholds(federation, model, plan)
    grid = _Grid.ask(federation, GridRequest())
    (best,) = grid.winners(plan)
    cell_of_fold = [winner(federation, plan, fold) if plan.nested else best for fold in range(plan.folds)]
    predictions = Predictions(cell_of_fold=cell_of_fold)
    overall, sites = score(federation, predictions)
    overall["stability"] = stability(supports[np.arange(plan.folds), cell_of_fold], model.n_features)
    sparsity = grid.nonzero / (plan.folds * federation.n_sites * model.n_features)
    cells = [
        {**named(model, cell), "within_site_auc": auc, "accuracy": accuracy, "sparsity": share}
        for cell, auc, accuracy, share in zip(
            plan.cells, *grid.scores[:, 0].tolist(), sparsity.tolist(), strict=True
        )
    ]
    search = {"folds": plan.folds, "criterion": plan.criterion, "nested": plan.nested, **convergence}
    search |= {
        "best_cell": best,
        "on_edge": _on_edge(plan, best, grid.scores[CRITERIA.index(plan.criterion), 0]),
        "cell_of_fold": cell_of_fold,
        "cells": cells,
    }
    found = estimate(federation, plan, predictions, overall, baseline)
    test = _permutation_test(federation, plan, grid.scores[0, 0, best]) if plan.permutations else None
    fold_counts = np.unpackbits(supports[:, best], axis=1, count=model.n_features).sum(axis=0, dtype=np.intp)
    return Selection(plan, plan.cells[best], search, found, test, overall, sites, fold_counts)


def named(model: Model, cell: Cell) -> dict[str, float]:
    """A cell's strengths, as results give them."""
    return dict(zip(STRENGTHS, cell if model.coupling == "shared" else cell[:2], strict=False))


def draw_folds(federation: Federation, plan: Plan) -> None:
    (sites_with_auc,) = federation.total(Request(search=SearchRequest(**asdict(plan.layout))))
    if not sites_with_auc.item() and (plan.permutations or (plan.criterion == "auc" and len(plan.cells) > 1)):
        raise InputError(
            "No fold at any site holds both a case and a control, so there is no within-site AUC to choose "
            "by. Use fewer folds. If every site has only one class, diagnosis cannot be told from site."
        )


def _unit(fitter: Fitter) -> float:
    """From the first fold's features, which the search needs first in any case. No label is used."""
    fitter.prepare(1)
    ((freedom, squares),) = fitter.federation.total(Request(spread=SpreadRequest(split=1)))
    return unit(fitter.model, (squares / max(freedom, 1)) ** 0.5, freedom)


def _fit_all(
    fitter: Fitter, plan: Plan, progress: Progress, stage: str
) -> tuple[NDArray[np.uint8], dict[str, Any]]:
    """The outer fits' packed supports, as folds × cells × bytes, and how all the fits ended."""
    layout, cells, problems = plan.layout, plan.cells, []
    for key in layout.keys:
        lam, gamma, mu = cells[layout.place(key).cell]
        problems.append(Problem(key, lam, gamma, layout.split(key), mu))
    supports = np.zeros((layout.folds, layout.cells, (fitter.model.n_features + 7) // 8), dtype=np.uint8)
    gaps, unconverged, rounds = [], 0, 0
    progress("Cross-validating", 0, len(problems))
    for fit in fitter.fit(stage, problems, plan.search_tol, layout.unshuffled):
        if fit.problem.split <= layout.folds:
            fold, _, cell = layout.place(fit.problem.key)
            supports[fold, cell] = np.packbits(fit.support)
        gaps.append(fit.gap)
        rounds += fit.rounds
        unconverged += not fit.converged
        progress("Cross-validating", len(gaps), len(problems))
    return supports, {
        "fits": len(gaps),
        "rounds": rounds,
        "unconverged": unconverged,
        "tol": plan.search_tol,
        "worst_gap": float(np.max(gaps)),
    }


def _on_edge(plan: Plan, best: int, scores: NDArray[np.float64]) -> dict[str, str]:
    """The strengths whose best value may lie beyond the grid. Of two values, either is at its edge."""
    edges = {}
    as_good = np.array(plan.cells)[scores >= scores[best] - 1e-12]
    for name, value, others in zip(STRENGTHS, plan.cells[best], as_good.T, strict=True):
        tried = getattr(plan, name)
        if len(tried) > 2 and value and value in (min(tried), max(tried)) and (others == value).all():
            edges[name] = "least" if value == min(tried) else "greatest"
    return edges


def _permutation_test(federation: Federation, plan: Plan, observed: float) -> dict[str, Any]:
    """The winner's AUC against those of the winners under shuffled labels, so the choice is paid for."""
    grid = _Grid.ask(federation, GridRequest(permuted=True))
    null = grid.scores[0, np.arange(plan.permutations), grid.winners(plan)]
    as_good = int((null >= observed - 1e-12).sum())
    return {
        "permutations": plan.permutations,
        "within_site_auc": float(observed),
        "p": (1 + as_good) / (1 + plan.permutations),
        "null": np.sort(null).round(3).tolist(),
    }


def estimate(
    federation: Federation, plan: Plan, predictions: Predictions, overall: Figures, baseline: Figures | None
) -> dict[str, Any]:
    """`baseline` is the estimate of the covariates alone, if the study has them."""
    request, values = IntervalRequest(is_baseline=plan.preparation.covariates_only), overall
    if plan.layout.cells > 1 and not plan.nested:
        # Bootstrap bias correction: choose again on each resample, and score on those it left out.
        method = "bias_corrected"
        request.cells[:] = _Grid.ask(federation, GridRequest(resamples=RESAMPLES)).winners(plan)
        asked = Request(resample=ResampleRequest(cell_of_resample=request.cells))
        defined = (row[~np.isnan(row)] for row in weighted_means(*federation.total(asked)))
        values = {
            name: float(row.mean()) if row.size else None for name, row in zip(SCORES, defined, strict=True)
        }
    else:  # no choice has seen these predictions, so they need no correction
        method = "nested" if plan.nested else "single_model"
        request.MergeFrom(IntervalRequest(predictions=predictions, cells=predictions.cell_of_fold))
    return {"method": method, **intervals(federation, request, values, baseline, plan.folds, overall)}

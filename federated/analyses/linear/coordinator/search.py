"""Fit a grid on every fold, and have the sites set thresholds and probabilities from the decisions."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from federated.analyses.linear.coordinator.fitter import Fitter
from federated.analyses.linear.grids import scaled, unit
from federated.analyses.linear.objective.couplings import COUPLINGS
from federated.analyses.linear.objective.losses import LOSSES
from federated.analyses.linear.objective.model import Model, Problem
from federated.coordinator.federation import Federation
from federated.progress import Progress
from federated.protocol.arrays import pack
from federated.protocol.calibration_pb2 import CalibrationRequest, MomentsRequest
from federated.protocol.envelope_pb2 import Request
from federated.protocol.scoring_pb2 import SpreadRequest
from federated.results.fields import Intervals, SearchSummary
from federated.validation.calibration import Link, likeliest_slope
from federated.validation.coordinator.selection import Selection, draw_folds, select
from federated.validation.plan import Plan


def search(
    fitter: Fitter, plan: Plan, progress: Progress, stage: str = "search", baseline: Intervals | None = None
) -> Selection:
    plan, supports, convergence = fit_grid(fitter, plan, progress, stage)
    return select(
        fitter.federation,
        plan,
        fitter.model.hyperparameters,
        supports,
        fitter.model.n_features,
        convergence,
        baseline,
    )


def fit_grid(
    fitter: Fitter, plan: Plan, progress: Progress, stage: str = "search"
) -> tuple[Plan, NDArray[np.uint8], SearchSummary]:
    """The plan with its grid scaled to the features, and then what `_fit_all` returns."""
    federation, model = fitter.federation, fitter.model
    draw_folds(federation, plan)
    if plan.relative:
        plan = scaled(plan, model, _unit(fitter), model.n_features)
    supports, convergence = _fit_all(fitter, plan, progress, stage)
    return plan, supports, convergence


def _unit(fitter: Fitter) -> float:
    """From the first fold's features, which the search needs first in any case. No label is used."""
    fitter.prepare(1)
    ((freedom, squares),) = fitter.federation.total(Request(spread=SpreadRequest(split=1)))
    return unit(fitter.model, (squares / max(freedom, 1)) ** 0.5, freedom, fitter.federation.n_sites)


def _fit_all(
    fitter: Fitter, plan: Plan, progress: Progress, stage: str
) -> tuple[NDArray[np.uint8], SearchSummary]:
    """Sets their thresholds too. Returns the outer fits' packed supports, as folds × grid points × bytes, and
    how all the fits ended.
    """
    layout, points, problems = plan.layout, plan.points, []
    for key in layout.keys:
        lam, gamma, mu = points[layout.place(key).point]
        problems.append(Problem(key, lam, gamma, layout.split(key), mu))
    supports = np.zeros((layout.folds, layout.points, (fitter.model.n_features + 7) // 8), dtype=np.uint8)
    gaps, unconverged, rounds = [], 0, 0
    progress("Cross-validating", 0, total := len(problems) * plan.outcome.n_models)
    for own in fitter.each_model(plan.outcome):
        for fit in own.fit(stage, problems, plan.search_tol, layout.unshuffled):
            if fit.problem.split <= layout.folds:
                fold, _, point = layout.place(fit.problem.key)
                supports[fold, point] |= np.packbits(fit.support)
            gaps.append(fit.gap)
            rounds += fit.rounds
            unconverged += not fit.converged
            progress("Cross-validating", len(gaps), total)
        set_thresholds(fitter.federation, fitter.model, plan)
    return supports, {
        "fits": len(gaps),
        "rounds": rounds,
        "unconverged": unconverged,
        "tol": plan.search_tol,
        "worst_gap": float(np.max(gaps)),
    }


class Probabilities(NamedTuple):
    slope: float  # log odds for each standard deviation of a site's decisions
    mean_model: Link


def sets_thresholds(model: Model, plan: Plan) -> bool:
    """Not where the user has said what a mistake costs, or that the model has no offset."""
    is_free = plan.criterion == "auc" and model.class_weight in (None, "balanced")
    return bool(plan.folds) and is_free and model.fit_intercept


def set_thresholds(federation: Federation, model: Model, plan: Plan, point: int | None = None) -> None:
    """Of all the search's fits, or of the final model, which is of `point`."""
    if sets_thresholds(model, plan):
        _ask(federation, model, CalibrationRequest(point=point, threshold=True))


def calibrate(federation: Federation, model: Model, plan: Plan, point: int) -> Probabilities | None:
    """Sets the final model's threshold too."""
    if not plan.folds or not LOSSES[model.loss].gives_probabilities:
        set_thresholds(federation, model, plan, point)
        return None
    request = CalibrationRequest(point=point, threshold=sets_thresholds(model, plan), probabilities=True)
    sums, (sites, *place) = _ask(federation, model, request)
    slope = likeliest_slope(sums)
    return Probabilities(slope, Link.of(slope, *np.divide(place, sites))) if sites else None


def _ask(federation: Federation, model: Model, request: CalibrationRequest) -> list[np.ndarray]:
    if COUPLINGS[model.coupling].one_model:  # whose one intercept must stay the same at every site
        asked = MomentsRequest(point=request.point if request.HasField("point") else None)
        pack(federation.total(Request(moments=asked))[0], request.totals)
    return federation.total(Request(calibration=request))

"""Have the sites set a search's thresholds, and calibrate its probabilities, from out-of-fold decisions."""

from typing import NamedTuple

import numpy as np

from federated.analyses.linear.objective.model import Model
from federated.coordinator.federation import Federation
from federated.protocol.arrays import pack
from federated.protocol.calibration_pb2 import CalibrationRequest, MomentsRequest
from federated.protocol.envelope_pb2 import Request
from federated.validation.calibration import Link, likeliest_slope
from federated.validation.plan import Plan


class Probabilities(NamedTuple):
    slope: float  # log odds for each standard deviation of a site's decisions
    mean_model: Link


def sets_thresholds(model: Model, plan: Plan) -> bool:
    """Not where the user has said what a mistake costs, or that the model has no offset."""
    is_free = plan.criterion == "auc" and model.class_weight in (None, "balanced")
    return bool(plan.folds) and is_free and model.fit_intercept


def set_thresholds(federation: Federation, model: Model, plan: Plan, cell: int | None = None) -> None:
    """Of all the search's fits, or of the final model, which is of `cell`."""
    if sets_thresholds(model, plan):
        _ask(federation, model, CalibrationRequest(cell=cell, threshold=True))


def calibrate(federation: Federation, model: Model, plan: Plan, cell: int) -> Probabilities | None:
    """Sets the final model's threshold too."""
    if not plan.folds or model.loss != "logistic":
        set_thresholds(federation, model, plan, cell)
        return None
    request = CalibrationRequest(cell=cell, threshold=sets_thresholds(model, plan), probabilities=True)
    sums, (sites, *place) = _ask(federation, model, request)
    slope = likeliest_slope(sums)
    return Probabilities(slope, Link.of(slope, *np.divide(place, sites))) if sites else None


def _ask(federation: Federation, model: Model, request: CalibrationRequest) -> list[np.ndarray]:
    if model.coupling == "pooled":  # whose one intercept must stay the same at every site
        asked = MomentsRequest(cell=request.cell if request.HasField("cell") else None)
        pack(federation.total(Request(moments=asked))[0], request.totals)
    return federation.total(Request(calibration=request))

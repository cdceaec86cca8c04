"""A site's answers to the requests in calibration.proto."""

import numpy as np

from federated.analyses.linear.site.fits import Fits
from federated.protocol.arrays import unpack
from federated.protocol.calibration_pb2 import CalibrationRequest, MomentsRequest
from federated.validation.calibration import Floats, bulk, moments, scales, slope_sums
from federated.validation.site.evaluation import Evaluation


def own_moments(request: MomentsRequest | CalibrationRequest, evaluation: Evaluation, fits: Fits) -> Floats:
    """Of every grid point's folds; or of one grid point's folds, and then of the final model."""
    search = evaluation.started
    if not request.HasField("point"):
        return search.moments
    decisions, is_case = fits.final.decision[evaluation.trains], search.outer.targets > 0
    final = moments(decisions.clip(*bulk(decisions)), np.ones_like(is_case), is_case)
    return np.vstack([search.moments[request.point], final])


def calibrate(request: CalibrationRequest, evaluation: Evaluation, fits: Fits) -> list[np.ndarray]:
    search, own = evaluation.started, own_moments(request, evaluation, fits)
    found = scales(unpack(request.totals).reshape(own.shape) if request.HasField("totals") else own)
    if not request.HasField("point"):
        search.thresholds, search.scales = found.threshold, found
        return []
    final = found.of_fits(-1)
    threshold = float(final.threshold) * request.threshold
    place = (float(final.midpoint) - threshold, float(final.deviation), float(final.log_odds))
    fits.calibrate(threshold, place if final.has_both else None)
    if not request.probabilities:
        return []
    tested = found.of_fits(search.outer.folds)
    rows = tested.has_both & (tested.deviation > 0)
    standardised = (search.clipped(request.point) - tested.midpoint)[rows] / tested.deviation[rows]
    return [
        slope_sums(standardised, tested.log_odds[rows], search.outer.targets[rows] > 0),
        np.array([1.0, *place]) * final.has_both,
    ]

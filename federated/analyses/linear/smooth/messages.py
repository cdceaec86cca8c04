"""How weights travel to the sites, and the scalars that come back with a gradient."""

from typing import NamedTuple

import numpy as np

from federated.analyses.linear.objective.couplings import COUPLINGS
from federated.analyses.linear.objective.losses import LOSSES
from federated.analyses.linear.objective.penalties import PENALTIES
from federated.protocol.arrays import pack, unpack
from federated.protocol.solver_pb2 import Gradient, Setup

_TOP_LEVEL = 2**15 - 2


class GradientSums(NamedTuple):
    """With a for the subjects' multipliers, and r = Xᵀa for minus the gradient of a site's loss."""

    loss: float
    dual_loss: float  # what the loss adds to the dual objective
    squares: float  # ‖r‖² at each site, over all edges
    positive: float  # the sum of the positive multipliers, under a common intercept
    negative: float  # and that of the others, negated


def takes_gradients(setup: Setup) -> bool:
    """Whether any of the model's problems may be solved by gradients."""
    is_smooth = LOSSES[setup.loss].curvature < np.inf and not PENALTIES[setup.penalty].spatial
    return is_smooth and COUPLINGS[setup.coupling].plain_sums and not setup.uneven


def encode_weights(weights: np.ndarray, kind: type[np.number], into: Gradient) -> None:
    into.unit = np.abs(weights).max() / _TOP_LEVEL or 1.0
    levels = weights / into.unit
    if kind is np.int16:  # away from zero, so that rounding drops no edge
        levels = np.copysign(np.ceil(np.abs(levels)), levels)
    pack(levels.astype(kind), into.weights)


def decode_weights(message: Gradient) -> np.ndarray:
    """Exactly the same at both ends, so rounding moves the point that is tried, and loses nothing."""
    return np.multiply(unpack(message.weights), message.unit, dtype=np.float64)

"""The hyperparameters that are tried when none are given, and how they follow the size of the features."""

import math

from federated.analyses.linear import recommended
from federated.analyses.linear.objective.couplings import COUPLINGS
from federated.analyses.linear.objective.model import Model
from federated.analyses.linear.objective.penalties import PENALTIES

STRENGTHS = ("lam", "gamma", "mu")


def default_grid(model: Model) -> dict[str, tuple[float, ...]]:
    is_recommended = all(getattr(model, name) == value for name, value in recommended.LOSS.items())
    return COUPLINGS[model.coupling].grid(PENALTIES[model.penalty], is_recommended)


def unit(model: Model, spread: float, subjects: float) -> float:
    """The power of two that a default grid is in units of. `spread` is a feature's deviation within sites."""
    if not 0 < spread < math.inf:
        return 1.0
    return COUPLINGS[model.coupling].grid_unit(spread, model.n_features, subjects)


def factor(model: Model, name: str, unit: float, n_features: int) -> float:
    """What a default grid is multiplied by, so that features of any size give the same decisions."""
    if name == "lam":
        return COUPLINGS[model.coupling].lam_unit(unit, n_features)
    return unit ** (PENALTIES[model.penalty].degree if name == "gamma" else 2)

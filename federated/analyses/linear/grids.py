"""The strengths that are tried when none are given, and how they follow the size of the features."""

import math

from federated.analyses.linear import recommended
from federated.analyses.linear.objective.model import Model
from federated.analyses.linear.objective.penalties import PENALTIES

STRENGTHS = ("lam", "gamma", "mu")
PAPER_GRID = tuple(2.0**power for power in range(-13, -2))
_USUAL_SPREAD = 0.2  # of a correlation between subjects


def default_grid(model: Model) -> dict[str, tuple[float, ...]]:
    if model.coupling != "shared":
        return {"lam": PAPER_GRID, "gamma": PAPER_GRID, "mu": (0.0,)}
    # With a third strength the steps must be wide. They run from a sparse model to a dense one, and from
    # loosely tied sites to nearly one model. A larger gamma would keep the AUC, but shrink the decisions
    # until each site called everybody its larger class.
    penalty = PENALTIES[model.penalty]
    gamma = (-6, -4, -2) if not penalty.spatial else (-8, -5, -2) if penalty.smooth else (-16, -13, -10)
    powers = {"lam": (-9, -5, -2), "gamma": gamma, "mu": (-1, 2, 5)}
    if all(getattr(model, name) == value for name, value in recommended.LOSS.items()):
        # This intercept stays midway between the classes however far the decisions shrink, so the grid can
        # go on to the stronger penalties that rank best when the signal is weak.
        gamma = (-5, -1, 2) if penalty.smooth else (-14, -11, -8)
        powers = {"lam": (-6, -1, 2), "gamma": gamma, "mu": (2, 6, 9)}
    return {name: tuple(2.0**power for power in powers[name]) for name in STRENGTHS}


def unit(model: Model, spread: float, subjects: float) -> float:
    """The power of two that a default grid is in units of. `spread` is a feature's deviation within sites."""
    if not 0 < spread < math.inf:
        return 1.0
    if model.coupling == "shared":
        # The square of this is about the ridge at which margins begin to give way.
        return 2.0 ** round(math.log2(spread * math.sqrt(model.n_features / subjects)))
    # The paper's grid is wide enough for any correlations, so they get it as printed.
    power = round(math.log2(spread / _USUAL_SPREAD))
    return 2.0**power if abs(power) > 1 else 1.0


def factor(model: Model, strength: str, unit: float, n_features: int) -> float:
    """What a default grid is multiplied by, so that features of any size give the same decisions."""
    if strength == "lam" and model.coupling == "shared":
        # lam acts on each feature alone, so it follows the noise in one feature's mean.
        return unit / 2.0 ** round(math.log2(n_features) / 2)
    return unit ** {"lam": 1, "gamma": PENALTIES[model.penalty].degree, "mu": 2}[strength]

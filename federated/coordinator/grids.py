"""The strengths that are tried when none are given, and how they follow the size of the features."""

import math

from federated.maths.model import Model
from federated.maths.penalties import PENALTIES

STRENGTHS = ("lam", "gamma", "mu")
PAPER_GRID = tuple(2.0**power for power in range(-13, -2))
_USUAL_SPREAD = 0.2  # of a correlation between subjects, which the grids are written for


def default_grid(model: Model) -> dict[str, tuple[float, ...]]:
    if model.coupling != "shared":
        return {"lam": PAPER_GRID, "gamma": PAPER_GRID, "mu": (0.0,)}
    # With a third strength the steps must be wide. Sites borrow most from one another through dense weights,
    # so the elastic net's grid runs from a sparse model to a plain ridge.
    penalty = PENALTIES[model.penalty]
    gamma = (-7, -4, -1) if penalty.spatial else (-3, -1, 1)
    powers = {"lam": (-13, -10, -7), "gamma": gamma, "mu": (0, 4, 8)}
    if not penalty.smooth:
        powers |= {"gamma": (-13, -11, -9), "mu": (-4, 0, 4)}
    return {name: tuple(2.0**power for power in powers[name]) for name in STRENGTHS}


def unit(model: Model, spread: float) -> float:
    """How many times larger than correlations the features are, to the nearest power of two."""
    power = round(math.log2(spread / _USUAL_SPREAD)) if 0 < spread < math.inf else 0
    # The paper's grid is wide enough for any correlations, so they get it as printed.
    return 1.0 if model.coupling != "shared" and abs(power) <= 1 else 2.0**power


def degree(model: Model, strength: str) -> int:
    """Features c times larger give the same decisions when a strength is c to this power times larger."""
    return {"lam": 1, "gamma": PENALTIES[model.penalty].degree, "mu": 2}[strength]

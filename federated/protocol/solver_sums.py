"""The scalars that a site adds to the solver's sums, by name. They travel as float64 in this order."""

from typing import NamedTuple


class Survey(NamedTuple):
    subjects: float  # who train in any split
    squares: float  # of their features
    scatter: float  # the same about the site's mean
    uneven: float  # 1 if some column or row is far larger than the others


class Progress(NamedTuple):
    intercept: float = 0.0  # the pooled intercept's t
    change: float = 0.0  # ‖w − previous w‖², for the paper's stopping rule
    previous: float = 0.0  # ‖previous w‖²


class Assessment(NamedTuple):
    case_mass: float  # Σ α over cases
    control_mass: float
    worth: float  # what the loss adds to the dual objective: Σ α for the hinge
    conjugate: float  # what the smooth penalty takes off it
    pull: float  # and what the pull towards the sites' mean does
    tension: float  # mean square of s, the force that holds this site's weights to the cross-site step's


class Evidence(NamedTuple):
    loss: float
    penalty: float  # γ R(w), and the pull
    mass: float  # Σ α
    worth: float
    imbalance: float  # Σ yα, which an intercept needs to be zero
    conjugate: float  # ‖z‖²/2γ, for GraphNet

"""The scalars that a site adds to the solver's sums, by name. They travel as float64 in this order."""

from typing import NamedTuple


class Progress(NamedTuple):
    intercept: float = 0.0  # the pooled intercept's t
    change: float = 0.0  # ‖w − previous w‖², for the paper's stopping rule
    previous: float = 0.0  # ‖previous w‖²


class Assessment(NamedTuple):
    case_mass: float  # Σ α over cases
    control_mass: float
    conjugate: float  # what the smooth penalty takes off the dual objective
    flow: float  # mean square of the spatial dual z


class Evidence(NamedTuple):
    loss: float
    penalty: float  # γ R(w)
    mass: float  # Σ α
    conjugate: float  # ‖z‖²/2γ, for GraphNet

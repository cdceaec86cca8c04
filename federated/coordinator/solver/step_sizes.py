"""The step size τ = 1/ρ of each edge's cross-site constraint.

The sparsity term curves as λ/‖w_j‖ around a weight w_j, so a weight's step is its size over the force on
it. This acts like the scaling of an interior-point method: a site's Gram matrix comes to describe the
selected edges instead of all of them. Unselected edges keep a small step, so that they can enter.
The constants were found by search on simulated data.
"""

from typing import NamedTuple

import numpy as np

from federated.maths.model import Problem
from federated.maths.penalties import Penalty


class _Tuning(NamedTuple):
    length: float
    unselected: float  # the size given to every edge, as a share of the mean size
    selected: float  # added for a selected edge, as a share of their mean size, so that a new one grows
    disagreement: float  # how much the sites' pull against one another counts as a force


_TUNING = {  # by whether the sites hold one model, and whether the penalty is smooth
    (False, True): _Tuning(4.0, 0.3, 0.15, 0.0),
    (False, False): _Tuning(3.0, 0.3, 0.15, 0.0),
    (True, True): _Tuning(0.4, 0.1, 5.0, 2.0),
    (True, False): _Tuning(3.0, 0.3, 1.0, 2.0),
}
_NEIGHBOURS = 10.0  # about how many pull on a weight under GraphNet


class StepRule:
    def __init__(
        self, penalty: Penalty, one_model: bool, n_sites: int, subjects: float, mean_square: float
    ) -> None:
        self._subjects, self._mean_square = subjects, mean_square
        self._copies, self._n_sites = n_sites if one_model else 1, n_sites
        self._tuning = _TUNING[one_model, penalty.smooth]
        self._is_graphnet = penalty.spatial and penalty.smooth
        self._stiffness = (_NEIGHBOURS if penalty.spatial else 2.0) * penalty.smooth

    def first(self, problem: Problem, n_edges: int, real: type[np.floating]) -> np.ndarray:
        """For weights somewhat smaller than those of the smallest model that separates the subjects."""
        size = 0.3 * np.sqrt(min(self._subjects, n_edges) / self._mean_square) / n_edges
        return self._for_sizes(
            problem, np.full(n_edges, size, real), 0.0 if self._stiffness else problem.gamma
        )

    def note_roughness(self, problem: Problem, sizes: np.ndarray, conjugate: float) -> None:
        """GraphNet hardly resists weights that are nearly level, so those need longer steps.

        Its stiffness is taken between what the weights meet now, ‖Cw‖²/‖w‖², and the most that any can.
        """
        if self._is_graphnet and (squares := float(sizes @ sizes)):
            met = 2 * conjugate / (problem.gamma * squares)
            self._stiffness = float(np.clip(np.sqrt(4 * _NEIGHBOURS * met), 1e-3, _NEIGHBOURS))

    def adapt(self, problem: Problem, steps: np.ndarray, sizes: np.ndarray, pull: float) -> np.ndarray:
        """`sizes` are the weights' norms; `pull` is the root mean square of the norms of s."""
        selected, total = np.count_nonzero(sizes), float(sizes.sum())
        if not selected:
            return self._long_enough(steps / 2)
        sizes = sizes + (sizes > 0) * sizes.dtype.type(self._tuning.selected * total / selected)
        return self._for_sizes(problem, sizes + self._tuning.unselected * total / len(sizes), pull)

    def _for_sizes(self, problem: Problem, sizes: np.ndarray, pull: float) -> np.ndarray:
        force = problem.lam + self._tuning.disagreement * pull + self._stiffness * problem.gamma * sizes
        return self._long_enough(self._tuning.length * self._copies * sizes / force)

    def _long_enough(self, steps: np.ndarray) -> np.ndarray:
        """As the weights vanish, steps must not: a multiplier should cross its box in a round, not less."""
        least = self._subjects * self._copies / (self._n_sites * self._mean_square)
        total = float(steps.sum())
        if self._is_graphnet:
            # Its sweeps could not keep up with the few steps that scaling would make very long.
            return steps + max(least - total, 0.0) / len(steps)
        return steps * max(least / total, 1.0)

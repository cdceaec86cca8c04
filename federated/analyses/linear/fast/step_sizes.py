"""The step size τ = 1/ρ of each edge's cross-site constraint.

The sparsity term curves as λ/‖w_j‖ around a weight w_j, so a weight's step is its size over the penalties'
slope. This acts like the scaling of an interior-point method: a site's Gram matrix comes to describe the
selected edges instead of all of them. Unselected edges keep a small step, so that they can enter.
The constants were found by search on simulated data.
"""

from typing import NamedTuple

import numpy as np

from federated.analyses.linear.coordinator.fit import GapEstimate
from federated.analyses.linear.coordinator.scale import Scale
from federated.analyses.linear.objective.couplings import Coupling, Shared
from federated.analyses.linear.objective.model import Problem
from federated.analyses.linear.objective.penalties import Penalty


class _Tuning(NamedTuple):
    length: float
    unselected: float  # the size given to every edge, as a share of the mean size
    selected: float  # added for a selected edge, as a share of their mean size, so that a new one grows
    disagreement: float  # how much of the dual s, which grows as the sites disagree, is added to the slope


_TUNING = {  # by whether the sites hold one model, and whether the penalty is smooth
    (False, True): _Tuning(4.0, 0.3, 0.15, 0.0),
    (False, False): _Tuning(3.0, 0.3, 0.15, 0.0),
    (True, True): _Tuning(0.4, 0.1, 5.0, 2.0),
    (True, False): _Tuning(3.0, 0.3, 1.0, 2.0),
}
_BY_SQUARES = {  # for even features, where only the weights' norms tie the sites; not for GraphNet
    True: _Tuning(4.0, 0.1, 0.4, 0.0),
    False: _Tuning(1.5, 0.3, 0.3, 0.0),
}
_PULLED_TOGETHER = {  # a shared model whose pull outweighs its penalties, by whether the penalty is smooth
    True: _Tuning(1.5, 0.05, 0.25, 0.3),
    False: _Tuning(1.5, 0.05, 0.2, 0.6),
}
_NEIGHBOURS = 10.0  # about how many act on a weight under GraphNet


def anticipated(sizes: np.ndarray, before: np.ndarray, excess: np.ndarray | None) -> np.ndarray:
    """The sizes that the weights are heading for, judged by their growth since the last review.

    A step in proportion to a weight lets a small one grow only slowly, and until it has, its dual residual
    exceeds λ and spoils the certificate. `excess` is by what share of λ, if a certificate has just failed.
    """
    ahead = sizes + 2 * np.maximum(sizes - before, 0)
    if excess is not None and sizes.any():
        ahead += float(sizes @ sizes / sizes.sum()) * np.clip(10 * excess, 0, 1)
    return ahead


class StepRule:
    relaxation = 1.6
    _first_size, _first_dual = 0.3, 1.0

    def __init__(self, penalty: Penalty, coupling: Coupling, subjects: float, scale: Scale) -> None:
        self._subjects, self._mean_square = subjects, scale.mean_square
        self._one_model = coupling.one_model
        self._spreads, self._usual_spreads = scale.spreads, scale.usual_spreads
        self._copies, self._n_sites = coupling.n_sites if coupling.averaged else 1, coupling.n_sites
        self._tuning = _TUNING[coupling.one_model, penalty.smooth]
        self._is_graphnet = penalty.spatial and penalty.smooth
        if not (coupling.plain_sums or self._is_graphnet) and scale.spreads is None:
            self._tuning = _BY_SQUARES[penalty.smooth]
        self._penalty_curvature = (_NEIGHBOURS if penalty.spatial else 2.0) * penalty.smooth

    def first(self, problem: Problem, n_edges: int, real: type[np.floating]) -> np.ndarray:
        """For weights somewhat smaller than those of the smallest model that separates the subjects."""
        size = self._first_size * np.sqrt(min(self._subjects, n_edges) / self._mean_square) / n_edges
        self._prepare(problem, size)
        dual_size = 0.0 if self._penalty_curvature else problem.gamma * self._first_dual
        sizes = np.full(n_edges, size, real)
        if self._spreads is not None:
            sizes /= np.maximum(self._spreads, 1)
        return self._for_sizes(problem, sizes, dual_size)

    def note(self, problem: Problem, sizes: np.ndarray, estimate: GapEstimate) -> None:
        """GraphNet hardly resists weights that are nearly level, so those need longer steps.

        Its curvature is taken between what the weights meet now, ‖Cw‖²/‖w‖², and the most that any can.
        """
        if self._is_graphnet and (squares := float(sizes @ sizes)):
            met = 2 * estimate.sums.conjugate / (problem.gamma * squares)
            self._penalty_curvature = float(np.clip(np.sqrt(4 * _NEIGHBOURS * met), 1e-3, _NEIGHBOURS))

    def adapt(self, problem: Problem, steps: np.ndarray, sizes: np.ndarray, dual_size: float) -> np.ndarray:
        """`sizes` are the weights' norms; `dual_size` is the root mean square of the norms of s."""
        selected, total = np.count_nonzero(sizes), float(sizes.sum())
        if not selected:
            return self._long_enough(steps / (2 if self._spreads is None else 8))
        self._prepare(problem, max(float(sizes @ sizes) / total, total / selected))  # squares may underflow
        # A wide column needs only a small weight to move the decisions as far as the others do.
        totals = total if self._spreads is None else np.minimum(total, sizes @ self._spreads / self._spreads)
        sizes = sizes + (sizes > 0) * np.asarray(self._tuning.selected * totals / selected, sizes.dtype)
        return self._for_sizes(problem, sizes + self._tuning.unselected * totals / len(sizes), dual_size)

    def _prepare(self, problem: Problem, size: float) -> None:
        """Choose the constants for weights that are typically of this size, if they depend on it."""

    def _lam(self, problem: Problem) -> float:
        return problem.lam

    def _for_sizes(self, problem: Problem, sizes: np.ndarray, dual_size: float) -> np.ndarray:
        disagreement: float | np.ndarray = self._tuning.disagreement * dual_size
        if (spreads := self._spreads) is not None and self._one_model:  # sites differ most on wide columns
            disagreement = disagreement * spreads / np.sqrt(np.square(spreads).mean())
        slope = self._lam(problem) + disagreement + self._penalty_curvature * problem.gamma * sizes
        return self._long_enough(self._tuning.length * self._copies * sizes / slope)

    def _long_enough(self, steps: np.ndarray) -> np.ndarray:
        """As the weights vanish, steps must not: a multiplier should cross its box in a round, not less."""
        if self._spreads is not None and not self._one_model:
            return steps  # a site that fits its own weights exactly needs no such help
        least = self._subjects * self._copies / (self._n_sites * self._mean_square)
        squares = None if self._usual_spreads is None else np.square(self._usual_spreads)
        total = float(steps.sum() if squares is None else steps @ squares)
        if self._is_graphnet:
            # Its sweeps could not keep up with the few steps that scaling would make very long.
            width = len(steps) if squares is None else float(squares.sum())
            return steps + max(least - total, 0.0) / width
        return steps * max(least / total, 1.0)


class SharedStepRule(StepRule):
    """Between the steps without a pull and the shorter, more even ones that bring sites to agree.

    Where between depends on how μ compares with the curvature that the penalties have at the weights.
    """

    def __init__(self, penalty: Penalty, coupling: Coupling, subjects: float, scale: Scale) -> None:
        super().__init__(penalty, coupling, subjects, scale)
        self._smooth, self._first_size, self._first_dual = penalty.smooth, 0.5, coupling.n_sites**-0.5
        if penalty.smooth:
            self.relaxation = 1.75
        if not penalty.spatial:
            self._penalty_curvature = 4.5
        self._shortening, self._last_bound = 1.0, np.inf

    def note(self, problem: Problem, sizes: np.ndarray, estimate: GapEstimate) -> None:
        """If the bound has settled while the gap is wide, the sites still disagree: shorten the steps.

        That is so when a few strong patterns run through the features of all sites.
        """
        super().note(problem, sizes, estimate)
        moved, gap = abs(estimate.bound - self._last_bound), estimate.objective - estimate.bound
        self._last_bound = estimate.bound
        if self._smooth and moved < 0.15 * gap:
            self._shortening = min(1.5 * self._shortening, 7.0)
        elif moved > 0.3 * gap:
            self._shortening = max(self._shortening / 1.5, 1.0)

    def _prepare(self, problem: Problem, size: float) -> None:
        curvature = self._lam(problem) / size
        if self._smooth:
            curvature += problem.gamma * (self._penalty_curvature if self._is_graphnet else 1)
        else:
            curvature += 3 * problem.gamma / size
        share = problem.mu / (problem.mu + 2 * curvature)
        apart, together = _TUNING[False, self._smooth], _PULLED_TOGETHER[self._smooth]
        length, unselected, selected = (
            a ** (1 - share) * b**share for a, b in zip(apart[:3], together[:3], strict=True)
        )
        length /= self._shortening**share
        self._tuning = _Tuning(length, unselected, selected, share * together.disagreement * self._n_sites)

    def _lam(self, problem: Problem) -> float:
        """In the units of an objective that is a sum over the sites, where this one is their mean."""
        return problem.lam * self._n_sites**0.5


def step_rule(penalty: Penalty, coupling: Coupling, subjects: float, scale: Scale) -> StepRule:
    return (SharedStepRule if isinstance(coupling, Shared) else StepRule)(penalty, coupling, subjects, scale)

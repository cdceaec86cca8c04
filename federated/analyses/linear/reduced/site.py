"""A site's updates under transpose reduction. `coordinator.py` describes the method."""

import numpy as np
import scipy  # which loads its parts only when they are used
from numpy.typing import NDArray

from federated.analyses.linear.kernels.loss_steps import proximal_duals
from federated.analyses.linear.reduced.relaxation import RelaxedIterate
from federated.analyses.linear.site.context import Context, Part, check_size
from federated.protocol.arrays import unpack
from federated.protocol.solver_pb2 import Reduction

_FEW = 5  # subjects
_FAR = 6.0  # spreads from the median
_WILD = 10.0  # times that


class Design:
    """The matrix A, whose products with the weights and the intercept add up to the decisions.

    It has a row for each subject who ever trains. Two kinds of value would give their row away in AᵀA. A row
    with a wild value is shrunk until that is ordinary. A value in a column where few subjects differ from the
    rest is moved to a row of its own, with a single entry.
    """

    def __init__(self, context: Context, chosen: NDArray[np.bool_]) -> None:
        setup, edges = context.setup, context.features.edges
        origin, units = unpack(setup.origin), unpack(setup.units)
        check_size(origin.shape == units.shape == (edges,))
        self.subjects, self._units = np.flatnonzero(chosen), np.append(units, 1)
        values = context.features.matrix(np.float64)[chosen].astype(np.float64)
        deviations = values - (np.quantile(values, 0.5, axis=0, method="lower") if len(values) else 0)
        rare = deviations * (np.count_nonzero(deviations, axis=0) < _FEW)
        self.sizes = np.maximum(np.abs((deviations - rare) / units).max(axis=1) / _FAR, 1)  # of the rows
        constant = np.full(len(values), float(setup.fit_intercept))
        self._dense = np.column_stack([values - rare - origin, constant]) / self.sizes[:, None]
        rows, self._columns = np.nonzero(rare)
        gains = rare[rows, self._columns] / units[self._columns]
        entries = scipy.sparse.csr_array(
            (gains, (rows, np.arange(len(rows)))), shape=(len(values), len(rows))
        )
        sizes = scipy.sparse.diags_array(self.sizes)
        self.parts = scipy.sparse.hstack([sizes, entries], format="csr")  # of each decision
        self.reach = self.sizes**2 + np.bincount(rows, gains**2, len(values))  # the squared norms of its rows

    def times(self, weights: np.ndarray) -> np.ndarray:
        return np.append(self._dense @ weights, (self._units * weights)[self._columns])

    def combine(self, coefficients: np.ndarray) -> np.ndarray:
        dense, entries = np.split(coefficients, [len(self._dense)])
        return dense @ self._dense + self._units * np.bincount(self._columns, entries, len(self._units))

    def gram(self) -> np.ndarray:
        """AᵀA in the columns' units, so that masking rounds all entries alike."""
        scaled = self._dense / self._units
        return scaled.T @ scaled + np.diag(np.bincount(self._columns, minlength=len(self._units)))


class ReducedUpdates:
    flow = centre = None

    def __init__(self, context: Context, part: Part, design: Design) -> None:
        self.part = part
        self._design, self._trains = design, np.isin(design.subjects, part.rows)
        check_size(np.count_nonzero(self._trains) == len(part.rows))
        self._spread = design.parts[self._trains].T.tocsr()  # from multipliers to the rows of A
        self._gather, self._reach = self._spread.T, design.reach[self._trains]
        self.weights = self.subgradient = np.zeros(context.features.edges)
        self.intercept, self.multipliers = 0.0, np.zeros(len(part.rows))
        # A wild row is aimed beyond the margin, since the least error would throw it far to the wrong side.
        self._sizes, self._tol = design.sizes[self._trains], min(context.setup.tol, 0.01)
        self._clearances = 10 * self._tol * self._sizes * (self._sizes > _WILD) * (not part.loss.two_sided)
        self._products = np.zeros(design.parts.shape[1])  # Aw
        self._t, self._step, self._least = RelaxedIterate(self._products, 1.0), 1.0, np.zeros(len(part.rows))

    def update_dual(self, answer: np.ndarray, intercept: float) -> None:
        self._products = self._design.times(np.append(answer[0], intercept))
        # Unlike those of the loss's step, these multipliers leave a residual that the penalties can bear.
        duals = (2 * self._v - self._t.value - self._products) / self._step
        self.multipliers = duals[: len(self._trains)][self._trains] / self._sizes
        self._t.move(self._products - self._v)

    def follow(self, request: Reduction) -> None:
        if request.step:
            self._limit_clearances()
            duals = self._duals() if self.multipliers.any() else 0.0
            v = self._t.value + self._step * duals
            self._step, self._t = request.step, RelaxedIterate(v - request.step * duals, request.relaxation)
            # Keeping the multipliers this far inside their box costs the bound at most `slack` a subject.
            distances = np.abs(self.part.targets - self._gather @ v) + 0.05
            self._least = (
                request.slack
                / (distances + self._sizes - 1)
                / np.where(self.part.shares, self.part.shares, np.inf)
            )
        if request.HasField("weights"):
            self.weights, self.intercept = unpack(request.weights), request.intercept
            check_size(self.weights.shape == self.subgradient.shape)

    def iterate(self) -> np.ndarray:
        """The loss's step. Returns its direction of descent in the weights and the intercept."""
        self._v = self._t.value + self._step * self._duals()
        return self._design.combine((2 * self._v - self._t.value - self._products) / self._step)

    def _limit_clearances(self) -> None:
        """Together they may cost a tenth of the tolerance. A wild row's multiplier is usually tiny."""
        masses = np.abs(self.multipliers)
        budget = 0.1 * self._tol * masses.sum() / max(np.count_nonzero(self._clearances), 1)
        costly = self._clearances * masses > budget
        self._clearances[costly] = budget / masses[costly]

    def _duals(self) -> np.ndarray:
        part = self.part
        decisions = self._gather @ self._t.value - part.targets * self._clearances
        steps = self._step * self._reach * part.shares
        duals = proximal_duals(part.loss.form, part.targets, decisions, steps, self._least)
        return self._spread @ (part.shares * duals)

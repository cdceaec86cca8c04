"""A site's own deviation from the common weights, which costs only a ridge penalty and no exchange."""

import numpy as np
import scipy  # which loads scipy.linalg only when it is used

from federated.analyses.linear.kernels.gradients import ascend
from federated.analyses.linear.site.context import Part

_BLOCK = 1 << 19  # entries that are held in float64 at a time
_ORDERS = 8  # in which the sweeps take the subjects


class Deviations:
    """Minimises the loss at weights z + v, plus ridge·‖v‖²/2, over v. The answer is v = Xᵀa/ridge."""

    def __init__(self, features: np.ndarray, trains: np.ndarray, centred: bool) -> None:
        """Keeps rows with the same products as those that ever train, but no more columns than rows."""
        rows, width = np.flatnonzero(trains), features.shape[1]
        self._places = np.cumsum(trains) - 1

        def columns(span: slice) -> np.ndarray:
            block = features[rows, span].astype(np.float64)
            block -= centred * block.mean(axis=0)  # which an intercept takes up
            return block

        if width <= len(rows):
            self._factor = columns(slice(None))
        else:
            gram, size = np.zeros((len(rows), len(rows))), max(_BLOCK // len(rows), 256)
            for block in (columns(slice(first, first + size)) for first in range(0, width, size)):
                gram += block @ block.T
            factor, pivots, rank, _ = scipy.linalg.lapack.dpstrf(gram, lower=True)
            self._factor = np.ascontiguousarray(np.tril(factor)[np.argsort(pivots), :rank])
        self._squares = np.vecdot(self._factor, self._factor)

    def improve(self, part: Part, decisions: np.ndarray, multipliers: np.ndarray) -> None:
        """Moves the multipliers to their optimum, given the decisions of z."""
        places, ridge, count = self._places[part.rows], own_ridge(part), len(part.rows)
        steps, offset, intercept_step = self._squares[places] / ridge, 0.0, 0.0
        if part.own_intercept:
            offset = float(part.best_intercepts((decisions + self.decisions(part, multipliers))[None])[0])
            intercept_step = (steps.mean() + 1 / (part.loss.curvature * part.shares.mean())) * min(
                1, 8 / count
            )
        orders = np.random.default_rng(0).permuted(np.tile(np.arange(count), (_ORDERS, 1)), axis=1)
        ascend(
            part.loss.form,
            self._factor,
            places,
            orders,
            ridge,
            steps + intercept_step,
            intercept_step,
            decisions + offset,
            multipliers,
            part.targets,
            part.shares,
            self._weights(part, multipliers),
        )

    def decisions(self, part: Part, multipliers: np.ndarray) -> np.ndarray:
        """Xv, but for a constant if there is an intercept."""
        return (self._factor @ self._weights(part, multipliers))[self._places[part.rows]]

    def _weights(self, part: Part, multipliers: np.ndarray) -> np.ndarray:
        coefficients = np.zeros(len(self._factor))
        coefficients[self._places[part.rows]] = multipliers / own_ridge(part)
        return coefficients @ self._factor


def own_ridge(part: Part) -> float:
    return part.coupling.ridge + part.coupling.mu

"""The size of the features over all sites, which sets the solver's units. It uses no labels."""

from dataclasses import dataclass

import numpy as np

from federated.errors import InputError

_EXTREME = 1e10  # beyond this size of the features, squares of the iterates leave float32's range


@dataclass(frozen=True)
class Scale:
    n_edges: int
    mean_square: float  # about `mean`, if there is one
    mean: np.ndarray | None

    @classmethod
    def from_sums(cls, n_edges: int, subjects: float, squares: float, total: np.ndarray) -> "Scale":
        """`total` is the sum of the feature vectors, or empty."""
        mean_square = squares / (subjects * n_edges) or 1.0
        if not 1 / _EXTREME < mean_square**0.5 < _EXTREME:
            raise InputError(
                f"The features are typically of size {mean_square**0.5:.0e}, and must be between "
                f"{1 / _EXTREME:.0e} and {_EXTREME:.0e}. Look for a missing-value code, or rescale them."
            )
        if not total.size:
            return cls(n_edges, mean_square, None)
        mean = total / subjects
        left = mean_square - float(mean @ mean) / n_edges
        return cls(n_edges, max(left, 1e-7 * mean_square), mean)  # rounding may leave nothing

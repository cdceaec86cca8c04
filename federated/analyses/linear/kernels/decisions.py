"""Each subject's decision under their own site's weights, in one pass over the features."""

import numpy as np
from numpy.typing import NDArray

from federated.compiled import kernel_with_nan

_BLOCK = 1 << 18  # elements converted at a time, when the features are not float rows already


def decisions(
    features: np.ndarray,
    weights: NDArray[np.float64],
    intercepts: NDArray[np.float64],
    site: NDArray[np.intp],
) -> NDArray[np.float64]:
    """`weights` is sites × features, or sites × classes × features, which gives a column for each class.

    A row with NaN or infinity gets a decision that is not finite.
    """
    if weights.ndim > 2:
        each = zip(np.ascontiguousarray(weights.swapaxes(0, 1)), intercepts.T, strict=True)
        return np.column_stack([decisions(features, *model, site) for model in each])
    out = np.empty(len(features))
    dtype = np.float32 if features.dtype == np.float32 else np.float64
    step = max(16, _BLOCK // max(features.shape[1], 1))
    for start in range(0, len(features), step):
        rows = slice(start, start + step)
        _dot_rows(np.ascontiguousarray(features[rows], dtype), weights, site[rows], out[rows])
    return out + intercepts[site]


@kernel_with_nan
def _dot_rows(
    features: np.ndarray, weights: NDArray[np.float64], site: NDArray[np.intp], out: NDArray[np.float64]
) -> None:
    for i in range(len(features)):
        row, own = features[i], weights[site[i]]
        total = 0.0
        for j in range(len(row)):
            total += row[j] * own[j]
        out[i] = total

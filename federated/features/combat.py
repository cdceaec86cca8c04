"""One site's location and scale, by the parametric empirical Bayes of Johnson, Li and Rabinovic (2007).

The priors are taken over the site's own features, so only the study's mean and variance need other sites.
"""

import numpy as np
from numpy.typing import NDArray

_MOST_STEPS = 200
_NO_VARIANCE = 1e-10


def site_effects(standardised: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The site's mean and variance of each column, drawn towards those of its other columns."""
    subjects, columns = standardised.shape
    means, variances = standardised.mean(axis=0), standardised.var(axis=0, ddof=1)
    squares = (subjects - 1) * variances
    variances[variances < _NO_VARIANCE] = 1  # a feature that is constant at this site says nothing of scale
    if columns < 2:
        return means, variances
    prior_mean, prior_spread = means.mean(), subjects * means.var(ddof=1)
    # The inverse gamma prior with the moments of the variances.
    shape = 2 + variances.mean() ** 2 / max(variances.var(ddof=1), _NO_VARIANCE)
    scale = variances.mean() * (shape - 1)
    for _ in range(_MOST_STEPS):
        locations = (prior_spread * means + variances * prior_mean) / (prior_spread + variances)
        before = variances
        variances = (scale + (squares + subjects * (means - locations) ** 2) / 2) / (subjects / 2 + shape - 1)
        if np.abs(variances / before - 1).max() < 1e-7:
            break
    return locations, variances

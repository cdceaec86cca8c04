"""Where the decisions divide the classes, by a bisection that allows for noise.

Each person says only which side of a threshold they are on. A mean of the decisions would need a bound on
them, and in a small study the noise for a safe bound is wider than the decisions are spread.
"""

from collections.abc import Callable

import numpy as np

HALVINGS = 4
_VISIBLE = 4  # deviations of the noise: a smaller class is weighted as if it were this large
_MISFIT = 0.05  # of the people: how far the answer may be from that for normal decisions
_MIDDLES, _OCTAVES = np.sinh(np.linspace(-4, 4, 401))[:, None], np.linspace(-2, 3, 21)
# The logarithm of the prior: Student's t for the middle, on its uneven grid, and log-normal for the spread.
_PRIOR = -2 * np.log1p((_MIDDLES / 1.5) ** 2 / 3) + np.log1p(_MIDDLES**2) / 2 - _OCTAVES**2 / 2


def bisected(lead_at: Callable[[float, float], float], classes: np.ndarray, noise: float) -> float:
    """The threshold that errs as often in either class, in units of a guess at the decisions' spread.

    `lead_at(threshold, lean)` is the sum SIDES: those above less those below, with that much `noise`.
    """
    from scipy.special import erf

    sizes = np.maximum(classes, min(_VISIBLE * noise, classes.max()))
    lean, everyone = float((sizes[0] - sizes[1]) / sizes.sum()), (classes / sizes).sum() * sizes.min()
    belief, middle, variance = _PRIOR, 0.0, noise**2 + (_MISFIT * everyone) ** 2
    for _ in range(HALVINGS):
        expected = everyone * erf((_MIDDLES - middle) / 2**_OCTAVES / np.sqrt(2))
        belief = belief - (lead_at(middle, lean) - expected) ** 2 / variance / 2
        middle = float(np.average(_MIDDLES[:, 0], weights=np.exp(belief - belief.max()).sum(axis=1)))
    return middle

"""Whether some subjects' features are in other units than a study's. See docs/explanation/features.md."""

from collections.abc import Sequence

import numpy as np
import scipy  # which loads its parts only when they are used
from numpy.typing import NDArray

from federated.features.scaling import squares

# Units differ by 10 times or more. One skewed measure can differ so between sites, but not many.
_MANY_BY, _ONE_BY = 5, 50
_FEW = 10  # subjects, who may be alike by chance
_CHANCE = 1e-6
_ROUNDING = 1e-5  # a smaller share of a sum may be only its error
_CLEAR = 4  # deviations from 0, for a mean to show the unit


def factors(
    features: np.ndarray, deviations: np.ndarray, means: np.ndarray | None = None, *, singly: bool = True
) -> NDArray[np.float64]:
    """For each column in other units, about how many times the study's its values are; otherwise 1.

    Spreads are compared, which no offset moves. Only a few subjects are also compared with `means`.
    `singly` lets one column prove it, which needs `deviations` that no wild value has moved.
    """
    (count, width), centre = features.shape, np.median(features, axis=0)
    found, scale = np.ones(width), np.where(deviations > 0, deviations, np.nan)
    if count < _FEW:
        spread, freedom = np.sqrt(np.mean(np.square(features, dtype=np.float64), axis=0)), count
        varies = (features != 0).all(axis=0)
    else:
        spread, freedom = np.sqrt(squares(features) / (count - 1)), count - 1
        varies = (spread > 0) & (2 * np.count_nonzero(features != centre, axis=0) > count)
    by_chance = np.sqrt(2 * scipy.special.gammaincinv(freedom / 2, _CHANCE / width) / freedom)
    found = np.where(varies & (spread < by_chance * scale), spread / scale, found)
    if (narrow := found < 1 / _MANY_BY).any() and np.median(np.abs(centre / scale)[narrow]) > _CLEAR:
        found[:] = 1  # the values have not shrunk with their spread, as in repeat scans of one person
    if count >= _FEW / 2:
        usual = 1.5 * np.median(np.abs(features - centre), axis=0)  # which one odd subject does not move
        found = np.where(usual > scale, usual / scale, found)
    is_off = ((found > _ONE_BY) | (found < 1 / _ONE_BY)) & (singly and count >= _FEW)
    if count < _FEW and means is not None:
        is_clear = (np.abs(means) > _CLEAR * scale) & (centre * means > 0)
        found[is_clear] = centre[is_clear] / means[is_clear]
    for many in (found > _MANY_BY, found < 1 / _MANY_BY):
        is_off |= many & (many.sum() >= max(min(3, width), width / 20))
    return np.where(is_off, found, 1)


def elsewhere(features: np.ndarray, deviations: np.ndarray, freedom: int) -> np.ndarray:
    """The study's deviations without one site's rows, which would dominate them if in a smaller unit."""
    if (others := freedom - len(features) + 1) < _FEW:
        return deviations
    total = freedom * deviations**2
    rest = total - squares(features)
    return np.sqrt(np.where(rest > _ROUNDING * total, rest / others, deviations**2))


def listing(found: NDArray[np.float64], names: Sequence[str]) -> str:
    """Of `factors`, for a message."""
    (columns,) = np.nonzero(found != 1)
    examples = (
        f"{repr(names[i]) if names else f'column {i + 1}'} is about {max(found[i], 1 / found[i]):,.0f} times "
        f"{'larger' if found[i] > 1 else 'smaller'}"
        for i in columns[:: -(-len(columns) // 4)]
    )
    return f"{len(columns):,} of {len(found):,} columns differ from the study's: {', '.join(examples)}."

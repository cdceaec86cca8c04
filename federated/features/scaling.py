"""Whether features are in mixed units, by spreads that a wild value does not move."""

import math

import numpy as np
from numpy.typing import NDArray

WILD = 25  # standard deviations from a site's median
_DRAWN_IN_TO = 5
_WIDE, _NARROW = 4, 5  # the times that a spread may be above the lower quartile, and below the upper one


def wild(features: np.ndarray) -> NDArray[np.bool_]:
    """The cells of one site's rows that lie far beyond all the others of their column."""
    return _wild(np.abs(features - np.median(features, axis=0)))


def _wild(distances: np.ndarray) -> NDArray[np.bool_]:
    # Ties with the median are not counted, or a column that is mostly zero would be all wild.
    differing = np.count_nonzero(distances, axis=0)
    place = (len(distances) - 1 - np.maximum(differing // 20, 1)).clip(0)
    usual = np.sort(distances, axis=0)[place, np.arange(len(place))]  # about two standard deviations
    return (distances > WILD / 2 * usual) & (differing > 2)


def squares(features: np.ndarray, least: int = 1) -> NDArray[np.float64]:
    """About each column's mean, without wild cells. 0 if under `least` rows differ from the median."""
    median = np.median(features, axis=0)
    offsets = features - median
    offsets[np.abs(offsets) <= 4 * np.finfo(offsets.dtype).eps * np.abs(median)] = 0  # only rounding
    offsets[_wild(np.abs(offsets))] = 0
    is_hidden = np.count_nonzero(offsets, axis=0) >= least
    return len(offsets) * offsets.var(axis=0, dtype=np.float64) * is_hidden


def mean_squares(features: np.ndarray) -> float:
    """The mean of `squares`, where few columns need a search for wild cells."""
    plain = len(features) * features.var(axis=0).astype(np.float64)
    if (suspects := ~(plain <= _NARROW**2 * np.median(plain))).any():
        plain[suspects] = squares(features[:, suspects])
    return float(plain.mean())


def are_mixed(deviations: NDArray[np.float64], freedom: float, tolerance: float = 1.0) -> bool:
    """Whether the deviations differ more than those of one measure do, allowing for their sampling error."""
    varying = deviations[deviations > 0]
    if len(varying) < 2:
        return False
    error = math.exp((math.sqrt(2 * math.log(len(varying))) + 1) / math.sqrt(2 * freedom))
    lower, upper = np.quantile(varying, 0.25, method="lower"), np.quantile(varying, 0.75, method="higher")
    is_wide = varying.max() > tolerance * _WIDE * error * lower
    return bool(is_wide or varying.min() * tolerance * _NARROW * error**2 < upper)


def mix_within_modalities(deviations: NDArray[np.float64], freedom: float, modality_of: np.ndarray) -> bool:
    """For a Gaussian process, which has a length scale for each modality and selects no features."""
    return any(are_mixed(deviations[modality_of == each], freedom, 2.0) for each in np.unique(modality_of))


def tamed(features: np.ndarray, trains: NDArray[np.bool_], deviations: NDArray[np.float64]) -> np.ndarray:
    """With the training rows' wild cells drawn in, since a loss would give up the whole column for one."""
    reach = np.ptp(features, axis=0)
    (columns,) = np.nonzero((reach > WILD * deviations) & (deviations > 0))
    if not len(columns):
        return features
    cells, spread = (np.flatnonzero(trains)[:, None], columns), deviations[columns]
    values, features = features[cells], features.copy()
    offsets = values - (median := np.median(values, axis=0))
    drawn_in = median + np.sign(offsets) * _DRAWN_IN_TO * spread
    features[cells] = np.where(np.abs(offsets) > WILD * spread, drawn_in, values)
    return features


def reciprocal(deviations: np.ndarray) -> np.ndarray:
    """0 for a constant feature."""
    return 1 / np.where(deviations > 0, deviations, np.inf)

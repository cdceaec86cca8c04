"""The likelihood Φ(z), where z is a label times a latent value."""

import math

import numpy as np
from numpy.typing import NDArray

from federated.compiled import kernel

_TAIL = -30.0  # erfc underflows near -38
_CERTAIN = 8.3  # beyond this Φ rounds to 1
_LOG_ROOT_2PI = math.log(2 * math.pi) / 2


@kernel
def log_cdf(z: float) -> float:
    if z > _CERTAIN:
        return 0.0
    if z > _TAIL:
        return math.log(math.erfc(-z / math.sqrt(2.0)) / 2)
    return -z * z / 2 - _LOG_ROOT_2PI - math.log(_tail_slope(z))


@kernel
def derivatives(z: float) -> tuple[float, float, float]:
    """log Φ, its slope, and minus its second derivative, which lies between 0 and 1."""
    value = log_cdf(z)
    slope = math.exp(-z * z / 2 - _LOG_ROOT_2PI - value) if z > _TAIL else _tail_slope(z)
    return value, slope, min(max(slope * (z + slope), 0.0), 1.0)


@kernel
def likelihood(z: NDArray[np.float64]) -> tuple[float, NDArray[np.float64], NDArray[np.float64]]:
    """`derivatives` for every subject, with the logarithms added up."""
    total, slopes, curvatures = 0.0, np.empty(len(z)), np.empty(len(z))
    for i in range(len(z)):
        value, slopes[i], curvatures[i] = derivatives(z[i])
        total += value
    return total, slopes, curvatures


@kernel
def log_quantile(value: float) -> float:
    """The z whose log Φ is `value`, by Halley's method in the nearer tail."""
    is_upper = value > -math.log(2.0)
    if is_upper:
        value = math.log(max(-math.expm1(value), 1e-17))
    z = -math.sqrt(max(-2 * value - math.log(-2 * value) - 2 * _LOG_ROOT_2PI, 0.1))
    for _ in range(20):
        found, slope, curvature = derivatives(z)
        step = (value - found) / slope
        z += step / (1 - step * curvature / (2 * slope))
        if abs(step) < 1e-4:  # which leaves an error of about its cube
            break
    return -z if is_upper else z


@kernel
def _tail_slope(z: float) -> float:
    """φ/Φ as a continued fraction."""
    slope = -z
    for k in range(8, 0, -1):
        slope = k / slope - z
    return slope

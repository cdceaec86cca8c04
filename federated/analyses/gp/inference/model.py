"""What a user chooses of a Gaussian process."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from federated.analyses.gp.inference.gaussian import Vector
from federated.analyses.gp.inference.prior import Prior
from federated.errors import InputError

MAX_MODALITIES = 16
MAX_SUBJECTS = {"ep": 5_000, "laplace": 5_000, "mcmc": 1_000}  # by inference
PAPER: dict[str, Any] = {"inference": "mcmc", "length_scale": 0.01, "length_prior": 1.0, "chains": 1}

_RANGE = (1e-12, 1e12)

Lengths = float | Sequence[float] | None  # one for all modalities, or one each


@dataclass(frozen=True)
class GpModel:
    """The hyperparameters are starting values, unless `optimize` is off."""

    inference: str = "ep"
    constant: float = 1.0
    linear: float = 1.0
    matern: float = 1.0
    length_scale: Lengths = None  # None: from the median distance
    length_prior: Lengths = None  # the scale of the length scale's prior; None: `length_scale`
    optimize: bool = True
    modalities: tuple[int, ...] = ()  # the number of features in each; empty for just one

    def __post_init__(self) -> None:
        if not isinstance(self.inference, str) or self.inference not in MAX_SUBJECTS:
            raise InputError(f"Unknown inference {self.inference!r}. Use one of: {', '.join(MAX_SUBJECTS)}.")
        if not isinstance(self.optimize, bool | np.bool_):
            raise InputError(f"optimize must be true or false; got {self.optimize!r}.")
        if self.n_modalities > MAX_MODALITIES:
            raise InputError(f"There are {self.n_modalities:,} modalities. Give at most {MAX_MODALITIES}.")
        variances = {"constant": self.constant, "linear": self.linear, "matern": self.matern}
        for name, value in variances.items():
            if not (_in_range(value) or (isinstance(value, Real) and value == 0)):
                raise InputError(
                    f"{name} is a variance from 1e-12 to 1e12, or 0 for no such term; got {value!r}."
                )
        if not any(variances.values()):
            raise InputError("constant, linear and matern are all 0, which leaves no model. Raise one.")
        for name, lengths in (("length_scale", self.length_scale), ("length_prior", self.length_prior)):
            each = np.atleast_1d(np.array(1 if lengths is None else lengths, dtype=object))
            if len(each) not in (1, self.n_modalities) or not all(map(_in_range, each)):
                raise InputError(
                    f"{name} must be a number from 1e-12 to 1e12, or one for each modality "
                    f"(of which there are {self.n_modalities}); got {lengths!r}."
                )

    @property
    def n_modalities(self) -> int:
        return max(len(self.modalities), 1)

    @property
    def follows_the_features(self) -> bool:
        """Whether nothing was given in the features' units, so that they may be rescaled."""
        return bool(self.optimize) and self.length_scale is None and self.length_prior is None

    def modality_of(self, n_features: int) -> NDArray[np.intp]:
        """Each feature's, where the modalities stand side by side."""
        sizes = self.modalities or (n_features,)
        if sum(sizes) != n_features or min(sizes) < 1:
            raise InputError(
                f"modalities under [gp] is {list(sizes)}, but there are {n_features:,} features. Give the "
                "number of columns of each modality, in the order of the files."
            )
        return np.repeat(np.arange(len(sizes)), sizes)

    def prior(self, n_features: int, median_distances: Vector) -> Prior:
        # Modalities add up in squares, and this puts a typical pair one length scale apart in all.
        lengths = _each(self.length_scale, median_distances * math.sqrt(self.n_modalities))
        start = np.array([self.constant, self.linear, self.matern, *lengths], dtype=np.float64)
        return Prior(start, n_features, _each(self.length_prior, lengths), learn=bool(self.optimize))


def check_subjects(subjects: int, inference: str) -> None:
    """The text gives no count, since at a site that is for its policy to release."""
    if subjects > (limit := MAX_SUBJECTS[inference]):
        remedy = 'Use inference "ep"' if inference == "mcmc" else "Use the linear classifier"
        raise InputError(
            f"There are more than {limit:,} training subjects, the limit of inference {inference!r}: an "
            f"exact Gaussian process needs memory in the square of their number and time in the cube. "
            f"{remedy}."
        )


def _in_range(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and _RANGE[0] <= float(value) <= _RANGE[1]


def _each(given: Lengths, default: Vector) -> Vector:
    return default if given is None else np.broadcast_to(np.array(given, dtype=np.float64), default.shape)

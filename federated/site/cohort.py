"""One site's subjects, ready for training."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Cohort:
    """Row i of every field is the same subject."""

    ids: tuple[str, ...]
    features: NDArray[np.floating]  # subjects × edges, finite, C order
    labels: NDArray[np.int8]  # +1 case, -1 control, 0 unknown (only when loaded for prediction)
    groups: NDArray[np.intp] | None = None  # equal codes stay together in every fold and resample
    held_out: NDArray[np.bool_] | None = None  # the test set, where the subject table marks one

"""One site's subjects, ready for training."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from federated.maths.transform import Rows


@dataclass(frozen=True)
class Cohort:
    """Row i of every field is the same subject."""

    ids: tuple[str, ...]
    features: NDArray[np.floating]  # subjects × edges, finite, C order
    labels: NDArray[np.int8]  # +1 case, -1 control, 0 unknown (only when loaded for prediction)
    groups: NDArray[np.intp] | None = None  # equal codes stay together in every fold and resample
    held_out: NDArray[np.bool_] | None = None  # the test set, where the subject table marks one
    covariates: NDArray[np.float64] | None = None  # subjects × columns; NaN where a value is missing
    # How far tangent features move each subject's correlations towards the identity. None if that is unknown.
    shrinkage: NDArray[np.float64] | None = None

    # Facts about the whole cohort, which name no subject.
    excluded: Mapping[str, int] = field(default_factory=dict)  # rows of the subject table left out, by reason
    with_flat_regions: int = 0  # subjects kept although a region has no signal; its edges are 0
    # A digest of the names that the files give their regions or features, in order. Sites whose digests
    # differ must not be combined. Empty, and so no conflict, when the order is the atlas's or is unnamed.
    names_digest: str = ""
    connectivity: str = "correlation"
    covariates_in_words: tuple[int, ...] = ()  # the columns that the table gives as M and F, or yes and no

    @property
    def rows(self) -> Rows:
        """All that learnt features may depend on."""
        return Rows(self.features, self.covariates, self.shrinkage, self.covariates_in_words)

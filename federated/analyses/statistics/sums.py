"""What both sides know of the messages' layout."""

from typing import NamedTuple

import numpy as np

from federated.protocol.fixed_point import SMALL

PLOTTED = 4  # features, for which a site gives its own estimates


class Counts(NamedTuple):
    """One site's, or their totals."""

    subjects: int  # who are analysed
    cases: int  # none, if the outcome is a number
    sites: int
    groups: int  # of relatives or of one person's scans, counting each other subject as one
    pairs: int  # ordered, within groups
    incomplete: int  # left out for a missing covariate
    repeated: int  # left out as someone whom another simulated site has too
    with_gaps: int  # analysed, but missing from some columns
    min_count: int


def in_exact_parts(values: np.ndarray) -> list[np.ndarray]:
    """Masked sums of small arrays are exact, whatever their units."""
    return np.split(values.ravel(), range(SMALL, values.size, SMALL))

"""Names for the entries of the small arrays that sites add up, in the order that protos/ gives."""

from typing import NamedTuple


class CohortCounts(NamedTuple):
    subjects: int
    held_out: int
    excluded: int
    with_flat_regions: int

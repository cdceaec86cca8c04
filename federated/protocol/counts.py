"""Names for the entries of the small arrays that sites add up, in the order that protos/ gives."""

from typing import NamedTuple

CRITERIA = ("auc", "accuracy")  # the first axis of grid and resample scores


class CohortCounts(NamedTuple):
    subjects: int
    cases: int
    held_out: int
    excluded: int
    with_flat_regions: int
    one_class_sites: int


class TallyCounts(NamedTuple):
    subjects: float = 0
    cases: float = 0
    true_cases: float = 0
    true_controls: float = 0
    in_majority: float = 0
    sites: float = 0
    balanced_weight: float = 0
    balanced_sum: float = 0
    auc_weight: float = 0
    auc_sum: float = 0

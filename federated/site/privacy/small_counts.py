"""The minimum count, in the figures that a site gives about itself alone."""

from collections.abc import Iterable, Mapping

import numpy as np

from federated.outcomes import Outcome
from federated.protocol.arrays import pack, unpack
from federated.protocol.cohort_pb2 import Census
from federated.protocol.counts import CohortCounts
from federated.protocol.scoring_pb2 import Tally
from federated.site.privacy.policy import Withheld


def require_classes(sizes: Iterable[int], least: int) -> None:
    """Zero is too few as well: "no cases" gives every diagnosis."""
    if min(sizes) < least:
        raise Withheld(f"fewer than {least} subjects in a class")


def coarse_counts(counts: CohortCounts, excluded: Mapping[str, int], least: int) -> Census:
    """The counts of subjects who do not train are rounded down to a multiple of `least`."""
    rounded = [counts.subjects, *(count // least * least for count in counts[1:])]
    reasons = {reason: count // least * least for reason, count in excluded.items() if count >= least}
    return Census(counts=pack(np.array(rounded, dtype=np.int64)), excluded=reasons)


def coarsen(tally: Tally, outcome: Outcome, least: int) -> None:
    """The histogram is cut down to its totals, which are all that the coordinator uses of one site's."""
    if fault := outcome.tally_fault(unpack(tally.counts), least):
        raise Withheld(fault)
    pack(unpack(tally.histogram).sum(axis=1, keepdims=True), tally.histogram)

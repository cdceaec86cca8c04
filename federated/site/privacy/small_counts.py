"""The minimum count, in the figures that a site gives about itself alone."""

from collections.abc import Iterable, Mapping

import numpy as np

from federated.protocol.arrays import pack, unpack
from federated.protocol.cohort_pb2 import Census
from federated.protocol.counts import CohortCounts, TallyCounts
from federated.protocol.envelope_pb2 import Release
from federated.site.privacy.policy import Withheld


def has_both_classes(counts: CohortCounts | TallyCounts, least: int) -> bool:
    """Zero is too few as well: "no cases" gives every diagnosis."""
    return min(counts.cases, counts.subjects - counts.cases) >= least


def coarse_census(counts: CohortCounts, excluded: Mapping[str, int], least: int) -> Census:
    """The counts of subjects who do not train are rounded down to a multiple of `least`."""
    _require_both_classes([counts], least)
    counts = counts._replace(
        held_out=counts.held_out // least * least,
        excluded=counts.excluded // least * least,
        with_flat_regions=counts.with_flat_regions // least * least,
    )
    reasons = {reason: count // least * least for reason, count in excluded.items() if count >= least}
    return Census(counts=pack(np.array(counts, dtype=np.int64)), excluded=reasons)


def coarse_scores(release: Release, training: CohortCounts, least: int) -> Release:
    """The histogram is cut down to its totals, which are all that the coordinator uses of one site's."""
    if release.HasField("withheld"):
        return release
    tally = release.scores.tally
    counts = TallyCounts(*unpack(tally.counts).tolist())
    _require_both_classes([training, counts], least)
    right = (counts.true_cases, counts.true_controls)
    wrong = (counts.cases - counts.true_cases, counts.subjects - counts.cases - counts.true_controls)
    if any(0 < count < least for count in (*right, *wrong)):
        raise Withheld(f"fewer than {least} right or wrong answers in a class")
    pack(unpack(tally.histogram).sum(axis=1, keepdims=True), tally.histogram)
    return release


def _require_both_classes(sets: Iterable[CohortCounts | TallyCounts], least: int) -> None:
    if not all(has_both_classes(counts, least) for counts in sets):
        raise Withheld(f"fewer than {least} subjects in a class")

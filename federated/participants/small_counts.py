"""Which sums of the flow of participants and of Table 1 to ask real sites for.

No count that the coordinator gets, or could subtract, is of a few subjects. It finds which would be by
threshold tests, which do not give the counts.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from federated.coordinator.federation import Federation
from federated.protocol.envelope_pb2 import Request
from federated.protocol.participants_pb2 import BreakdownRequest
from federated.protocol.participants_pb2 import SmallCountsRequest as Counts


class SafeBreakdown:
    """Narrows `request`, which at first asks for everything."""

    def __init__(self, federation: Federation, request: BreakdownRequest, least: int) -> None:
        self._federation, self._request, self._least = federation, request, least

    def of_flow(self) -> NDArray[np.bool_]:
        """Returns which reasons have left anybody out. The last is any rule that not all sites have."""
        request, other = self._request, len(self._request.reasons)
        is_few, has_rows = self._are_few(Counts.ROWS), ~self._are_zero(Counts.ROWS)
        lines = np.where(is_few, other, np.arange(other + 1))
        request.line_of_reason[:] = lines.tolist()
        is_split = np.arange(other + 1) < other  # another rule may be a single site's
        if self._are_few(Counts.ROWS)[other]:  # which the total less the other lines would give
            lines[lines == other] = lines[lines < other].max(initial=-1)
        request.line_of_reason[:] = lines.tolist()
        *classes, few_unknown = self._are_few(Counts.ROWS_BY_CLASS).reshape(other + 1, -1).T
        no_known, no_unknown = self._are_zero(Counts.ROWS_WITH_A_CLASS).reshape(-1, 2).T
        is_split &= (no_known | ~np.any(classes, axis=0)) & (no_unknown | ~few_unknown)
        request.by_class[:] = is_split.tolist()
        return has_rows

    def of_table(self, names: Sequence[str], preference: np.ndarray) -> None:
        """Columns of one name are a covariate's categories. If one must go, it has the least `preference`."""
        request, columns = self._request, len(names)
        few = self._are_few(Counts.VALUES).reshape(columns, 2, -1, 5)
        known, missing, unusual, high, low = np.moveaxis(few, -1, 0)
        request.filled[:], request.counted[:] = missing.ravel().tolist(), (~known).ravel().tolist()
        no_high, no_low, can_fill = np.moveaxis(self._are_zero(Counts.ABSENT).reshape(columns, 2, 3), -1, 0)
        # A number that is the same throughout each site gives equations for the sites' own counts.
        of_numbers = ~unusual.any(axis=2) & can_fill
        of_categories = ~(high | low).any(axis=2) | no_high | no_low
        is_number = np.array(request.low)[:, None] < 0
        summed = ~known.any(axis=2) & np.where(is_number, of_numbers, of_categories)
        request.summed[:] = summed.ravel().tolist()
        if len(set(names)) == columns:
            return
        few_others = self._are_few(Counts.OTHERS_BY_CLASS).reshape(columns, 2, -1).any(axis=2)
        is_exposed = few_others & ~self._are_zero(Counts.OTHERS).reshape(columns, 2)
        for name in {name for name in names if names.count(name) > 1}:
            for part in range(2):
                own = np.flatnonzero((np.array(names) == name) & (summed & is_exposed & ~no_high)[:, part])
                summed[own[np.argsort(preference[own], kind="stable")[:1]], part] = False
        request.summed[:] = summed.ravel().tolist()

    def _are_few(self, counts: Counts.Counts) -> NDArray[np.bool_]:
        return self._are_below(counts, self._least)

    def _are_zero(self, counts: Counts.Counts) -> NDArray[np.bool_]:
        return self._are_below(counts, 1)

    def _are_below(self, counts: Counts.Counts, least: int) -> NDArray[np.bool_]:
        request = Counts(counts=counts, least=least, of=self._request)
        return self._federation.are_below(Request(small_counts=request), least)

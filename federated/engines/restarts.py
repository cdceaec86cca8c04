"""When to give up on a site that keeps being lost.

A study repeats its requests after each restart, so a site that dies of one of them would have it start again
for ever.
"""

import math
from collections import defaultdict
from collections.abc import Iterable

from federated.errors import SiteError


class Restarts:
    """A site is hopeless after `at_one_point` losses at the same exchange, or `in_all` wherever they fall.

    With `among_last`, only that many of its latest losses count towards the first.
    """

    def __init__(
        self, remedy: str, *, at_one_point: int, among_last: int | None = None, in_all: float = math.inf
    ) -> None:
        self._remedy = remedy
        self._at_one_point, self._among_last, self._in_all = at_one_point, among_last, in_all
        self._point = 0  # exchanges since the last restart
        self._losses: dict[str, list[int]] = defaultdict(list)  # the point of each, the latest first

    def note_exchange(self) -> None:
        self._point += 1

    def note_lost(self, names: Iterable[str]) -> None:
        """Raises SiteError if any of these sites is now hopeless."""
        point, self._point, causes = self._point, 0, {}
        for name in names:
            points = self._losses[name]
            points.insert(0, point)
            if points[: self._among_last].count(point) >= self._at_one_point:
                causes[name] = f"It was lost {self._at_one_point} times at the same point. {self._remedy}"
            elif len(points) >= self._in_all:
                causes[name] = f"It was lost {len(points)} times. {self._remedy}"
        if causes:
            raise SiteError(causes) from None

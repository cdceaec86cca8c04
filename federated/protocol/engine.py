"""What the coordinator needs of an engine."""

from collections.abc import Sequence
from typing import Protocol


class Engine(Protocol):
    """Carries bytes to the sites and back, and knows nothing of what they mean."""

    @property
    def names(self) -> Sequence[str]: ...

    def exchange(self, request: bytes | Sequence[bytes]) -> Sequence[bytes]:
        """Give one serialised Request to every site, or each its own; return their Replies. Both are in the
        order of `names`.

        A site that is lost is waited for, and named in the log meanwhile. If it comes back without what it
        held in memory, this raises SitesRestarted, and the engine can be used again. If it does not come
        back in time, this raises SiteError.
        """


def for_each(request: bytes | Sequence[bytes], n_sites: int) -> Sequence[bytes]:
    return [request] * n_sites if isinstance(request, bytes) else request

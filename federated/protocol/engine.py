"""What the coordinator needs of an engine."""

from collections.abc import Sequence
from typing import Protocol


class Engine(Protocol):
    """Carries bytes to the sites and back, and knows nothing of what they mean."""

    @property
    def names(self) -> Sequence[str]: ...

    def exchange(self, request: bytes) -> Sequence[bytes]:
        """Give one serialised Request to every site; return their Replies in the order of `names`.

        A site that is lost is waited for, and named in the log meanwhile. If it comes back without what it
        held in memory, this raises SitesRestarted, and the engine can be used again. If it does not come
        back in time, this raises SiteError.
        """

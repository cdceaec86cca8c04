"""Each site as a Ray actor, on this machine or on a cluster: a process of its own, which reads its own files.

Ray starts, places and ends the actors. A search's thousands of messages go over a channel to each, since
a Ray call costs over a millisecond, and as much again for each megabyte. So no message enters Ray's
object store.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial

from federated.engines.ray.link import Link, Place
from federated.engines.restarts import Restarts
from federated.engines.turns import Turns
from federated.errors import SiteError, SitesRestarted
from federated.threads import blas

SAME_POINT = 4  # losses of one site at the same round that end a study


class Actors:
    """An Engine, whose `links` have been started."""

    def __init__(self, links: Sequence[Link], turns: Turns, remedy: str) -> None:
        self.links = links
        self.names = tuple(link.place.name for link in links)
        self._turns = turns
        self._restarts = Restarts(remedy, at_one_point=SAME_POINT, among_last=10, in_all=200)

    def exchange(self, request: bytes) -> list[bytes]:
        self._restarts.note_exchange()
        # A site works only while one of these threads waits for it.
        replies = self._turns.run(lambda k: self.links[k].ask(request))
        if lost := [link.place.name for link in self.links if link.lost]:
            self._restarts.note_lost(lost)
            _at_each(self.links, self._turns, partial(Link.restart, since=time.monotonic()))
            raise SitesRestarted(lost)
        return [reply or b"" for reply in replies]


@contextmanager
def running_actors(places: Sequence[Place], wait: float, remedy: str) -> Iterator[Actors]:
    """Needs a Ray session. `wait` is the seconds allowed a lost site; `remedy` is for a hopeless one."""
    machines = [place.machine for place in places]
    sharing = Counter(machines)
    links = [Link(place, sharing[place.machine], wait) for place in places]
    with ExitStack() as cleanup:
        cleanup.enter_context(blas().limit(limits=1))  # idle BLAS threads spin on the actors' cores
        turns = cleanup.enter_context(closing(Turns(machines)))
        for link in links:
            cleanup.callback(link.close)  # before the threads are joined, so as to wake them
        # In turns, or with many sites on a machine all would miss Ray's deadline for starting.
        _at_each(links, turns, Link.start)
        yield Actors(links, turns, remedy)


def _at_each(links: Sequence[Link], turns: Turns, start: Callable[[Link], None]) -> None:
    """Start those that have no actor, and report all the failures together."""
    errors: dict[str, SiteError] = {}

    def attempt(k: int) -> None:
        link = links[k]
        try:
            if link.lost:
                start(link)
        except SiteError as error:
            errors[link.place.name] = error

    turns.run(attempt)
    if errors:
        raise SiteError(
            {name: errors[name].causes[name] for name in sorted(errors)},
            is_input_error=all(error.is_input_error for error in errors.values()),
        )

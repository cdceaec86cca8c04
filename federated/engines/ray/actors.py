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

from federated.engines.cores import blas, threads_per_site
from federated.engines.ray.link import Link, Place
from federated.engines.turns import Turns
from federated.errors import SiteError, SitesRestarted

SAME_POINT = 4  # losses of one site at the same round, among its last ten, that end a study
MOST_LOSSES = 200  # of one site, wherever they fall


class Actors:
    """An Engine, whose `links` have been started."""

    def __init__(self, links: Sequence[Link], turns: Turns, remedy: str) -> None:
        self.links = links
        self.names = tuple(link.place.name for link in links)
        self._turns, self._remedy = turns, remedy
        self._round = 0  # since the last restart, after which a study repeats its requests
        self._losses: dict[str, list[int]] = {name: [] for name in self.names}  # the round of each

    def exchange(self, request: bytes) -> list[bytes]:
        self._round += 1
        # A site works only while one of these threads waits for it.
        replies = self._turns.run(lambda k: self.links[k].ask(request))
        if lost := [link.place.name for link in self.links if link.lost]:
            self._give_up_if_hopeless(lost)
            _at_each(self.links, self._turns, partial(Link.restart, since=time.monotonic()))
            raise SitesRestarted(lost)
        return [reply or b"" for reply in replies]

    def _give_up_if_hopeless(self, lost: Sequence[str]) -> None:
        point, self._round, causes = self._round, 0, {}
        for name in lost:
            rounds = self._losses[name]
            rounds.append(point)
            if rounds[-10:].count(point) >= SAME_POINT:
                causes[name] = f"It was lost {SAME_POINT} times at the same point. {self._remedy}"
            elif len(rounds) >= MOST_LOSSES:
                causes[name] = f"It was lost {MOST_LOSSES} times. {self._remedy}"
        if causes:
            for name in causes:
                self._losses[name].clear()  # a consortium's agent lives on, to serve the next study
            raise SiteError(causes)


@contextmanager
def running_actors(places: Sequence[Place], wait: float, remedy: str) -> Iterator[Actors]:
    """Needs a Ray session. `wait` is the seconds allowed a lost site; `remedy` is for a hopeless one."""
    machines = [place.machine for place in places]
    sharing = Counter(machines)
    links = [Link(p, threads_per_site(sharing[p.machine], p.machine.cores), wait) for p in places]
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

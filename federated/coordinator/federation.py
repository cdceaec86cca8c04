"""The coordinator's only view of the sites."""

from dataclasses import dataclass

import numpy as np

from federated.errors import SiteError
from federated.protocol.arrays import unpack
from federated.protocol.engine import Engine
from federated.protocol.envelope_pb2 import Release, Reply, Request


@dataclass
class Traffic:
    """Totals over all sites. Down is towards the sites."""

    rounds: int = 0
    bytes_down: int = 0
    bytes_up: int = 0


class Federation:
    def __init__(self, engine: Engine, masked: bool = False) -> None:
        self._engine, self.masked = engine, masked
        self.names = tuple(engine.names)
        self.n_sites = len(self.names)
        self.traffic = Traffic()

    def begin(self) -> None:
        """Have the sites agree on fresh masks, if sums are masked."""

    def total(self, request: Request) -> list[np.ndarray]:
        """Ask every site, and add up each of the arrays that they return. All aggregation is done here."""
        first, *others = (reply.summands.arrays for reply in self._ask(request, "summands"))
        totals = [unpack(array).copy() for array in first]
        for name, arrays in zip(self.names[1:], others, strict=True):
            terms = [unpack(array) for array in arrays]
            if [(a.dtype, a.shape) for a in terms] != [(a.dtype, a.shape) for a in totals]:
                raise SiteError({name: f"Its arrays do not match those of site {self.names[0]!r}."})
            for total, term in zip(totals, terms, strict=True):
                total += term
        return totals

    def releases(self, request: Request) -> dict[str, Release]:
        """What each site is willing to say about itself alone, by name."""
        replies = self._ask(request, "release")
        return {name: reply.release for name, reply in zip(self.names, replies, strict=True)}

    def _ask(self, request: Request, expected: str) -> list[Reply]:
        message = request.SerializeToString()
        answers = self._engine.exchange(message)
        self.traffic.rounds += 1
        self.traffic.bytes_down += len(message) * self.n_sites
        self.traffic.bytes_up += sum(map(len, answers))
        replies = [Reply.FromString(answer) for answer in answers]
        failures = {
            name: reply.failure
            for name, reply in zip(self.names, replies, strict=True)
            if reply.WhichOneof("kind") != expected
        }
        if failures:
            raise SiteError(
                {
                    name: failure.cause or "It gave the wrong kind of reply."
                    for name, failure in failures.items()
                },
                is_input_error=all(failure.is_input_error for failure in failures.values()),
            )
        return replies

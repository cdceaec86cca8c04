"""One site. Every byte that leaves it is returned by `Site.answer`."""

from functools import cached_property

import numpy as np

from federated.protocol.arrays import pack
from federated.protocol.envelope_pb2 import Reply, Request
from federated.site.setup import SiteSetup
from federated.site.solver import SiteSolver, Solution


class Site:
    def __init__(self, setup: SiteSetup, threads: int = 1) -> None:
        self.name = setup.name
        self.solutions: dict[int, Solution] = {}  # by problem key, of fits outside a search
        self.error: Exception | None = None  # the latest, for the site's owner
        self._cohort = setup.source
        self._threads = threads

    def answer(self, message: bytes) -> bytes:
        reply = Reply()
        try:
            reply.summands.SetInParent()
            for values in self._solver.handle(Request.FromString(message).solver):
                pack(values, reply.summands.arrays.add())
        except Exception as error:
            self.error = error
            reply.failure.cause = f"unexpected {type(error).__name__}."
        return reply.SerializeToString()

    @cached_property
    def _solver(self) -> SiteSolver:
        return SiteSolver(
            self._cohort.features,
            self._cohort.labels,
            training_rows=lambda split: np.ones(len(self._cohort.labels), dtype=bool),
            deliver=self.solutions.__setitem__,
            threads=self._threads,
        )

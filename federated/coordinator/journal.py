"""Which fits are finished, so that a study can go on after the coordinator or a site was lost.

An attempt repeats the study's requests from the first, and skips the fits that both the journal and every
site hold. Fits that start from one another (a chain) finish together, so what is left to do comes out as it
would have without the interruption.
"""

import hashlib
import json
import logging
import secrets
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from federated.analyses.linear.coordinator.fit import Fit
from federated.analyses.linear.coordinator.schedule import in_working_order
from federated.analyses.linear.objective.model import Model, Problem
from federated.coordinator.federation import Federation
from federated.errors import SitesRestarted
from federated.protocol.envelope_pb2 import Request
from federated.protocol.recovery_pb2 import ForgetRequest, RecallRequest
from federated.storage.checkpoints import Checkpoints

Outcome = TypeVar("Outcome")
Solver = Callable[[Sequence[Problem]], Iterator[Fit]]

_log = logging.getLogger("federated")


class Journal:
    """`study` is all that decides the fits, but for the sites' data. With no folder, nothing is kept."""

    def __init__(self, folder: Path | None = None, study: Any = None) -> None:
        self.study = hashlib.sha256(json.dumps(study, sort_keys=True).encode()).hexdigest()[:32]
        self.checkpoints = Checkpoints(folder, self.study) if folder else None
        self.model_id = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
        self.attempts = self.fits_reused = 0
        if self.checkpoints and (start := self.checkpoints.load("start")):
            self.attempts = start[0].item()

    def persist(self, federation: Federation, work: Callable[[], Outcome]) -> Outcome:
        """Do `work` until it ends without a site having restarted. The engine ends a hopeless wait."""
        while True:
            self.count_attempt()
            try:
                federation.begin()
                return work()
            except SitesRestarted as restarted:
                _log.warning("Restarted: %s. Going on from the finished fits.", restarted)

    def count_attempt(self) -> None:
        self.attempts, self.fits_reused = self.attempts + 1, 0
        if self.checkpoints:
            self.checkpoints.save("start", [np.array([self.attempts])])

    def fits(
        self, federation: Federation, stage: str, problems: Sequence[Problem], model: Model, solve: Solver
    ) -> Iterator[Fit]:
        """Every problem's fit. `solve` is given the problems that are still to do, if there are any."""
        if not self.checkpoints:
            yield from solve(problems)
            return
        records = list(self._records(stage, in_working_order(problems, model.penalty)))
        attempt, left = secrets.randbits(63), {problem.key: problem for problem in problems}
        request = RecallRequest(study=self.study, stage=stage, attempt=attempt)
        for chain, record in records:
            request.keys.extend(problem.key for problem in chain)
            request.attempts.extend([record[0].item()] * len(chain))
        (holders,) = federation.total(Request(recall=request))
        lost = {key for key, count in zip(request.keys, holders, strict=True) if count < federation.n_sites}
        for chain, record in records:
            if lost.isdisjoint(problem.key for problem in chain):
                self.fits_reused += len(chain)
                yield from _read_fits([left.pop(p.key) for p in chain], record, model.n_features)
        remaining = list(left.values())
        chains = {f"{stage}_{chain[0].key}": chain for chain in in_working_order(remaining, model.penalty)}
        name_of = {problem.key: name for name, chain in chains.items() for problem in chain}
        finished: dict[str, dict[int, Fit]] = {name: {} for name in chains}
        for fit in solve(remaining) if chains else ():
            name = name_of[fit.problem.key]
            finished[name][fit.problem.key] = fit
            if len(finished[name]) == len(chains[name]):
                fits = [finished[name].pop(problem.key) for problem in chains[name]]
                self.checkpoints.save(name, _record(attempt, fits))
                yield from fits

    def discard(self, federation: Federation | None) -> None:
        """Once the results are safe. A site that is gone by now keeps its checkpoints, which do no harm."""
        if self.checkpoints:
            self.checkpoints.discard()
        if self.checkpoints and federation:
            federation.total(Request(forget=ForgetRequest(study=self.study)))

    def _records(
        self, stage: str, chains: Sequence[Sequence[Problem]]
    ) -> Iterator[tuple[list[Problem], list[np.ndarray]]]:
        """Each is named after its first fit, and lists its own chain: other releases had other chains."""
        unseen = {problem.key: problem for chain in chains for problem in chain}
        for first in list(unseen):
            if first in unseen and self.checkpoints and (record := self.checkpoints.load(f"{stage}_{first}")):
                chain = [unseen[key] for key in record[1][:, 0].tolist() if key in unseen]
                if np.array_equal(record[1], _settings(chain)):
                    yield [unseen.pop(problem.key) for problem in chain], record


def _settings(problems: Sequence[Problem]) -> np.ndarray:
    return np.array([(p.key, p.split, p.lam, p.gamma, p.mu) for p in problems], dtype=np.float64)


def _record(attempt: int, fits: Sequence[Fit]) -> list[np.ndarray]:
    return [
        np.array([attempt]),
        _settings([fit.problem for fit in fits]),
        np.array([(fit.objective, fit.bound, fit.rounds, fit.converged) for fit in fits], dtype=np.float64),
        np.packbits([fit.support for fit in fits], axis=1),
        # These two are reported only of a final fit, and that is alone in its chain.
        np.array(fits[0].trace, dtype=np.float64),
        np.array(fits[0].largest, dtype=np.int64),
    ]


def _read_fits(chain: Sequence[Problem], record: list[np.ndarray], n_features: int) -> Iterator[Fit]:
    supports = np.unpackbits(record[3], axis=1, count=n_features).view(bool)
    reported = [part.tolist() for part in record[4:]] if len(chain) == 1 else []
    for problem, figures, support in zip(chain, record[2].tolist(), supports, strict=True):
        objective, bound, rounds, converged = figures
        yield Fit(problem, objective, bound, int(rounds), bool(converged), support, *reported)

"""A lower bound on the private model's ε, from the best test of whether one planted person took part.

The tester is the coordinator, in league with one of four sites, and knows everybody else's rows. Sites are
killed during each run, the study is then run a second time, and the tester has every total of them all.
"""

import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.stats import beta, norm

from benchmarks.setting import SEED, Setting, header, row
from federated.analyses.private import site as private_site
from federated.analyses.private.accounting import Budget, epsilon_for
from federated.analyses.private.coordinator import run_private
from federated.analyses.private.ledger import Ledger
from federated.analyses.private.modes import project
from federated.analyses.private.statistics import People, exact_term
from federated.coordinator.federation import Federation
from federated.data.cohort import Cohort
from federated.engines.local import LocalEngine
from federated.errors import SitesRestarted
from federated.protocol.arrays import unpack
from federated.protocol.envelope_pb2 import Request
from federated.protocol.private_pb2 import NoisySumRequest as Query
from federated.simulation.connectomes import lattice
from federated.site.privacy.policy import Policy
from federated.site.setup import SiteSetup
from federated.site.site import Site

CENTRES, BUDGET = lattice(4), Budget(2, 1e-5)
PLANTED = ("an outlier", "a group of 20 outliers", "a held-out outlier")
_EDGES, _SUBJECTS = 6, 60


def _cohort(rng: np.random.Generator) -> Cohort:
    rows = np.arange(_SUBJECTS)
    features, labels = rng.uniform(-0.3, 0.3, (_SUBJECTS, _EDGES)), np.where(rows % 2, 1, -1).astype(np.int8)
    return Cohort(tuple(map(str, rows)), features, labels, rows, held_out=rows >= 0.8 * _SUBJECTS)


def _with_planted(cohort: Cohort, kind: str) -> Cohort:
    """Far from everybody, so that each sum is moved as far as it can be."""
    rows = 20 if "group" in kind else 1
    added = {
        "features": np.tile([900.0, -700, 0, 0, 0, 0], (rows, 1)),
        "labels": np.ones(rows, np.int8),
        "groups": np.full(rows, _SUBJECTS),
        "held_out": np.full(rows, "held-out" in kind),
    }
    joined = {name: np.concatenate([getattr(cohort, name), values]) for name, values in added.items()}
    return replace(cohort, ids=(*cohort.ids, *(f"planted {row}" for row in range(rows))), **joined)


class Transcript(Federation):
    """Keeps each different total, less the last site's term. A site may be killed just after a sum."""

    def __init__(self, engine: LocalEngine, rng: np.random.Generator) -> None:
        super().__init__(engine)
        self.seen: dict[bytes, tuple[Query, np.ndarray, np.ndarray | None]] = {}
        self._sites, self._rng, self._kills, self._modes = engine.sites, rng, 2, None

    def total(self, request: Request) -> list[np.ndarray]:
        (total,), query = super().total(request), request.noisy_sum
        if query.HasField("modes") or not query.step:
            self._modes = unpack(query.modes) if query.step else None
        (entry,) = Ledger(self._sites[-1].setup.ledger, None).entries()
        honest = total - np.frombuffer([*entry.runs.values()][-1][query.step].values, "<i8")
        self.seen[honest.tobytes()] = query, honest, self._modes
        if self._kills and self._rng.random() < 0.1:
            self._kills, killed = self._kills - 1, self._rng.integers(len(self._sites))
            self._sites[killed] = Site(self._sites[killed].setup)
            raise SitesRestarted(self.names[killed])
        return [total]


def _term(cohort: Cohort, query: Query, modes: np.ndarray | None) -> np.ndarray:
    rows = cohort.features if modes is None else project(cohort.features, modes)
    people = People(rows, cohort.labels.astype(float), cohort.groups, np.zeros(len(rows), int))
    return exact_term(people.take(cohort.held_out == query.held_out), query)


def evidence(kind: str, takes_part: bool, rng: np.random.Generator) -> float:
    """The logarithm of the likelihood ratio, if the noise is as claimed and no two totals share any."""
    cohorts = [_cohort(rng) for _ in range(4)]
    planted = _with_planted(cohorts[0], kind)
    with tempfile.TemporaryDirectory() as folder:
        setups = [
            SiteSetup(name, cohort, ledger=Path(folder, name), policy=Policy(simulated=True))
            for name, cohort in zip(
                "abcd", [planted if takes_part else cohorts[0], *cohorts[1:]], strict=True
            )
        ]
        with LocalEngine(setups) as engine:
            transcript, finished = Transcript(engine, rng), 0
            while finished < 2:
                with suppress(SitesRestarted):
                    transcript.begin()
                    run_private(transcript, BUDGET, CENTRES)
                    finished += 1
    found = 0.0
    for query, total, modes in transcript.seen.values():
        without = [_term(cohort, query, modes) for cohort in cohorts[:3]]
        shift = (_term(planted, query, modes) - without[0]).astype(float)
        variance = 3 * BUDGET.site_deviation(query.share, 4) ** 2
        found += shift @ (total - sum(without) - shift / 2) / variance
    return found


def lower_bound(kind: str, runs: int, noise: float = 1, confidence: float = 0.99) -> float:
    """Of ε, from that many runs with the person and without. `noise` multiplies what the sites add."""
    rng, honest = np.random.default_rng(SEED), private_site.with_noise
    with patch.object(private_site, "with_noise", lambda term, deviation: honest(term, noise * deviation)):
        errors = [sum((evidence(kind, part, rng) > 0) != part for _ in range(runs)) for part in (True, False)]
    # Clopper and Pearson's bound on each rate of error, and the least μ that allows both.
    rates = [
        beta.ppf((1 + confidence) / 2, count + 1, runs - count) if count < runs else 1 for count in errors
    ]
    return epsilon_for(max(0.0, -float(norm.ppf(rates).sum())), BUDGET.delta)


def private_audit(setting: Setting) -> None:
    """Lower bounds on the private model's ε from planted people; about 25 minutes in full"""
    runs = 500 if setting.full else 30
    title = f"ε = {BUDGET.epsilon} is claimed. Lower bounds at 99%, from {2 * runs:,} runs and from 60"
    header(title, "planted", "as released", "with a tenth of the noise")
    for kind in PLANTED:
        row(kind, f"{lower_bound(kind, runs):.2f}", f"{lower_bound(kind, 30, noise=0.1):.2f}")

"""Small sites for the private model, and a record of all that passes between them and the coordinator."""

import numpy as np

from federated.analyses.private.accounting import Budget
from federated.analyses.private.coordinator import run_private
from federated.coordinator.federation import Federation
from federated.data.cohort import Cohort
from federated.engines.local import LocalEngine
from federated.protocol.envelope_pb2 import Reply, Request
from federated.simulation.connectomes import lattice
from federated.site.privacy.policy import Policy
from federated.site.setup import SiteSetup

CENTRES = lattice(5)


def cohort(seed, subjects=40, edges=10):
    rng, labels = np.random.default_rng(seed), np.resize(np.int8([1, -1]), subjects)
    features = (0.2 * rng.standard_normal((subjects, edges)) + 0.1 * labels[:, None]).astype(np.float32)
    return Cohort(tuple(f"{seed}-{row}" for row in range(subjects)), features, labels)


def setups(folder=None, cohorts=None, **policy):
    return [
        SiteSetup(
            f"s{k}", each, ledger=folder and folder / f"s{k}", policy=Policy(**policy), secret=bytes(32)
        )
        for k, each in enumerate(cohorts or map(cohort, range(4)))
    ]


class Recorder(LocalEngine):
    def __init__(self, setups):
        super().__init__(setups)
        self.exchanges = []

    def exchange(self, request):
        replies = super().exchange(request)
        self.exchanges.append((Request.FromString(request), [Reply.FromString(each) for each in replies]))
        return replies


def run(setups, epsilon=2, centres=CENTRES):
    """The result, and the engine."""
    with Recorder(setups) as engine:
        return run_private(Federation(engine), Budget(epsilon), centres), engine

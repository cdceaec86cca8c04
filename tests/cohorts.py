"""Small seeded cohorts, and a study of them in one process."""

import numpy as np

from federated.analyses.linear.coordinator.training import train
from federated.analyses.linear.objective.model import Model
from federated.coordinator.cohorts import open_cohorts
from federated.coordinator.federation import Federation
from federated.data.cohort import Cohort
from federated.engines.local import LocalEngine
from federated.site.privacy.policy import Policy
from federated.site.setup import SiteSetup

FEATURES = 15
MODEL = Model(FEATURES, "elastic_net", "multitask")
OPEN = Policy(
    min_count=5,
    site_figures=True,
    weights=True,
    plain_sums=True,
    permuted_sums=True,
    leave_out=True,
    simulated=True,
)


def cohort(seed, controls, cases, *, effect=0.8, held_out=0, features=FEATURES):
    """The first three features carry the effect."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat([-1, 1], [controls, cases])).astype(np.int8)
    features = rng.normal(size=(len(labels), features))
    features[:, :3] += effect * (labels[:, None] > 0)
    ids = tuple(f"patient-{seed}-{row}" for row in range(len(labels)))
    return Cohort(ids, features, labels, held_out=np.arange(len(labels)) < held_out)


def setups(cohorts, policy=OPEN, **others):
    return [
        SiteSetup(f"site{k}", source, policy=policy, secret=bytes([k]), **others)
        for k, source in enumerate(cohorts)
    ]


def run(sites, plan, model=MODEL, engine=LocalEngine):
    with engine(sites) as running:
        federation = Federation(running)
        return train(federation, open_cohorts(federation), model, plan)

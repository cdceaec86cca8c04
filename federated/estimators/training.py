"""A study of the caller's rows, with a simulated site for each of its sites."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from federated import __version__
from federated.analyses.linear.coordinator.new_sites import mean_model
from federated.analyses.linear.objective.couplings import COUPLINGS
from federated.analyses.linear.site.weights import released_transform
from federated.coordinator.cohorts import Cohorts, open_cohorts
from federated.coordinator.federation import Federation
from federated.coordinator.journal import Journal
from federated.data.cohort import Cohort
from federated.engines.simulated import simulated_federation, simulated_secret
from federated.features.transform import Rows, Transform
from federated.outcomes import Outcome
from federated.protocol.arrays import unpack
from federated.protocol.envelope_pb2 import Request
from federated.protocol.weights_pb2 import WeightsRequest
from federated.results.fields import Results
from federated.site.privacy.policy import Policy
from federated.site.setup import SiteSetup
from federated.validation.coordinator.selection import each_model

Train = Callable[[Federation, Cohorts], Results]

# The caller holds every row already.
_OPEN_POLICY = Policy(
    1, site_figures=True, weights=True, plain_sums=True, permuted_sums=True, leave_out=True, simulated=True
)


class Trained(NamedTuple):
    """Of several classes, each array has an axis of them, after that of the sites."""

    results: Results
    weights: NDArray[np.float64]  # sites × features
    intercepts: NDArray[np.float64]
    transforms: list[Transform]
    mean: NDArray[np.float64] | None  # the mean model's weights, and then its intercept
    links: NDArray[np.float64]  # a slope and an offset for each site, and then for the mean model


def cohort_of(
    rows: NDArray[np.intp],
    given: Rows,
    outcome: Outcome,
    targets: np.ndarray,
    groups: NDArray[np.intp] | None,
) -> Cohort:
    ids, own_groups = tuple(map(str, rows.tolist())), None if groups is None else groups[rows]
    return Cohort(ids=ids, labels=targets[rows], outcome=outcome, groups=own_groups, **vars(given.take(rows)))


def open_setups(cohorts: Mapping[str, Cohort], seed: int) -> list[SiteSetup]:
    return [
        SiteSetup(name, cohort, policy=_OPEN_POLICY, secret=simulated_secret(seed, name))
        for name, cohort in cohorts.items()
    ]


def train_sites(
    cohorts: Mapping[str, Cohort], train: Train, *, seed: int, engine: str, masked: bool
) -> Trained:
    with simulated_federation(open_setups(cohorts, seed), engine, masked) as federation:
        trained = Journal().persist(federation, lambda: _attempt(federation, train))
    trained.results.update(
        {"version": __version__, "engine": engine, "seed": seed, "privacy": {"masked": masked}}
    )
    return trained


def _attempt(federation: Federation, train: Train) -> Trained:
    results = train(federation, cohorts := open_cohorts(federation))
    coupling = COUPLINGS[results["model"]["coupling"]]
    request = WeightsRequest(only_from=federation.names[0] if coupling.one_model else None)
    weights, means, links = [], [], []
    for _ in each_model(federation, cohorts.outcome):
        releases = federation.releases(Request(weights=request)).values()
        transforms = [released_transform(release, cohorts.n_features) for release in releases]
        rows = [unpack(release.weights) for release in releases]
        weights.append([row if row.size else rows[0] for row in rows])
        if coupling.has_mean:
            means.append(rows[0] if coupling.one_model else transforms[0].per_unit(mean_model(federation)))
        own = [release.links for release in releases]
        links.append([*(link[:2] for link in own), own[0][2:]])
    of_classes = slice(None) if len(weights) > 1 else 0
    by_site = list(zip(*weights, strict=True))
    return Trained(
        results | {"traffic": asdict(federation.traffic)},
        np.array([[row[:-1] for row in rows] for rows in by_site])[:, of_classes],
        np.array([[row[-1] for row in rows] for rows in by_site])[:, of_classes],
        transforms,
        np.array(means)[of_classes] if means else None,
        np.stack(links, axis=1)[:, of_classes],
    )

"""One run of the private model, from opening the cohorts to the sites' files."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from federated.analyses.private.accounting import WHOLE, Budget, honest_sites
from federated.analyses.private.scores import NoisyScores, held_out, less_own_parts
from federated.analyses.private.training import NoisySums, Target, train
from federated.coordinator.cohorts import check_alike, feature_names
from federated.coordinator.federation import Federation
from federated.errors import InputError
from federated.features.edges import check_edges
from federated.protocol.cohort_pb2 import Schema
from federated.protocol.envelope_pb2 import Release, Request
from federated.protocol.fixed_point import FEWEST_SITES
from federated.protocol.private_pb2 import PrivateOpenRequest


def checked_range(ends: Any) -> tuple[float, float]:
    """Of a number, as it is stated in advance."""
    with suppress(TypeError, ValueError):
        low, high = map(float, ends)
        if max(abs(low), abs(high)) < 1e30 and high - low > 1e-9 * max(abs(low), abs(high), 1e-20):
            return low, high
    raise InputError(
        "For a number, the private model needs target_range: the least and the most that is plausible, "
        f"from what you know beforehand and not from the data, as in [6, 90]. Got {ends!r}."
    )


@dataclass(frozen=True)
class Guarantee:
    epsilon: float
    delta: float
    sites: int
    colluders: int  # how many sites may be in league with the coordinator
    epsilon_all_but_two: float  # if more are

    @classmethod
    def of(cls, budget: Budget, sites: int) -> "Guarantee":
        masked = sites if sites >= FEWEST_SITES else 1
        weakest = budget.epsilon_among(2, masked) if honest_sites(masked) > 2 else budget.epsilon
        colluders = sites - honest_sites(masked)
        return cls(float(budget.epsilon), float(budget.delta), sites, colluders, weakest)


@dataclass(frozen=True)
class PrivateResult:
    """All of it follows from the noisy sums, and so may be shared."""

    guarantee: Guarantee
    people: int  # who trained
    cases: int | None
    count_deviation: float  # of the noise in the number of people
    target: Target | None  # if it predicts a number
    modes: int | None
    steps: int
    shares: dict[str, float]  # of the budget, by statistic
    scores: NoisyScores  # of those who trained
    held_out: NoisyScores | None
    measure: str
    names_digest: str
    feature_names: tuple[str, ...]
    weights: list[float]
    intercept: float
    spreads: list[float] | None  # each feature's usual deviation, if they are in mixed units
    knows_units: bool

    @property
    def deviations(self) -> list[float]:
        """Empty unless they are sure. A normal deviation is 1.9 times its geometric mean size."""
        return [1.9 * spread for spread in self.spreads or () if self.knows_units]


def run_private(
    federation: Federation,
    budget: Budget,
    centres: np.ndarray | None,
    target_range: tuple[float, float] | None = None,
    once_open: Callable[[], None] = lambda: None,
) -> PrivateResult:
    """`centres` are the atlas's. Of fewer sites than masks need, each adds all the noise by itself."""
    federation.masked = federation.n_sites >= FEWEST_SITES

    def opened(names: bool) -> dict[str, Release]:
        request = PrivateOpenRequest(
            epsilon=budget.epsilon, delta=budget.delta, feature_names=names, is_number=bool(target_range)
        )
        return federation.releases(Request(private_open=request))

    def schemas_in(releases: dict[str, Release]) -> dict[str, Schema]:
        return {name: release.schema for name, release in releases.items()}

    releases = opened(names=False)
    check_alike(schemas := schemas_in(releases))
    once_open()
    names = feature_names(schemas, lambda: schemas_in(opened(names=True)))
    schema = schemas[federation.names[0]]
    if centres is not None:
        check_edges(len(centres), schema.n_features)
    sums = NoisySums(federation, budget, {name: release.token for name, release in releases.items()})
    mixed_units = centres is None and schema.measure in ("", "features")
    trained = train(sums, schema.n_features, centres, mixed_units, target_range)
    scores = less_own_parts(sums, trained, federation.n_sites)
    controls, cases = (max(0, round(count)) for count in trained.counts.values)
    return PrivateResult(
        guarantee=Guarantee.of(budget, federation.n_sites),
        people=controls + cases,
        cases=None if target_range else cases,
        count_deviation=trained.counts.deviation * 2**0.5,
        target=trained.target,
        modes=trained.modes,
        steps=trained.steps,
        shares={name: share / WHOLE for name, share in sums.shares.items()},
        scores=scores,
        held_out=held_out(sums, trained, federation.n_sites),
        measure=schema.measure,
        names_digest=max(each.names_digest for each in schemas.values()),
        feature_names=names,
        weights=trained.weights.tolist(),
        intercept=trained.intercept,
        knows_units=bool(trained.knows_units),
        spreads=None if trained.spreads is None else trained.spreads.tolist(),
    )

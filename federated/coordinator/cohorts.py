"""Have the sites read their data, and check that they can be combined."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from federated.coordinator.federation import Federation
from federated.errors import InputError, sites_by
from federated.features.coordinator.columns import code_covariates
from federated.features.covariates import MATCHED_BY_NAME, covariate_listing
from federated.outcomes import Outcome, TwoClasses, outcome_of
from federated.protocol.arrays import pack, unpack
from federated.protocol.cohort_pb2 import (
    CensusRequest,
    OpenRequest,
    Schema,
    SchemaRequest,
    ScreeningRequest,
    SideCountsRequest,
    TargetsRequest,
)
from federated.protocol.counts import CohortCounts
from federated.protocol.envelope_pb2 import Release, Request
from federated.protocol.thresholds import MAX_THRESHOLD
from federated.results.fields import CohortSummary


@dataclass(frozen=True)
class Cohorts:
    n_features: int
    counts: CohortCounts
    sites: dict[str, CohortSummary]  # what each released
    n_covariates: int = 0  # columns, of which a covariate has one for each of its categories
    covariates: tuple[str, ...] = ()  # their names as the first site wrote them, if they have any
    measure: str = ""
    feature_names: tuple[str, ...] = ()
    covariate_columns: tuple[str, ...] = ()  # the covariate that each column is of
    figures: CohortSummary = field(default_factory=CohortSummary)  # of the outcome, over all sites
    outcome: Outcome = field(default_factory=TwoClasses)
    unused: tuple[float | None, ...] = ()  # the targets of the rows at simulated sites with nobody to use

    def features(self) -> CohortSummary:
        names = list(self.feature_names) or None
        return {"features": self.n_features, "measure": self.measure, "feature_names": names}

    def overall(self) -> CohortSummary:
        """As results give it."""
        return {
            "sites": len(self.sites),
            **self.features(),
            "covariates": list(self.covariates),
            **cast(CohortSummary, self.counts._asdict()),
            **self.figures,
        }


def open_cohorts(federation: Federation) -> Cohorts:
    (screening,) = federation.total(Request(screening=ScreeningRequest()))
    totals, min_counts = federation.total(
        Request(open=OpenRequest(screening=pack(screening) if screening.size else None))
    )
    if least := math.ceil(min_counts.item() / federation.n_sites):
        totals = np.append(totals[0], _side_counts(federation, min(least, MAX_THRESHOLD)))
    counts = CohortCounts(*totals.tolist())
    schemas = schemas_of(federation)
    check_alike(schemas)
    coding = code_covariates(federation, schemas)
    first = schemas[federation.names[0]]
    outcome = outcome_of({"cohort": {"outcome": first.outcome, "class_names": first.classes}})
    sums, scale_sums = federation.total(Request(targets=TargetsRequest()))
    figures = outcome.cohort_figures(sums)
    outcome = outcome.settled({"sites": federation.n_sites} | counts._asdict() | figures, scale_sums)
    censuses = federation.releases(Request(census=CensusRequest()), [totals, sums])
    sites = {name: _census(release, outcome) for name, release in censuses.items()}
    n_covariates = len(coding.columns) or first.n_covariates
    names = feature_names(schemas, lambda: schemas_of(federation, with_names=True))
    return Cohorts(
        first.n_features,
        counts,
        sites,
        n_covariates,
        coding.names,
        first.measure,
        names,
        coding.columns,
        figures | outcome.describe(),
        outcome,
    )


def _side_counts(federation: Federation, least: int) -> np.ndarray:
    """Of real sites. A total below `least` is never formed, and counts as 0."""
    are_few = federation.are_below(Request(side_counts=SideCountsRequest(least=least)), least)
    return federation.total(Request(side_counts=SideCountsRequest(wanted=(~are_few).tolist())))[0]


def open_block(federation: Federation, cohorts: Cohorts) -> Cohorts:
    """The open cohorts, with the features of the one block that `federation` is about."""
    check_alike(schemas := schemas_of(federation))
    first, names = schemas[federation.names[0]], feature_names(schemas, lambda: schemas_of(federation, True))
    return replace(cohorts, n_features=first.n_features, measure=first.measure, feature_names=names)


def schemas_of(federation: Federation, with_names: bool = False) -> dict[str, Schema]:
    request = SchemaRequest(feature_names=with_names)
    return {name: release.schema for name, release in federation.releases(Request(schema=request)).items()}


def check_alike(schemas: Mapping[str, Schema]) -> None:
    if found := list(differences(schemas)):
        raise InputError("\n".join(found))


def differences(schemas: Mapping[str, Schema]) -> Iterator[str]:
    """Each reason why the sites' data cannot be combined, with its remedy."""
    sizes = {name: schema.n_features for name, schema in schemas.items()}
    if problem := mismatch(sizes, {name: schema.names_digest for name, schema in schemas.items()}):
        yield problem
    parts = {"outcome": "kind of outcome", "classes": "names of the classes", "measure": "connectivity"}
    named = sites_by({name: covariate_listing(schema.covariates) for name, schema in schemas.items()})
    if len(named) > 1:
        spelt = {
            covariate_listing(each.covariates): each.covariates for each in reversed([*schemas.values()])
        }
        listing = "; ".join(f"{', '.join(spelt[key]) or key:.200} at {sites}" for key, sites in named.items())
        yield f"The sites differ in their covariates: {listing}. {MATCHED_BY_NAME}"
    else:
        parts["n_covariates"] = "number of covariates"
    for part, what in parts.items():
        values = sites_by({name: str(getattr(schema, part)) for name, schema in schemas.items()})
        if len(values) > 1:
            found = "; ".join(f"{value:.100} at {names}" for value, names in values.items())
            yield f"The sites differ in their {what}: {found}. Make them agree under [data]."


def feature_names(schemas: Mapping[str, Schema], ask: Callable[[], Mapping[str, Schema]]) -> tuple[str, ...]:
    """Asked for only once the digests show that all sites have the same, and that none holds an id."""
    if not all(schema.gives_names for schema in schemas.values()):
        return ()
    first = next(iter(ask().values()))
    return tuple(first.feature_names) if len(first.feature_names) == first.n_features else ()


def mismatch(n_features: Mapping[str, int], names_digests: Mapping[str, str]) -> str | None:
    """Why the sites' features cannot be combined, if they cannot. A site without names has no digest."""
    if len(sizes := sites_by(n_features)) > 1:
        found = "; ".join(f"{size:,} at {names}" for size, names in sizes.items())
        return f"The sites differ in their number of features: {found}. Use one atlas at every site."
    if len(orders := sites_by({name: digest for name, digest in names_digests.items() if digest})) > 1:
        return (
            f"The sites' files name or order their regions differently: {' against '.join(orders.values())}. "
            "Write them in one order, or give an atlas with the regions' names."
        )
    return None


def _census(release: Release, outcome: Outcome) -> CohortSummary:
    if release.HasField("withheld"):
        return {"withheld": release.withheld}
    counts = CohortCounts(*unpack(release.census.counts).tolist())._asdict()
    for key, value in outcome.cohort_figures(unpack(release.census.outcome)).items():
        is_flag = key.endswith("_sites")  # of which this is one, or is not
        counts[key.removesuffix("_sites")] = bool(value) if is_flag else value
    return cast(CohortSummary, counts | {"excluded_by_reason": dict(sorted(release.census.excluded.items()))})

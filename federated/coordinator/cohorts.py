"""Have the sites read their data, and check that they can be combined."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from federated.coordinator.federation import Federation
from federated.errors import InputError, sites_by
from federated.protocol.arrays import pack, unpack
from federated.protocol.cohort_pb2 import CensusRequest, OpenRequest, SchemaRequest, ScreeningRequest
from federated.protocol.counts import CohortCounts
from federated.protocol.envelope_pb2 import Release, Request
from federated.text import column_key


@dataclass(frozen=True)
class Cohorts:
    n_features: int
    counts: CohortCounts
    sites: dict[str, dict[str, Any]]  # what each released
    n_covariates: int = 0
    covariates: tuple[str, ...] = ()  # their names as the first site wrote them, if they come from a table
    measure: str = ""

    def overall(self) -> dict[str, Any]:
        """As results give it."""
        about = {"features": self.n_features, "measure": self.measure, "covariates": list(self.covariates)}
        return {"sites": len(self.sites), **about, **self.counts._asdict()}


def open_cohorts(federation: Federation) -> Cohorts:
    (screening,) = federation.total(Request(screening=ScreeningRequest()))
    (totals,) = federation.total(
        Request(open=OpenRequest(screening=pack(screening) if screening.size else None))
    )
    counts = CohortCounts(*totals.tolist())
    schemas = {
        name: release.schema for name, release in federation.releases(Request(schema=SchemaRequest())).items()
    }
    sizes = {name: schema.n_features for name, schema in schemas.items()}
    if problem := mismatch(sizes, {name: schema.names_digest for name, schema in schemas.items()}):
        raise InputError(problem)
    for field, what in (("measure", "connectivity"), ("n_covariates", "number of covariates")):
        if len(values := sites_by({name: getattr(schema, field) for name, schema in schemas.items()})) > 1:
            found = "; ".join(f"{value!s:.40} at {names}" for value, names in values.items())
            raise InputError(f"The sites differ in their {what}: {found}. Make them agree under [data].")
    places = {(column_key(name), i) for each in schemas.values() for i, name in enumerate(each.covariates)}
    if len(places) > len({name for name, _ in places}):
        raise InputError("The sites list their covariates in different orders. Use one order under [data].")
    if counts.cases in (0, counts.subjects):
        raise InputError(
            f"All {counts.subjects} training subjects are {'cases' if counts.cases else 'controls'}, and a "
            "classifier needs both. Check label, case and control under [data]."
        )
    censuses = federation.releases(Request(census=CensusRequest()))
    sites = {name: _census(release) for name, release in censuses.items()}
    first = schemas[federation.names[0]]
    return Cohorts(
        first.n_features, counts, sites, first.n_covariates, tuple(first.covariates), first.measure
    )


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


def _census(release: Release) -> dict[str, Any]:
    if release.HasField("withheld"):
        return {"withheld": release.withheld}
    counts = CohortCounts(*unpack(release.census.counts).tolist())._asdict()
    counts["one_class"] = bool(counts.pop("one_class_sites"))
    return counts | {"excluded_by_reason": dict(sorted(release.census.excluded.items()))}

"""The operations that analyses have in common: masks, recovery, and opening the cohort."""

from typing import TYPE_CHECKING

import numpy as np

from federated.features.site.operations import COHORT_SUMS, COLUMNS
from federated.protocol.comparison_pb2 import ComparisonRequest
from federated.protocol.envelope_pb2 import Release
from federated.protocol.preparation_pb2 import PreparationRequest
from federated.site.comparison import FinishedModels
from federated.site.privacy.operation import Operation, Output, no_choices

if TYPE_CHECKING:
    from federated.site.site import Site

KEYS = Output(
    title="Keys for masking",
    holds="A new public key and a signature, for each attempt at the study.",
    consent="always",
)
KEPT = Output(
    title="Which fits it has kept",
    holds="After an interruption, whether the site still has each finished fit.",
    consent="always",
)
SCHEMA = Output(
    title="The number of features, and covariates' names",
    holds="Also what a feature measures, and a digest of the regions' names. Of ready-made features, the "
    "columns' names, unless one holds a subject's id.",
    consent="always",
    is_release=True,
)
SITE_FIGURES = Output(
    title="The site's own counts and scores",
    holds="Its numbers of subjects, cases and exclusions, and its scores, where at least min_count subjects "
    "are behind a figure.",
    consent="site_figures",
    is_release=True,
)


def _compare(site: "Site", request: ComparisonRequest) -> list[np.ndarray]:
    if not request.HasField("begin"):
        return FinishedModels(site.setup, site.enrolment.basis).handle(request)
    site.policy = site.policy.for_model(request.begin, len(site.roster) if site.roster else None)
    site.parts.clear()  # nothing of the last model remains to be asked for under this one's rules
    site.preparer.handle(PreparationRequest(begin=PreparationRequest.Begin()))
    return []


# Every analysis has these.
CORE = (
    Operation(
        name="masking",
        sends=KEYS,
        limits=no_choices,
        as_approved=no_choices,  # the keys are signed with the study's hash and the roster
        answer=lambda site, request: site.summands.handle(request),
        before_open=True,
    ),
    Operation(
        name="forget",
        sends=KEPT,
        limits=no_choices,
        as_approved=no_choices,
        answer=lambda site, request: site.enrolment.forget(request.study),
    ),
)
# What `coordinator.cohorts.open_cohorts` asks.
COHORT = (
    Operation(
        name="screening",
        sends=COHORT_SUMS,
        limits=no_choices,
        as_approved=no_choices,
        answer=lambda site, _: [site.enrolment.screening_sums()],
        before_open=True,
    ),
    Operation(
        name="open",
        sends=COHORT_SUMS,
        limits=no_choices,
        as_approved=no_choices,  # its totals are pinned
        answer=lambda site, request: site.enrolment.open(request),
        before_open=True,
    ),
    COLUMNS,
    Operation(
        name="schema",
        sends=SCHEMA,
        limits=no_choices,
        as_approved=no_choices,
        answer=lambda site, request: Release(schema=site.enrolment.schema(request)),
    ),
    Operation(
        name="census",
        sends=SITE_FIGURES,
        limits=no_choices,
        as_approved=no_choices,
        answer=lambda site, _: Release(census=site.enrolment.census()),
    ),
)
COMPARISON = Operation(
    name="comparison",
    sends=KEPT,
    limits=no_choices,
    as_approved=no_choices,  # `Policy.for_model` tests the name
    answer=_compare,
)

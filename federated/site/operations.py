"""The operations that analyses have in common: masks, recovery, and opening the cohort."""

from functools import partial

import numpy as np

from federated.features.site.operations import COHORT_SUMS, COLUMNS
from federated.overlap.site import OPERATIONS as OVERLAP
from federated.protocol.comparison_pb2 import ComparisonRequest
from federated.protocol.envelope_pb2 import Release
from federated.protocol.preparation_pb2 import PreparationRequest
from federated.protocol.thresholds import MAX_THRESHOLD
from federated.site.comparison import FinishedModels
from federated.site.privacy.operation import Operation, Output, no_choices
from federated.site.site import Site

KEYS = Output(
    title="Keys for masking",
    holds="For each attempt at the study, the site sends a new public key and a signature. One site also "
    "sends the other sites a random number, which is encrypted so that only they can read it.",
    consent="always",
    is_private=True,
)
KEPT = Output(
    title="Which fits it has kept",
    holds="After an interruption, the site says whether it still has each fit that was finished.",
    consent="always",
)
SCHEMA = Output(
    title="The number of features, and covariates' names",
    holds="The site says how many features it has and what they measure. It gives the names of its "
    "covariates, and a digest (a code) of its regions' names. If the features are read from a table, it "
    "gives the names of the columns, unless one of those names holds a subject's id.",
    consent="always",
    is_release=True,
)
SITE_FIGURES = Output(
    title="The site's own counts and scores",
    holds="The site gives its own numbers of subjects, cases and exclusions, and its own scores. It gives a "
    "figure only if at least min_count subjects are behind it.",
    consent="site_figures",
    is_release=True,
)


def _compare(site: Site, request: ComparisonRequest) -> list[np.ndarray]:
    if not request.HasField("begin"):
        return FinishedModels(site.setup, site.enrolment.basis).handle(request)
    site.policy = site.policy.for_model(request.begin, len(site.roster) if site.roster else None)
    site.parts.clear()  # nothing of the last model remains to be asked for under this one's rules
    site.preparer.handle(PreparationRequest(begin=PreparationRequest.Begin()))
    return []


# These leave the coordinator nothing to choose: keys are signed with the study's hash and the roster, the
# screening totals are pinned, and `Policy.for_model` tests a compared model's name.
_fixed = partial(Operation, limits=no_choices, as_approved=no_choices)
_early = partial(_fixed, before_open=True)

# Every analysis has these.
CORE = (
    _early(name="masking", sends=KEYS, answer=lambda site, request: site.summands.handle(request)),
    _fixed(name="forget", sends=KEPT, answer=lambda site, request: site.enrolment.forget(request.study)),
)
# What `coordinator.cohorts.open_cohorts` asks, and what real sites are asked before that.
COHORT = (
    *OVERLAP,
    _early(name="screening", sends=COHORT_SUMS, answer=lambda site, _: [site.enrolment.screening_sums()]),
    _early(name="open", sends=COHORT_SUMS, answer=lambda site, request: site.enrolment.open(request)),
    _fixed(
        name="side_counts",
        sends=COHORT_SUMS,
        limits=lambda request: [("a threshold", request.least, 0, MAX_THRESHOLD)],
        answer=lambda site, request: site.enrolment.side_counts(request),
    ),
    Operation(
        name="targets",
        sends=COHORT_SUMS,
        per_block=True,
        limits=lambda request: (
            [("a deviation", request.deviation, 1e-30, 1e31)] * request.HasField("deviation")
        ),
        as_approved=no_choices,  # the first scale stays
        answer=lambda site, request: site.enrolment.targets(request),
    ),
    COLUMNS,
    _fixed(
        name="schema",
        sends=SCHEMA,
        per_block=True,
        answer=lambda site, ask: Release(schema=site.enrolment.schema(ask)),
    ),
    _fixed(name="census", sends=SITE_FIGURES, answer=lambda site, _: Release(census=site.enrolment.census())),
)
COMPARISON = _fixed(name="comparison", sends=KEPT, answer=_compare)

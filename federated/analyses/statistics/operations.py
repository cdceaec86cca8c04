"""What a site sends for group statistics, and on what terms."""

from typing import TYPE_CHECKING

from federated.analyses.statistics.heterogeneity import PLOTTED
from federated.analyses.statistics.permutation import MAX_PERMUTATIONS
from federated.analyses.statistics.site import SiteStatistics
from federated.protocol.limits import MAX_SITES
from federated.protocol.statistics_pb2 import EstimatesRequest, PermutationRequest, StatisticsRequest
from federated.site.privacy.operation import Operation, Output, Ranges, Terms, no_choices

if TYPE_CHECKING:
    from federated.analyses.statistics.analysis import Statistics
    from federated.site.site import Site

MOST_NETWORKS = 20

SUMS = Output(
    title="Sums for group statistics",
    holds="For each feature, plain sums of its squares and of its products with the outcome and the "
    "covariates, and weighted sums of the site's own estimate and of its residuals' squares and cubes. "
    "Whoever has a person's scan can use them to tell whether it took part, and then the diagnosis. A sum "
    "over only three sites can be solved for each one's estimates.",
    consent="plain_sums",
)
PERMUTED = Output(
    title="Sums under permutations",
    holds="For each feature and permutation, a plain sum of the subjects' values with secret weights. They "
    "show almost surely whether a given scan took part. With several times more permutations than subjects, "
    "single subjects' features can be rebuilt from them. A consortium never asks for more than it has "
    "subjects, but a coordinator in league with other sites need count only the remaining sites' subjects.",
    consent="permuted_sums",
)
ESTIMATES = Output(
    title="The site's own estimates",
    holds=f"Its estimate and standard error for the {PLOTTED} strongest features, for a forest plot.",
    consent="site_figures",
    is_release=True,
)


def _limits(request: StatisticsRequest) -> Ranges:
    yield "networks", max(request.begin.networks, default=0) + 1, 1, MOST_NETWORKS


def _permutation_limits(request: PermutationRequest) -> Ranges:
    if request.HasField("batch"):
        yield "permutations", request.batch.first + request.batch.count, 1, MAX_PERMUTATIONS
        yield "sites", request.batch.sites, 1, MAX_SITES


def _permutation_terms(site: "Site[Statistics]", request: PermutationRequest) -> Terms:
    if request.HasField("batch"):
        yield "permutations", request.batch.first + request.batch.count <= site.approved.design.permutations
        yield "number of sites", site.is_in_sum_of(request.batch.sites)


def _estimate_limits(request: EstimatesRequest) -> Ranges:
    yield "features", len(request.columns), 0, PLOTTED


OPERATIONS = (
    Operation(
        name="statistics",
        sends=SUMS,
        limits=_limits,
        as_approved=no_choices,  # the outcome and the covariates are those of the site's own file
        answer=lambda site, request: site.part(SiteStatistics).sums(request),
    ),
    Operation(
        name="permutation",
        sends=PERMUTED,
        limits=_permutation_limits,
        as_approved=_permutation_terms,
        answer=lambda site, request: site.part(SiteStatistics).permuted_sums(request),
    ),
    Operation(
        name="estimates",
        sends=ESTIMATES,
        limits=_estimate_limits,
        as_approved=no_choices,
        answer=lambda site, request: site.part(SiteStatistics).estimates(request),
    ),
)

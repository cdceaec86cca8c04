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
    holds="For each feature, the site gives the sum of its squares, and plain (not squared) sums of its "
    "products with the outcome and with the covariates. It also gives weighted sums of its own estimate of "
    "the effect, and of the squares and cubes of what that estimate leaves unexplained. Someone who sees the "
    "totals and has a person's scan can tell whether that person took part, and if so their diagnosis. If "
    "only three sites take part, each site's own estimates can be worked out from the totals.",
    consent="plain_sums",
)
PERMUTED = Output(
    title="Sums under permutations",
    holds="For each feature and each permutation, the site multiplies its subjects' values by secret weights "
    "and gives their plain (not squared) sum. The totals show almost surely whether a given scan took part. "
    "If there are several times more permutations than subjects, single subjects' features can be rebuilt "
    "from the totals. A consortium therefore never asks for more permutations than it has subjects. That "
    "limit protects less if some sites help the coordinator to subtract their own shares, because then only "
    "the subjects of the remaining sites count.",
    consent="permuted_sums",
)
ESTIMATES = Output(
    title="The site's own estimates",
    holds=f"The site gives its own estimate of the effect, with its standard error, for the {PLOTTED} "
    "features that have the strongest effects. The report draws them in a forest plot.",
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

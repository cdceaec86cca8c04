"""All that a site answers in a private study."""

from typing import TYPE_CHECKING

from federated.analyses.private.accounting import DELTAS, EPSILONS, WHOLE
from federated.analyses.private.site import PrivateSite
from federated.analyses.private.statistics import MOST_BLOCKS
from federated.protocol.private_pb2 import NoisySumRequest as Query
from federated.protocol.private_pb2 import PrivateOpenRequest
from federated.site.privacy.operation import Operation, Output, Ranges, Terms, no_choices

if TYPE_CHECKING:
    from federated.analyses.private.analysis import Private
    from federated.site.site import Site

_MOST_STEPS, _MOST_MODES = 100, 256

FEATURES = Output(
    title="The number of features, and a random token",
    holds="The site says how many features it has and what they measure, and gives a digest (a code) of its "
    "regions' names. If the features are read from a table, it gives the names of the columns, unless one of "
    "those names holds a subject's id. It also gives a random token, which lets a repeated run get the same "
    "sums again.",
    consent="always",
    is_release=True,
    is_private=True,
)
NOISY_SUMS = Output(
    title="Sums with noise",
    holds="The site gives counts, and the sums that are needed to centre and scale the features, to train "
    "the model, to set its threshold and to score it. Each person's contribution to a sum is limited, and "
    "the site adds random noise before it masks the sum. One privacy budget covers all of these sums.",
    consent="always",
    is_private=True,
)


def _budget_limits(request: PrivateOpenRequest) -> Ranges:
    yield "epsilon", request.epsilon, *EPSILONS
    yield "delta", request.delta, *DELTAS


def _budget_terms(site: "Site[Private]", request: PrivateOpenRequest) -> Terms:
    yield "epsilon", request.epsilon == site.approved.budget.epsilon
    yield "delta", request.delta == site.approved.budget.delta
    yield "what is predicted", request.is_number == bool(site.approved.target_range)


def _sum_limits(query: Query) -> Ranges:
    yield "the step", query.step, 0, _MOST_STEPS
    yield "the share of the budget", query.share, 1, WHOLE
    yield "the statistic", query.statistic, 0, max(Query.Statistic.values())
    yield "modes", max(query.modes.shape[1:], default=0), 0, _MOST_MODES
    yield "the ends of its window in order", query.low < query.high, 1, 1
    yield "blocks", query.blocks, query.statistic == Query.RANKS, MOST_BLOCKS
    yield "steps of training", len(query.step_sizes), 0, _MOST_STEPS
    yield "targets", len(query.targets), 2 * bool(query.statistic == Query.GRADIENT or query.step_sizes), 2


# None needs the cohort to have been opened in the usual way, which would send its exact counts.
OPERATIONS = (
    Operation(
        name="private_open",
        sends=FEATURES,
        limits=_budget_limits,
        as_approved=_budget_terms,
        answer=lambda site, request: site.part(PrivateSite).open(request),
        before_open=True,
    ),
    Operation(
        name="noisy_sum",
        sends=NOISY_SUMS,
        limits=_sum_limits,
        as_approved=no_choices,  # the site's own bounds, noise and ledger hold for any request
        answer=lambda site, query: site.part(PrivateSite).noisy_sum(query),
        before_open=True,
    ),
    Operation(
        name="private_save",
        sends=NOISY_SUMS,
        limits=no_choices,
        as_approved=no_choices,
        answer=lambda site, request: site.part(PrivateSite).save(request),
        before_open=True,
    ),
)

"""The operations that draw folds and score predictions."""

from typing import TYPE_CHECKING

from federated.protocol import scoring_pb2 as messages
from federated.site.operations import SITE_FIGURES
from federated.site.privacy.operation import Operation, Output, Ranges, Terms, no_choices
from federated.site.site import Site
from federated.validation.coordinator.scores import RESAMPLES
from federated.validation.layout import Layout
from federated.validation.plan import MAX_FITS, MAX_FOLDS, MAX_POINTS, Plan

if TYPE_CHECKING:
    from federated.analyses.classifier import Classifier
SCORES = Output(
    title="Sums of scores",
    holds="The site gives its numbers of right answers, its AUCs and its ROC curves, or its errors if the "
    "outcome is a number. It does so for each setting of the model that is tried, each resample of its "
    "subjects and each shuffle of the outcome. It also gives the sums from which intervals and probabilities "
    "are worked out, and an AUC that measures how well the final model reveals who trained it.",
    consent="always",
)


def _search_limits(request: messages.SearchRequest) -> Ranges:
    yield "folds", request.folds, 2, MAX_FOLDS
    yield "grid points", request.points, 1, MAX_POINTS
    layout = Layout(request.folds, request.points, request.nested, request.permutations)
    yield "fits", layout.n_fits, 1, MAX_FITS


def _search_terms(site: "Site[Classifier]", request: messages.SearchRequest) -> Terms:
    def terms(plan: Plan) -> Terms:
        yield "folds", request.folds == plan.folds
        yield "grid", request.points == plan.layout.points
        yield "nesting", request.nested == plan.nested
        yield "permutations", request.permutations == plan.permutations

    return () if all(same for _, same in terms(site.approved.baseline.plan)) else terms(site.approved.plan)


def _grid_terms(_: Site, request: messages.GridRequest) -> Terms:
    is_plain = not (request.permuted or request.HasField("outer_fold"))
    yield "resamples", request.resamples in (0, RESAMPLES * is_plain)


def _prediction_limits(request: messages.TallyRequest | messages.IntervalRequest) -> Ranges:
    yield "folds", len(request.predictions.point_of_fold), 0, MAX_FOLDS


def _interval_limits(request: messages.IntervalRequest) -> Ranges:
    yield "grid points", len(request.points), 0, RESAMPLES
    yield "a grid point", max(request.points, default=0), 0, MAX_POINTS - 1
    yield from _prediction_limits(request)


SCORING = (
    Operation(
        name="search",
        sends=SCORES,
        per_block=True,
        limits=_search_limits,
        as_approved=_search_terms,
        answer=lambda site, request: site.evaluation.start_search(request),
    ),
    Operation(
        name="grid",
        sends=SCORES,
        per_block=True,
        limits=lambda request: [("resamples", request.resamples, 0, RESAMPLES)],
        as_approved=_grid_terms,
        answer=lambda site, request: site.evaluation.grid(request),
    ),
    Operation(
        name="resample",
        sends=SCORES,
        limits=lambda request: [("resamples", len(request.point_of_resample), 1, RESAMPLES)],
        as_approved=lambda _, request: [("resamples", len(request.point_of_resample) == RESAMPLES)],
        answer=lambda site, request: site.evaluation.resample(request),
    ),
    # These four may score any fit of the approved search.
    Operation(
        name="interval",
        sends=SCORES,
        limits=_interval_limits,
        as_approved=no_choices,
        answer=lambda site, request: site.evaluation.interval(request),
    ),
    Operation(
        name="tally",
        sends=SCORES,
        limits=_prediction_limits,
        as_approved=no_choices,
        answer=lambda site, request: site.enrolment.tally(request),
    ),
    Operation(
        name="membership",
        sends=SCORES,
        limits=_prediction_limits,
        as_approved=no_choices,
        answer=lambda site, request: site.evaluation.membership(request),
    ),
    Operation(
        name="site_scores",
        sends=SITE_FIGURES,
        limits=_prediction_limits,
        as_approved=no_choices,
        answer=lambda site, request: site.enrolment.site_scores(request),
    ),
)

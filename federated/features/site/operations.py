"""The operations that settle the columns, and learn features."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from federated.protocol.columns_pb2 import ColumnsRequest
from federated.protocol.kinds import READY
from federated.protocol.preparation_pb2 import PreparationRequest
from federated.site.privacy.operation import Operation, Output, Terms, no_choices
from federated.site.site import Site

if TYPE_CHECKING:
    from federated.analyses.classifier import Classifier
COHORT_SUMS = Output(
    title="Sums that describe the cohort",
    holds="The site gives its numbers of subjects, and the sums that are needed to screen out extreme "
    "values. If the outcome is a number, the site gives its sum. For such an outcome, and for each feature "
    "that is read from a table, it gives the sum of the squared differences from the site's mean. For a "
    "covariate whose values are words, such as sex, it gives a digest (a code worked out from the word) of "
    "each value that at least min_count subjects have.",
    consent="always",
)
LEARNT = Output(
    title="Sums for learnt features",
    holds="The site gives plain (not squared) sums of its training subjects' matrices, features and "
    "covariates, and sums of their squares and products. Someone who sees the totals and has a person's scan "
    "can test whether that person took part.",
    consent="plain_sums",
)
_IS_READY = Output(
    title="That it is ready",
    holds="The site confirms that it is ready for the next step. The reply holds no number.",
    consent="always",
)
_STEPS_THAT_ASK = {
    "matrices": ("tangent",),
    "logarithms": ("tangent",),
    "covariates": ("remove_covariates",),
    "products": ("remove_covariates",),
    "means": ("combat", "standardize"),
    "squares": ("combat", "standardize"),
}


@dataclass
class Stage:
    """The part of the approved study whose features the site holds: the study itself, or its baseline."""

    study: Any

    @staticmethod
    def of(site: Site) -> "Stage":
        return Stage(site.approved)


def _column_terms(site: "Site[Classifier]", request: ColumnsRequest) -> Terms:
    if request.WhichOneof("kind") in ("squares", "scales"):
        yield "rescale", site.approved.preparation.may_rescale(site.setup.measure)


def _begin_terms(site: "Site[Classifier]", request: PreparationRequest) -> Terms:
    begin = request.begin
    study = site.approved.baseline if begin.covariates_only else site.approved
    steps = study.preparation
    yield "features", (begin.tangent, begin.covariates) == (steps.tangent, steps.remove_covariates)
    yield "shrinkage", begin.shrinkage == steps.shrinkage
    yield "number of sites", site.is_in_sum_of(begin.sites)
    yield "folds", study.has_split(begin.split)
    site.part(Stage.of).study = study


def _step_terms(site: "Site[Classifier]", request: PreparationRequest) -> Terms:
    kind, steps = request.WhichOneof("kind") or "", site.approved.preparation
    wanted = kind == "learnt" or any(getattr(steps, step) for step in _STEPS_THAT_ASK.get(kind, ()))
    yield "features", wanted and site.part(Stage.of).study is site.approved


def _settle(site: Site, request: ColumnsRequest) -> list[np.ndarray]:
    site.preparer.derived.clear()
    return site.preparer.columns.handle(request)


def _prepare(site: Site, request: PreparationRequest) -> list[np.ndarray]:
    return site.preparer.handle(request, site.sits_out)


COLUMNS = Operation(
    name="columns",
    sends=COHORT_SUMS,
    per_block=True,
    limits=no_choices,
    as_approved=_column_terms,
    answer=_settle,
)
PREPARATION = (
    Operation(
        name=READY,
        sends=_IS_READY,
        per_block=True,
        limits=no_choices,
        as_approved=_begin_terms,
        answer=_prepare,
    ),
    Operation(
        name="preparation",
        sends=LEARNT,
        per_block=True,
        limits=no_choices,
        as_approved=_step_terms,
        answer=_prepare,
    ),
)

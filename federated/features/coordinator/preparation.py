"""Learn a split's features from sums over its training subjects. See docs/explanation/features.md."""

from dataclasses import replace
from typing import Any

import numpy as np

from federated.coordinator.cohorts import Cohorts
from federated.coordinator.federation import Federation
from federated.errors import InputError
from federated.features import covariates, tangent
from federated.features.coordinator.columns import rescale
from federated.features.edges import unfold
from federated.features.preparation import Preparation
from federated.features.transform import NAMES, Combat, Regression, Scaling, Step, Tangent, Transform
from federated.protocol.arrays import pack
from federated.protocol.envelope_pb2 import Request
from federated.protocol.preparation_pb2 import PreparationRequest
from federated.validation.plan import Plan

_MOST_PASSES = 30
_NO_RESIDUAL = 1e-3  # what rounding may leave when the matrices are all alike
_ROUNDING = 1e-6  # of single precision, as a share of a feature's size


def settle(
    federation: Federation, cohorts: Cohorts, plan: Plan, modality_of: np.ndarray | None = None
) -> Plan:
    """Learn what is the same for every split. The plan then says whether the features are rescaled."""
    is_mixed = plan.preparation.may_rescale(cohorts.measure) and rescale(federation, modality_of)
    preparation = replace(plan.preparation, rescale=is_mixed, covariate_columns=cohorts.covariate_columns)
    return replace(plan, preparation=preparation)


def prepare(federation: Federation, preparation: Preparation, split: int) -> Transform:
    """Afterwards every site holds all its subjects' features, as learnt from the split's training rows.

    What is returned would treat a new site's subjects alike.
    """
    begin = PreparationRequest.Begin(
        split=split,
        sites=federation.n_sites,
        tangent=preparation.tangent,
        covariates=preparation.remove_covariates,
        covariates_only=preparation.covariates_only,
        shrinkage=preparation.shrinkage,
    )
    _ask(federation, begin=begin)
    steps: list[Step] = []

    def teach(step: Step) -> None:
        arrays = {key: pack(array) for key, array in vars(step).items()}
        _ask(federation, learnt=PreparationRequest.Learnt(step=NAMES[type(step)], arrays=arrays))
        steps.append(step)

    if preparation.tangent:
        teach(Tangent(_whitening(federation), np.array([preparation.shrinkage], np.float64)))
    if preparation.remove_covariates:
        teach(_regression(federation, preparation.covariate_columns))
    if preparation.combat:
        teach(Combat(*_moments(federation, within_sites=True)))
    if preparation.standardize:
        teach(Scaling(*_moments(federation, within_sites=False)))
    return Transform(tuple(steps))


def _ask(federation: Federation, **kind: Any) -> list[np.ndarray]:
    totals = federation.total(Request(preparation=PreparationRequest(**kind)))
    return [total.astype(np.float64) for total in totals]


def _whitening(federation: Federation) -> np.ndarray:
    (subjects, log_determinants), matrices, inverses = _ask(federation, matrices={})
    whitening = tangent.first_whitening(matrices / subjects, inverses / subjects, log_determinants / subjects)
    curvature, previous = np.empty(0), np.inf
    for passes in range(_MOST_PASSES):
        sent = whitening.astype(np.float32)
        request = PreparationRequest.Logarithms(whitening=pack(sent), curvature=not passes)
        (squared_norms,), total, *asked = _ask(federation, logarithms=request)
        residual = float(np.linalg.norm(unfold(total))) / subjects
        if residual <= max(tangent.TOLERANCE * np.sqrt(squared_norms / subjects), _NO_RESIDUAL):
            return sent
        if asked:
            curvature = asked[0] / subjects
        elif residual >= previous:
            curvature *= 2  # the step was too long
        whitening, previous = tangent.next_whitening(whitening, total / subjects, curvature), residual
    raise InputError(
        f"The mean of the connectomes was not found in {_MOST_PASSES} passes. Check that they are all "
        "correlations of the same regions, or turn tangent off."
    )


def _regression(federation: Federation, names: tuple[str, ...]) -> Regression:
    known, totals, codings = _ask(federation, covariates={})
    if problem := covariates.clash(codings, names):
        raise InputError(f"{problem} Write it in one way everywhere.")
    if not known.all():
        raise InputError(
            f"{covariates.label(names, int(known.argmin()))} has too few values at every site. Remove it "
            "from covariates."
        )
    withheld, gram, *products = _ask(federation, products={})
    if (lost := (withheld > 0) & (gram.diagonal() == 0)).any():
        raise InputError(
            f"{covariates.label(names, int(lost.argmax()))} sets apart too few subjects at every site for "
            "its effect to be removed without exposing them. Remove it from covariates, or lower min_count "
            "under [privacy]."
        )
    slopes, deviations = covariates.slopes(gram, np.array(products)), np.sqrt(gram.diagonal() / known)
    return Regression(totals / known, codings.clip(max=1), slopes, deviations)


def _moments(federation: Federation, *, within_sites: bool) -> tuple[np.ndarray, np.ndarray]:
    """Mean and deviation. Squares are in units of each feature's size: an array is masked on one scale."""
    (subjects,), totals, sizes = _ask(federation, means={})
    mean, unit = totals / subjects, np.where(sizes > 0, sizes / subjects, 1)
    request = PreparationRequest.Squares(centre=None if within_sites else pack(mean), unit=pack(unit))
    (squares,) = _ask(federation, squares=request)
    deviation = np.sqrt(squares.clip(0) / subjects)
    return mean, np.where(deviation > _ROUNDING, deviation * unit, 0)

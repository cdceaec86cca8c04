"""The hyperparameters that are tried when none are given, and how they follow the size of the features."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from federated import recommended
from federated.analyses.linear.objective.couplings import COUPLINGS, WITH_A_MEAN, Coupling, Shared
from federated.analyses.linear.objective.losses import LOSSES, Loss
from federated.analyses.linear.objective.model import Model
from federated.analyses.linear.objective.penalties import PENALTIES
from federated.errors import InputError
from federated.outcomes import outcome_for
from federated.validation.plan import Plan


def plan_for(model: Model, hyperparameters: Mapping[str, Sequence[float] | None], **others: Any) -> Plan:
    """A hyperparameter that is None gets the default grid."""
    given = {
        name: tuple(dict.fromkeys(values)) for name, values in hyperparameters.items() if values is not None
    }
    outcome = others.get("outcome") or outcome_for(model.loss)
    if model.loss not in outcome.losses:
        raise InputError(
            f"The {model.loss} loss is not for {outcome.noun}. Use one of: {', '.join(outcome.losses)}."
        )
    if _has_ladder(model):
        grid, others["is_ladder"] = _ladder(LOSSES[model.loss]), "lam" not in given
    elif LOSSES[model.loss].two_sided:
        grid = _regression_grid(model)
    else:
        is_recommended = all(getattr(model, name) == value for name, value in recommended.LOSS.items())
        grid = COUPLINGS[model.coupling].grid(PENALTIES[model.penalty], is_recommended)
    others = {"criterion": outcome.scores[0].criterion, **others, **grid, **given, "outcome": outcome}
    plan = Plan(**others, relative=tuple(name for name in grid if name not in given and any(grid[name])))
    check_plan(plan, model)
    return plan


def _regression_grid(model: Model) -> dict[str, tuple[float, ...]]:
    """R², unlike an AUC, depends on how far the weights are shrunk, so gamma has a wide range.

    lam, and the gamma of a penalty that is not smooth, are in standard errors of one feature's gradient.
    A ridge of 1 suits a target of which half the variance is spread over all features.
    """
    penalty, has_mu = PENALTIES[model.penalty], "mu" in model.hyperparameters
    least = -4 if penalty.spatial else -math.inf
    powers: dict[str, Sequence[float]] = {
        "lam": (least, -1, 1) if has_mu else (least, -2, 0, 1, 1.5, 2, 2.5, 3),
        "gamma": (-10, -6, -3, 0) if penalty.spatial else (-10, -6, -3, -1, 1, 3),
        "mu": (3, 8) if has_mu else (-math.inf,),
    }
    if not penalty.smooth:
        powers["gamma"] = (-9, -7, -5, -3) if has_mu else (-10, -8, -6, -4, -2)
    return {name: tuple(2.0**power for power in values) for name, values in powers.items()}


def _has_ladder(model: Model) -> bool:
    """Balanced classes keep the intercept midway as the decisions shrink, so the ridge can be strong."""
    loss = LOSSES[model.loss]
    is_smooth = loss.curvature < math.inf and not model.is_spatial
    return (
        is_smooth and "mu" in model.hyperparameters and (loss.two_sided or model.class_weight == "balanced")
    )


def _ladder(loss: Loss) -> dict[str, tuple[float, ...]]:
    """Dense models with loose and with tied sites, and then ever sparser ones.

    Those have tied sites, since otherwise an edge is selected for the sites' disagreement as much as for
    their mean. The lams are in standard errors of an edge's gradient.
    """
    slope, curvature = loss.steepness, loss.curvature
    lams: Sequence[float]
    ridges: Sequence[float]
    lams, ridges = (0, 0.5, 1, 1.5, 2, 3, 4, 5), (-1, 1, 3)
    if loss.two_sided:  # R² depends on how far the weights are shrunk, and an AUC hardly does
        lams, ridges = (1, 1.5, 2, 3), (-7, -2, 1)
    return {
        "lam": (0.0, *(slope * 2.0**power for power in lams)),
        "gamma": tuple(curvature * 2.0**power for power in ridges),
        "mu": (curvature * 2.0**4, curvature * 2.0**29),
    }


def check_plan(plan: Plan, model: Model) -> None:
    for point in plan.points:
        model.check_hyperparameters(*point)
    if plan.leave_site_out and not model.has_mean:
        raise InputError(
            f"A {model.coupling} model has no weights for a site that did not train, so none can be left "
            f"out. Use coupling {WITH_A_MEAN}."
        )


def unit(model: Model, spread: float, subjects: float, n_sites: int) -> float:
    """The power of two that a default grid is in units of. `spread` is a feature's deviation within sites."""
    if not 0 < spread < math.inf:
        return 1.0
    if LOSSES[model.loss].two_sided and not COUPLINGS[model.coupling].averaged:
        subjects /= n_sites  # each site's loss is a mean over its own
    return _units_of(model).grid_unit(spread, model.n_features, subjects)


def _units_of(model: Model) -> type[Coupling]:
    return Shared if LOSSES[model.loss].two_sided else COUPLINGS[model.coupling]


def scaled(plan: Plan, model: Model, unit: float, n_features: int) -> Plan:
    """With the default grids multiplied out, so that features of any size give the same decisions."""
    factors = {
        "lam": _units_of(model).lam_unit(unit, n_features),
        "gamma": unit ** PENALTIES[model.penalty].degree,
        "mu": unit**2,
    }
    if LOSSES[model.loss].two_sided and not PENALTIES[model.penalty].smooth:
        factors["gamma"] = factors["lam"]
    grids: dict[str, Any] = {
        name: tuple(factors[name] * v for v in getattr(plan, name)) for name in plan.relative
    }
    return replace(plan, relative=(), **grids)

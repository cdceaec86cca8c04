"""The hyperparameters that are tried when none are given, and how they follow the size of the features."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from federated.analyses.linear import recommended
from federated.analyses.linear.objective.couplings import COUPLINGS, WITH_A_MEAN
from federated.analyses.linear.objective.model import Model
from federated.analyses.linear.objective.penalties import PENALTIES
from federated.errors import InputError
from federated.validation.plan import Plan


def plan_for(model: Model, hyperparameters: Mapping[str, Sequence[float] | None], **others: Any) -> Plan:
    """A hyperparameter that is None gets the default grid."""
    given = {
        name: tuple(dict.fromkeys(values)) for name, values in hyperparameters.items() if values is not None
    }
    is_recommended = all(getattr(model, name) == value for name, value in recommended.LOSS.items())
    grid = COUPLINGS[model.coupling].grid(PENALTIES[model.penalty], is_recommended)
    others.update(grid | given)
    plan = Plan(**others, relative=tuple(name for name in grid if name not in given and any(grid[name])))
    check_plan(plan, model)
    return plan


def check_plan(plan: Plan, model: Model) -> None:
    for point in plan.points:
        model.check_hyperparameters(*point)
    if plan.leave_site_out and not model.has_mean:
        raise InputError(
            f"A {model.coupling} model has no weights for a site that did not train, so none can be left "
            f"out. Use coupling {WITH_A_MEAN}."
        )


def unit(model: Model, spread: float, subjects: float) -> float:
    """The power of two that a default grid is in units of. `spread` is a feature's deviation within sites."""
    if not 0 < spread < math.inf:
        return 1.0
    return COUPLINGS[model.coupling].grid_unit(spread, model.n_features, subjects)


def scaled(plan: Plan, model: Model, unit: float, n_features: int) -> Plan:
    """With the default grids multiplied out, so that features of any size give the same decisions."""
    factors = {
        "lam": COUPLINGS[model.coupling].lam_unit(unit, n_features),
        "gamma": unit ** PENALTIES[model.penalty].degree,
        "mu": unit**2,
    }
    grids: dict[str, Any] = {
        name: tuple(factors[name] * v for v in getattr(plan, name)) for name in plan.relative
    }
    return replace(plan, relative=(), **grids)

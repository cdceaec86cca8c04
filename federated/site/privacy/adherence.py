"""Whether a request belongs to the one study that a site has approved."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from federated.analyses.gp.inference.model import GpModel
from federated.analyses.linear.coordinator.confounds import baseline_study
from federated.analyses.linear.messages import class_weight
from federated.analyses.linear.objective.model import Model
from federated.errors import InputError
from federated.features.preparation import BASELINE
from federated.protocol.arrays import unpack
from federated.protocol.envelope_pb2 import Request
from federated.protocol.scoring_pb2 import SearchRequest
from federated.protocol.solver_pb2 import Setup, Task
from federated.site.privacy.policy import Approved
from federated.validation.coordinator.scores import RESAMPLES
from federated.validation.layout import FINAL
from federated.validation.plan import Plan

Terms = Iterator[tuple[str, bool]]  # what is compared, and whether it is as approved
_UNITS = [2.0**power for power in range(-50, 51)]  # more than the sizes of features that the solver takes
_STEPS_THAT_ASK = {
    "matrices": ("tangent",),
    "logarithms": ("tangent",),
    "covariates": ("remove_covariates",),
    "products": ("remove_covariates",),
    "means": ("combat", "standardize"),
    "squares": ("combat", "standardize"),
}


class _Study(NamedTuple):
    model: Model | GpModel
    plan: Plan
    units: list[float]  # a default grid is scaled to the features: these scales are still possible


class Adherence:
    """A study's baseline on the covariates alone is a part of it, with a model and a plan of its own."""

    def __init__(self, approved: Approved, roster: Collection[str] | None, measure: str = "") -> None:
        self._roster, self._measure = roster, measure
        model, plan = approved.model, approved.plan
        if isinstance(model, GpModel):
            self._main = _Study(model, plan, [])
            self._baseline = _Study(GpModel(model.inference), replace(plan, preparation=BASELINE), [])
        else:
            self._main = _Study(model, plan, list(_UNITS) if plan.relative else [1.0])
            self._baseline = _Study(*baseline_study(model, plan, n_covariates=1), [1.0])
        self._current = self._main  # whose features the site holds

    def check(self, request: Request, n_features: int) -> None:
        for what, agrees in self._terms(request, n_features):
            if not agrees:
                raise InputError(
                    f"It refuses a request that differs from the study that it approved: {what}. "
                    "Run the approved study, or have the site approve this one."
                )

    def _terms(self, request: Request, n_features: int) -> Terms:
        """Is left at the first difference, so what follows a `yield` is done only if that one agrees."""
        kind, plan = request.WhichOneof("kind"), self._main.plan
        yield "leaving a site out", plan.leave_site_out or not (request.sits_out or kind == "as_new_site")
        match kind, self._current.model:
            case "solver", Model() as model:
                yield from self._solver_terms(request, model, n_features)
            case "gp", GpModel() as model if request.gp.HasField("begin"):
                begin = request.gp.begin
                yield "inference", begin.inference == model.inference
                yield "modalities", tuple(begin.modalities) == tuple(model.modalities)
                yield "folds", _has_split(plan, begin.split)
            case "columns", _:
                yield "when columns are settled", n_features > 0
                if request.columns.WhichOneof("kind") in ("squares", "scales"):
                    yield "rescale", plan.preparation.may_rescale(self._measure)
            case "preparation", _:
                yield from self._preparation_terms(request)
            case "search", _ if not all(
                same for _, same in _search_terms(request.search, self._baseline.plan)
            ):
                yield from _search_terms(request.search, plan)
            case "spread", _:
                yield "grid", bool(plan.relative) and request.spread.split == 1
            case "grid", _:
                is_plain = not (request.grid.permuted or request.grid.HasField("outer_fold"))
                yield "resamples", request.grid.resamples in (0, RESAMPLES * is_plain)
            case "resample", _:
                yield "resamples", len(request.resample.cell_of_resample) == RESAMPLES

    def _preparation_terms(self, request: Request) -> Terms:
        kind, begin = request.preparation.WhichOneof("kind") or "", request.preparation.begin
        if kind != "begin":
            steps = self._main.plan.preparation
            wanted = any(getattr(steps, step) for step in _STEPS_THAT_ASK.get(kind, ()))
            yield "features", self._current is self._main and (wanted or (kind == "learnt" and bool(steps)))
            return
        study = self._baseline if begin.covariates_only else self._main
        steps = study.plan.preparation
        yield "features", (begin.tangent, begin.covariates) == (steps.tangent, steps.remove_covariates)
        yield "shrinkage", begin.shrinkage == steps.shrinkage
        yield "number of sites", self._adds_up(begin.sites, request)
        yield "folds", _has_split(study.plan, begin.split)
        self._current = study

    def _solver_terms(self, request: Request, model: Model, n_features: int) -> Terms:
        solver, (_, plan, units) = request.solver, self._current
        if solver.HasField("setup"):
            yield "number of sites", self._adds_up(solver.setup.n_sites, request)
            yield from _setup_terms(solver.setup, model, plan)
        starts = [step.start.task for step in solver.round.steps if step.HasField("start")]
        for task in (*solver.setup.alone, *starts):
            yield "folds", task.split == (plan.layout.split(task.key) if task.key > FINAL else task.key)
            yield "folds", _has_split(plan, task.split)
            units = [unit for unit in units if _has_strengths(plan.scaled(model, unit, n_features), task)]
            yield "strengths", bool(units)
        self._current.units[:] = units

    def _adds_up(self, n_sites: int, request: Request) -> bool:
        return self._roster is None or n_sites == len(self._roster) - bool(request.sits_out)


def _search_terms(request: SearchRequest, plan: Plan) -> Terms:
    yield "folds", request.folds == plan.folds
    yield "grid", request.cells == plan.layout.cells
    yield "nesting", request.nested == plan.nested
    yield "permutations", request.permutations == plan.permutations


def _setup_terms(setup: Setup, model: Model, plan: Plan) -> Terms:
    for name in ("penalty", "coupling", "solver", "loss", "fit_intercept"):
        yield name, getattr(setup, name) == getattr(model, name)
    yield "class_weight", class_weight(setup) == model.class_weight
    if model.is_spatial:
        # Centres that two machines work out from one image can differ in their last digits.
        centres, own = setup.HasField("centres") and unpack(setup.centres), np.asarray(model.centres)
        yield "atlas", np.shape(centres) == own.shape and np.allclose(centres, own, rtol=0, atol=1e-6)
    yield "tol", setup.tol in (plan.tol, plan.search_tol)
    yield "max_iter", plan.max_iter is None or setup.max_iter <= plan.max_iter
    yield "folds", all(_has_split(plan, split) for split in setup.splits)


def _has_split(plan: Plan, split: int) -> bool:
    return -plan.refits <= split <= plan.layout.n_splits


def _has_strengths(plan: Plan, task: Task) -> bool:
    """A search's fit has its own cell; any other fit has whichever was chosen."""
    strengths, cells = (task.lam, task.gamma, task.mu), plan.cells
    return strengths == cells[plan.layout.place(task.key).cell] if task.key > FINAL else strengths in cells

"""The one study that a site has approved, and whether a request belongs to it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from federated.coordinator.plan import Plan
from federated.coordinator.scores import RESAMPLES
from federated.maths.model import Model
from federated.maths.preparation import Preparation
from federated.protocol.arrays import unpack
from federated.protocol.envelope_pb2 import Request
from federated.protocol.layout import FINAL
from federated.protocol.preparation_pb2 import PreparationRequest
from federated.protocol.solver_pb2 import Setup, SolverRequest, Task

GP = "gp"
Terms = Iterator[tuple[str, bool]]  # what is compared, and whether it is as approved


@dataclass(frozen=True)
class Approved:
    """A linear model with its plan, or the Gaussian process."""

    model: Model | None = None
    plan: Plan | None = None
    gp: bool = False
    preparation: Preparation = field(default_factory=Preparation)
    leaves_sites_out: bool = False

    @property
    def coupling(self) -> str:
        """The study's column in the table of outputs."""
        if self.gp:
            return GP
        assert self.model and self.plan, "a study that is not a Gaussian process has a model and a plan"
        return self.model.coupling

    def departure(self, request: Request, n_sites: int | None) -> str | None:
        """The first thing in which a request differs from the study. `n_sites` add to its sum, if known."""
        return next((what for what, agrees in self._terms(request, n_sites) if not agrees), None)

    def _terms(self, request: Request, n_sites: int | None) -> Terms:
        plan = self.plan
        yield "leaving a site out", self.leaves_sites_out or not request.sits_out
        match request.WhichOneof("kind"):
            case "preparation":
                yield from self._preparation_terms(request.preparation, n_sites)
            case "solver":
                yield from self._solver_terms(request.solver, n_sites)
            case "search":
                yield "folds", plan is not None and request.search.folds == plan.folds > 0
                assert plan
                yield "grid", request.search.cells == plan.layout.cells
                yield "nesting", request.search.nested == plan.nested
            case "grid":
                yield "resamples", request.grid.resamples in (0, RESAMPLES)
                yield "resamples", not (request.grid.resamples and request.grid.HasField("outer_fold"))
            case "resample":
                yield "resamples", request.resample.resamples == RESAMPLES

    def _preparation_terms(self, request: PreparationRequest, n_sites: int | None) -> Terms:
        yield "features", bool(self.preparation)
        if request.HasField("begin"):
            steps = self.preparation
            yield "features", request.begin.tangent <= steps.tangent
            yield "features", request.begin.covariates <= (steps.remove_covariates or steps.covariates_only)
            yield "number of sites", n_sites in (None, request.begin.sites)
            yield "folds", self._has_split(request.begin.split)

    def _solver_terms(self, request: SolverRequest, n_sites: int | None) -> Terms:
        if request.HasField("setup"):
            yield "number of sites", n_sites in (None, request.setup.n_sites)
            yield from self._setup_terms(request.setup)
        starts = [step.start.task for step in request.round.steps if step.HasField("start")]
        for task in (*request.setup.alone, *starts):
            yield from self._task_terms(task)

    def _setup_terms(self, setup: Setup) -> Terms:
        model, plan = self.model, self.plan
        assert model and plan
        for name in ("penalty", "coupling", "solver", "loss", "fit_intercept"):
            yield name, getattr(setup, name) == getattr(model, name)
        yield "class_weight", setup.balanced == (model.class_weight == "balanced")
        if model.is_spatial:
            # Centres that two machines work out from one image can differ in their last digits.
            centres, own = unpack(setup.centres), np.asarray(model.centres)
            yield "atlas", centres.shape == own.shape and np.allclose(centres, own, rtol=0, atol=1e-6)
        yield "tol", setup.tol in (plan.tol, plan.search_tol)
        yield "max_iter", plan.max_iter is None or setup.max_iter <= plan.max_iter
        yield "folds", all(map(self._has_split, setup.splits))

    def _task_terms(self, task: Task) -> Terms:
        assert self.plan
        layout, strengths = self.plan.layout, (task.lam, task.gamma, task.mu)
        if task.key == FINAL:
            yield "folds", task.split == FINAL
            yield "strengths", strengths in self._cells
        else:
            yield "folds", task.key in layout.keys and task.split == layout.split(task.key)
            yield "strengths", strengths == self._cells[layout.place(task.key).cell]

    def _has_split(self, split: int) -> bool:
        layout = self.plan and self.plan.layout
        return split <= (layout.n_fits // layout.cells if layout else FINAL)

    @cached_property
    def _cells(self) -> list[tuple[float, ...]]:
        """Every (lam, gamma, mu)."""
        assert self.plan
        return [(*cell, 0.0)[:3] for cell in self.plan.cells]

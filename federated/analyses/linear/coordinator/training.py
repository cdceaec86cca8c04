"""A linear model's steps in the course of a study."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from federated.analyses.linear.coordinator.fit import Fit
from federated.analyses.linear.coordinator.fitter import Fitter
from federated.analyses.linear.coordinator.new_sites import check_sites, leave_each_out, mean_model
from federated.analyses.linear.coordinator.search import calibrate, search, set_thresholds, sets_thresholds
from federated.analyses.linear.grids import check_plan
from federated.analyses.linear.objective.couplings import COUPLINGS
from federated.analyses.linear.objective.model import Model, Problem
from federated.analyses.linear.objective.penalties import RIDGE
from federated.analyses.training import Training, Validation
from federated.coordinator.cohorts import Cohorts
from federated.coordinator.federation import Federation
from federated.coordinator.journal import Journal
from federated.features.coordinator.preparation import settle
from federated.features.preparation import BASELINE
from federated.progress import Progress, no_progress
from federated.protocol.arrays import pack
from federated.protocol.envelope_pb2 import Request
from federated.protocol.weights_pb2 import SaveRequest
from federated.results.fields import FinalModel, Intervals, Results, SelectionFrequency
from federated.validation.coordinator.scores import Scored
from federated.validation.coordinator.selection import for_cohorts, winner
from federated.validation.layout import FINAL
from federated.validation.plan import Plan, Point


def train(
    federation: Federation,
    cohorts: Cohorts,
    model: Model,
    plan: Plan,
    progress: Progress = no_progress,
    journal: Journal | None = None,
) -> Results:
    return LinearTraining.begin(federation, cohorts, model, plan, journal or Journal()).run(cohorts, progress)


def baseline_study(model: Model, plan: Plan, n_covariates: int) -> tuple[Model, Plan]:
    """A lightly ridged regression, which needs no tuning on a few standardised columns.

    It keeps the study's coupling, so it asks of the sites nothing that the study does not.
    """
    simple = Model(
        n_covariates,
        RIDGE.name,
        model.coupling,
        loss=plan.outcome.baseline_loss,
        class_weight=model.class_weight,
    )
    mu = 1.0 if "mu" in model.hyperparameters else 0.0
    return simple, Plan(
        (0.0,), (2.0**-5,), (mu,), plan.folds, plan.criterion, preparation=BASELINE, outcome=plan.outcome
    )


@dataclass
class LinearTraining(Training):
    fitter: Fitter
    stage: str = "search"  # names the search's checkpoints
    best: int = 0  # the chosen grid point
    supports: NDArray[np.uint8] | None = None  # of its fit in each fold, packed

    @classmethod
    def begin(
        cls, federation: Federation, cohorts: Cohorts, model: Model, plan: Plan, journal: Journal
    ) -> Self:
        check_plan(plan, model)
        check_sites(plan, federation.n_sites)
        plan = settle(
            federation, cohorts, for_cohorts(federation, cohorts, plan, centred=model.fit_intercept)
        )
        if federation.n_sites == 1:  # whose weights are their own mean, so that mu changes nothing
            plan = replace(plan, mu=(0.0,))
        fitter = Fitter(federation, model, plan.preparation, journal, plan.max_iter)
        return cls(federation, plan, fitter)

    @property
    def point(self) -> Point:
        return self.plan.points[self.best]

    def on_covariates(self, n_covariates: int) -> Training:
        model, plan = baseline_study(self.fitter.model, self.plan, n_covariates)
        fitter = replace(self.fitter, model=model, preparation=plan.preparation, max_iter=None)
        return LinearTraining(self.federation, plan, fitter, stage="baseline")

    def validate(self, progress: Progress, baseline: Intervals | None) -> Validation:
        found = Validation()
        if self.plan.folds:
            chosen = search(self.fitter, self.plan, progress, self.stage, baseline)
            self.plan, self.best, self.supports = chosen.plan, chosen.search["best_cell"], chosen.supports
            scored = chosen.overall, chosen.sites
            found = Validation(chosen.estimate, chosen.search, scored, chosen.permutation_test)
        if self.plan.leave_site_out:
            found.leave_site_out = self.leave_each_out(progress)
        if self.plan.refits:
            found.selection_frequency = self.selection_frequency(progress)
        return found

    def fit_baseline(self) -> None:
        for own in self.fitter.each_model(self.plan.outcome):
            list(own.fit("baselinefinal", [self._problem(FINAL)], self.plan.tol))
            set_thresholds(self.federation, self.fitter.model, self.plan, point=0)

    def leave_each_out(self, progress: Progress) -> Scored:
        return leave_each_out(self.federation, self.fitter.model, self.plan, progress, self.fit_without)

    def fit_without(self, others: Federation, stage: str) -> tuple[int, Iterable[bool]]:
        point = winner(others, self.plan) if self.plan.folds else 0
        return point, (fit.converged for fit in self.final_fits(others, point, stage, self.plan.search_tol))

    def final_fits(self, federation: Federation, point: int, stage: str, tol: float) -> Iterator[Fit]:
        """Each of the outcome's models, fitted to all training subjects, while the sites have it in hand."""
        fitter, (lam, gamma, mu) = replace(self.fitter, federation=federation), self.plan.points[point]
        for own in fitter.each_model(self.plan.outcome):
            (fit,) = own.fit(stage, [Problem(FINAL, lam, gamma, FINAL, mu)], tol)
            fitter.prepare(FINAL)  # which a finished fit has skipped, and which is saved with the weights
            yield fit

    def fit_and_save(self) -> FinalModel:
        finals = self.final_fits(self.federation, self.best, "final", self.plan.tol)
        fits, saved, nonzero = zip(*((fit, *self.save(self.settings())) for fit in finals), strict=True)
        return saved[0] | self.figures(fits, sum(nonzero))

    def settings(self) -> FinalModel:
        model, plan = self.fitter.model, self.plan
        return {
            "penalty": model.penalty,
            "coupling": model.coupling,
            "loss": model.loss,
            "class_weight": model.class_weight,
            "fit_intercept": model.fit_intercept,
            "solver": model.solver,
            **plan.preparation.describe(),
            **cast(FinalModel, dict(zip(model.hyperparameters, self.point, strict=False))),
        }

    def save(self, settings: FinalModel, **recorded: Any) -> tuple[FinalModel, int]:
        """Calibrate the final model in hand, and have the sites keep it. Also counts its non-zero weights."""
        federation, fitter, model, plan = self.federation, self.fitter, self.fitter.model, self.plan
        probabilities = calibrate(federation, model, plan, self.best)
        settings = settings | {"thresholds": sets_thresholds(model, plan), "calibrated": bool(probabilities)}
        description = json.dumps({**settings, **plan.outcome.describe(), **recorded})
        request = SaveRequest(model_id=fitter.journal.model_id, description=description)
        if probabilities:
            request.slope, request.mean_link[:] = probabilities
        if model.has_mean and not COUPLINGS[model.coupling].one_model:
            pack(mean_model(federation), request.mean)
        (nonzero,) = federation.total(Request(save=request))
        return FinalModel(id=request.model_id) | settings, nonzero.item()

    def figures(self, fits: Sequence[Fit], nonzero: int) -> FinalModel:
        model, fit = self.fitter.model, Fit.joined(fits)
        selected = np.flatnonzero(fit.support)
        counts = None if self.supports is None else np.unpackbits(self.supports, axis=1).sum(axis=0)[selected]
        return {
            "objective": float(fit.objective),
            "gap": float(fit.gap),
            "tol": self.plan.tol,
            "rounds": int(fit.rounds),
            "converged": bool(fit.converged),
            "trace": [[int(at), float(f"{objective:.7g}")] for at, objective in fit.trace],
            "sparsity": nonzero / (model.n_features * self.federation.n_sites * len(fits)),
            "selected": selected.tolist(),
            "largest": [edge for edge, _ in fit.largest],
            "signs": [sign for _, sign in fit.largest] if model.has_mean and len(fits) == 1 else None,
            "fold_counts": None if counts is None else counts.tolist(),
        }

    def _problem(self, split: int) -> Problem:
        lam, gamma, mu = self.point
        return Problem(split, lam, gamma, split, mu)

    def selection_frequency(self, progress: Progress) -> SelectionFrequency:
        """How often the chosen model selects each feature, when refitted to half of each site's subjects."""
        refits = self.plan.refits
        problems = [self._problem(-half) for half in range(1, refits + 1)]
        selected = np.zeros((refits, (self.fitter.model.n_features + 7) // 8), dtype=np.uint8)
        done, unconverged, total = 0, 0, refits * self.plan.outcome.n_models
        progress("Refitting to halves", 0, total)
        for own in self.fitter.each_model(self.plan.outcome):
            for fit in own.fit("halves", problems, self.plan.search_tol):
                selected[fit.problem.key] |= np.packbits(fit.support)
                done, unconverged = done + 1, unconverged + (not fit.converged)
                progress("Refitting to halves", done, total)
        counts = sum(np.unpackbits(row, count=self.fitter.model.n_features).astype(int) for row in selected)
        return {"refits": refits, "unconverged": unconverged, "counts": np.asarray(counts).tolist()}

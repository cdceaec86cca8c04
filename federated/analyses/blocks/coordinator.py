"""A linear model of several blocks: a search for each, and then a weighting of their decisions."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from federated.analyses.blocks.weighting import all_but, from_other_folds, subsets, weigh
from federated.analyses.linear.coordinator.fit import Fit
from federated.analyses.linear.coordinator.search import fit_grid, set_thresholds
from federated.analyses.linear.coordinator.training import LinearTraining
from federated.analyses.linear.objective.couplings import COUPLINGS
from federated.analyses.linear.objective.model import Model
from federated.analyses.training import Validation, meaningful
from federated.coordinator.cohorts import Cohorts, open_block
from federated.coordinator.federation import Federation
from federated.coordinator.journal import Journal
from federated.errors import InputError, in_block
from federated.features.blocks import BLOCKS
from federated.outcomes import Continuous
from federated.outcomes.outcome import Floats
from federated.progress import Progress, no_progress
from federated.protocol.arrays import pack
from federated.protocol.blocks_pb2 import BlocksRequest
from federated.protocol.envelope_pb2 import Request
from federated.protocol.scoring_pb2 import GridRequest, IntervalRequest, Predictions
from federated.results.fields import (
    BlockResults,
    FinalModel,
    Intervals,
    PermutationTest,
    Results,
    SearchSummary,
    of_block,
)
from federated.validation.coordinator.scores import intervals, score
from federated.validation.coordinator.selection import (
    Grid,
    best_points,
    draw_folds,
    each_model,
    permutation_test,
    winner,
)
from federated.validation.layout import FINAL
from federated.validation.plan import HYPERPARAMETERS, Plan
from federated.validation.scores import stability

Points = NDArray[np.intp]  # choices × blocks
_FEWEST_FOLDS = 3  # see `from_other_folds`


def whole_study(blocks: Sequence[tuple[Model, Plan]]) -> tuple[Model, Plan]:
    """To the sites' scoring, each subset of the blocks is one grid point, and the first has them all."""
    model, plan = blocks[0]
    if plan.folds < _FEWEST_FOLDS:
        raise InputError(f"Blocks are weighted by cross-validation. Use at least {_FEWEST_FOLDS} folds.")
    whole = replace(model, n_features=0, penalty="elastic_net", centres=None)
    return whole, Plan(
        lam=tuple(range(1, len(subsets(len(blocks))) + 1)),
        gamma=(0.0,),
        folds=plan.folds,
        criterion=plan.criterion,
        tol=plan.tol,
        leave_site_out=plan.leave_site_out,
        outcome=plan.outcome,
    )


def train_blocks(
    federation: Federation,
    cohorts: Cohorts,
    blocks: Mapping[str, tuple[Model, Plan]],
    progress: Progress = no_progress,
    journal: Journal | None = None,
) -> Results:
    journal, parts = journal or Journal(), []
    model, plan = whole_study(list(blocks.values()))
    whole = LinearTraining.begin(
        federation, cohorts, replace(model, n_features=cohorts.n_features), plan, journal
    )
    for number, (name, (model, plan)) in enumerate(blocks.items(), 1):
        with in_block(name):
            own = open_block(view := federation.of_block(number), cohorts)
            training = LinearTraining.begin(
                view, own, replace(model, n_features=own.n_features), plan, journal
            )
        parts.append(_BlockSearch(name, training, BlockResults(name=name, cohort=own.features())))
    results = _BlockTraining(federation, whole.plan, whole.fitter, blocks=parts).run(cohorts, progress)
    results["blocks"] = [part.results for part in parts]
    for block in results["blocks"]:
        meaningful(of_block(results, block))
    return results


def ask(federation: Federation, **kind: Any) -> list[np.ndarray]:
    return federation.total(Request(blocks=BlocksRequest(**kind)))


class _BlockSearch(NamedTuple):
    name: str
    training: LinearTraining
    results: BlockResults

    def follow(self, progress: Progress, stage: str, done: int, total: int) -> None:
        progress(f"{stage}, block {self.name}", done, total)


@dataclass
class _BlockTraining(LinearTraining):
    """Its own plan and fitter are those of `whole_study`."""

    blocks: list[_BlockSearch] = field(default_factory=list)

    def validate(self, progress: Progress, baseline: Intervals | None) -> Validation:
        federation, plan, first = self.federation, self.plan, self.blocks[0].training.plan
        draw_folds(federation, plan)
        supports = [self._search(block, progress) for block in self.blocks]
        searches = [block.results["search"] for block in self.blocks]
        points, folds = np.transpose([search["cell_of_fold"] for search in searches]), range(plan.folds)
        totals = self._products(federation, points, [(fold + 1) * first.nested for fold in folds])
        weightings = [
            [self._weigh(totals[fold], subset, None if first.nested else fold) for subset in self._subsets]
            for fold in folds
        ]
        for _ in self._combine(federation, np.array(weightings), points):
            set_thresholds(federation, self.fitter.model, plan)
        overall, sites = score(federation, plan.outcome, Predictions(point_of_fold=[0] * plan.folds))
        together = np.array(weightings)[:, 0]  # folds × (shares, slopes) × blocks
        used = [own * (slopes > 0)[:, None] for own, slopes in zip(supports, together[:, 1].T, strict=True)]
        overall["stability"] = stability(np.hstack(used), self.fitter.model.n_features)
        for block, shares in zip(self.blocks, together[:, 0].T, strict=True):
            block.results["weight_of_fold"] = shares.round(3).tolist()
        search: SearchSummary = {
            "folds": plan.folds,
            "criterion": plan.criterion,
            "nested": first.nested,
            "fits": sum(each["fits"] for each in searches),
            "rounds": sum(each["rounds"] for each in searches),
            "unconverged": sum(each["unconverged"] for each in searches),
            "tol": first.search_tol,
            "worst_gap": max(each["worst_gap"] or 0 for each in searches),
        }
        found = Validation(self._estimates(baseline), search, (overall, sites))
        if first.permutations:
            found.permutation_test = self._permutation_test()
        if plan.leave_site_out:
            found.leave_site_out = self.leave_each_out(progress)
        for block in self.blocks if first.refits else ():
            frequency = block.training.selection_frequency(partial(block.follow, progress))
            block.results["selection_frequency"] = frequency
        return found

    def fit_and_save(self) -> FinalModel:
        best = [block.training.best for block in self.blocks]
        fits, weighting = self._fit_all(self.federation, best, "final", self.plan.tol)
        shares, slopes = weighting[0].round(3).tolist(), weighting[1]
        described = {
            b.name: {**b.training.settings(), "weight": w} for b, w in zip(self.blocks, shares, strict=True)
        }
        own: Any = {key: value for key, value in self.settings().items() if key not in HYPERPARAMETERS}
        own["penalty"] = "+".join(dict.fromkeys(block.training.fitter.model.penalty for block in self.blocks))
        finals = self._combine(self.federation, weighting[None, None], None)
        nonzero, saved, used = zip(
            *((each, *self.save(own, blocks=described)) for each in finals), strict=True
        )
        for block, its_fits, share, count in zip(self.blocks, fits, shares, np.sum(nonzero, 0), strict=True):
            block.results["weight"] = share
            block.results["model"] = block.training.settings() | block.training.figures(its_fits, int(count))
        joined = list(map(Fit.joined, fits))
        n_weights = self.fitter.model.n_features * self.federation.n_sites
        return saved[0] | {
            "classifier": BLOCKS,
            "gap": max(float(fit.gap) for fit in joined),
            "tol": self.plan.tol,
            "rounds": sum(int(fit.rounds) for fit in joined),
            "converged": all(fit.converged for fit in joined),
            "sparsity": sum(used) / len(used) / n_weights,
            "n_selected": int(np.dot([fit.support.sum() for fit in joined], slopes > 0)),
        }

    def fit_without(self, others: Federation, stage: str) -> tuple[int, Iterable[bool]]:
        points = [winner(others.of_block(n), block.training.plan) for n, block in enumerate(self.blocks, 1)]
        fits, weighting = self._fit_all(others, points, stage, self.plan.search_tol)
        finals = zip(self._combine(others, weighting[None, None], None), *fits, strict=True)
        return 0, (all(fit.converged for fit in own) for _, *own in finals)

    @property
    def _subsets(self) -> list[tuple[int, ...]]:
        return subsets(len(self.blocks))

    @property
    def _is_pooled(self) -> bool:
        return COUPLINGS[self.fitter.model.coupling].one_model

    def _search(self, block: _BlockSearch, progress: Progress) -> NDArray[np.uint8]:
        """Chooses a grid point for the final fit, and for each fold. Returns the folds' packed supports."""
        training, fitter = block.training, block.training.fitter
        with in_block(block.name):
            plan, supports, convergence = fit_grid(fitter, training.plan, partial(block.follow, progress))
        grid, folds = Grid.ask(fitter.federation, plan, GridRequest()), range(plan.folds)
        if plan.nested:
            points = [winner(fitter.federation, plan, fold) for fold in folds]
        else:
            by_fold = replace(grid, scores=plan.outcome.score_values(ask(fitter.federation, fold_scores={})))
            merits = np.array([from_other_folds(np.nan_to_num(by_fold.merits), fold) for fold in folds])
            points = best_points(merits, grid.nonzero, plan.points).tolist()
        model, n_sites = fitter.model, self.federation.n_sites
        search = grid.summary(model.hyperparameters, n_sites * model.n_features, convergence, points)
        block.results["search"] = search
        training.plan, training.best = plan, search["best_cell"]
        training.supports = supports[:, training.best]
        return supports[folds, points]

    def _products(self, federation: Federation, points: Points, levels: Sequence[int]) -> Floats:
        """A pooled model must account for the sites' differing means of a number as well."""
        across = self._is_pooled and isinstance(self.plan.outcome, Continuous)
        choices = {"points": pack(np.array(points, dtype=np.int64)), "levels": levels, "across_sites": across}
        return ask(federation, products=choices)[0]

    def _weigh(self, totals: Floats, subset: tuple[int, ...], fold: int | None = None) -> Floats:
        return np.array(weigh(totals, subset, is_number=isinstance(self.plan.outcome, Continuous), fold=fold))

    def _combine(
        self, federation: Federation, weightings: Floats, points: Points | None
    ) -> Iterator[np.ndarray]:
        """Of the folds' fits at `points`, or of the final ones, for each of the outcome's models in turn.

        `weightings` is fits × subsets × (shares, slopes) × blocks. Yields the final fits' non-zero weights.
        """
        shares, slopes = (pack(np.ascontiguousarray(part)) for part in np.moveaxis(weightings, 2, 0))
        for _ in each_model(federation, self.plan.outcome):
            request = BlocksRequest.Combination(shares=shares, slopes=slopes)
            if points is not None:
                pack(np.array(points, dtype=np.int64, order="C"), request.points)
            if not self.fitter.model.fit_intercept:
                pack(np.zeros_like(weightings[:, 0, 0]), request.centres)
            elif self._is_pooled:  # whose one intercept must stay the same at every site
                (sums,) = ask(federation, centres=request)
                pack(sums[:, 1:] / sums[:, :1], request.centres)
            yield ask(federation, combine=request)[0]

    def _estimates(self, baseline: Intervals | None) -> Intervals:
        """That of all blocks. Each block's results get its own, and the lead of all over the others."""
        federation, plan, headline = self.federation, self.plan, self.plan.outcome.scores[0].key
        values = Grid.ask(federation, plan, GridRequest()).scores[:, 0]

        def estimate(point: int, against: Intervals | None = None, is_rival: bool = False) -> Intervals:
            chosen = [point] * plan.folds
            request = IntervalRequest(predictions={"point_of_fold": chosen}, points=chosen, is_rival=is_rival)
            scores = plan.outcome.named(values[:, point])
            return intervals(federation, plan.outcome, request, scores, against, plan.folds)

        together = estimate(0, baseline)
        for place, block in enumerate(self.blocks):
            block.results["alone"] = estimate(self._subsets.index((place,)))
            if rest := all_but(place, len(self.blocks)):
                without = estimate(self._subsets.index(rest), is_rival=True)
                block.results["without"], block.results["adds"] = (
                    without[headline],
                    estimate(0, without).get("lead"),
                )
        return {"method": "nested" if self.blocks[0].training.plan.nested else "cross_fitted", **together}

    def _permutation_test(self) -> PermutationTest:
        """The real labels and each shuffle of them choose their own grid points and weighting."""
        plan, points = self.blocks[0].training.plan, []
        for training in (block.training for block in self.blocks):
            shuffled = Grid.ask(training.federation, training.plan, GridRequest(permuted=True))
            points.append([training.best, *shuffled.winners()])
        first = 1 + plan.folds * plan.nested
        levels, chosen = [0, *range(first, first + plan.permutations)], np.array(points, np.int64).T.copy()
        totals = self._products(self.federation, chosen, levels)
        slopes = np.array([self._weigh(own, self._subsets[0])[1] for own in totals])
        sums = ask(self.federation, scores={"points": pack(chosen), "levels": levels, "slopes": pack(slopes)})
        scores = plan.outcome.score_values(sums)[0, :, 0]
        return permutation_test(plan, scores[0], scores[1:])

    def _fit_all(
        self, federation: Federation, points: Sequence[int], stage: str, tol: float
    ) -> tuple[list[list[Fit]], Floats]:
        """Each block's fits to all training subjects, and their weighting."""
        fits = []
        for number, (block, point) in enumerate(zip(self.blocks, points, strict=True), 1):
            with in_block(block.name):
                fits.append(list(block.training.final_fits(federation.of_block(number), point, stage, tol)))
        ask(federation, gather={"split": FINAL})
        return fits, self._weigh(self._products(federation, np.array([points]), [0])[0], self._subsets[0])

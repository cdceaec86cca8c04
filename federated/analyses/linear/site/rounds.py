"""One round at a site: a step of each problem, with all their products with X taken together."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

import numpy as np
from numpy.typing import NDArray

from federated.analyses.linear.fast.site import FastUpdates
from federated.analyses.linear.messages import (
    ALL_EDGES,
    StepSums,
    decode_edges,
    decode_factors,
    decode_steps,
    encode_squares,
)
from federated.analyses.linear.objective.penalties import RIDGE
from federated.analyses.linear.paper.site import PaperUpdates
from federated.analyses.linear.reduced.site import Design, ReducedUpdates
from federated.analyses.linear.site.certificate import Candidate, Solution, Updates
from federated.analyses.linear.site.context import Context, Part, check_size
from federated.analyses.linear.site.features import Columns
from federated.compiled import kernel
from federated.protocol.arrays import unpack
from federated.protocol.solver_pb2 import Step

_UPDATES: dict[str, type[FastUpdates | PaperUpdates]] = {"auto": FastUpdates, "paper": PaperUpdates}
_NARROW = 1 / 6  # of the edges; a larger working set is quicker in the shared passes over all of X
_NOTHING = np.zeros(0)


class PathState:
    """What a site holds of one path in the batch: its problem in hand."""

    def __init__(self, context: Context, part: Part, design: Design | None) -> None:
        self.updates: Updates
        if design:
            part = replace(part, penalty=RIDGE, gamma=0.0)  # the coordinator has all the penalties
            self.updates = ReducedUpdates(context, part, design)
        else:
            self.updates = _UPDATES[context.setup.solver](context, part)
        self.part = part
        self.edges: np.ndarray | slice = ALL_EDGES  # the working set
        self.reviewed = _NOTHING  # the last dual target on all edges, for screening
        self.candidate: Candidate

    @property
    def columns(self) -> Columns | None:
        """Of X, while the path works on its working set alone."""
        return self.updates.columns if isinstance(self.updates, FastUpdates) else None


class Rounds:
    def __init__(
        self,
        context: Context,
        training_labels: Callable[[int], NDArray[np.int8]],
        deliver: Callable[[int, Solution], None],
        design: Design | None,
    ) -> None:
        """With a `design`, the problems are solved by transpose reduction."""
        self._design = design
        self._context, self._training_labels, self._deliver = context, training_labels, deliver
        self._paths: dict[int, PathState] = {}
        self._vectors = np.empty((0, context.features.edges), context.real)

    def run(self, steps: Sequence[Step]) -> list[np.ndarray]:
        """For each step, any arrays over the edges and then one of scalars."""
        for step in steps:
            for key in step.deliver:
                self._deliver(key, self._paths[step.path].candidate.solution)
        self._context.features.each(self._receive, steps)
        sums = {step.path: [_NOTHING] for step in steps}
        moving = [step for step in steps if step.HasField("iterate")]
        assessed = [step for step in steps if step.assess]
        if self._design:
            for step in moving:
                target = self._reduced(step).iterate()
                sums[step.path] = [target[:-1], np.array(StepSums(target[-1]))]
            moving = []
        if moving or assessed:
            self._iterate(moving, assessed, sums)
        if certified := [step for step in steps if step.HasField("certify")]:
            self._certify(certified, sums)
        return [array for step in steps for array in sums[step.path]]

    def _receive(self, step: Step) -> None:
        context, n_edges = self._context, self._context.features.edges
        if step.HasField("start"):
            part = context.part(step.start, self._training_labels(step.start.task.split))
            if step.start.growth:
                self._paths[step.path].part = part
                self._fast(step).move_to(part, step.start.growth, step.start.subgradient_growth)
            else:
                self._paths[step.path] = PathState(context, part, self._design)
        path = self._paths[step.path]
        if step.HasField("working_set"):
            check_size(not path.columns)
            edges = path.edges = decode_edges(step.working_set, n_edges)
            may_narrow = not (path.part.penalty.spatial or context.setup.uneven)
            if may_narrow and isinstance(edges, np.ndarray) and len(edges) <= _NARROW * n_edges:
                self._fast(step).narrow(edges)
        # The working set, within the edges that the site's arrays are of.
        chosen, width = (ALL_EDGES, len(path.columns.places)) if path.columns else (path.edges, n_edges)
        if short_answer := step.short_answer:
            check_size(path.part.coupling.n_summands == 1)
            path.updates.update_dual(decode_factors(short_answer, chosen, self._fast(step).steps)[None], 0.0)
        elif step.HasField("answer"):
            answer, count = unpack(step.answer), width if isinstance(chosen, slice) else len(chosen)
            check_size(
                answer.shape == (path.part.coupling.n_summands, count) and answer.dtype == context.real
            )
            path.updates.update_dual(
                answer if count == width else _spread(answer, chosen, width), step.intercept
            )
        if step.HasField("step_sizes"):
            sizes = step.step_sizes
            steps = decode_steps(sizes, ALL_EDGES if context.setup.uneven else chosen, width, context.real)
            self._fast(step).set_steps(steps, sizes.floor, sizes.relaxation)
        if step.HasField("reduction"):
            self._reduced(step).follow(step.reduction)
        if step.assess:
            path.candidate = Candidate(context, path.part, path.updates, path.edges)

    def _iterate(self, moving: list[Step], assessed: list[Step], sums: dict[int, list[np.ndarray]]) -> None:
        """Paths that work on all edges share their passes over X, with a row of `vectors` each."""
        features, paths = self._context.features, self._paths
        narrow = [step for step in moving if paths[step.path].columns]
        widened = [step for step in narrow if step.iterate.all_edges]
        wide = [step for step in moving if not paths[step.path].columns]
        wide.sort(key=lambda step: -step.iterate.repeats)  # so that those still moving are the first rows
        candidates = [paths[step.path].candidate for step in assessed]
        whole = [candidate for candidate in candidates if not candidate.columns]
        vectors = self._rows(len(wide) + max(len(whole), len(widened)))
        coefficients = np.zeros((len(wide) + len(widened), features.subjects))

        def loss_step(i: int) -> None:
            rows = paths[wide[i].path].part.rows
            coefficients[i, rows] = self._split(wide[i]).loss_step(products[i, rows])

        def spatial_step(i: int) -> None:
            step, path, updates = wide[i], paths[wide[i].path], self._split(wide[i])
            updates.spatial_step(vectors[i])
            if repeat < step.iterate.repeats:
                updates.propose(vectors[i])
                return
            target, scalars = updates.dual_target()
            sent = target if step.iterate.all_edges else target[path.edges]
            sums[step.path] = [*self._summands(step, sent), np.array(scalars)]

        def iterate_narrow(step: Step) -> None:
            target, scalars = self._fast(step).iterate_narrow()
            summands = [] if step.iterate.all_edges else self._summands(step, target)
            sums[step.path] = [*summands, np.array(scalars)]

        def widen(i: int) -> None:
            step = widened[i]
            sums[step.path][:-1] = self._summands(step, self._fast(step).widen(vectors[len(wide) + i]))

        features.each(iterate_narrow, narrow)
        for row, step in zip(coefficients[len(wide) :], widened, strict=True):
            path = paths[step.path]
            row[path.part.rows] = path.part.centre(path.updates.multipliers)
        features.each(lambda i: self._split(wide[i]).propose(vectors[i]), range(len(wide)))
        for row, candidate in zip(vectors[len(wide) :], whole, strict=False):
            row[:] = candidate.weights
        products = features.times(vectors[: len(wide) + len(whole)])
        of_whole = iter(products[len(wide) :])
        for repeat in range(wide[0].iterate.repeats + 1 if wide else 1):
            count = sum(step.iterate.repeats >= repeat for step in wide)
            if repeat:
                products = features.times(vectors[:count])
            features.each(loss_step, range(count))
            taken = count if repeat else len(coefficients)
            features.combine(coefficients[:taken], out=vectors[:taken])
            features.each(spatial_step, range(count))
        features.each(widen, range(len(widened)))
        # Last, so that the multipliers it reports on are those that a certificate would start from.
        for step, candidate in zip(assessed, candidates, strict=True):
            decisions = candidate.columns.times(candidate.weights) if candidate.columns else next(of_whole)
            scalars = candidate.assess(decisions[paths[step.path].part.rows])
            sums[step.path][-1] = np.concatenate([sums[step.path][-1], scalars])

    def _summands(self, step: Step, target: np.ndarray) -> list[np.ndarray]:
        path = self._paths[step.path]
        if step.iterate.all_edges and not path.part.penalty.spatial:
            path.reviewed = target.copy()
        if step.ceiling:
            return [encode_squares(target, step.ceiling, self._context.setup.n_sites)]
        return path.part.coupling.summands(target)

    def _rows(self, count: int) -> np.ndarray:
        if len(self._vectors) < count:
            self._vectors = np.empty((count, self._vectors.shape[1]), self._context.real)
        return self._vectors[:count]

    def _certify(self, steps: list[Step], sums: dict[int, list[np.ndarray]]) -> None:
        features, paths = self._context.features, self._paths
        judged = [step for step in steps if step.certify.weights]
        bounded = [step for step in steps if step.certify.bound]
        products = features.times_exactly(
            [paths[step.path].candidate.final_weights(step.certify) for step in judged]
        )
        multipliers, descents = (
            np.zeros((len(bounded), features.subjects)),
            np.empty((len(bounded), features.edges)),
        )
        for row, step in zip(multipliers, bounded, strict=True):
            row[paths[step.path].part.rows] = paths[step.path].candidate.feasible_multipliers(step.certify)
        features.combine(multipliers, out=descents)
        product_of = {step.path: row for step, row in zip(judged, products, strict=True)}
        descent_of = {step.path: row for step, row in zip(bounded, descents, strict=True)}

        def certify(step: Step) -> None:
            path = paths[step.path]
            candidate, scalars = path.candidate, np.zeros(2)
            weights, residuals = list[np.ndarray](), list[np.ndarray]()
            if step.certify.bound:
                residuals, scalars = candidate.bound(step, descent_of[step.path], path.edges, path.reviewed)
            if step.certify.weights:
                weights, *scalars[:2] = candidate.judge(step.certify, product_of[step.path])
            sums[step.path] = [*weights, *residuals, scalars]

        features.each(certify, steps)

    def _split(self, step: Step) -> FastUpdates | PaperUpdates:
        return cast("FastUpdates | PaperUpdates", self._paths[step.path].updates)

    def _reduced(self, step: Step) -> ReducedUpdates:
        updates = self._paths[step.path].updates
        assert isinstance(updates, ReducedUpdates)
        return updates

    def _fast(self, step: Step) -> FastUpdates:
        updates = self._paths[step.path].updates
        assert isinstance(updates, FastUpdates), "Algorithm 1 has fixed steps and starts from zero"
        return updates


@kernel
def _spread(rows: np.ndarray, chosen: np.ndarray, edges: int) -> np.ndarray:
    """From the working set to all edges."""
    whole = np.zeros((len(rows), edges), rows.dtype)
    for i in range(len(rows)):
        for j in range(len(chosen)):
            whole[i, chosen[j]] = rows[i, j]
    return whole

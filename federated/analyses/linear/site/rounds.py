"""One round at a site: a step of each problem, with all their products with X taken together."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

import numpy as np
from numpy.typing import NDArray

from federated.analyses.linear.fast.site import FastUpdates
from federated.analyses.linear.messages import ALL_EDGES, StepSums, decode_edges, decode_steps
from federated.analyses.linear.objective.penalties import RIDGE
from federated.analyses.linear.paper.site import PaperUpdates
from federated.analyses.linear.reduced.site import Design, ReducedUpdates
from federated.analyses.linear.site.certificate import Candidate, Solution, Updates
from federated.analyses.linear.site.context import Context, Part, check_size
from federated.compiled import kernel
from federated.protocol.arrays import unpack
from federated.protocol.solver_pb2 import Step

_UPDATES: dict[str, type[FastUpdates | PaperUpdates]] = {"auto": FastUpdates, "paper": PaperUpdates}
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
        self.candidate: Candidate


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
                self._deliver(key, self._paths[step.lane].candidate.solution)
        moving = [step for step in steps if step.HasField("iterate")]
        moving.sort(key=lambda step: -step.iterate.repeats)  # so that those still moving are the first rows
        assessed = [step for step in steps if step.assess]
        certified = [step for step in steps if step.HasField("certify")]
        sums = {step.lane: [_NOTHING] for step in steps}
        if len(self._vectors) < len(moving) + len(assessed):
            self._vectors = np.empty(
                (len(moving) + len(assessed), self._vectors.shape[1]), self._context.real
            )
        vectors = self._vectors[: len(moving) + len(assessed)]
        rows = {step.lane: row for step, row in zip(moving, vectors, strict=False)}
        self._context.features.each(lambda step: self._receive(step, rows.get(step.lane)), steps)
        if self._design:
            for step in moving:
                target = self._reduced(step).iterate()
                sums[step.lane] = [target[:-1], np.array(StepSums(target[-1]))]
            moving, vectors = [], vectors[len(moving) :]
        if len(vectors):
            self._iterate(moving, assessed, vectors, sums)
        if certified:
            self._certify(certified, sums)
        return [array for step in steps for array in sums[step.lane]]

    def _receive(self, step: Step, proposal: np.ndarray | None) -> None:
        context, edges = self._context, self._context.features.edges
        if step.HasField("start"):
            part = context.part(step.start, self._training_labels(step.start.task.split))
            if step.start.growth:
                self._paths[step.lane].part = part
                self._fast(step).move_to(part, step.start.growth)
            else:
                self._paths[step.lane] = PathState(context, part, self._design)
        path = self._paths[step.lane]
        if step.HasField("working_set"):
            path.edges = decode_edges(step.working_set, edges)
        if step.HasField("answer"):
            answer, chosen = unpack(step.answer), path.edges
            width = edges if isinstance(chosen, slice) else len(chosen)
            check_size(
                answer.shape == (path.part.coupling.n_summands, width) and answer.dtype == context.real
            )
            if not isinstance(chosen, slice):
                answer = _spread(answer, chosen, edges)
            path.updates.update_dual(answer, step.intercept)
        if step.HasField("step_sizes"):
            steps = decode_steps(
                step.step_sizes, ALL_EDGES if context.setup.uneven else path.edges, edges, context.real
            )
            self._fast(step).set_steps(steps, step.step_sizes.relaxation)
        if step.HasField("reduction"):
            self._reduced(step).follow(step.reduction)
        if step.assess:
            path.candidate = Candidate(context, path.part, path.updates, path.edges)
        if proposal is not None and not self._design:
            self._split(step).propose(proposal)

    def _iterate(
        self, moving: list[Step], assessed: list[Step], vectors: np.ndarray, sums: dict[int, list[np.ndarray]]
    ) -> None:
        features, paths = self._context.features, self._paths
        for step, row in zip(assessed, vectors[len(moving) :], strict=True):
            row[:] = paths[step.lane].candidate.weights
        products = features.times(vectors)
        of_candidates = products[len(moving) :]
        coefficients = np.zeros((len(moving), features.subjects))

        def loss_step(i: int) -> None:
            path = paths[moving[i].lane]
            coefficients[i, path.part.rows] = self._split(moving[i]).loss_step(products[i, path.part.rows])

        def spatial_step(i: int) -> None:
            step, path, updates = moving[i], paths[moving[i].lane], self._split(moving[i])
            updates.spatial_step(vectors[i])
            if repeat < step.iterate.repeats:
                updates.propose(vectors[i])
                return
            target, step_sums = updates.dual_target()
            sent = target if step.iterate.all_edges else target[path.edges]
            sums[step.lane] = [*path.part.coupling.summands(sent), np.array(step_sums)]

        for repeat in range(moving[0].iterate.repeats + 1 if moving else 0):
            count = sum(step.iterate.repeats >= repeat for step in moving)
            if repeat:
                products = features.times(vectors[:count])
            features.each(loss_step, range(count))
            features.combine(coefficients[:count], out=vectors[:count])
            features.each(spatial_step, range(count))
        # Last, so that the multipliers it reports on are those that a certificate would start from.
        for step, row in zip(assessed, of_candidates, strict=True):
            path = paths[step.lane]
            sums[step.lane][-1] = np.append(sums[step.lane][-1], path.candidate.assess(row[path.part.rows]))

    def _certify(self, steps: list[Step], sums: dict[int, list[np.ndarray]]) -> None:
        features, paths = self._context.features, [self._paths[step.lane] for step in steps]
        vectors = np.empty((len(steps), features.edges))
        multipliers = np.zeros((len(steps), features.subjects))
        for i, (step, path) in enumerate(zip(steps, paths, strict=True)):
            vectors[i], multipliers[i, path.part.rows] = path.candidate.prepare(step.certify)
        products = features.times(vectors)
        features.combine(multipliers, out=vectors)

        def certify(i: int) -> None:
            sums[steps[i].lane] = paths[i].candidate.certify(steps[i].certify, products[i], vectors[i])

        features.each(certify, range(len(steps)))

    def _split(self, step: Step) -> FastUpdates | PaperUpdates:
        return cast("FastUpdates | PaperUpdates", self._paths[step.lane].updates)

    def _reduced(self, step: Step) -> ReducedUpdates:
        updates = self._paths[step.lane].updates
        assert isinstance(updates, ReducedUpdates)
        return updates

    def _fast(self, step: Step) -> FastUpdates:
        updates = self._paths[step.lane].updates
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

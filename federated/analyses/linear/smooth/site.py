"""A site's side: its loss and gradient at the weights that it is sent. All is computed in float64."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from federated.analyses.linear.kernels.gradients import one_pass
from federated.analyses.linear.messages import ALL_EDGES, decode_edges
from federated.analyses.linear.objective.losses import balancing_shares
from federated.analyses.linear.site.certificate import Solution
from federated.analyses.linear.site.context import Context, Part, check_size
from federated.analyses.linear.smooth.deviations import Deviations, own_ridge
from federated.analyses.linear.smooth.messages import GradientSums, decode_weights
from federated.protocol.solver_pb2 import Gradient, Step
from federated.validation.layout import FINAL


class _SmoothPath:
    """One problem, at the last weights that came for it. Those begin as zeros."""

    def __init__(self, part: Part, subjects: int, is_final: bool) -> None:
        self.part, self.deviates = part, False
        # A final fit is always alone, so no fit's rounding depends on which others share its rounds.
        self.takes_one_pass = is_final and part.coupling.one_model
        self.edges: np.ndarray | slice = ALL_EDGES
        self.point = Gradient()  # kept as it came, which takes the least memory
        self.products: np.ndarray | None = np.zeros(subjects)  # Xz, of all the site's subjects
        self.duals = np.zeros(len(part.rows))

    @property
    def multipliers(self) -> np.ndarray:
        return self.part.shares * self.duals

    def move(self, request: Gradient) -> None:
        self.deviates = request.deviates
        if request.HasField("weights"):
            self.point.CopyFrom(request)

    def write_weights(self, row: np.ndarray) -> None:
        """Into a row of zeros."""
        if self.point.HasField("weights"):
            weights = decode_weights(self.point)
            check_size(weights.shape == row[self.edges].shape)
            row[self.edges] = weights

    def intercept(self, decisions: np.ndarray) -> float:
        if self.part.own_intercept:
            return float(self.part.best_intercepts(decisions[None])[0])
        return self.point.intercept if self.part.common_intercept else 0.0


class Gradients:
    def __init__(
        self,
        context: Context,
        training_labels: Callable[[int], np.ndarray],
        deliver: Callable[[int, Solution], None],
    ) -> None:
        self._context, self._training_labels, self._deliver = context, training_labels, deliver
        self._paths: dict[int, _SmoothPath] = {}

    def run(self, steps: Sequence[Step]) -> list[np.ndarray]:
        """For each step that asks for a gradient: minus that gradient, and `GradientSums`."""
        features, asked = self._context.features, []
        for step in steps:
            if step.HasField("start"):
                part = self._context.part(step.start, self._training_labels(step.start.task.split))
                self._paths[step.path] = _SmoothPath(part, features.subjects, step.start.task.key == FINAL)
            if step.HasField("working_set"):
                self._paths[step.path].edges = decode_edges(step.working_set, features.edges)
            if step.HasField("gradient"):
                asked.append((self._paths[step.path], step.gradient))
                self._paths[step.path].move(step.gradient)
        if len(asked) == 1 and asked[0][0].takes_one_pass:
            found = [self._in_one_pass(*asked[0])]
        else:
            found = self._together(asked) if asked else []
        sums = [array for step, each in zip(asked, found, strict=True) for array in _sums(*step, *each)]
        for step in steps:
            for key in step.deliver:
                self._deliver(key, self._solution(self._paths[step.path]))
        return sums

    def _in_one_pass(self, path: _SmoothPath, request: Gradient) -> tuple[np.ndarray, np.ndarray]:
        """The decisions and the residual. With the intercept given, no subject depends on another."""
        features, part = self._context.features, path.part
        matrix, intercept = features.matrix(np.float64), path.point.intercept
        path.write_weights(weights := np.zeros(features.edges))

        def work(span: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            subjects = part.targets[span], part.shares[span], _factors(request)
            return one_pass(part.loss.form, matrix, part.rows[span], weights, intercept, *subjects)

        (products, path.duals, residual), *others = features.each(work, features.row_spans)
        for more in others:
            products, path.duals = np.append(products, more[0]), np.append(path.duals, more[1])
            residual += more[2]
        path.products = products if len(products) == features.subjects else None
        return products + intercept, residual

    def _together(self, asked: list[tuple[_SmoothPath, Gradient]]) -> list[tuple[np.ndarray, np.ndarray]]:
        """The same for many problems, with one pass over X for the decisions and one for the residuals."""
        features = self._context.features
        vectors = np.zeros((len(asked), features.edges))
        if moved := [path for path, request in asked if request.HasField("weights")]:
            for path, row in zip(moved, vectors, strict=False):
                path.write_weights(row)
            for path, products in zip(moved, features.times(vectors[: len(moved)]), strict=True):
                path.products = products
        multipliers, decisions = np.zeros((len(asked), features.subjects)), []
        for (path, request), row in zip(asked, multipliers, strict=True):
            decisions.append(self._respond(path, request))
            row[path.part.rows] = path.multipliers
        features.combine(multipliers, out=vectors)
        return list(zip(decisions, vectors, strict=True))

    def _respond(self, path: _SmoothPath, request: Gradient) -> np.ndarray:
        """Returns the decisions, and sets the path's duals, which are feasible."""
        assert path.products is not None
        part, decisions = path.part, path.products[path.part.rows]
        if part.idle:
            return decisions
        if request.deviates:
            self._deviations.improve(part, decisions, multipliers := path.multipliers)
            duals = part.duals(multipliers)
        else:
            decisions += path.intercept(decisions)
            duals = part.loss.slopes(part.targets, decisions)
        factors = balancing_shares(*_masses(part, duals)) if part.own_intercept else _factors(request)
        path.duals = duals * np.where(duals > 0, *factors)
        if request.deviates:
            decisions += self._deviations.decisions(part, path.multipliers)
            decisions += path.intercept(decisions)
        return decisions

    def _solution(self, path: _SmoothPath) -> Solution:
        features, part, products = self._context.features, path.part, path.products
        weights = np.zeros((1, features.edges))
        path.write_weights(weights[0])
        if path.deviates:
            coefficients, deviation = np.zeros((1, features.subjects)), np.empty_like(weights)
            coefficients[0, part.rows] = path.multipliers / own_ridge(part)
            features.combine(coefficients, out=deviation)
            weights += deviation
        if path.deviates or products is None:
            (products,) = features.times(weights)
        intercept = path.intercept(products[part.rows])
        return Solution(weights[0], intercept, products + intercept)

    @cached_property
    def _deviations(self) -> Deviations:
        setup = self._context.setup
        trains = np.any([self._training_labels(split) != 0 for split in setup.splits], axis=0)
        return Deviations(self._context.features.matrix(np.float64), trains, setup.fit_intercept)


def _masses(part: Part, duals: np.ndarray) -> tuple[float, float]:
    positive = float(part.shares @ np.maximum(duals, 0))
    return positive, max(positive - float(part.shares @ duals), 0.0)


def _factors(request: Gradient) -> tuple[float, float]:
    positive, negative = request.shares or (1.0, 1.0)
    check_size(0 <= positive <= 1 and 0 <= negative <= 1)
    return positive, negative


def _sums(
    path: _SmoothPath, request: Gradient, decisions: np.ndarray, residual: np.ndarray
) -> list[np.ndarray]:
    part, sent = path.part, residual if request.all_edges else residual[path.edges]
    if part.common_intercept and not request.shares:  # so that these multipliers give no bound
        dual_loss, masses = 0.0, _masses(part, path.duals)
    else:
        dual_loss, masses = float(part.dual_loss(path.duals)), (0.0, 0.0)
    scalars = GradientSums(float(part.cost(decisions)), dual_loss, residual @ residual, *masses)
    return [sent if request.in_float64 else sent.astype(np.float32), np.array(scalars)]

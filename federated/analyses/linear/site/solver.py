"""A site's side of the solvers. All that it returns is added up over the sites."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from federated.analyses.linear.coordinator.fit import Fit
from federated.analyses.linear.coordinator.schedule import path_bytes, run_problems
from federated.analyses.linear.messages import can_reduce, needs_mean
from federated.analyses.linear.objective.couplings import COUPLINGS, Multitask
from federated.analyses.linear.objective.model import Problem
from federated.analyses.linear.reduced.site import Design
from federated.analyses.linear.site.certificate import Solution
from federated.analyses.linear.site.context import Context, check_size
from federated.analyses.linear.site.features import Features
from federated.analyses.linear.site.rounds import Rounds
from federated.analyses.linear.site.spreads import column_sums, survey
from federated.analyses.linear.smooth.messages import takes_gradients
from federated.analyses.linear.smooth.site import Gradients
from federated.errors import InputError
from federated.features.preparation import least_left_out
from federated.hardware import available_memory
from federated.protocol.solver_pb2 import Setup, SolverRequest
from federated.validation.layout import FINAL


class SiteSolver:
    def __init__(
        self,
        features: np.ndarray,
        *,
        training_labels: Callable[[int], NDArray[np.int8]],
        deliver: Callable[[int, Solution], None],
        threads: int = 1,
        sharing: int = 1,
        min_count: int = 0,
    ) -> None:
        """`training_labels(split)` is ±1 for each subject who trains in that split, and 0 for the others.

        `sharing` is the number of sites that share this machine's memory. `min_count` is that of a real site.
        """
        self._sharing, self._min_count = sharing, min_count
        self._features = Features(features, threads)
        self._training_labels, self._deliver = training_labels, deliver
        self._rounds: Rounds
        self._gradients: Gradients | None = None
        self._alone: Iterator[Fit] = iter(())
        self._finished: dict[int, Fit] = {}

    def handle(self, request: SolverRequest) -> list[np.ndarray]:
        match request.WhichOneof("kind"):
            case "round" if request.round.by_gradients:
                # A gradient is a plain sum of features, which only some models' sites have consented to.
                if self._gradients is None:
                    raise InputError("It refuses to send gradients, for this model or for folds so small.")
                return self._gradients.run(request.round.steps)
            case "round":
                return self._rounds.run(request.round.steps)
            case "collect":
                return self._collect(request.collect.keys)
            case "setup" if COUPLINGS[request.setup.coupling].alone:
                self._go_alone(request.setup)
                return []
        context = Context(self._features, request.setup)
        trains = np.array([self._training_labels(split) != 0 for split in request.setup.splits])
        design = None
        if request.setup.HasField("units"):
            check_size(can_reduce(request.setup, self._features.edges))
            design = Design(context, np.asarray(trains.any(axis=0)))
        self._rounds = Rounds(context, self._training_labels, self._deliver, design)
        self._gradients = None
        if takes_gradients(request.setup) and self._hides_subjects(request.setup, trains):
            self._gradients = Gradients(context, self._training_labels, self._deliver)
        return [design.gram()] if design else self._summary(request.setup, trains)

    def _hides_subjects(self, setup: Setup, trains: np.ndarray) -> bool:
        """At zero weights, two splits' gradients can differ by just the subjects in whom the splits do."""
        if (least := least_left_out(self._min_count, setup.n_sites)) < 2:
            return True
        rows = np.unique([*trains, self._training_labels(FINAL) != 0], axis=0).astype(np.float32)
        missing = rows @ (1 - rows).T
        return not np.isin(missing + missing.T, range(1, least)).any()

    def _summary(self, setup: Setup, trains: np.ndarray) -> list[np.ndarray]:
        """Features are added up over all splits at once, as their differences could isolate a subject."""
        features, ever = self._features, np.asarray(trains.any(axis=0))
        if setup.uneven:
            values, pooled = features.matrix(np.float64)[ever], COUPLINGS[setup.coupling].one_model
            centred = setup.fit_intercept or (pooled and not can_reduce(setup, features.edges))
            return column_sums(values, centred=centred, pooled=pooled)
        small_folds = takes_gradients(setup) and self._gradients is None
        scalars, total = survey(features.matrix(np.float64), ever, small_folds)
        needed = np.arange(2, setup.batch_size + 1) * path_bytes(features.edges, setup.HasField("centres"))
        memory = available_memory() if needed.size else 0  # asking takes as long as a small fit's round
        short = (needed > memory / 2 / self._sharing).astype(np.int32)
        return [trains.sum(axis=1), np.array(scalars), total if needs_mean(setup) else total[:0], short]

    def _go_alone(self, setup: Setup) -> None:
        """Separate models share nothing, so the site coordinates a study of which it is the only member."""
        problems = [Problem(task.key, task.lam, task.gamma, task.split) for task in setup.alone]
        own = Setup()
        own.CopyFrom(setup)
        own.coupling, own.n_sites = Multitask.name, 1
        self._finished.clear()
        self._alone = run_problems(self.handle, own, problems, self._features.edges)

    def _collect(self, keys: Sequence[int]) -> list[np.ndarray]:
        while not self._finished.keys() >= set(keys):
            fit = next(self._alone)
            self._finished[fit.problem.key] = fit
        fits = [self._finished.pop(key) for key in keys]
        return [
            np.array([(fit.objective, fit.bound, fit.rounds, not fit.converged) for fit in fits]),
            np.array([fit.support for fit in fits], dtype=np.int32),
        ]

"""What a site's problems have in common, and what sets one apart."""

from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from threading import Lock

import numpy as np
from numpy.typing import NDArray

from federated.analyses.linear.kernels.differences import Differences
from federated.analyses.linear.kernels.gram import sampled_factor
from federated.analyses.linear.messages import class_weight, coupling_of, precision
from federated.analyses.linear.objective import penalties
from federated.analyses.linear.objective.couplings import Coupling
from federated.analyses.linear.objective.duality import trial_scales
from federated.analyses.linear.objective.losses import LOSSES, Loss, class_weights
from federated.analyses.linear.objective.neighbours import Neighbourhood
from federated.analyses.linear.site.features import Features
from federated.errors import InputError
from federated.features.edges import regions_of
from federated.protocol.array_pb2 import Array
from federated.protocol.arrays import unpack
from federated.protocol.solver_pb2 import Setup, Start

_ONE_AT_A_TIME = Lock()


def check_size(is_right: bool) -> None:
    """Kernels trust their arrays' lengths, and NumPy would stretch an array of one entry."""
    if not is_right:
        raise InputError("It refuses a step of the wrong size.")


@lru_cache(maxsize=1)
def _differences(centres: bytes) -> Differences:
    """Sites in one process share the layout, which depends on the atlas alone."""
    return Differences(Neighbourhood.from_centres(unpack(Array.FromString(centres))))


def _plain_gram(features: Features, real: type[np.floating], rows: bytes, centred: bool) -> np.ndarray:
    """An estimate of XXᵀ, which all fits on the same subjects share, whatever their labels."""
    ones = np.ones(features.edges, real)
    factor = sampled_factor(features.matrix(real), np.frombuffer(rows, np.intp), ones, None, centred)
    return (factor @ factor.T).astype(np.float64)


class Context:
    """One site's data under one model."""

    def __init__(self, features: Features, setup: Setup) -> None:
        self.features, self.setup = features, setup
        self.real = precision(setup)
        self.plain_gram = lru_cache(maxsize=32)(partial(_plain_gram, features, self.real))
        if penalties.PENALTIES[setup.penalty].spatial:
            check_size(len(unpack(setup.centres)) == regions_of(features.edges))

    @cached_property
    def scales(self) -> np.ndarray:
        return trial_scales(self.setup.tol)

    @cached_property
    def differences(self) -> Differences:
        with _ONE_AT_A_TIME:
            return _differences(self.setup.centres.SerializeToString())

    def part(self, start: Start, training_labels: NDArray[np.int8]) -> "Part":
        check_size(not start.HasField("mean") or list(start.mean.shape) == [self.features.edges])
        rows = np.flatnonzero(training_labels)
        targets, loss = training_labels[rows].astype(np.float64), LOSSES[self.setup.loss]
        coupling = coupling_of(self.setup, start.task)
        pooled = coupling.one_model
        own_intercept = self.setup.fit_intercept and not pooled
        idle = own_intercept and loss.needs_no_weights(targets)
        shares = class_weights(targets, class_weight(self.setup))
        shares *= 0.0 if idle else 1 / (start.subjects if coupling.averaged else len(rows))
        return Part(
            rows=rows,
            targets=targets,
            shares=shares,
            idle=idle,
            loss=loss,
            penalty=penalties.in_effect(self.setup.penalty, start.task.gamma),
            coupling=coupling,
            gamma=start.task.gamma / (coupling.n_sites if coupling.averaged else 1),
            own_intercept=own_intercept,
            common_intercept=pooled and (self.setup.fit_intercept or start.HasField("mean")),
            mean_square=start.mean_square,
            mean=unpack(start.mean) if start.HasField("mean") else None,
        )


@dataclass(frozen=True)
class Part:
    """This site's part of one problem: Σ share · loss + gamma · R(w)."""

    rows: NDArray[np.intp]  # the training subjects
    targets: NDArray[np.float64]  # theirs
    shares: NDArray[np.float64]
    idle: bool  # its loss is zero, and so are the shares
    loss: Loss
    penalty: penalties.Penalty
    coupling: Coupling
    gamma: float
    own_intercept: bool
    common_intercept: bool  # or, in a model without one, the mean subject's decision as a variable
    mean_square: float  # of the features, over all sites
    mean: np.ndarray | None  # the subject that the solver takes as the origin, under a common intercept

    def centre(self, values: np.ndarray) -> np.ndarray:
        """A site's own intercept absorbs its mean subject, which spares the solvers that direction."""
        return values - values.sum(axis=0) / len(values) if self.own_intercept else values

    def cost(self, decisions: np.ndarray) -> np.ndarray:
        """The loss, for each row."""
        return self.loss.value(self.targets, decisions) @ self.shares

    def duals(self, multipliers: np.ndarray) -> np.ndarray:
        """Made feasible, which they may not be just after a warm start."""
        return self.shares if self.idle else self.loss.feasible(self.targets, multipliers / self.shares)

    def dual_loss(self, duals: np.ndarray) -> np.ndarray:
        """What the loss adds to the dual objective, for each row."""
        return self.loss.dual(self.targets, duals) @ self.shares

    def best_intercepts(self, decisions: np.ndarray) -> np.ndarray:
        if self.idle:
            margin = self.loss.safe_margin(len(self.rows))
            return self.targets[0] * (margin - (self.targets * decisions).min(axis=1))
        return self.loss.best_intercepts(self.targets, decisions, self.shares)

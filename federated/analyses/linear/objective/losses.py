"""The losses, as functions of a subject's margin m = y·decision.

Each subject has a *share* of the objective, which multiplies their loss, and a *multiplier* a = yα, their
dual variable. The *load* α/share is −loss′(m) at the optimum.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from federated.analyses.linear.kernels import hinge, loss_steps
from federated.analyses.linear.kernels.loss_steps import Form


@dataclass(frozen=True)
class Loss(ABC):
    width: float = 0.0  # of the quadratic part of a hinge
    cap: float = 1.0  # the greatest load

    @abstractmethod
    def value(self, margins: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def dual(self, loads: np.ndarray) -> np.ndarray:
        """The least of loss(m) + load·m over all margins, for loads from 0 to `cap`."""

    @cached_property
    def form(self) -> Form:
        return self.width, self.cap, isinstance(self, Logistic)

    def best_intercepts(self, decisions: np.ndarray, labels: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """The offset with the least loss, for each row of decisions. There must be two classes."""
        return loss_steps.best_intercepts(self.form, decisions, labels, shares)

    def safe_margin(self, subjects: int) -> float:
        """The least margin that a site with one class gives its subjects."""
        return 1.0


class Hinge(Loss):
    """With d = max(0, 1 − m): d²/(2·width) until its slope reaches `cap`, and straight from there."""

    def value(self, margins: np.ndarray) -> np.ndarray:
        shortfall = np.maximum(1 - margins, 0)
        if not self.width:
            return shortfall
        loads = np.minimum(shortfall / self.width, self.cap)
        return loads * (shortfall - self.width * loads / 2)

    def dual(self, loads: np.ndarray) -> np.ndarray:
        return loads * (1 - self.width * loads / 2) if self.width else loads

    def best_intercepts(self, decisions: np.ndarray, labels: np.ndarray, shares: np.ndarray) -> np.ndarray:
        if self.width:
            return super().best_intercepts(decisions, labels, shares)
        return hinge.best_intercepts(decisions, labels, shares)


class Logistic(Loss):
    def value(self, margins: np.ndarray) -> np.ndarray:
        return np.maximum(-margins, 0) + np.log1p(np.exp(-np.abs(margins)))

    def dual(self, loads: np.ndarray) -> np.ndarray:
        tiny = np.finfo(np.float64).tiny
        return -loads * np.log(np.maximum(loads, tiny)) - (1 - loads) * np.log(np.maximum(1 - loads, tiny))

    def safe_margin(self, subjects: int) -> float:
        """The log odds after adding half a subject to each class."""
        return float(np.log(2 * subjects + 1))


LOSSES: dict[str, Loss] = {
    "hinge": Hinge(),
    "squared_hinge": Hinge(width=0.5, cap=np.inf),
    "huberized_hinge": Hinge(width=0.5),
    "logistic": Logistic(),
}


ClassWeight = str | tuple[float, ...] | None  # "balanced", or the weights of a control and of a case


def class_weights(labels: np.ndarray, rule: ClassWeight) -> np.ndarray:
    """For each subject. Balanced weights have a mean of 1, and give the classes present the same total."""
    if rule != "balanced":
        return np.array(rule or (1, 1), dtype=np.float64)[(labels > 0).astype(np.intp)]
    _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return len(labels) / (len(counts) * counts[classes])


def balancing_shares(case_mass: float, control_mass: float, total: float = 0.0) -> tuple[float, float]:
    """Factors for each class's multipliers that make them sum to `total`. An intercept demands zero."""
    cases = min(case_mass, control_mass + total)
    return (
        (cases / case_mass, min((cases - total) / control_mass, 1.0))
        if cases > max(total, 0) and control_mass
        else (0.0, 0.0)
    )

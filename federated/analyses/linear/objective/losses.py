"""The losses, as functions of a subject's target and decision. A class's target is +1 or −1.

Each subject has a *share* of the objective, which multiplies their loss, and a *dual* u, which at the optimum
is minus the loss's slope in the decision. Their *multiplier* is a = share·u: in an SVM's terms, yα.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from federated.analyses.linear.kernels import loss_steps
from federated.analyses.linear.kernels.loss_steps import Form


@dataclass(frozen=True)
class Loss(ABC):
    width: float = 0.0  # of its quadratic part
    cap: float = 1.0  # its steepest slope

    gives_probabilities: ClassVar = False  # its decisions are log odds
    two_sided: ClassVar = False  # a decision can be too high as well as too low, whatever the target

    @abstractmethod
    def value(self, targets: np.ndarray, decisions: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def dual(self, targets: np.ndarray, duals: np.ndarray) -> np.ndarray:
        """The least of loss + dual·decision over all decisions, for feasible duals."""

    @property
    def in_paper(self) -> bool:
        return False

    @property
    def curvature(self) -> float:
        """The greatest second derivative. It is infinite if the loss is not smooth."""
        return 1 / self.width if self.width else np.inf

    @property
    def steepness(self) -> float:
        """The size of a smooth loss's slope at a decision of zero."""
        return min(self.curvature, self.cap)

    def slopes(self, targets: np.ndarray, decisions: np.ndarray) -> np.ndarray:
        """The duals of a smooth loss at these decisions."""
        return loss_steps.slopes(self.form, targets, decisions)

    @cached_property
    def form(self) -> Form:
        return self.width, self.cap, self.gives_probabilities, self.two_sided

    def feasible(self, targets: np.ndarray, duals: np.ndarray) -> np.ndarray:
        """The nearest duals that are slopes of the loss."""
        return targets * np.minimum(np.maximum(targets * duals, 0), self.cap)

    def needs_no_weights(self, targets: np.ndarray) -> bool:
        """Whether an intercept fits these targets at no cost, whatever the weights: a single class."""
        return bool((targets == targets[0]).all())

    def best_intercepts(self, targets: np.ndarray, decisions: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """The offset with the least loss, for each row of decisions, unless the loss `needs_no_weights`."""
        return loss_steps.best_intercepts(self.form, decisions, targets, shares)

    def safe_margin(self, subjects: int) -> float:
        """The least margin that a site with one class gives its subjects."""
        return 1.0


class Hinge(Loss):
    """With d = max(0, 1 − target·decision): d²/(2·width) until its slope reaches `cap`, and then straight."""

    @property
    def in_paper(self) -> bool:
        return not self.width

    def value(self, targets: np.ndarray, decisions: np.ndarray) -> np.ndarray:
        shortfall = np.maximum(1 - targets * decisions, 0)
        if not self.width:
            return shortfall
        slopes = np.minimum(shortfall / self.width, self.cap)
        return slopes * (shortfall - self.width * slopes / 2)

    def dual(self, targets: np.ndarray, duals: np.ndarray) -> np.ndarray:
        return duals * (targets - self.width * duals / 2)

    def best_intercepts(self, targets: np.ndarray, decisions: np.ndarray, shares: np.ndarray) -> np.ndarray:
        if self.width:
            return super().best_intercepts(targets, decisions, shares)
        kinks = targets - decisions
        return loss_steps.level_between(kinks, np.argsort(kinks), shares, float(shares @ (targets > 0)))


class Logistic(Loss):
    gives_probabilities = True

    @property
    def curvature(self) -> float:
        return 0.25

    @property
    def steepness(self) -> float:
        return 0.5

    def value(self, targets: np.ndarray, decisions: np.ndarray) -> np.ndarray:
        return np.maximum(-targets * decisions, 0) + np.log1p(np.exp(-np.abs(decisions)))

    def dual(self, targets: np.ndarray, duals: np.ndarray) -> np.ndarray:
        wrong, tiny = np.abs(duals), np.finfo(np.float64).tiny  # the probability of the other class
        return -wrong * np.log(np.maximum(wrong, tiny)) - (1 - wrong) * np.log(np.maximum(1 - wrong, tiny))

    def safe_margin(self, subjects: int) -> float:
        """The log odds after adding half a subject to each class."""
        return float(np.log(2 * subjects + 1))


class Huber(Loss):
    """With e = |target − decision|: e²/(2·width) until its slope reaches `cap`, and then straight."""

    two_sided = True

    def value(self, targets: np.ndarray, decisions: np.ndarray) -> np.ndarray:
        duals = self.feasible(targets, (targets - decisions) / self.width)
        return self.dual(targets - decisions, duals)

    def dual(self, targets: np.ndarray, duals: np.ndarray) -> np.ndarray:
        return duals * (targets - self.width * duals / 2)

    def feasible(self, targets: np.ndarray, duals: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(duals, -self.cap), self.cap)

    def needs_no_weights(self, targets: np.ndarray) -> bool:
        return False

    def best_intercepts(self, targets: np.ndarray, decisions: np.ndarray, shares: np.ndarray) -> np.ndarray:
        if self.cap < np.inf:
            return super().best_intercepts(targets, decisions, shares)
        return (targets - decisions) @ shares / shares.sum()


LOSSES: dict[str, Loss] = {
    "hinge": Hinge(),
    "squared_hinge": Hinge(width=0.5, cap=np.inf),
    "huberized_hinge": Hinge(width=0.5),
    "logistic": Logistic(),
    "squared": Huber(width=1.0, cap=np.inf),
    "huber": Huber(width=1.0),
}


ClassWeight = str | tuple[float, ...] | None  # "balanced", or the weights of a control and of a case


def against_rest(rule: ClassWeight, c: int) -> ClassWeight:
    """Of several classes, a weight counts only in its own class's model, as in liblinear."""
    return rule if rule is None or isinstance(rule, str) else (1.0, rule[c])


def class_weights(targets: np.ndarray, rule: ClassWeight) -> np.ndarray:
    """For each subject. Balanced weights have a mean of 1, and give the classes present the same total."""
    if rule != "balanced":
        return np.array(rule or (1, 1), dtype=np.float64)[(targets > 0).astype(np.intp)]
    counts = np.bincount(classes := (targets > 0).astype(np.intp))
    return len(targets) / (np.count_nonzero(counts) * counts[classes])


def balancing_shares(case_mass: float, control_mass: float, total: float = 0.0) -> tuple[float, float]:
    """Factors for the positive and negative multipliers that make them sum to `total`: 0 for an intercept."""
    cases = min(case_mass, control_mass + total)
    return (
        (cases / case_mass, min((cases - total) / control_mass, 1.0))
        if cases > max(total, 0) and control_mass
        else (0.0, 0.0)
    )

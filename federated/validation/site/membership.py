"""How well a site's final model tells its training subjects from people whom a model has not seen."""

import numpy as np
from numpy.typing import NDArray

from federated.outcomes.outcome import Outcome, Predictions
from federated.validation.intervals import twice_below


def membership_sums(
    outcome: Outcome, targets: np.ndarray, decisions: np.ndarray, unseen: Predictions
) -> NDArray[np.float64]:
    """The AUC of each of two tests times its weight, and then that weight.

    The tester knows the site and the outcome. One test takes a large margin as the sign of having trained.
    The other takes a decision near its target, as a hinge loss leaves those of many who trained.
    """
    trained = np.arange(len(targets) + len(unseen.targets)) < len(targets)
    targets, decisions = np.append(targets, unseen.targets), np.concatenate([decisions, unseen.decisions[0]])
    strata = outcome.strata(targets)
    if decisions.ndim > 1:  # of several classes, the decision for the person's own
        targets, decisions = np.ones(len(strata)), decisions[np.arange(len(strata)), strata]
    tests = targets * decisions, -np.abs(targets - decisions)
    sums = np.zeros(3)
    for stratum in np.unique(strata[~trained]):
        members, others = (strata == stratum) & trained, (strata == stratum) & ~trained
        if members.any():
            sums += others.sum() * np.array([*(_auc(test[members], test[others]) for test in tests), 1])
    return sums


def _auc(members: np.ndarray, others: np.ndarray) -> float:
    return float(twice_below(members, others).sum() / (2 * len(members) * len(others)))

"""Leave-one-out cross-validation."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_ndtr, ndtr
from scipy.stats import entropy
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.utils import check_X_y

from federated.errors import InputError
from federated.estimators.inputs import two_classes
from federated.gp.estimator import GPClassifier
from federated.progress import Progress, no_progress


@dataclass(frozen=True)
class LeaveOneOut:
    """Each subject as predicted from all the others."""

    is_case: NDArray[np.bool_]
    decisions: NDArray[np.float64]
    problems: list[str]  # with the fits
    exact: bool

    @property
    def probabilities(self) -> NDArray[np.float64]:
        """Of being a case."""
        return ndtr(self.decisions)

    @property
    def auc(self) -> float:
        return float(roc_auc_score(self.is_case, self.decisions))

    @property
    def log_predictive_density(self) -> float:
        """The mean logarithm of the probability given to the true class. A coin gets -0.693."""
        return float(log_ndtr(np.where(self.is_case, self.decisions, -self.decisions)).mean())

    @property
    def method(self) -> str:
        return "exact" if self.exact else "in closed form"

    @property
    def is_informative(self) -> bool:
        """Whether it beats giving everybody the share of cases. If not, the AUC can be anything."""
        return self.log_predictive_density > -float(entropy(np.bincount(self.is_case)))


def leave_one_out(
    gp: GPClassifier, X: ArrayLike, y: ArrayLike, *, exact: bool = False, progress: Progress = no_progress
) -> LeaveOneOut:
    """`exact` refits without each subject: scaling, hyperparameters and all. Otherwise one fit is used."""
    rows, labels = check_X_y(X, y)
    is_case, gp = labels == two_classes(labels)[1], clone(gp)
    if not exact:
        gp.fit_quietly(rows, is_case, progress)
        return LeaveOneOut(is_case, gp.posterior_.left_out_decisions(2.0 * is_case - 1), gp.problems_, exact)
    if min(is_case.sum(), (~is_case).sum()) < 2:
        raise InputError("Exact leave-one-out needs at least two cases and two controls.")
    decisions, troubled = np.empty(len(rows)), []
    progress("Leaving out each subject", 0, len(rows))
    for i in range(len(rows)):
        gp.fit_quietly(np.delete(rows, i, axis=0), np.delete(is_case, i))
        (decisions[i],) = gp.decision_function(rows[i : i + 1])
        troubled += gp.problems_[:1]
        progress("Leaving out each subject", i + 1, len(rows))
    problems = []
    if troubled:
        problems.append(f"In {len(troubled)} of {len(rows)} fits there was a problem, such as: {troubled[0]}")
    return LeaveOneOut(is_case, decisions, problems, exact)

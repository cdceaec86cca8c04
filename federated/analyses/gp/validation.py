"""Leave-one-out cross-validation."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_ndtr, ndtr
from scipy.stats import entropy
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.utils import check_X_y

from federated.analyses.gp.estimator import GPClassifier, blas_threads
from federated.analyses.gp.inference.fitting import Evidence
from federated.analyses.gp.inference.geometry import Geometry
from federated.analyses.gp.inference.posterior import Posterior
from federated.errors import InputError
from federated.estimators.inputs import two_classes
from federated.features.transform import Rows
from federated.progress import Progress, no_progress
from federated.validation.site.repeats import find_repeats, merged

_FOLDS = 10


@dataclass(frozen=True)
class LeaveOneOut:
    """Each subject as predicted from all the others."""

    is_case: NDArray[np.bool_]
    decisions: NDArray[np.float64]
    problems: list[str]  # with the fits
    exact: bool
    case: object = True  # the label of a case
    repeats: int = 0  # rows that were left out together with others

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

    def scores(self) -> str:
        """In words, without an AUC that the share of cases alone has brought below chance."""
        auc = f"AUC {self.auc:.3f}" if self.is_informative or self.auc >= 0.5 else "No AUC"
        return f"{auc}, log predictive density {self.log_predictive_density:.3f}"


def leave_one_out(
    gp: GPClassifier,
    X: ArrayLike,
    y: ArrayLike,
    *,
    exact: bool = False,
    groups: ArrayLike | None = None,
    case: object = None,
    progress: Progress = no_progress,
) -> LeaveOneOut:
    """`exact` refits without each subject. Otherwise ten fits are used, or for a sampler one.

    Rows with the same `groups`, and repeat scans, are left out together. `case` is the label of a case, by
    default the later in sorted order.
    """
    rows, labels = check_X_y(X, y)
    classes, gp = two_classes(labels).tolist(), clone(gp)
    if (case := classes[1] if case is None else case) not in classes:
        raise InputError(f"case is {case!r}, and y has {classes[0]!r} and {classes[1]!r}. Give one of those.")
    is_case, people = labels == case, _people(rows, groups)
    alone = np.bincount(people)[people] == 1
    # A sampler's reweighted draws forget the subject's say in the hyperparameters too.
    is_free = gp.inference == "mcmc" or not gp.optimize
    if is_free and alone.all() and not exact:
        gp.fit_quietly(rows, is_case, progress)
        decisions, problems = gp.posterior_.left_out_decisions(2.0 * is_case - 1), gp.problems_
    else:
        folds = people if exact else _folds(people, is_case)
        in_closed_form = alone & (not exact and gp.inference != "mcmc")
        decisions, problems = _refit(gp, rows, is_case, folds, in_closed_form, progress)
    return LeaveOneOut(is_case, decisions, problems, exact, case, int((~alone).sum()))


def _people(rows: np.ndarray, groups: ArrayLike | None) -> NDArray[np.intp]:
    """Numbered from 0."""
    found = find_repeats(rows)
    if groups is not None:
        if np.shape(groups) != (len(rows),):
            raise InputError(f"groups must have one value for each of the {len(rows):,} rows.")
        found = merged(found, np.unique(np.asarray(groups, dtype=str), return_inverse=True)[1])
    return np.unique(found, return_inverse=True)[1]


def _folds(people: NDArray[np.intp], is_case: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Dealt out class by class."""
    order = np.argsort(np.bincount(people, is_case) > 0, kind="stable")
    return np.argsort(order)[people] % _FOLDS


def _refit(
    gp: GPClassifier,
    rows: np.ndarray,
    is_case: NDArray[np.bool_],
    folds: NDArray[np.intp],
    in_closed_form: NDArray[np.bool_],
    progress: Progress,
) -> tuple[NDArray[np.float64], list[str]]:
    """Those `in_closed_form` take only the hyperparameters from the fit without their fold."""
    decisions, troubled, count = np.empty(len(rows)), [], int(folds.max()) + 1
    if min(len(set(folds[is_case])), len(set(folds[~is_case]))) < 2:
        raise InputError("Leave-one-out needs at least two cases and two controls, in different groups.")
    for fold in range(count):
        progress("Leaving out each subject", fold, count)
        out = folds == fold
        gp.fit_quietly(rows[~out], is_case[~out])
        decisions[out] = gp.decision_function(rows[out])
        troubled += gp.problems_[:1]
        if (chosen := out & in_closed_form).any():
            decisions[chosen] = _closed_form(gp, rows, 2.0 * is_case - 1, out)[chosen]
    progress("Leaving out each subject", count, count)
    if not troubled:
        return decisions, []
    return decisions, [f"In {len(troubled)} of {count} fits there was a problem, such as: {troubled[0]}"]


def _closed_form(
    gp: GPClassifier, rows: np.ndarray, signs: NDArray[np.float64], out: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """Everybody's decision from all the others, with the settings that `gp` learnt without those `out`."""
    learnt, prepared = gp.posterior_, np.empty(rows.shape, gp.posterior_.geometry.rows.dtype)
    prepared[~out], prepared[out] = learnt.geometry.rows, gp.transform_.apply(Rows(rows[out]))
    geometry, (values,) = Geometry(prepared, learnt.geometry.modality_of), learnt.hyperparameters
    with blas_threads(len(rows)):
        fit = Evidence(geometry.pairs(), signs, gp.inference).fit(values)
        return Posterior.of(geometry, values, fit).left_out_decisions(signs)

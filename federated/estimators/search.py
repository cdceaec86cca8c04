"""A cross-validated search, then one fit."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from federated.errors import InputError
from federated.estimators.base import AtlasSpec, MultisiteClassifier
from federated.estimators.columns import Column


class MultisiteSVCCV(MultisiteClassifier):
    """`MultisiteSVC` with its strengths chosen by cross-validation inside each site, then refitted.

    The out-of-fold decisions also set `intercept_`, so that `predict` weighs the two classes equally, and
    calibrate `predict_proba`.

    Parameters
    ----------
    lam, gamma, mu : float, list of floats or None
        None is a grid, scaled to the size of the features.
    cv : int
        The number of folds.
    criterion : "auc" or "accuracy"
        The AUC is within-site.
    nested : bool
        Estimate by nested cross-validation, at `cv + 1` times the cost, instead of by the bootstrap.
    permutations : int
        Repeat the whole search with this many shuffles of the labels, for `p_value_`.
    refits : int
        Refit the chosen model to this many halves of the subjects, for `selection_frequency_`.
    leave_site_out : bool
        Also score each site by the mean model of the others; see `results_["leave_site_out"]`.
    random_state : int, RandomState or None
        Of the folds and resamples.
    group_column : str, int or None
        The column of X that holds `groups`, by name or position.

    The other parameters are those of `MultisiteSVC`, but `rescale` is on by default.

    Attributes
    ----------
    lam_, gamma_, mu_ : the chosen strengths
    auc_, auc_interval_ : the within-site AUC corrected for that choice, and its 95% interval
    best_score_ : the criterion at the chosen cell, which is optimistic
    cv_results_ : an array for each of lam, gamma, mu (if shared), within_site_auc, accuracy and sparsity
    p_value_, selection_frequency_ : None unless asked for
    results_ : every figure, laid out as in results.json

    The other attributes are those of `MultisiteSVC`.
    """

    def __init__(
        self,
        *,
        penalty: str = "elastic_net",
        coupling: str = "multitask",
        lam: float | Sequence[float] | None = None,
        gamma: float | Sequence[float] | None = None,
        mu: float | Sequence[float] | None = None,
        cv: int = 5,
        criterion: str = "auc",
        nested: bool = False,
        permutations: int = 0,
        refits: int = 0,
        leave_site_out: bool = False,
        random_state: int | np.random.RandomState | None = 0,
        loss: str = "hinge",
        class_weight: str | dict[Any, float] | None = None,
        tangent: bool = False,
        shrinkage: float = 0.0,
        remove_covariates: bool = False,
        combat: bool = False,
        standardize: bool = False,
        rescale: bool = True,
        site_column: Column | None = None,
        covariate_columns: Sequence[Column] | None = None,
        group_column: Column | None = None,
        atlas: AtlasSpec = None,
        fit_intercept: bool = True,
        tol: float = 1e-3,
        max_iter: int | None = None,
        solver: str = "auto",
        engine: str = "local",
        masked: bool = False,
    ) -> None:
        self.penalty = penalty
        self.coupling = coupling
        self.lam = lam
        self.gamma = gamma
        self.cv = cv
        self.criterion = criterion
        self.nested = nested
        self.permutations = permutations
        self.refits = refits
        self.leave_site_out = leave_site_out
        self.random_state = random_state
        self.mu = mu
        self.loss = loss
        self.class_weight = class_weight
        self.tangent = tangent
        self.shrinkage = shrinkage
        self.remove_covariates = remove_covariates
        self.combat = combat
        self.standardize = standardize
        self.rescale = rescale
        self.site_column = site_column
        self.covariate_columns = covariate_columns
        self.group_column = group_column
        self.atlas = atlas
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.solver = solver
        self.engine = engine
        self.masked = masked

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sites: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        covariates: ArrayLike | None = None,
    ) -> Self:
        """Rows with the same value in `groups`, such as a family, stay together in folds and resamples."""
        if not isinstance(self.cv, Integral) or self.cv < 2:
            raise InputError(f"cv is a number of folds, at least 2: sites draw their own. Got {self.cv!r}.")
        state = self.random_state
        seed = int(state if isinstance(state, Integral) else check_random_state(state).randint(2**31 - 1))
        self.results_ = self._train(
            X,
            y,
            sites,
            groups,
            covariates,
            seed,
            folds=int(self.cv),
            criterion=self.criterion,
            nested=bool(self.nested),
            permutations=self.permutations,
            refits=self.refits,
            leave_site_out=bool(self.leave_site_out),
        )
        search, auc = self.results_["search"], self.results_["estimate"]["within_site_auc"]
        cells, best = search["cells"], search["cells"][search["best_cell"]]
        self.lam_, self.gamma_, self.mu_ = best["lam"], best["gamma"], best.get("mu", 0.0)
        self.best_score_ = best["within_site_auc" if self.criterion == "auc" else "accuracy"]
        self.auc_, self.auc_interval_ = auc["value"], (auc["low"], auc["high"])
        self.cv_results_ = {name: np.array([cell[name] for cell in cells]) for name in best}
        test, refitted = self.results_["permutation_test"], self.results_["selection_frequency"]
        self.p_value_ = test and test["p"]
        self.selection_frequency_ = refitted and np.array(refitted["counts"]) / refitted["refits"]
        return self

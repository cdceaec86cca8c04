"""The linear classifiers: one fit, and a cross-validated search."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from federated.errors import InputError
from federated.estimators.base import MultisiteClassifier
from federated.estimators.columns import Column


@dataclass(kw_only=True, eq=False, repr=False)
class MultisiteSVC(MultisiteClassifier):
    """A sparse linear SVM for each site, trained together.

    Parameters
    ----------
    penalty : "elastic_net", "graphnet", "fused_lasso" or "total_variation"
        All but the first smooth the weights of neighbouring edges, and need `atlas`.
    coupling : "multitask", "shared", "separate" or "pooled"
        The sites select the same edges; are also pulled to their mean; share nothing; or share one model.
    lam, gamma : float
        The strengths of the sparsity term and of `penalty`.
    mu : float
        The strength of the pull, which only "shared" has.
    loss : "hinge", "squared_hinge", "huberized_hinge" or "logistic"
        The last gives `predict_proba`.
    class_weight : None, "balanced" or a dict from class to weight
        "balanced" gives a site's two classes the same weight.
    logarithm : bool
        X holds correlations, and the features are each row's `matrix_logarithm`.
    tangent, remove_covariates, combat, standardize : bool
        Steps that are learnt from the training rows and applied to the features, in this order.
    shrinkage : float
        With `tangent`, the share of the way to the identity that each matrix is first moved.
    rescale : bool
        If the features are in mixed units, penalise each weight as if its feature had a standard deviation
        of 1. `coef_` stays in the units of X.
    site_column : str, int or None
        The column of X that holds each row's site, by name or position. None finds a column called "site".
    covariate_columns : list of str or int, or None
        The columns of X that hold covariates. Neither they nor the site are features.
    atlas : regions × 3 array, path or built-in name
        The features are then edges, in the order of `numpy.tril_indices(regions, -1)`.
    fit_intercept : bool
        An unpenalised offset for each site (one in all when pooled).
    tol : float
        The relative duality gap to reach.
    max_iter : int or None
        The most rounds to take; None leaves it to the solver.
    solver : "auto" or "paper"
    engine : "local" or "ray"
    masked : bool
        Mask the sums, as a consortium does.

    Attributes
    ----------
    sites_ : the sites' names, sorted
    coef_, intercept_ : sites × features, and one for each site
    mean_coef_, mean_intercept_ : if shared or pooled, the model for a site that did not train
    objective_, gap_, n_iter_ : the objective, its certified relative gap, and the rounds taken
    """

    lam: float = 2**-7
    gamma: float = 2**-10
    mu: float = 1.0

    def fit(
        self, X: ArrayLike, y: ArrayLike, sites: ArrayLike | None = None, covariates: ArrayLike | None = None
    ) -> Self:
        """`sites` gives the site of each row. Without it or a column of sites, they are all one site."""
        if any(values is None or len(values) != 1 for values in self._hyperparameters().values()):
            raise InputError(
                "MultisiteSVC takes one lam, one gamma and one mu. To search several, use MultisiteSVCCV."
            )
        self._train(X, y, sites, None, covariates, seed=0, folds=0)
        return self


@dataclass(kw_only=True, eq=False, repr=False)
class MultisiteSVCCV(MultisiteClassifier):
    """`MultisiteSVC` with its hyperparameters chosen by cross-validation inside each site, then refitted.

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
    lam_, gamma_, mu_ : the chosen hyperparameters
    auc_, auc_interval_ : the within-site AUC corrected for that choice, and its 95% interval
    best_score_ : the criterion at the chosen grid point, which is optimistic
    cv_results_ : an array for each of lam, gamma, mu (if shared), within_site_auc, accuracy and sparsity
    p_value_, selection_frequency_ : None unless asked for
    results_ : every figure, laid out as in results.json

    The other attributes are those of `MultisiteSVC`.
    """

    lam: float | Sequence[float] | None = None
    gamma: float | Sequence[float] | None = None
    mu: float | Sequence[float] | None = None
    rescale: bool = True
    cv: int = 5
    criterion: str = "auc"
    nested: bool = False
    permutations: int = 0
    refits: int = 0
    leave_site_out: bool = False
    random_state: int | np.random.RandomState | None = 0
    group_column: Column | None = None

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

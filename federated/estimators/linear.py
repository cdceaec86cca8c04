"""The linear classifiers and regressions: one fit, and a cross-validated search."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from federated.analyses.linear.objective.losses import LOSSES
from federated.errors import InputError
from federated.estimators.base import ROUTED, MultisiteEstimator
from federated.estimators.columns import Column
from federated.estimators.inputs import (
    class_targets,
    classes_of,
    codes,
    numbers_or_unknown,
    targets_or_unknown,
    weight_of_classes,
)
from federated.outcomes import Continuous, Outcome, SeveralClasses, TwoClasses, outcome_of
from federated.validation.calibration import class_probabilities
from federated.validation.plan import HYPERPARAMETERS


@dataclass(kw_only=True, eq=False, repr=False)
class _OneFit(MultisiteEstimator):
    lam: float = 2**-7
    gamma: float = 2**-10
    mu: float = 1.0

    def fit(
        self, X: ArrayLike, y: ArrayLike, sites: ArrayLike | None = None, covariates: ArrayLike | None = None
    ) -> Self:
        """`sites` gives the site of each row. Without it or a column of sites, they are all one site."""
        if any(values is None or len(values) != 1 for values in self._hyperparameters().values()):
            name = type(self).__name__
            raise InputError(f"{name} takes one lam, one gamma and one mu. To search several, use {name}CV.")
        self._train(X, y, sites, None, covariates, seed=0, folds=0)
        return self


@dataclass(kw_only=True, eq=False, repr=False)
class _GridSearch(MultisiteEstimator):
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
    blocks: Mapping[str, Any] | None = None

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
        results, outcome = self.results_, outcome_of(self.results_)
        self._keep_estimate(results["estimate"], outcome)
        self.p_value_ = (test := results["permutation_test"]) and test["p"]
        criterion, blocks = outcome.score_for(self.criterion).key, results.get("blocks", ())
        chosen = {block["name"]: _chosen(block, criterion) for block in blocks}
        for name, value in (next(iter(chosen.values())) if blocks else _chosen(results, criterion)).items():
            setattr(self, name, {block: own[name] for block, own in chosen.items()} if blocks else value)
        self.block_weights_ = {block["name"]: block["weight"] for block in blocks} or None
        return self

    @abstractmethod
    def _keep_estimate(self, estimate: Any, outcome: Outcome) -> None: ...


def _chosen(results: Any, criterion: str) -> dict[str, Any]:
    """The attributes that tell of one search."""
    cells, refitted = results["search"]["cells"], results.get("selection_frequency")
    best = cells[results["search"]["best_cell"]]
    return {
        **{f"{name}_": best.get(name, 0.0) for name in HYPERPARAMETERS},
        "best_score_": best[criterion],
        "cv_results_": {name: np.array([cell[name] for cell in cells]) for name in best},
        "selection_frequency_": refitted and np.array(refitted["counts"]) / refitted["refits"],
    }


@dataclass(kw_only=True, eq=False, repr=False)
class _Classifier(ClassifierMixin, MultisiteEstimator):
    __metadata_request__predict_proba: ClassVar = ROUTED
    __metadata_request__decision_function: ClassVar = ROUTED

    loss: str = "hinge"
    class_weight: str | dict[Any, float] | None = None
    solver: str = "auto"

    def decision_function(
        self, X: ArrayLike, sites: ArrayLike | None = None, covariates: ArrayLike | None = None
    ) -> NDArray[np.float64]:
        """Above 0 means `classes_[1]`. Of more than two classes, there is a column for each."""
        return self._decide(X, sites, covariates)[0]

    def predict(
        self, X: ArrayLike, sites: ArrayLike | None = None, covariates: ArrayLike | None = None
    ) -> np.ndarray:
        values = self.decision_function(X, sites, covariates)
        return self.classes_[values.argmax(axis=1) if values.ndim > 1 else (values > 0).astype(np.intp)]

    @available_if(lambda self: self.loss in tuple(LOSSES) and LOSSES[self.loss].gives_probabilities)
    def predict_proba(
        self, X: ArrayLike, sites: ArrayLike | None = None, covariates: ArrayLike | None = None
    ) -> NDArray[np.float64]:
        """A column for each of `classes_`."""
        values, model_of = self._decide(X, sites, covariates)
        log_odds = self._links[model_of, ..., 0] * values + self._links[model_of, ..., 1]
        return class_probabilities(log_odds) if values.ndim > 1 else expit(np.outer(log_odds, [-1, 1]))

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        sites: ArrayLike | None = None,
        covariates: ArrayLike | None = None,
    ) -> float:
        """Accuracy."""
        return float(accuracy_score(y, self.predict(X, sites, covariates), sample_weight=sample_weight))

    def _read_targets(self, y: np.ndarray) -> tuple[Outcome, np.ndarray]:
        self.classes_ = classes_of(y)
        names, targets = tuple(map(str, self.classes_)), class_targets(self.classes_)
        outcome = SeveralClasses(names) if len(names) > 2 else TwoClasses(names[1:], names[:1])
        return outcome, targets[np.searchsorted(self.classes_, y)]

    def _known_targets(self, y: ArrayLike, subjects: int) -> NDArray[np.float64]:
        return targets_or_unknown(y, self.classes_, subjects)

    def _own_settings(self) -> dict[str, Any]:
        return {"solver": self.solver, "class_weight": weight_of_classes(self.class_weight, self.classes_)}


@dataclass(kw_only=True, eq=False, repr=False)
class MultisiteSVC(_OneFit, _Classifier):
    """A sparse linear SVM for each site, trained together.

    Parameters
    ----------
    penalty : "elastic_net", "graphnet", "fused_lasso" or "total_variation"
        All but the first smooth the weights of neighbouring edges, and need `atlas`.
    coupling : "multitask", "shared", "separate" or "pooled"
        The sites select the same edges; are also pulled to their mean; share nothing; or share one model.
    lam, gamma : float
        The regularisation parameters of the sparsity term and of `penalty`.
    mu : float
        The weight of the pull to the mean, which only "shared" has.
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
    coef_, intercept_ : sites × features, and one for each site. Of more than two classes, each of which is
        fitted against the rest: sites × classes × features, and sites × classes
    mean_coef_, mean_intercept_ : if shared or pooled, the model for a site that did not train
    objective_, gap_, n_iter_ : the objective, its certified relative gap, and the rounds taken
    """


@dataclass(kw_only=True, eq=False, repr=False)
class MultisiteSVCCV(_GridSearch, _Classifier):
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
    blocks : dict or None
        From each block's name to its columns of X; or to a dict of "columns" and the parameters in which it
        differs, such as "atlas". What tells of one search, such as `lam_`, is then a dict by block.

    The other parameters are those of `MultisiteSVC`, but `rescale` is on by default.

    Attributes
    ----------
    lam_, gamma_, mu_ : the chosen hyperparameters
    auc_, auc_interval_ : the within-site AUC corrected for that choice, and its 95% interval
    best_score_ : the criterion at the chosen grid point, which is optimistic
    cv_results_ : an array for each of lam, gamma, mu (if shared), within_site_auc, accuracy and sparsity
    p_value_, selection_frequency_ : None unless asked for
    block_weights_ : each block's share of the model, or None
    results_ : every figure, laid out as in results.json

    The other attributes are those of `MultisiteSVC`.
    """

    def _keep_estimate(self, estimate: Any, outcome: Outcome) -> None:
        auc = estimate[outcome.scores[0].key]
        self.auc_, self.auc_interval_ = auc["value"], (auc["low"], auc["high"])


@dataclass(kw_only=True, eq=False, repr=False)
class _Regressor(RegressorMixin, MultisiteEstimator):
    loss: str = "squared"

    def predict(
        self, X: ArrayLike, sites: ArrayLike | None = None, covariates: ArrayLike | None = None
    ) -> NDArray[np.float64]:
        return self._decide(X, sites, covariates)[0]

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        sites: ArrayLike | None = None,
        covariates: ArrayLike | None = None,
    ) -> float:
        """R² over each site's own mean. With one site, it is the usual R²."""
        predicted = self.predict(X, sites, covariates)
        targets, sites = column_or_1d(y, dtype=np.float64), self._parts(X, sites, covariates).sites
        weights = np.ones(len(predicted)) if sample_weight is None else np.asarray(sample_weight, np.float64)
        check_consistent_length(predicted, targets, weights)
        site_of = codes(np.zeros(len(predicted)) if sites is None else sites, "sites", len(predicted))[1]
        totals, counts = np.bincount(site_of, weights * targets), np.bincount(site_of, weights)
        means = (totals / np.where(counts, counts, 1))[site_of]
        return float(r2_score(targets - means, predicted - means, sample_weight=weights))

    @property
    def target_scale_(self) -> float:
        check_is_fitted(self)
        return self._settings["target_scale"]

    def _read_targets(self, y: np.ndarray) -> tuple[Outcome, np.ndarray]:
        if len(y) < 2:
            raise InputError("X has only 1 sample, and a regression needs more.")
        if np.isnan(targets := self._known_targets(y, len(y))).any():
            raise InputError("y has a missing value. Leave those rows out.")
        return Continuous(), targets

    def _known_targets(self, y: ArrayLike, subjects: int) -> NDArray[np.float64]:
        return numbers_or_unknown(y, subjects)


@dataclass(kw_only=True, eq=False, repr=False)
class MultisiteRegressor(_OneFit, _Regressor):
    """A sparse linear regression for each site, trained together.

    The objective is that of y divided by its standard deviation within sites, so `lam`, `gamma` and `mu` do
    not depend on its unit. The weights, intercepts and predictions are in that unit.

    Parameters
    ----------
    loss : "squared" or "huber"
        Half the squared error; the second goes on straight beyond an error of one standard deviation.

    The other parameters are those of `MultisiteSVC`, less `class_weight` and `solver`.

    Attributes
    ----------
    target_scale_ : that standard deviation

    The other attributes are those of `MultisiteSVC`.
    """


@dataclass(kw_only=True, eq=False, repr=False)
class MultisiteRegressorCV(_GridSearch, _Regressor):
    """`MultisiteRegressor` with its hyperparameters chosen by cross-validation inside each site.

    Parameters
    ----------
    criterion : "r2", "mean_error" or "r"
        R² and the correlation are within-site, and the mean error is absolute.

    The other parameters are those of `MultisiteRegressor` and `MultisiteSVCCV`.

    Attributes
    ----------
    r2_, r2_interval_ : R² over each site's own mean, corrected for the choice, and its 95% interval
    r_, mean_error_ : the within-site correlation and the mean absolute error, corrected likewise
    cv_results_ : an array for each hyperparameter, within_site_r2, mean_error, within_site_r and sparsity

    The other attributes are those of `MultisiteRegressor` and `MultisiteSVCCV`.
    """

    criterion: str = "r2"

    def _keep_estimate(self, estimate: Any, outcome: Outcome) -> None:
        r2, error, r = (estimate[score.key] for score in outcome.scores)
        self.r2_, self.r2_interval_ = r2["value"], (r2["low"], r2["high"])
        self.mean_error_, self.r_ = error["value"], r["value"]

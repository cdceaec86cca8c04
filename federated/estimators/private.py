"""The differentially private classifier and regressor."""

from copy import copy
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags, check_array, check_X_y
from sklearn.utils.validation import check_is_fitted

from federated.analyses.linear.adaptation import PULL, adapt
from federated.analyses.private.accounting import Budget
from federated.analyses.private.analysis import check_groups
from federated.analyses.private.coordinator import checked_range, run_private
from federated.atlas import load_atlas
from federated.coordinator.journal import Journal
from federated.data.cohort import Cohort
from federated.engines.simulated import simulated_federation
from federated.errors import InputError
from federated.estimators.columns import Column, NamedColumns, naming_text
from federated.estimators.inputs import (
    FLOATS,
    checked_features,
    codes,
    sites_and_groups,
    targets_or_unknown,
    two_classes,
)
from federated.features.edges import are_correlations, regions_of
from federated.features.logarithm import matrix_logarithm
from federated.outcomes import Continuous, Outcome, TwoClasses
from federated.site.privacy.policy import Policy
from federated.site.setup import SiteSetup

_REPORTED = ("people", "cases", "count_deviation", "modes", "steps", "shares")


@dataclass(kw_only=True, eq=False, repr=False)
class _PrivateModel(BaseEstimator):
    __metadata_request__fit: ClassVar = {"sites": True}
    __metadata_request__predict: ClassVar = {"sites": True}
    __metadata_request__score: ClassVar = {"sites": True}

    epsilon: float = 2.0
    delta: float = 1e-5
    atlas: str | Path | ArrayLike | None = None
    logarithm: bool | None = None
    site_column: Column | None = None
    group_column: Column | None = None
    engine: str = "local"

    def fit(
        self, X: ArrayLike, y: ArrayLike, sites: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Rows with the same value of `groups`, such as one person's scans, are protected together."""
        for name in ("coef_", "mean_coef_", "feature_names_in_"):
            self.__dict__.pop(name, None)  # a fit that fails must not leave an older model looking current
        budget = Budget(self.epsilon, self.delta)
        columns = NamedColumns.of(X, self.site_column, None, self.group_column)
        features, sites, _, groups = columns.split(X, sites, None, groups)
        with naming_text(features):
            features, labels = check_X_y(features, y, dtype=FLOATS, estimator=self)
        targets, outcome, target_range = self._targets(labels)
        names, site_of, groups = sites_and_groups(sites, groups, len(labels), check_groups)
        people = np.arange(len(labels)) if groups is None else groups
        centres = None if self.atlas is None else load_atlas(self.atlas).centres
        self._logarithm = self._takes_logarithm(features.shape[1])
        features = self._features(features)
        setups = []
        for k, name in enumerate(names):
            (rows,) = np.nonzero(site_of == k)
            cohort = Cohort(
                tuple(map(str, rows)), features[rows], targets[rows], people[rows], outcome=outcome
            )
            setups.append(SiteSetup(str(name), cohort, policy=Policy(simulated=True)))
        with simulated_federation(setups, self.engine) as federation:
            result = Journal().persist(
                federation, lambda: run_private(federation, budget, centres, target_range)
            )
        self.sites_, self._columns = names, columns
        self.n_features_in_ = columns.width or features.shape[1]
        if columns.names:
            self.feature_names_in_ = np.array(columns.names, dtype=object)
        self.mean_coef_, self.mean_intercept_ = np.array(result.weights), result.intercept
        self.results_ = {name: getattr(result, name) for name in _REPORTED}
        self.results_ |= {"guarantee": asdict(result.guarantee), "scores": asdict(result.scores)}
        self._target = result.target
        self.results_["traffic"] = asdict(federation.traffic)
        self.coef_ = np.tile(self.mean_coef_, (len(names), 1))
        self.intercept_ = np.full(len(names), self.mean_intercept_)
        return self

    def _targets(self, y: np.ndarray) -> tuple[np.ndarray, Outcome, tuple[float, float] | None]:
        """As the sites take them, with their kind and any range."""
        raise NotImplementedError

    def _adapted(self, features: np.ndarray, y: ArrayLike, pull: float) -> tuple[np.ndarray, float]:
        raise NotImplementedError

    def _decisions(self, X: ArrayLike, sites: ArrayLike | None) -> NDArray[np.float64]:
        """The site matters only once `adapt` has given it weights of its own."""
        features, sites = self._parts(X, sites)
        decisions = features @ self.mean_coef_ + self.mean_intercept_
        if sites is not None:
            names, site_of = codes(sites, "sites", len(features))
            own = dict(zip(self.sites_.tolist(), zip(self.coef_, self.intercept_, strict=True), strict=True))
            for k, name in enumerate(names.tolist()):
                weights, intercept = own.get(name, (self.mean_coef_, self.mean_intercept_))
                if intercept != self.mean_intercept_ or not np.array_equal(weights, self.mean_coef_):
                    decisions[site_of == k] = features[site_of == k] @ weights + intercept
        return decisions

    def adapt(self, X: ArrayLike, y: ArrayLike, site: Any, pull: float = PULL) -> Self:
        """A copy in which `site`, whether or not it trained, has the model moved towards these subjects.

        Those weights have no noise of their own, so the copy must stay at the site.
        """
        moved = self._adapted(self._parts(X, None)[0], y, pull)
        adapted = copy(self)
        adapted.sites_, places = codes([*self.sites_.tolist(), site], "sites", len(self.sites_) + 1)
        adapted.coef_ = np.empty((len(adapted.sites_), len(self.mean_coef_)))
        adapted.intercept_ = np.empty(len(adapted.sites_))
        adapted.coef_[places[:-1]], adapted.intercept_[places[:-1]] = self.coef_, self.intercept_
        adapted.coef_[places[-1]], adapted.intercept_[places[-1]] = moved
        return adapted

    def _takes_logarithm(self, width: int) -> bool:
        if not isinstance(self.logarithm, bool | np.bool_ | None):
            raise InputError(f"logarithm must be True, False or None; got {self.logarithm!r}.")
        if self.logarithm and regions_of(width) is None:
            raise InputError(f"No number of regions has {width:,} edges. Leave logarithm out.")
        return self.atlas is not None if self.logarithm is None else bool(self.logarithm)

    def _features(self, rows: np.ndarray) -> np.ndarray:
        """Row by row, so that no subject decides what happens to the others."""
        which = [self._logarithm and are_correlations(row[None]) for row in rows]
        if any(which):
            rows = rows.copy()
            rows[which] = matrix_logarithm(rows[which])
        return rows

    def _parts(self, X: ArrayLike, sites: ArrayLike | None) -> tuple[np.ndarray, Any]:
        check_is_fitted(self)
        found = self._columns.matched(X).split(X, sites)
        features = checked_features(self, found.features, len(self.mean_coef_), finite=True)
        return self._features(features), found.sites

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")


@dataclass(kw_only=True, eq=False, repr=False)
class PrivateClassifier(ClassifierMixin, _PrivateModel):
    """One linear model for all sites, which is differentially private for each row or group.

    Every call of `fit` draws new noise, which no seed can repeat, and spends the budget again.

    Parameters
    ----------
    epsilon, delta : float
        The guarantee. Everything else about the fit follows from them.
    atlas : regions × 3 array, path or built-in name
        The features are then edges, in the order of `numpy.tril_indices(regions, -1)`, and the weights are
        smooth in space. Without one, the features may be in any units.
    logarithm : bool or None
        Replace each row that lies between -1 and 1, as correlations do, by its `matrix_logarithm`. None
        does so if there is an atlas.
    site_column, group_column : str, int or None
        The columns of X that hold `sites` and `groups`. The first finds a column called "site" by itself.
    engine : "local" or "ray"

    Attributes
    ----------
    mean_coef_, mean_intercept_ : the private model, with a weight for each feature after any logarithm
    sites_, coef_, intercept_ : the same for each site, until `adapt` changes a site's own
    auc_, auc_interval_ : the within-site AUC without each row's own part in the model, and its 95% interval.
        Noise draws `auc_` towards 0.5, and it is None if the noise leaves the interval wider than 0.5
    results_ : the guarantee, the noisy counts and scores, how the budget was spent, and the traffic
    """

    __metadata_request__decision_function: ClassVar = {"sites": True}

    @property
    def auc_(self) -> float | None:
        return self.results_["scores"]["within_site_auc"]["value"]

    @property
    def auc_interval_(self) -> tuple[float, float]:
        auc = self.results_["scores"]["within_site_auc"]
        return auc["low"], auc["high"]

    def decision_function(self, X: ArrayLike, sites: ArrayLike | None = None) -> NDArray[np.float64]:
        """Above 0 means `classes_[1]`."""
        return self._decisions(X, sites)

    def predict(self, X: ArrayLike, sites: ArrayLike | None = None) -> np.ndarray:
        is_case = self._decisions(X, sites) > 0
        return self.classes_[is_case.astype(np.intp)]

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        sites: ArrayLike | None = None,
    ) -> float:
        """Accuracy."""
        return float(accuracy_score(y, self.predict(X, sites), sample_weight=sample_weight))

    def _targets(self, y: np.ndarray) -> tuple[np.ndarray, Outcome, None]:
        self.classes_ = two_classes(y)
        return np.where(y == self.classes_[1], 1, -1).astype(np.int8), TwoClasses(), None

    def _adapted(self, features: np.ndarray, y: ArrayLike, pull: float) -> tuple[np.ndarray, float]:
        signs = np.nan_to_num(targets_or_unknown(y, self.classes_, len(features)))
        start = self.mean_coef_, self.mean_intercept_
        return adapt(features[signs != 0], signs[signs != 0], *start, class_weight="balanced", pull=pull)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class, tags.classifier_tags.poor_score = False, True
        tags.non_deterministic = True
        return tags


@dataclass(kw_only=True, eq=False, repr=False)
class PrivateRegressor(RegressorMixin, _PrivateModel):
    """`PrivateClassifier` for a number. Its scores are in `results_`.

    Parameters
    ----------
    target_range : two numbers
        The least and the most that are plausible, from what is known beforehand and not from the data.
    """

    target_range: tuple[float, float] | None = None

    def predict(self, X: ArrayLike, sites: ArrayLike | None = None) -> NDArray[np.float64]:
        return self._decisions(X, sites)

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        sites: ArrayLike | None = None,
    ) -> float:
        """R², with the sites mixed."""
        return float(r2_score(y, self.predict(X, sites), sample_weight=sample_weight))

    def _targets(self, y: ArrayLike) -> tuple[np.ndarray, Outcome, tuple[float, float]]:
        targets = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
        return targets, Continuous(), checked_range(self.target_range)

    def _adapted(self, features: np.ndarray, y: ArrayLike, pull: float) -> tuple[np.ndarray, float]:
        assert self._target
        start, unit = (self.mean_coef_, self.mean_intercept_), self._target.deviation
        features, targets = check_X_y(features, self._targets(y)[0])
        return adapt(features, targets, *start, loss="squared", pull=pull, unit=unit)

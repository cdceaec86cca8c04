"""The differentially private classifier."""

from copy import copy
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, check_array, check_X_y
from sklearn.utils.validation import check_is_fitted

from federated.analyses.linear.adaptation import PULL, adapt
from federated.analyses.private.accounting import Budget
from federated.analyses.private.analysis import check_groups
from federated.analyses.private.coordinator import run_private
from federated.atlas import load_atlas
from federated.coordinator.journal import Journal
from federated.data.cohort import Cohort
from federated.engines.simulated import simulated_federation
from federated.errors import InputError
from federated.estimators.columns import Column, NamedColumns, naming_text
from federated.estimators.inputs import codes, targets_or_unknown, two_classes
from federated.features.edges import are_correlations, regions_of
from federated.features.logarithm import matrix_logarithm
from federated.site.privacy.policy import Policy
from federated.site.setup import ONLY_SITE, SiteSetup

_FLOATS = [np.float64, np.float32]
_REPORTED = ("controls", "cases", "count_deviation", "modes", "steps", "shares")


@dataclass(kw_only=True, eq=False, repr=False)
class PrivateClassifier(ClassifierMixin, BaseEstimator):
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
    auc_, auc_interval_ : the cross-validated within-site AUC, with noise, and its 95% interval
    results_ : the guarantee, the noisy counts and scores, how the budget was spent, and the traffic
    """

    __metadata_request__fit: ClassVar = {"sites": True}
    __metadata_request__predict: ClassVar = {"sites": True}
    __metadata_request__decision_function: ClassVar = {"sites": True}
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
            features, labels = check_X_y(features, y, dtype=_FLOATS, estimator=self)
        classes = two_classes(labels)
        names, site_of = codes([ONLY_SITE] * len(labels) if sites is None else sites, "sites", len(labels))
        people = np.arange(len(labels)) if groups is None else codes(groups, "groups", len(labels))[1]
        check_groups(zip(people.tolist(), site_of.tolist(), strict=True))
        centres = None if self.atlas is None else load_atlas(self.atlas).centres
        self._logarithm = self._takes_logarithm(features.shape[1])
        features, signs = self._features(features), np.where(labels == classes[1], 1, -1).astype(np.int8)
        setups = []
        for k, name in enumerate(names):
            (rows,) = np.nonzero(site_of == k)
            cohort = Cohort(tuple(map(str, rows)), features[rows], signs[rows], people[rows])
            setups.append(SiteSetup(str(name), cohort, policy=Policy(simulated=True)))
        with simulated_federation(setups, self.engine) as federation:
            result = Journal().persist(federation, lambda: run_private(federation, budget, centres))
        self.classes_, self.sites_, self._columns = classes, names, columns
        self.n_features_in_ = columns.width or features.shape[1]
        if columns.names:
            self.feature_names_in_ = np.array(columns.names, dtype=object)
        self.mean_coef_, self.mean_intercept_ = np.array(result.weights), result.intercept
        auc = result.scores.within_site_auc
        self.auc_, self.auc_interval_ = auc.value, (auc.low, auc.high)
        self.results_ = {name: getattr(result, name) for name in _REPORTED}
        self.results_ |= {"guarantee": asdict(result.guarantee), "scores": asdict(result.scores)}
        self.results_["traffic"] = asdict(federation.traffic)
        self.coef_ = np.tile(self.mean_coef_, (len(names), 1))
        self.intercept_ = np.full(len(names), self.mean_intercept_)
        return self

    def decision_function(self, X: ArrayLike, sites: ArrayLike | None = None) -> NDArray[np.float64]:
        """Above 0 means `classes_[1]`. The site matters only once `adapt` has given it weights of its own."""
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

    def predict(self, X: ArrayLike, sites: ArrayLike | None = None) -> np.ndarray:
        is_case = self.decision_function(X, sites) > 0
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

    def adapt(self, X: ArrayLike, y: ArrayLike, site: Any, pull: float = PULL) -> Self:
        """A copy in which `site`, whether or not it trained, has the model moved towards these subjects.

        Those weights have no noise of their own, so the copy must stay at the site.
        """
        features, _ = self._parts(X, None)
        signs = np.nan_to_num(targets_or_unknown(y, self.classes_, len(features)))
        start = self.mean_coef_, self.mean_intercept_
        moved = adapt(features[signs != 0], signs[signs != 0], *start, class_weight="balanced", pull=pull)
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
        with naming_text(found.features):
            features = check_array(found.features, dtype=_FLOATS, estimator=self)
        if features.shape[1] != len(self.mean_coef_):
            raise InputError(
                f"X has {features.shape[1]} features, but {type(self).__name__} is expecting "
                f"{len(self.mean_coef_)} features as input."
            )
        return self._features(features), found.sites

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class, tags.classifier_tags.poor_score = False, True
        tags.non_deterministic = True
        return tags

"""What both estimators do: run a study of the caller's rows, and predict from its weights."""

from copy import copy
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, assert_all_finite
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from federated.coordinator.cohorts import open_cohorts
from federated.coordinator.journal import Journal
from federated.coordinator.new_sites import mean_model
from federated.coordinator.plan import Plan
from federated.coordinator.training import train, warn_if_unconverged
from federated.engines.simulated import check_groups, simulated_federation, simulated_secret
from federated.errors import InputError, SiteError
from federated.estimators.inputs import (
    codes,
    covariate_table,
    signs_or_unknown,
    strengths,
    take,
    two_classes,
    weight_of_classes,
)
from federated.maths.adaptation import PULL, adapt
from federated.maths.decisions import decisions
from federated.maths.model import Model
from federated.maths.preparation import Preparation
from federated.maths.transform import Rows, Transform
from federated.protocol.arrays import unpack
from federated.protocol.envelope_pb2 import Request
from federated.protocol.weights_pb2 import WeightsRequest
from federated.site.cohort import Cohort
from federated.site.policy import Policy
from federated.site.setup import ONLY_SITE, SiteSetup

AtlasSpec = str | Path | ArrayLike | None

# The caller holds every row already.
_OPEN_POLICY = Policy(1, site_figures=True, weights=True, plain_sums=True, leave_out=True, simulated=True)
_STEPS = ("tangent", "remove_covariates", "combat", "standardize")
_ROUTED = {"sites": True, "covariates": True}


class MultisiteClassifier(ClassifierMixin, BaseEstimator):
    # With metadata routing on, these arrive without having to be asked for.
    __metadata_request__fit: ClassVar = _ROUTED
    __metadata_request__predict: ClassVar = _ROUTED
    __metadata_request__predict_proba: ClassVar = _ROUTED
    __metadata_request__decision_function: ClassVar = _ROUTED
    __metadata_request__score: ClassVar = _ROUTED

    penalty: str
    coupling: str
    lam: Any
    gamma: Any
    mu: Any
    loss: str
    class_weight: str | dict[Any, float] | None
    atlas: AtlasSpec
    fit_intercept: bool
    tol: float
    max_iter: int | None
    solver: str
    engine: str
    masked: bool

    def decision_function(
        self, X: ArrayLike, sites: ArrayLike | None = None, covariates: ArrayLike | None = None
    ) -> NDArray[np.float64]:
        """Above 0 means `classes_[1]`."""
        check_is_fitted(self)
        features = validate_data(self, X, reset=False, ensure_all_finite=False)
        site_of, row_of_site = self._locate(sites, len(features))
        if self._transforms[0].steps:
            assert_all_finite(features, input_name="X")
            given = Rows(features, covariate_table(covariates, len(features)))
            features = np.empty(features.shape, dtype=np.float32)
            for site, row in enumerate(row_of_site):
                (rows,) = np.nonzero(site_of == site)
                transform = self._transforms[0].for_new_site() if row < 0 else self._transforms[row]
                features[rows] = transform.apply(_rows_of(given, rows))
        weights, intercepts = self.coef_, self.intercept_
        if (row_of_site < 0).any():
            weights, intercepts = (
                np.vstack([weights, self.mean_coef_]),
                np.append(intercepts, self.mean_intercept_),
            )
        values = decisions(features, weights, intercepts, (row_of_site % len(weights))[site_of])
        # A NaN in a row shows in its decision, which saves a pass over X.
        assert_all_finite(features[~np.isfinite(values)], input_name="X")
        return values

    def predict(
        self, X: ArrayLike, sites: ArrayLike | None = None, covariates: ArrayLike | None = None
    ) -> np.ndarray:
        is_case = self.decision_function(X, sites, covariates) > 0
        return self.classes_[is_case.astype(np.intp)]

    @available_if(lambda self: self.loss == "logistic")
    def predict_proba(
        self, X: ArrayLike, sites: ArrayLike | None = None, covariates: ArrayLike | None = None
    ) -> NDArray[np.float64]:
        """A column for each of `classes_`."""
        return expit(np.outer(self.decision_function(X, sites, covariates), [-1, 1]))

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

    def adapt(
        self,
        X: ArrayLike,
        y: ArrayLike,
        site: Any,
        covariates: ArrayLike | None = None,
        pull: float = PULL,
    ) -> Self:
        """A copy that also has weights for a new `site`: the mean model, moved towards these subjects.

        A row whose `y` is None or NaN has no diagnosis, and serves only ComBat.
        """
        check_is_fitted(self)
        if not hasattr(self, "mean_coef_"):
            raise InputError('There is no mean model to adapt. Use coupling="shared" or "pooled".')
        names, places = codes([*self.sites_.tolist(), site], "sites", len(self.sites_) + 1)
        if len(names) == len(self.sites_):
            raise InputError(f"Site {site!r} has its own weights already. Give the new site another name.")
        features = validate_data(self, X, reset=False)
        signs = signs_or_unknown(y, self.classes_, len(features))
        given, shared = (
            Rows(features, covariate_table(covariates, len(features))),
            self._transforms[0].for_new_site(),
        )
        weights, intercept = adapt(
            shared.apply(given)[signs != 0],
            signs[signs != 0],
            self.mean_coef_,
            self.mean_intercept_,
            loss=self.loss,
            class_weight=weight_of_classes(self.class_weight, self.classes_),
            pull=pull,
        )
        adapted, place = copy(self), int(places[-1])
        adapted.sites_ = names
        adapted.coef_ = np.insert(self.coef_, place, weights, axis=0)
        adapted.intercept_ = np.insert(self.intercept_, place, intercept)
        adapted._transforms = [*self._transforms[:place], shared.at_site(given), *self._transforms[place:]]
        return adapted

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _train(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sites: ArrayLike | None,
        groups: ArrayLike | None,
        covariates: ArrayLike | None,
        seed: int,
        **validation: Any,
    ) -> dict[str, Any]:
        for name in ("coef_", "mean_coef_", "mean_intercept_"):
            self.__dict__.pop(name, None)  # a fit that fails must not leave an older model looking current
        features, labels = validate_data(self, X, y, dtype=[np.float64, np.float32], ensure_all_finite=False)
        classes = two_classes(labels)
        model, preparation = self._model(features.shape[1], classes), self._preparation()
        plan = Plan.for_model(
            model,
            self._strengths(),
            tol=self.tol,
            max_iter=self.max_iter,
            preparation=preparation,
            **validation,
        )
        names, site_of = codes([ONLY_SITE] * len(labels) if sites is None else sites, "sites", len(labels))
        group_of = None if groups is None else codes(groups, "groups", len(labels))[1]
        if group_of is not None:
            check_groups(model, zip(group_of.tolist(), site_of.tolist(), strict=True))
        given = Rows(features, covariate_table(covariates, len(labels)))
        signs = np.where(labels == classes[1], 1, -1).astype(np.int8)
        setups = [
            SiteSetup(
                name=str(name),
                source=_cohort(given, signs, group_of, np.flatnonzero(site_of == k)),
                policy=_OPEN_POLICY,
                secret=simulated_secret(seed, str(name)),
            )
            for k, name in enumerate(names)
        ]
        if preparation:
            assert_all_finite(features, input_name="X")
        try:
            results = self._run(setups, model, plan)
        except (InputError, SiteError):
            # The solver stops at a value that is not finite, so a sound fit is spared a pass over X.
            assert_all_finite(features, input_name="X")
            raise
        self.classes_, self.sites_ = classes, names
        self.objective_, self.gap_, self.n_iter_ = (
            results["model"][key] for key in ("objective", "gap", "rounds")
        )
        warn_if_unconverged(results)
        return results

    def _run(self, setups: list[SiteSetup], model: Model, plan: Plan) -> dict[str, Any]:
        with simulated_federation(setups, self.engine, self.masked) as federation:

            def attempt() -> dict[str, Any]:
                results = train(federation, open_cohorts(federation), model, plan)
                releases = federation.releases(Request(weights=WeightsRequest())).values()
                if model.has_mean:
                    mean = mean_model(federation)
                    self.mean_coef_, self.mean_intercept_ = mean[:-1], float(mean[-1])
                self._transforms = [
                    Transform.from_arrays({n: unpack(a) for n, a in r.transform.items()}, model.n_features)
                    for r in releases
                ]
                released = [unpack(release.weights) for release in releases]
                self.intercept_ = np.array([row[-1] for row in released])
                self.coef_ = np.stack([row[:-1] for row in released])
                return results

            return Journal().persist(federation, attempt) | {"traffic": asdict(federation.traffic)}

    def _strengths(self) -> dict[str, tuple[float, ...] | None]:
        names = ("lam", "gamma", "mu") if self.coupling == "shared" else ("lam", "gamma")
        return {n: None if (given := getattr(self, n)) is None else strengths(given, n) for n in names}

    def _preparation(self) -> Preparation:
        return Preparation(**{step: bool(getattr(self, step)) for step in _STEPS})

    def _model(self, n_features: int, classes: np.ndarray) -> Model:
        for name in ("fit_intercept", "masked", *_STEPS):
            if not isinstance(value := getattr(self, name), bool | np.bool_):
                raise InputError(f"{name} must be True or False; got {value!r}.")
        centres = None
        if self.atlas is not None:
            from federated.atlas import load_atlas

            centres = load_atlas(self.atlas).centres
        settings = (self.penalty, self.coupling, bool(self.fit_intercept), self.solver)
        return Model(n_features, *settings, centres, self.loss, weight_of_classes(self.class_weight, classes))

    def _locate(self, sites: ArrayLike | None, subjects: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Each subject's site, and each such site's row of `coef_`, or -1 if it did not train."""
        has_mean = hasattr(self, "mean_coef_")
        if sites is None:
            if len(self.sites_) > 1 and not has_mean:
                raise InputError(
                    "Each site has its own weights, so pass sites=, with the site of every row. Inside "
                    "GridSearchCV or cross_val_score, call sklearn.set_config(enable_metadata_routing=True) "
                    "first, and leave `scoring` unset."
                )
            return np.zeros(subjects, dtype=np.intp), np.array([0 if len(self.sites_) == 1 else -1])
        names, site_of = codes(sites, "sites", subjects)
        known = {name: row for row, name in enumerate(self.sites_.tolist())}
        if not has_mean and (unknown := [name for name in names.tolist() if name not in known]):
            raise InputError(
                f"The model has no weights for site {unknown[0]!r}; it was trained at "
                f'{", ".join(map(repr, known))}. To predict at a new site, use coupling="shared" or "pooled".'
            )
        spellings = {str(name).strip().casefold(): name for name in known}
        for name in names.tolist():
            if name not in known and (meant := spellings.get(str(name).strip().casefold())) is not None:
                raise InputError(f"Site {name!r} did not train, but {meant!r} did. Write it in the same way.")
        return site_of, np.array([known.get(name, -1) for name in names.tolist()], dtype=np.intp)


def _rows_of(given: Rows, rows: NDArray[np.intp]) -> Rows:
    covariates = None if given.covariates is None else given.covariates[rows]
    return replace(given, features=take(given.features, rows), covariates=covariates)


def _cohort(
    given: Rows, signs: NDArray[np.int8], groups: NDArray[np.intp] | None, rows: NDArray[np.intp]
) -> Cohort:
    own, ids = _rows_of(given, rows), tuple(map(str, rows.tolist()))
    return Cohort(
        ids, own.features, signs[rows], None if groups is None else groups[rows], covariates=own.covariates
    )

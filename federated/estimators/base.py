"""What all the linear estimators have in common."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import assert_all_finite, check_X_y
from sklearn.utils.validation import check_is_fitted

from federated.analyses.blocks.coordinator import train_blocks
from federated.analyses.linear.adaptation import PULL
from federated.analyses.linear.coordinator.training import train
from federated.analyses.linear.grids import plan_for
from federated.analyses.linear.kernels.decisions import decisions
from federated.analyses.linear.objective.couplings import COUPLINGS, WITH_A_MEAN, Coupling
from federated.analyses.linear.objective.model import Model
from federated.analyses.linear.site.weights import SiteModel
from federated.atlas import Atlas, load_atlas
from federated.errors import InputError, SiteError, in_block
from federated.estimators.blocks import BlockEstimator, divided, parts_of, with_logarithms
from federated.estimators.columns import Column, NamedColumns, Parts, naming_text
from federated.estimators.inputs import (
    FLOATS,
    NEW_SITE,
    checked_features,
    codes,
    grid_values,
    locate,
    no_sites,
    rows_of,
    sites_and_groups,
)
from federated.estimators.training import Trained, cohort_of, train_sites
from federated.features.blocks import BLOCKS
from federated.features.preparation import Preparation
from federated.features.transform import Rows
from federated.outcomes import Outcome
from federated.report.model import warn_if_unconverged
from federated.results.fields import Results
from federated.results.folder import atlas_fields
from federated.validation.plan import Plan
from federated.validation.site.shared_people import shared_codes

_STEPS = ("tangent", "remove_covariates", "combat", "standardize")
ROUTED = {"sites": True, "covariates": True}


@dataclass(kw_only=True, eq=False, repr=False)
class MultisiteEstimator(BaseEstimator, ABC):
    # With metadata routing on, these arrive without having to be asked for.
    __metadata_request__fit: ClassVar = ROUTED
    __metadata_request__predict: ClassVar = ROUTED
    __metadata_request__score: ClassVar = ROUTED

    lam: Any = None
    gamma: Any = None
    mu: Any = None
    penalty: str = "elastic_net"
    coupling: str = "multitask"
    logarithm: bool = False
    tangent: bool = False
    shrinkage: float = 0.0
    remove_covariates: bool = False
    combat: bool = False
    standardize: bool = False
    rescale: bool = False
    site_column: Column | None = None
    covariate_columns: Sequence[Column] | None = None
    atlas: str | Path | ArrayLike | None = None
    fit_intercept: bool = True
    tol: float = 1e-3
    max_iter: int | None = None
    engine: str = "local"
    masked: bool = False
    if TYPE_CHECKING:  # its default depends on what is predicted
        loss: str = ""

    def _decide(
        self, X: ArrayLike, sites: ArrayLike | None, covariates: ArrayLike | None
    ) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
        """Each row's decision, and whose weights made it. The mean model comes after the sites."""
        check_is_fitted(self)
        features, sites, covariates, _ = self._parts(X, sites, covariates)
        if sites is None and self._depends_on_site():
            raise no_sites(self.sites_, has_mean=hasattr(self, "mean_coef_"))
        site_of, row_of_site = locate(sites, len(features), self.sites_, has_mean=hasattr(self, "mean_coef_"))
        if self._transforms[0].every_step:
            features = self._transformed(features, covariates, site_of, row_of_site)
        weights, intercepts = self.coef_, self.intercept_
        if NEW_SITE in row_of_site:
            row_of_site[row_of_site == NEW_SITE] = len(weights)
            weights = np.concatenate([weights, [self.mean_coef_]])
            intercepts = np.concatenate([intercepts, [self.mean_intercept_]])
        values = decisions(features, weights, intercepts, row_of_site[site_of])
        # A NaN in a row shows in its decision, which saves a pass over X.
        assert_all_finite(features[~np.isfinite(values.reshape(len(values), -1)[:, 0])], input_name="X")
        return values, row_of_site[site_of]

    def adapt(
        self,
        X: ArrayLike,
        y: ArrayLike,
        site: Any,
        covariates: ArrayLike | None = None,
        pull: float = PULL,
    ) -> Self:
        """A copy that also has weights for a new `site`: the mean model, moved towards these subjects.

        A row whose `y` is None or NaN has no outcome, and serves only ComBat.
        """
        check_is_fitted(self)
        if not hasattr(self, "mean_coef_"):
            raise InputError(f"There is no mean model to adapt. Use coupling={WITH_A_MEAN}.")
        names, places = codes([*self.sites_.tolist(), site], "sites", len(self.sites_) + 1)
        if len(names) == len(self.sites_):
            raise InputError(f"Site {site!r} has its own weights already. Give the new site another name.")
        features, _, covariates, _ = self._parts(X, None, covariates)
        assert_all_finite(features, input_name="X")
        targets = self._known_targets(y, len(features))
        given, (labelled,) = self._rows(features, covariates), np.nonzero(~np.isnan(targets))
        transform = self._transforms[0].for_new_site()
        mean = SiteModel(
            "", self.mean_coef_, self.mean_intercept_, settings=self._settings, transform=transform
        )
        own = mean.adapted(str(site), given, given.take(labelled), targets[labelled], pull)
        adapted, place = copy(self), int(places[-1])
        adapted.sites_ = names
        adapted.coef_ = np.insert(self.coef_, place, own.weights, axis=0)
        adapted.intercept_ = np.insert(self.intercept_, place, own.intercept, axis=0)
        adapted._links = np.insert(self._links, place, self._links[-1], axis=0)
        adapted._transforms = [*self._transforms[:place], own.transform, *self._transforms[place:]]
        return adapted

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _parts(self, X: ArrayLike, sites: ArrayLike | None, covariates: ArrayLike | None) -> Parts:
        found = self._columns.matched(X).split(X, sites, covariates)
        features = checked_features(self, found.features, self.coef_.shape[-1], finite=False)
        return found._replace(features=with_logarithms(features, self._logarithms))

    def _rows(self, features: np.ndarray, covariates: ArrayLike | None) -> Rows:
        transform = self._transforms[0]
        given = rows_of(features, covariates if transform.needs_covariates else None)
        for name, count in transform.unseen_categories(given).items():
            message = f"{count:,} rows have a category of {name!r} that did not train. It counts as missing."
            warnings.warn(message, stacklevel=2)
        return given

    def _depends_on_site(self) -> bool:
        """Always, at several sites, but for a pooled model that treats every site's features alike."""
        if not COUPLINGS[self.coupling].one_model:
            return len(self.sites_) > 1
        first, *others = (
            transform.arrays() | {"weights": weights, "intercept": intercept}
            for transform, weights, intercept in zip(
                self._transforms, self.coef_, self.intercept_, strict=True
            )
        )
        return any(not np.array_equal(own[key], first[key]) for own in others for key in first)

    def _transformed(
        self,
        features: np.ndarray,
        covariates: ArrayLike | None,
        site_of: NDArray[np.intp],
        row_of_site: NDArray[np.intp],
    ) -> NDArray[np.float32]:
        assert_all_finite(features, input_name="X")
        given = self._rows(features, covariates)
        transformed = np.empty(features.shape, dtype=np.float32)
        for site, row in enumerate(row_of_site):
            (rows,) = np.nonzero(site_of == site)
            transform = self._transforms[0].for_new_site() if row == NEW_SITE else self._transforms[row]
            transformed[rows] = transform.apply(given.take(rows))
        return transformed

    def _train(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sites: ArrayLike | None,
        groups: ArrayLike | None,
        covariates: ArrayLike | None,
        seed: int,
        **validation: Any,
    ) -> Results:
        for name in ("coef_", "mean_coef_", "mean_intercept_", "feature_names_in_"):
            self.__dict__.pop(name, None)  # a fit that fails must not leave an older model looking current
        columns = NamedColumns.of(
            X, self.site_column, self.covariate_columns, getattr(self, "group_column", None)
        )
        features, sites, covariates, groups = columns.split(X, sites, covariates, groups)
        with naming_text(features):
            features, labels = check_X_y(features, y, dtype=FLOATS, ensure_all_finite=False, estimator=self)
        outcome, targets = self._read_targets(labels)
        blocks = parts_of(self, columns, features)
        parts, studies = blocks or {"": BlockEstimator(slice(0, features.shape[1]), self)}, {}
        for name, (span, own) in parts.items():
            with in_block(name):
                studies[name] = own._study(span.stop - span.start, outcome, validation)
        _, model, plan = next(iter(studies.values()))
        names, site_of, group_of = sites_and_groups(sites, groups, len(labels), model.check_groups)
        self._logarithms = [span for span, own in parts.values() if own.logarithm]
        features = with_logarithms(features, self._logarithms)
        given = rows_of(features, covariates)
        if plan.preparation or plan.preparation.rescale or plan.folds:
            assert_all_finite(features, input_name="X")
        if model.has_mean and plan.folds and len(names) > 1:
            group_of = shared_codes(features, targets, site_of, group_of, seed)
        cohorts = {
            str(name): divided(
                cohort_of(np.flatnonzero(site_of == k), given, outcome, targets, group_of), blocks
            )
            for k, name in enumerate(names)
        }
        work = partial(train, model=model, plan=plan)
        if blocks:
            work = partial(train_blocks, blocks={name: study[1:] for name, study in studies.items()})
        try:
            trained = train_sites(cohorts, work, seed=seed, engine=self.engine, masked=self.masked)
        except (InputError, SiteError):
            # The solver stops at a value that is not finite, so a sound fit is spared a pass over X.
            assert_all_finite(features, input_name="X")
            raise
        self.sites_ = names
        self._columns, self.n_features_in_ = columns, columns.width or features.shape[1]
        if columns.names:
            self.feature_names_in_ = np.array(columns.names, dtype=object)
        self._keep(trained)
        warn_if_unconverged(trained.results)
        results = trained.results
        results["cohort"]["classes"] = dict(outcome.definition(None))
        holders: list[Any] = results["blocks"] if blocks else [results]
        for described, (name, (span, own)) in zip(holders, parts.items(), strict=True):
            described["atlas"] = atlas_fields(studies[name][0])
            described["cohort"] |= {
                "feature_names": list(columns.feature_names[span]) or None,
                "measure": "logarithm" if own.logarithm else "",
            }
        if blocks:
            results["atlas"], results["cohort"]["measure"] = None, BLOCKS
        return results

    def _study(
        self, n_features: int, outcome: Outcome, validation: dict[str, Any]
    ) -> tuple[Atlas | None, Model, Plan]:
        atlas = None if self.atlas is None else load_atlas(self.atlas)
        model, preparation = self._model(n_features, atlas), self._preparation()
        limits = {"tol": self.tol, "max_iter": self.max_iter}
        plan = plan_for(
            model, self._hyperparameters(), preparation=preparation, outcome=outcome, **limits, **validation
        )
        if self.logarithm:
            preparation.check("logarithm", n_covariates=1)  # which the sites check
        return atlas, model, plan

    def _keep(self, trained: Trained) -> None:
        self.coef_ = trained.weights
        self.intercept_ = trained.intercepts
        self._transforms = trained.transforms
        if trained.mean is not None:
            self.mean_coef_, self.mean_intercept_ = trained.mean[..., :-1], trained.mean[..., -1][()]
        final, self._links = trained.results["model"], trained.links
        self._settings: dict[str, Any] = {
            name: final[name] for name in ("loss", "class_weight", "thresholds")
        }
        self._settings |= {
            key: value
            for key, value in trained.results["cohort"].items()
            if key in ("outcome", "target_scale", "class_names")
        }
        self.objective_, self.gap_, self.n_iter_ = final.get("objective"), final["gap"], final["rounds"]

    def _hyperparameters(self) -> dict[str, tuple[float, ...] | None]:
        names = COUPLINGS.get(str(self.coupling), Coupling).hyperparameters  # `Model` refuses an unknown one
        return {n: None if (given := getattr(self, n)) is None else grid_values(given, n) for n in names}

    def _preparation(self) -> Preparation:
        steps: dict[str, Any] = {step: bool(getattr(self, step)) for step in _STEPS}
        return Preparation(
            **steps,
            shrinkage=self.shrinkage,
            rescale=bool(self.rescale) and self.atlas is None and not self.logarithm,
        )

    def _model(self, n_features: int, atlas: Atlas | None) -> Model:
        for name in ("fit_intercept", "masked", "rescale", "logarithm", *_STEPS):
            if not isinstance(value := getattr(self, name), bool | np.bool_):
                raise InputError(f"{name} must be True or False; got {value!r}.")
        centres = None if atlas is None else atlas.centres
        return Model(
            n_features,
            self.penalty,
            self.coupling,
            bool(self.fit_intercept),
            centres=centres,
            loss=self.loss,
            **self._own_settings(),
        )

    def _own_settings(self) -> dict[str, Any]:
        return {}

    @abstractmethod
    def _read_targets(self, y: np.ndarray) -> tuple[Outcome, np.ndarray]: ...

    @abstractmethod
    def _known_targets(self, y: ArrayLike, subjects: int) -> NDArray[np.float64]:
        """NaN where one is missing."""

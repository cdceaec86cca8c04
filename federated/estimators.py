"""scikit-learn estimators. They are handed every site's rows, so they simulate a federation."""

from collections.abc import Sequence
from dataclasses import asdict
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, assert_all_finite, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from federated.coordinator.cohorts import open_cohorts
from federated.coordinator.plan import PAPER_GRID, Plan
from federated.coordinator.training import train, warn_if_unconverged
from federated.engines.simulated import check_groups, simulated_federation, simulated_secret
from federated.errors import InputError
from federated.maths.decisions import decisions
from federated.maths.model import Model
from federated.protocol.arrays import unpack
from federated.protocol.envelope_pb2 import Request
from federated.protocol.weights_pb2 import WeightsRequest
from federated.site.cohort import Cohort
from federated.site.policy import Policy
from federated.site.setup import ONLY_SITE, SiteSetup

AtlasSpec = str | Path | ArrayLike | None

# The caller holds every row already.
_OPEN_POLICY = Policy(1, site_figures=True, weights=True, plain_sums=True, leave_out=True, small_counts=True)


class _MultisiteClassifier(ClassifierMixin, BaseEstimator):
    # With metadata routing on, `sites` arrives without having to be asked for.
    __metadata_request__fit: ClassVar = {"sites": True}
    __metadata_request__predict: ClassVar = {"sites": True}
    __metadata_request__decision_function: ClassVar = {"sites": True}
    __metadata_request__score: ClassVar = {"sites": True}

    penalty: str
    coupling: str
    atlas: AtlasSpec
    fit_intercept: bool
    solver: str
    engine: str

    def decision_function(self, X: ArrayLike, sites: ArrayLike | None = None) -> NDArray[np.float64]:
        """Above 0 means `classes_[1]`."""
        check_is_fitted(self)
        features = validate_data(self, X, reset=False, ensure_all_finite=False)
        values = decisions(features, self.coef_, self.intercept_, self._site_rows(sites, len(features)))
        # A NaN in a row shows in its decision, which saves a pass over X.
        assert_all_finite(features[~np.isfinite(values)], input_name="X")
        return values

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
        plan: Plan,
        seed: int,
    ) -> dict[str, Any]:
        self.__dict__.pop("coef_", None)  # a fit that fails must not leave an older model looking current
        features, labels = validate_data(self, X, y, dtype=[np.float64, np.float32])
        classes = _two_classes(labels)
        model = self._model(features.shape[1])
        plan.check(model)
        names, site_of = _codes([ONLY_SITE] * len(labels) if sites is None else sites, "sites", len(labels))
        group_of = None if groups is None else _codes(groups, "groups", len(labels))[1]
        if group_of is not None:
            check_groups(model, zip(group_of.tolist(), site_of.tolist(), strict=True))
        signs = np.where(labels == classes[1], 1, -1).astype(np.int8)
        setups = [
            SiteSetup(
                name=str(name),
                source=_cohort(features, signs, group_of, np.flatnonzero(site_of == k)),
                policy=_OPEN_POLICY,
                secret=simulated_secret(seed, str(name)),
            )
            for k, name in enumerate(names)
        ]
        with simulated_federation(setups, self.engine) as federation:
            results = train(federation, open_cohorts(federation), model, plan)
            releases = federation.releases(Request(weights=WeightsRequest()))
        released = np.stack([unpack(release.weights) for release in releases.values()])
        self.classes_, self.sites_, self._is_pooled = classes, names, model.coupling == "pooled"
        self.coef_, self.intercept_ = released[:, :-1].copy(), released[:, -1].copy()
        self.objective_, self.gap_, self.n_iter_ = (
            results["model"][key] for key in ("objective", "gap", "rounds")
        )
        warn_if_unconverged(results)
        return results | {"traffic": asdict(federation.traffic)}

    def _model(self, n_features: int) -> Model:
        if not isinstance(self.fit_intercept, bool | np.bool_):
            raise InputError(f"fit_intercept must be True or False; got {self.fit_intercept!r}.")
        centres = None
        if self.atlas is not None:
            from federated.atlas import load_atlas

            centres = load_atlas(self.atlas).centres
        return Model(n_features, self.penalty, self.coupling, bool(self.fit_intercept), self.solver, centres)

    def _site_rows(self, sites: ArrayLike | None, subjects: int) -> NDArray[np.intp]:
        """Which row of `coef_` decides each subject."""
        if sites is None:
            if len(self.sites_) > 1 and not self._is_pooled:
                raise InputError(
                    "Each site has its own weights, so pass sites=, with the site of every row. Inside "
                    "GridSearchCV or cross_val_score, call sklearn.set_config(enable_metadata_routing=True) "
                    "first, and leave `scoring` unset."
                )
            return np.zeros(subjects, dtype=np.intp)
        names, site_of = _codes(sites, "sites", subjects)
        if self._is_pooled:
            return np.zeros(subjects, dtype=np.intp)
        known = {name: row for row, name in enumerate(self.sites_.tolist())}
        if unknown := [name for name in names.tolist() if name not in known]:
            raise InputError(
                f"The model has no weights for site {unknown[0]!r}; it was trained at "
                f'{", ".join(map(repr, known))}. Only coupling="pooled" predicts at a new site.'
            )
        return np.array([known[name] for name in names.tolist()], dtype=np.intp)[site_of]


class MultisiteSVC(_MultisiteClassifier):
    """A sparse linear SVM for each site, trained together.

    Parameters
    ----------
    penalty : "elastic_net", "graphnet", "fused_lasso" or "total_variation"
        All but the first smooth the weights of neighbouring edges, and need `atlas`.
    coupling : "multitask", "separate" or "pooled"
        The sites select the same edges; or share nothing; or share one model.
    lam, gamma : float
        The strengths of the sparsity term and of `penalty`.
    atlas : regions × 3 array, path or built-in name
        Columns of X are then edges, in the order of `numpy.tril_indices(regions, -1)`.
    fit_intercept : bool
        An unpenalised offset for each site (one in all when pooled).
    tol : float
        The relative duality gap to reach.
    max_iter : int or None
        The most rounds to take; None leaves it to the solver.
    solver : "auto" or "paper"
    engine : "local" or "ray"

    Attributes
    ----------
    sites_ : the sites' names, sorted
    coef_, intercept_ : sites × features, and one for each site
    objective_, gap_, n_iter_ : the objective, its certified relative gap, and the rounds taken
    """

    def __init__(
        self,
        *,
        penalty: str = "elastic_net",
        coupling: str = "multitask",
        lam: float = 2**-7,
        gamma: float = 2**-10,
        atlas: AtlasSpec = None,
        fit_intercept: bool = True,
        tol: float = 1e-3,
        max_iter: int | None = None,
        solver: str = "auto",
        engine: str = "local",
    ) -> None:
        self.penalty = penalty
        self.coupling = coupling
        self.lam = lam
        self.gamma = gamma
        self.atlas = atlas
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.solver = solver
        self.engine = engine

    def fit(self, X: ArrayLike, y: ArrayLike, sites: ArrayLike | None = None) -> Self:
        """`sites` gives the site of each row; without it they are all one site."""
        lam, gamma = _strengths(self.lam, "lam"), _strengths(self.gamma, "gamma")
        if len(lam) != 1 or len(gamma) != 1:
            raise InputError(
                "MultisiteSVC takes one lam and one gamma. To search several, use MultisiteSVCCV."
            )
        self._train(
            X, y, sites, None, Plan(lam, gamma, folds=0, tol=self.tol, max_iter=self.max_iter), seed=0
        )
        return self


class MultisiteSVCCV(_MultisiteClassifier):
    """`MultisiteSVC` with lam and gamma chosen by cross-validation inside each site, then refitted.

    Parameters
    ----------
    lam, gamma : float, list of floats or None
        None is the paper's grid, 2**-13 to 2**-3.
    cv : int
        The number of folds.
    criterion : "auc" or "accuracy"
        The AUC is within-site.
    nested : bool
        Estimate by nested cross-validation, at `cv + 1` times the cost, instead of by the bootstrap.
    random_state : int, RandomState or None
        Of the folds and resamples.

    The other parameters are those of `MultisiteSVC`.

    Attributes
    ----------
    lam_, gamma_ : the chosen strengths
    auc_, auc_interval_ : the within-site AUC corrected for that choice, and its 95% interval
    best_score_ : the criterion at the chosen cell, which is optimistic
    cv_results_ : an array for each of lam, gamma, within_site_auc, accuracy and sparsity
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
        cv: int = 5,
        criterion: str = "auc",
        nested: bool = False,
        random_state: int | np.random.RandomState | None = 0,
        atlas: AtlasSpec = None,
        fit_intercept: bool = True,
        tol: float = 1e-3,
        max_iter: int | None = None,
        solver: str = "auto",
        engine: str = "local",
    ) -> None:
        self.penalty = penalty
        self.coupling = coupling
        self.lam = lam
        self.gamma = gamma
        self.cv = cv
        self.criterion = criterion
        self.nested = nested
        self.random_state = random_state
        self.atlas = atlas
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.solver = solver
        self.engine = engine

    def fit(
        self, X: ArrayLike, y: ArrayLike, sites: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Rows with the same value in `groups`, such as a family, stay together in folds and resamples."""
        if not isinstance(self.cv, Integral) or self.cv < 2:
            raise InputError(f"cv is a number of folds, at least 2: sites draw their own. Got {self.cv!r}.")
        plan = Plan(
            lam=PAPER_GRID if self.lam is None else _strengths(self.lam, "lam"),
            gamma=PAPER_GRID if self.gamma is None else _strengths(self.gamma, "gamma"),
            folds=int(self.cv),
            criterion=self.criterion,
            nested=bool(self.nested),
            tol=self.tol,
            max_iter=self.max_iter,
        )
        state = self.random_state
        seed = int(state if isinstance(state, Integral) else check_random_state(state).randint(2**31 - 1))
        self.results_ = self._train(X, y, sites, groups, plan, seed)
        search, auc = self.results_["search"], self.results_["estimate"]["within_site_auc"]
        cells, best = search["cells"], search["cells"][search["best_cell"]]
        self.lam_, self.gamma_ = best["lam"], best["gamma"]
        self.best_score_ = best["within_site_auc" if self.criterion == "auc" else "accuracy"]
        self.auc_, self.auc_interval_ = auc["value"], (auc["low"], auc["high"])
        self.cv_results_ = {name: np.array([cell[name] for cell in cells]) for name in best}
        return self


def _strengths(values: float | Sequence[float], name: str) -> tuple[float, ...]:
    try:
        return tuple(dict.fromkeys(np.asarray(values, dtype=np.float64).ravel().tolist()))
    except (TypeError, ValueError):
        raise InputError(f"{name} must be made of numbers; got {values!r}.") from None


def _two_classes(labels: np.ndarray) -> np.ndarray:
    check_classification_targets(labels)
    classes = np.unique(labels)
    if len(classes) == 1:
        raise InputError("y has only one class, and a classifier needs both cases and controls.")
    if len(classes) > 2:
        raise InputError(
            f"Only binary classification is supported. y has {len(classes)} classes; "
            "recode it as case or control."
        )
    return classes


def _codes(values: ArrayLike, name: str, subjects: int) -> tuple[np.ndarray, NDArray[np.intp]]:
    """The distinct values, sorted, and which of them each subject has."""
    array = np.asarray(values)
    if array.shape != (subjects,):
        raise InputError(
            f"{name} needs one entry for each of the {subjects} rows of X; got shape {array.shape}."
        )
    remedy = f"{name} has a missing value, or mixes text and numbers. Give every row a value of one kind."
    # NumPy turns a list of text and NaN into text alone.
    if isinstance(values, list | tuple) and len({isinstance(value, str) for value in values}) > 1:
        raise InputError(remedy)
    try:
        distinct, codes = np.unique(array, return_inverse=True)
        if any(value is None or value != value for value in distinct.tolist()):
            raise InputError(remedy)
    except TypeError:
        raise InputError(remedy) from None
    return distinct, codes


def _cohort(
    features: np.ndarray, signs: NDArray[np.int8], groups: NDArray[np.intp] | None, rows: NDArray[np.intp]
) -> Cohort:
    is_one_run = rows[-1] - rows[0] + 1 == len(rows)  # then a view will do
    own = features[rows[0] : rows[-1] + 1] if is_one_run else features[rows]
    ids = tuple(map(str, rows.tolist()))
    return Cohort(ids, np.ascontiguousarray(own), signs[rows], None if groups is None else groups[rows])

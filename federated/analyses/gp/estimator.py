"""The Gaussian-process classifier as a scikit-learn estimator. See docs/reference/python.md."""

import itertools
import warnings
from contextlib import AbstractContextManager
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from federated.analyses.gp.inference.covariance import hyperparameter_names
from federated.analyses.gp.inference.diagnostics import Diagnostics, chain_problems, summarise
from federated.analyses.gp.inference.fitting import Sampling, fit
from federated.analyses.gp.inference.geometry import Geometry
from federated.analyses.gp.inference.model import PAPER, GpModel, Lengths
from federated.errors import InputError
from federated.estimators.columns import column_names, site_columns
from federated.estimators.inputs import two_classes
from federated.features import scaling
from federated.features.transform import Rows, Scaling, Transform
from federated.hardware import available_cores
from federated.progress import Progress, no_progress
from federated.threads import blas

_SUBJECTS_WORTH_THREADS = 1_500  # with fewer, NumPy's and SciPy's threads only get in each other's way


@dataclass(eq=False, repr=False)
class GPClassifier(ClassifierMixin, BaseEstimator):
    """A probit Gaussian process with a constant, a linear and a Matérn 5/2 covariance.

    `inference` is "ep", "laplace" or "mcmc". The three variances and `length_scale` (None: the median
    distance) are where learning starts, or with `optimize=False` the values used. `modalities` names each
    column's modality, and each modality gets its own length scale. With `rescale`, columns in mixed units
    are standardised, unless a length is given or `optimize` is off.
    """

    inference: str = "ep"
    constant: float = 1
    linear: float = 1
    matern: float = 1
    length_scale: Lengths = None
    optimize: bool = True
    _: KW_ONLY
    length_prior: Lengths = None
    modalities: ArrayLike | None = None
    rescale: bool = True
    chains: int = 4
    draws: int = 1000
    random_state: int | np.random.RandomState | None = 0

    @classmethod
    def paper(cls, **changes: Any) -> Self:
        """With the inference, starting values and priors of Solin and Särkkä (2014)."""
        return cls(**PAPER | changes)

    def fit(self, X: ArrayLike, y: ArrayLike, *, progress: Progress = no_progress) -> Self:
        for problem in self.fit_quietly(X, y, progress).problems_:
            warnings.warn(problem, ConvergenceWarning, stacklevel=2)
        return self

    def fit_quietly(self, X: ArrayLike, y: ArrayLike, progress: Progress = no_progress) -> Self:
        """`fit` for callers that report `problems_` themselves."""
        self.__dict__.pop("posterior_", None)  # a failed fit must not leave an older model looking current
        if sites := site_columns(columns := column_names(X, "X")):
            raise InputError(
                f"Column {columns[sites[0]]!r} of X would be taken for a feature, as GPClassifier fits one "
                "site. Drop it, or use a study file for several sites."
            )
        rows, labels = validate_data(self, X, y, dtype=[np.float64, np.float32], order="C", copy=True)
        self.classes_ = two_classes(labels)
        self.modalities_, modality_of = self._modalities(rows.shape[1])
        model = GpModel(
            self.inference,
            self.constant,
            self.linear,
            self.matern,
            self.length_scale,
            self.length_prior,
            self.optimize,
            tuple(np.bincount(modality_of).tolist()),
        )
        self.transform_ = Transform()
        if self.rescale and model.follows_the_features:
            rows = self._rescaled(rows, modality_of)
        sampling = Sampling(self.chains, self.draws, self._seed() if model.inference == "mcmc" else 0)
        steps, signs = itertools.count(), np.where(labels == self.classes_[1], 1.0, -1.0)
        with blas_threads(len(rows)):
            found = fit(
                Geometry(rows, modality_of),
                signs,
                model,
                sampling,
                lambda: progress("Sampling", next(steps), self.chains * self.draws),
            )
        names = hyperparameter_names(self.modalities_)
        self.hyperparameters_ = dict(zip(names, found.hyperparameters.tolist(), strict=True))
        self.log_marginal_likelihood_ = found.log_marginal_likelihood
        self.on_bounds_ = found.optimum.on_bounds(found.prior, names)
        self.diagnostics_: Diagnostics = {}
        self.problems_ = []
        if found.chains:
            self.diagnostics_, self.on_bounds_ = summarise(found.chains, found.prior, names)
            self.problems_ = chain_problems(self.diagnostics_, self.on_bounds_)
        if not found.converged:
            self.problems_.append(
                "The fit did not converge. Try other starting values, or another inference."
            )
        self._signs, self.posterior_ = signs, found.posterior
        return self

    def decision_function(self, X: ArrayLike) -> NDArray[np.float64]:
        """The normal quantile of the probability of `classes_[1]`."""
        check_is_fitted(self)
        rows = validate_data(self, X, reset=False, dtype=[np.float64, np.float32])
        with blas_threads(len(self._signs)):
            return self.posterior_.decisions(self.transform_.apply(Rows(rows)))

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        return ndtr(np.outer(self.decision_function(X), [-1, 1]))

    def predict(self, X: ArrayLike) -> np.ndarray:
        is_case = self.decision_function(X) > 0
        return self.classes_[is_case.astype(np.intp)]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "posterior_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _rescaled(self, rows: np.ndarray, modality_of: NDArray[np.intp]) -> np.ndarray:
        deviations = np.sqrt(scaling.squares(rows) / (len(rows) - 1))
        rows = scaling.tamed(rows, np.ones(len(rows), dtype=bool), deviations)
        means = rows.mean(axis=0, dtype=np.float64)
        is_mixed = scaling.mix_within_modalities(deviations, len(rows) - 1, modality_of)
        steps = (Scaling(means, deviations),) if is_mixed else ()
        self.transform_ = Transform(steps, spreads=deviations, site_means=means)
        return self.transform_.apply(Rows(rows))

    def _modalities(self, n_features: int) -> tuple[list[Any], NDArray[np.intp]]:
        """Their names in order of first appearance, and each column's."""
        if self.modalities is None:
            return ["all"], np.zeros(n_features, dtype=np.intp)
        given = np.asarray(self.modalities, dtype=object)
        if given.shape != (n_features,) or not all(map(np.isscalar, given)):
            raise InputError(
                f"modalities must give one name or number for each of the {n_features:,} columns, such as "
                '["FNC"] * 378 + ["SBM"] * 32.'
            )
        codes = {name: code for code, name in enumerate(dict.fromkeys(given))}
        return list(codes), np.array([codes[name] for name in given], dtype=np.intp)

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31))


def blas_threads(subjects: int) -> AbstractContextManager[object]:
    """BLAS counts the whole machine's cores, whatever a container's quota."""
    most = 1 if subjects < _SUBJECTS_WORTH_THREADS else available_cores()
    return blas().limit(limits=min([most, *(library["num_threads"] for library in blas().info())]))

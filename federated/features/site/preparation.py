"""A site's answers to the requests in preparation.proto. It is never given a label."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from federated.data.cohort import Cohort
from federated.errors import InputError
from federated.features import covariates, tangent
from federated.features.preparation import Preparation, least_left_out
from federated.features.site.columns import CohortColumns
from federated.features.transform import Combat, Rows, Step, Tangent, Transform, checked_step
from federated.protocol.arrays import unpack
from federated.protocol.preparation_pb2 import PreparationRequest
from federated.site.privacy.operation import UNKNOWN
from federated.validation.layout import FINAL


@dataclass
class _Matrices:
    """Every subject's, made when first needed and kept for all folds."""

    rows: Rows
    shrinkage: float

    @cached_property
    def folded(self) -> NDArray[np.float32]:
        return tangent.positive_definite(self.rows.features, self.rows.shrinkage, self.shrinkage)

    @cached_property
    def inverses(self) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
        return tangent.inverses(self.folded)


class Preparer:
    """`features` holds every subject's row, and `transform` what was done to it, for the latest split."""

    def __init__(
        self, cohort: Cohort, training_rows: Callable[[int], NDArray[np.bool_]], min_count: int
    ) -> None:
        self.columns = CohortColumns(cohort, lambda: training_rows(FINAL), min_count)
        self.derived: dict[Any, Any] = {}  # the parts of a `Site` that go with `features`
        self._rows = cohort.rows
        self._hold(cohort.features, ())
        self._matrices = _Matrices(self._read, 0.0)
        self._connectivity = cohort.connectivity
        self._training_rows, self._min_count = training_rows, min_count
        self._split, self._sites, self._sits_out = FINAL, 1, False
        self._served: dict[bytes, NDArray[np.bool_]] = {}
        self._last_pass: tuple[np.ndarray, np.ndarray] | None = None  # its whitening and its logarithms

    @property
    def _read(self) -> Rows:
        return self.columns.rows

    def _hold(self, features: np.ndarray, steps: tuple[Step, ...]) -> None:
        self._steps = steps
        self.features, self.transform = self.columns.finish(features, Transform(steps))

    def handle(self, request: PreparationRequest, sits_out: bool = False) -> list[np.ndarray]:
        """A site that sits out adds nobody to the sums, and harmonises itself as a new site would."""
        self.derived.clear()
        match request.WhichOneof("kind"):
            case "begin":
                self._begin(request.begin, sits_out)
                return []
            case "matrices":
                return self._matrix_sums()
            case "logarithms":
                return self._logarithm_sums(request.logarithms)
            case "covariates":
                return self._covariate_sums()
            case "products":
                return self._products()
            case "means":
                features = self._rows.features[self._trains]
                return [np.array([len(features)]), _total(features), _total(np.abs(features))]
            case "squares":
                return [self._squares(request.squares)]
            case "learnt":
                self._apply(request.learnt)
                return []
        raise InputError(UNKNOWN)

    def _begin(self, request: PreparationRequest.Begin, sits_out: bool) -> None:
        self._rows = self._read
        self._hold(self._read.features, ())
        self._split, self._sites, self._sits_out = request.split, request.sites, sits_out
        self._last_pass = None
        wanted = Preparation(
            tangent=request.tangent,
            remove_covariates=request.covariates,
            covariates_only=request.covariates_only,
            shrinkage=request.shrinkage,
        )
        wanted.check(self._connectivity, self._read.n_covariates)
        if request.tangent and request.shrinkage != self._matrices.shrinkage:
            self._matrices = _Matrices(self._read, request.shrinkage)
        if request.covariates_only:
            trains = self._training_rows(request.split) | sits_out
            self.features = covariates.standardised(
                self._without_rare_categories(trains, np.zeros_like(trains)), trains
            )

    @property
    def _trains(self) -> NDArray[np.bool_]:
        """Who is in the sums. No sum is made but through this, so none escapes the check."""
        if self._sits_out:
            return np.zeros(len(self._read.features), dtype=bool)
        rows = self._training_rows(self._split)
        self._check_hides_subjects(rows)
        return rows

    def _check_hides_subjects(self, rows: NDArray[np.bool_]) -> None:
        least = least_left_out(self._min_count, self._sites)
        others = [self._training_rows(FINAL), *self._served.values()]
        if rows.sum() < self._min_count or any(0 < (rows ^ other).sum() < least for other in others):
            raise InputError(
                f"Its folds are too small for learnt features: each must leave out at least {least} subjects "
                f"and train on {self._min_count}, or the sums would tell too much. Use fewer folds, leave "
                "the site out, or lower min_count under [privacy]."
            )
        self._served[rows.tobytes()] = rows

    def _matrix_sums(self) -> list[np.ndarray]:
        inverses, log_determinants = self._matrices.inverses
        scalars = np.array([self._trains.sum(), log_determinants[self._trains].sum()])
        both = self._matrices.folded, inverses
        return [scalars, *(_total(matrices[self._trains]).astype(np.float32) for matrices in both)]

    def _logarithm_sums(self, request: PreparationRequest.Logarithms) -> list[np.ndarray]:
        whitening = unpack(request.whitening)
        found = tangent.logarithms(self._matrices.folded[self._trains], whitening, request.curvature)
        self._last_pass = whitening, found.folded
        matrices = [_total(found.folded), *[found.curvature] * request.curvature]
        return [np.array([found.squared_norms]), *(matrix.astype(np.float32) for matrix in matrices)]

    def _covariates(self) -> NDArray[np.float64]:
        values = self._without_rare_categories(self._trains, self._training_rows(FINAL) & ~self._trains)
        return values[self._trains]

    def _without_rare_categories(self, trains: NDArray[np.bool_], tested: NDArray[np.bool_]) -> np.ndarray:
        """Leaving out only their column would not do, since the other categories' columns add up to it."""
        assert self._read.covariates is not None
        values = self._read.covariates.copy()
        for place, digests in enumerate(() if self._read.categories is None else self._read.categories.T):
            values[covariates.exposed(digests, trains, tested, self._min_count), place] = np.nan
        return values

    def _covariate_sums(self) -> list[np.ndarray]:
        values = self._covariates()
        values[:, (~np.isnan(values)).sum(axis=0) < self._min_count] = np.nan
        codings = covariates.codings(values, self._read.covariates_in_words)
        return [(~np.isnan(values)).sum(axis=0), np.nansum(values, axis=0), codings]

    def _products(self) -> list[np.ndarray]:
        design, withheld = covariates.centred(self._covariates(), self._min_count)
        return [withheld, design.T @ design, *(design.T @ self._rows.features[self._trains])]

    def _squares(self, request: PreparationRequest.Squares) -> NDArray[np.float64]:
        features = self._rows.features[self._trains].astype(np.float64)
        own_mean = _total(features) / max(len(features), 1)
        features -= unpack(request.centre) if request.HasField("centre") else own_mean
        return np.einsum("ij,ij->j", features, features) / unpack(request.unit) ** 2

    def _apply(self, request: PreparationRequest.Learnt) -> None:
        arrays = {key: unpack(request.arrays[key]) for key in sorted(request.arrays)}
        step = checked_step(request.step, arrays, self._rows.features.shape[1])
        if isinstance(step, Combat):
            step = step.at_site(self._rows.features if self._sits_out else self._rows.features[self._trains])
        features: np.ndarray = self._project(step) if isinstance(step, Tangent) else step.apply(self._rows)
        self._rows = replace(self._rows, features=features)
        self._hold(np.ascontiguousarray(features, dtype=np.float32), (*self._steps, step))

    def _project(self, step: Tangent) -> NDArray[np.float32]:
        """The last pass has done the training subjects already."""
        if self._last_pass is None or not np.array_equal(self._last_pass[0], step.whitening):
            raise RuntimeError("The reference is not the one that was last tried.")
        features = np.empty_like(self._read.features, dtype=np.float32)
        edges = slice(self._read.features.shape[1])
        features[self._trains], self._last_pass = self._last_pass[1][:, edges], None
        others = tangent.logarithms(self._matrices.folded[~self._trains], step.whitening)
        features[~self._trains] = others.folded[:, edges]
        return features


def _total(rows: np.ndarray) -> NDArray[np.float64]:
    return rows.sum(axis=0, dtype=np.float64)

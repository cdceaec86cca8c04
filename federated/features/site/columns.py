"""A site's answers to the requests in columns.proto. It is never given a label."""

import json
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from federated.data.cohort import Cohort
from federated.errors import InputError, SubjectError
from federated.features import scaling, units
from federated.features.covariates import DIGEST_BYTES, MOST_CATEGORIES, TWO_WORDS, Coding, common
from federated.features.preparation import least_left_out
from federated.features.transform import Rows, Scaling, Transform
from federated.protocol.arrays import unpack
from federated.protocol.columns_pb2 import ColumnsRequest
from federated.protocol.fixed_point import SMALL
from federated.site.privacy.operation import UNKNOWN

_Scales = ColumnsRequest.Scales
_OTHER_UNITS = (
    "Some features vary far more, or far less, here than at the other sites. This site or another has them "
    "in other units, or has many missing-value codes: write them alike at every site. If the difference is "
    "real, set rescale = false under [features]."
)


class CohortColumns:
    """`rows` are the cohort's, with the covariates as the study codes them and no wild training value."""

    def __init__(self, cohort: Cohort, trains: Callable[[], NDArray[np.bool_]], min_count: int) -> None:
        self._cohort, self._trains, self._min_count = cohort, trains, min_count
        self.rows = replace(cohort.rows, categories=None)  # which count only once they are coded
        self._coding = Coding.plain(cohort.covariate_names) if cohort.covariate_names else None
        self._deviations, self._use = np.zeros(0), _Scales.AS_GIVEN
        self._means: np.ndarray | None = None

    def handle(self, request: ColumnsRequest) -> list[np.ndarray]:
        match request.WhichOneof("kind"):
            case "categories":
                return [self._categories(request.categories)]
            case "coding":
                self._code(Coding.from_json(json.loads(request.coding)))
                return []
            case "squares":
                features = self._cohort.features[self._trains()]
                squares = scaling.squares(features, least_left_out(self._min_count, sites=2))
                return [np.array([len(features) - 1]), *np.split(squares, range(SMALL, len(squares), SMALL))]
            case "scales":
                self._scale(request.scales)
                return []
        raise InputError(UNKNOWN)

    def code_as(self, whole: "CohortColumns") -> None:
        """For one block, whose covariates are the whole cohort's."""
        self._coding = whole._coding
        self.rows = replace(whole.rows, features=self.rows.features, shrinkage=self.rows.shrinkage)

    def finish(self, features: np.ndarray, learnt: Transform) -> tuple[np.ndarray, Transform]:
        """What the model is fitted to, once `learnt` has been applied, and all that was done to the rows."""
        learnt = replace(learnt, feature_names=self._cohort.public_names, coding=self._coding)
        learnt = replace(learnt, site_means=self._means)
        if self._use == _Scales.DIVIDE:
            gain = scaling.reciprocal(self._deviations).astype(features.dtype)
            return features * gain, replace(learnt, scales=self._deviations)
        learnt = replace(learnt, spreads=self._deviations if self._deviations.size else None)
        if self._use == _Scales.CENTRE_AND_DIVIDE:
            step = Scaling(features[self._trains()].mean(axis=0, dtype=np.float64), self._deviations)
            return step.apply(Rows(features)), replace(learnt, steps=(*learnt.steps, step))
        return features, learnt

    def _categories(self, request: ColumnsRequest.Categories) -> NDArray[np.int32]:
        rows = self._cohort.rows
        if request.known >= DIGEST_BYTES or len(request.prefixes) > MOST_CATEGORIES * rows.n_covariates:
            raise InputError("It refuses a request for more categories than a study can have.")
        found, shift = np.zeros((len(request.prefixes), 256), np.int32), 8 * (DIGEST_BYTES - request.known)
        for row, prefix in zip(found, request.prefixes, strict=True):
            (place,) = rows.places([prefix.covariate])
            if rows.categories is not None:
                digests = common(rows.categories[self._trains(), place], self._min_count)
                row[digests[digests >> shift == prefix.digits] >> (shift - 8) & 255] = 1
        return found

    def _code(self, coding: Coding) -> None:
        rows = self._cohort.rows
        for name, place, categories in zip(
            coding.names, rows.places(coding.names), coding.categories, strict=True
        ):
            if rows.categories is not None and not categories:
                own = rows.categories[self._trains(), place]
                if 2 * np.isin(own, TWO_WORDS).sum() < np.count_nonzero(own):
                    raise InputError(
                        f"No value of the covariate '{name}' is shared by {self._min_count} training "
                        "subjects, so none can be used without exposing them. Merge its categories, or "
                        "remove it from covariates."
                    )
        self._coding, self.rows = coding, replace(rows.coded(coding), features=self.rows.features)

    def _scale(self, request: ColumnsRequest.Scales) -> None:
        features, deviations = self._cohort.features, unpack(request.deviations)
        if deviations.shape != features.shape[1:] or (deviations < 0).any():
            raise InputError("It refuses scales that do not fit its features.")
        own = features[self._trains()]
        if ((found := units.factors(own, units.elsewhere(own, deviations, request.freedom))) != 1).any():
            raise SubjectError(
                f"{_OTHER_UNITS} {units.listing(found, self._cohort.feature_names)}", cause=_OTHER_UNITS
            )
        self._deviations, self._use = deviations, request.use
        self.rows = replace(self.rows, features=scaling.tamed(features, self._trains(), deviations))
        self._means = self.rows.features[self._trains()].mean(axis=0, dtype=np.float64)

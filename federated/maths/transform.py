"""What was learnt from the training subjects, as steps that treat any subject alike."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from federated.errors import InputError
from federated.maths import combat, tangent
from federated.maths.covariates import CODINGS, clash, codings
from federated.maths.edges import regions_of
from federated.maths.threads import blas

LEAST_AT_NEW_SITE = 10  # subjects from whom ComBat may estimate a site's location and scale
_FAR = 25  # standard deviations; age in months, or in the place of motion, is further

Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Rows:
    """One site's subjects, without their labels. The fields are those of `Cohort`."""

    features: np.ndarray
    covariates: np.ndarray | None = None
    shrinkage: np.ndarray | None = None
    covariates_in_words: tuple[int, ...] = ()


@dataclass(frozen=True)
class Tangent:
    whitening: np.ndarray  # folded
    shrinkage: np.ndarray  # one number

    def shapes(self, width: int) -> Shapes:
        return {"whitening": (width + (regions_of(width) or -width - 1),), "shrinkage": (1,)}

    def apply(self, rows: Rows) -> np.ndarray:
        with blas().limit(limits=1):  # on one subject's matrix, more threads only wait for each other
            matrices = tangent.positive_definite(rows.features, rows.shrinkage, self.shrinkage.item())
            return tangent.logarithms(matrices, self.whitening).folded[:, : rows.features.shape[1]]


@dataclass(frozen=True)
class Regression:
    """The features as they would be at the study's mean covariates. A missing covariate changes nothing."""

    means: np.ndarray
    codings: np.ndarray
    slopes: np.ndarray
    deviations: np.ndarray  # within sites

    def shapes(self, width: int) -> Shapes:
        count = self.means.size
        return {
            "means": (count,),
            "deviations": (count,),
            "codings": (count, len(CODINGS)),
            "slopes": (count, width),
        }

    def apply(self, rows: Rows) -> np.ndarray:
        given = 0 if rows.covariates is None else rows.covariates.shape[1]
        if rows.covariates is None or given != len(self.means):
            raise InputError(
                f"The model needs {len(self.means)} covariates, but {given} are given. Give those that it "
                f"was trained with, in the same order. Their means were {self._listing()}."
            )
        if problem := clash(self.codings + codings(rows.covariates, rows.covariates_in_words)):
            raise InputError(f"{problem} Write it as the sites that trained the model did.")
        offsets = np.nan_to_num(rows.covariates - self.means)
        if (
            far := (self.deviations > 0) & (np.median(np.abs(offsets), axis=0) > _FAR * self.deviations)
        ).any():
            raise InputError(
                f"Covariate {far.argmax() + 1} is over {_FAR} standard deviations from the study's mean, too "
                "far for its effect to be removed. Check the covariates' order and units: in the study their "
                f"means are {self._listing()}."
            )
        return rows.features - (offsets @ self.slopes).astype(_precision(rows))

    def _listing(self) -> str:
        return ", ".join(f"{mean:.3g}" for mean in self.means)


@dataclass(frozen=True)
class Scaling:
    mean: np.ndarray
    deviation: np.ndarray  # 0 for a constant feature, which becomes 0

    def shapes(self, width: int) -> Shapes:
        return dict.fromkeys((field.name for field in fields(self)), (width,))

    def apply(self, rows: Rows) -> np.ndarray:
        return _shifted(rows, self.mean, self._reciprocal())

    def _reciprocal(self) -> np.ndarray:
        return 1 / np.where(self.deviation > 0, self.deviation, np.inf)


@dataclass(frozen=True)
class Combat(Scaling):
    """The study's mean and its deviation within sites: all that a new site needs."""

    def apply(self, rows: Rows) -> np.ndarray:
        return self.at_site(rows.features).apply(rows)

    def at_site(self, features: np.ndarray) -> "SiteCombat":
        if len(features) < 2:
            raise InputError("ComBat needs at least 2 training subjects at each site. Leave the site out.")
        varies = self.deviation > 0
        centre, gain = self.mean.astype(np.float64), np.zeros(len(varies))
        locations, variances = combat.site_effects(((features - centre) * self._reciprocal())[:, varies])
        centre[varies] += locations * self.deviation[varies]
        gain[varies] = variances**-0.5
        return SiteCombat(self.mean, self.deviation, centre, gain)


@dataclass(frozen=True)
class SiteCombat(Scaling):
    """With one site's own location and scale."""

    centre: np.ndarray
    gain: np.ndarray

    def apply(self, rows: Rows) -> np.ndarray:
        features = _shifted(rows, self.centre, self.gain)
        features += self.mean.astype(features.dtype)
        return features


Step = Tangent | Regression | Scaling
# In the order in which they apply. Saved models hold these names.
STEPS: dict[str, type[Step]] = {
    "tangent": Tangent,
    "regression": Regression,
    "combat": Combat,
    "site_combat": SiteCombat,
    "scaling": Scaling,
}
NAMES = {kind: name for name, kind in STEPS.items()}


def checked_step(name: str, arrays: Mapping[str, np.ndarray], width: int) -> Step:
    """From a message or a file. `width` is the number of features."""
    step = STEPS[name](**arrays)
    shapes = {key: array.shape for key, array in arrays.items()}
    if shapes != step.shapes(width) or not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError(f"its {name} step does not fit {width} features")
    return step


@dataclass(frozen=True)
class Transform:
    steps: tuple[Step, ...] = ()

    @property
    def needs_covariates(self) -> bool:
        return any(isinstance(step, Regression) for step in self.steps)

    @property
    def estimates_site(self) -> bool:
        """Whether a subject's features depend on the rows that come with them."""
        return any(isinstance(step, Combat) for step in self.steps)

    def apply(self, rows: Rows) -> np.ndarray:
        """The rows must be finite, and all of one site."""
        if self.estimates_site and len(rows.features) < LEAST_AT_NEW_SITE:
            raise InputError(
                f"ComBat needs at least {LEAST_AT_NEW_SITE} subjects to harmonise a new site, and it has "
                f"{len(rows.features)}. Give more of its scans at once; they need no diagnosis."
            )
        return np.ascontiguousarray(self._features(rows), dtype=np.float32) if self.steps else rows.features

    def for_new_site(self) -> "Transform":
        """Without anything of a single site. ComBat then estimates from the rows that it is given."""
        return Transform(
            tuple(Combat(s.mean, s.deviation) if isinstance(s, SiteCombat) else s for s in self.steps)
        )

    def at_site(self, rows: Rows) -> "Transform":
        """With ComBat's estimates taken from these rows, so that later subjects can come one at a time."""
        steps = list(self.steps)
        for i, step in enumerate(steps):
            if isinstance(step, Combat):
                steps[i] = step.at_site(Transform(self.steps[:i])._features(rows))
        return Transform(tuple(steps))

    def _features(self, rows: Rows) -> np.ndarray:
        for step in self.steps:
            rows = replace(rows, features=step.apply(rows))
        return rows.features

    def arrays(self) -> dict[str, np.ndarray]:
        return {f"{NAMES[type(s)]}.{key}": array for s in self.steps for key, array in vars(s).items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], width: int) -> Self:
        grouped: dict[str, dict[str, np.ndarray]] = {}
        for label, array in arrays.items():
            name, key = label.split(".")
            grouped.setdefault(name, {})[key] = array
        return cls(tuple(checked_step(n, grouped[n], width) for n in sorted(grouped, key=list(STEPS).index)))


def _precision(rows: Rows) -> np.dtype:
    return np.result_type(rows.features.dtype, np.float32)


def _shifted(rows: Rows, centre: np.ndarray, gain: np.ndarray) -> np.ndarray:
    features = rows.features - centre.astype(_precision(rows))
    features *= gain.astype(features.dtype)
    return features

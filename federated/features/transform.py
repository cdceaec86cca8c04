"""What was learnt from the training subjects, as steps that treat any subject alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from federated.errors import InputError
from federated.features import combat, tangent, units
from federated.features.covariates import CODINGS, TWO_WORDS, Coding, clash, codings, digest, label
from federated.features.edges import regions_of
from federated.features.scaling import reciprocal
from federated.text import column_key
from federated.threads import blas

LEAST_AT_NEW_SITE = 10  # subjects from whom ComBat may estimate a site's location and scale
_FAR = 25  # standard deviations; age in months, or in the place of motion, is further
_PER_FEATURE = ("scales", "spreads", "site_means")

Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Rows:
    """One site's subjects, without their labels. The fields are those of `Cohort`."""

    features: np.ndarray
    covariates: np.ndarray | None = None
    shrinkage: np.ndarray | None = None
    covariates_in_words: tuple[int, ...] = ()
    covariate_names: tuple[str, ...] = ()
    categories: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Rows":
        """The rows are sorted. If they are all one run, a view of the features will do."""
        chosen = slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] + 1 == len(rows) else rows
        arrays = {name: array for name, array in vars(self).items() if isinstance(array, np.ndarray)}
        parts: dict[str, Any] = {name: np.ascontiguousarray(array[chosen]) for name, array in arrays.items()}
        return replace(self, **parts)

    @property
    def n_covariates(self) -> int:
        return 0 if self.covariates is None else self.covariates.shape[1]

    @property
    def known_as(self) -> tuple[str, ...]:
        """The covariates' names. Categories are agreed by name, so unnamed columns then get one."""
        if self.covariate_names or self.categories is None:
            return self.covariate_names
        return tuple(f"column {place + 1}" for place in range(self.n_covariates))

    def places(self, names: Sequence[str]) -> list[int]:
        """Where these covariates stand. Columns without names are taken to be in that order."""
        if not self.covariate_names and self.n_covariates == len(names):
            return list(range(len(names)))
        own = {column_key(name): place for place, name in enumerate(self.known_as)}
        if missing := [name for name in names if column_key(name) not in own]:
            given = ", ".join(self.covariate_names) or self.n_covariates or "none"
            raise InputError(
                f"The model needs {len(names)} covariates ({', '.join(names)}), and '{missing[0]}' is not "
                f"among those given ({given}). They are matched by name: rename the column, or in a study "
                "file list it under `covariates` and `covariate_names`."
            )
        return [own[column_key(name)] for name in names]

    def coded(self, coding: Coding) -> "Rows":
        """With the coding's columns. A category that it lacks is a missing value."""
        places = self.places(coding.names)
        if self.covariates is None:
            return self
        values, digests, in_words = [], [], []
        for name, place, categories in zip(coding.names, places, coding.categories, strict=True):
            if categories:
                own = self._digests(place, name, categories)
                values += [np.where(np.isin(own, categories), own == each, np.nan) for each in categories]
                digests += [own] * len(categories)
                in_words += [True] * len(categories)
            else:
                values.append(self.covariates[:, place])
                digests.append(np.zeros(len(self.features), dtype=np.int64))
                in_words.append(place in self.covariates_in_words)
        words = tuple(np.flatnonzero(in_words).tolist())
        return Rows(
            self.features, np.stack(values, 1), self.shrinkage, words, coding.columns, np.stack(digests, 1)
        )

    def _digests(self, place: int, name: str, categories: tuple[int, ...]) -> np.ndarray:
        if self.categories is not None and place in self.covariates_in_words:
            return self.categories[:, place]
        assert self.covariates is not None
        own = np.array([0 if np.isnan(value) else digest(value) for value in self.covariates[:, place]])
        if own.any() and not np.isin(own, categories).any():
            raise InputError(
                f"Covariate '{name}' is written in numbers here, and none is a category of the study's. "
                "Write it alike everywhere or, if the numbers are categories, list it under `categorical`."
            )
        return own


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
        given, names, in_words = rows.n_covariates, rows.covariate_names, list(rows.covariates_in_words)
        if rows.covariates is None or given != len(self.means):
            raise InputError(
                f"The model needs {len(self.means)} covariates, but {given} are given. Give those that it "
                f"was trained with, in the same order. Their means were {self._listing()}."
            )
        written = codings(rows.covariates, in_words)
        written[in_words, 0] = 1  # even if no word has a code
        if problem := clash(self.codings + written, names):
            raise InputError(f"{problem} Write it as the sites that trained the model did.")
        offsets = np.nan_to_num(rows.covariates - self.means)
        far = (self.deviations > 0) & (np.median(np.abs(offsets), axis=0) > _FAR * self.deviations)
        far[in_words] = False
        if far.any():
            raise InputError(
                f"{label(names, int(far.argmax()))} is over {_FAR} standard deviations from the study's "
                "mean, too far for its effect to be removed. Check the covariates' order and units: in the "
                f"study their means are {self._listing()}."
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
        return _shifted(rows, self.mean, reciprocal(self.deviation))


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
        locations, variances = combat.site_effects(
            ((features - centre) * reciprocal(self.deviation))[:, varies]
        )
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
    feature_names: tuple[str, ...] = ()  # if the features are the columns of tables
    coding: Coding | None = None  # if the covariates have names
    # What features in mixed units were divided by in training. Weights outside it have that folded in.
    scales: np.ndarray | None = None
    # These only show the features' units, and are saved but never sent.
    spreads: np.ndarray | None = None  # the study's deviations, unless they are the `scales`
    site_means: np.ndarray | None = None

    def per_unit(self, model: np.ndarray) -> np.ndarray:
        """Weights as they were fitted, and then the intercept, for the features that `apply` gives."""
        return model if self.scales is None else model * np.append(reciprocal(self.scales), 1)

    def adaptation_scales(self, weights: np.ndarray) -> np.ndarray | None:
        """The units in which the features count alike when these weights are adapted."""
        return self.scales

    @property
    def widths(self) -> tuple[int, ...]:
        """Of the blocks, in a `BlockTransform`."""
        return ()

    @property
    def every_step(self) -> tuple[Step, ...]:
        return self.steps

    @property
    def needs_covariates(self) -> bool:
        return any(isinstance(step, Regression) for step in self.every_step)

    @property
    def estimates_site(self) -> bool:
        """Whether a subject's features depend on the rows that come with them."""
        return any(isinstance(step, Combat) for step in self.every_step)

    def apply(self, rows: Rows) -> np.ndarray:
        """The rows must be finite, and all of one site."""
        self._check_enough(rows)
        return (
            np.ascontiguousarray(self._features(rows), dtype=np.float32) if self.every_step else rows.features
        )

    def check_units(self, features: np.ndarray, names: Sequence[str]) -> None:
        """By whatever was learnt of the features as they are read."""
        step = next((step for step in self.steps if not isinstance(step, Regression)), None)
        means = step.mean if self.site_means is None and isinstance(step, Scaling) else self.site_means
        if (deviations := self.spreads if self.scales is None else self.scales) is not None:
            found = units.factors(features, deviations, means)
        elif isinstance(step, Scaling):
            found = units.factors(features, step.deviation, means, singly=False)
        else:
            return
        if (found != 1).any():
            raise InputError(
                "The features seem to be in other units than those that trained the model. "
                f"{units.listing(found, names)} Convert them to the units of training."
            )

    def unseen_categories(self, rows: Rows) -> dict[str, int]:
        """For each covariate, how many of the rows have a category whose effect was not learnt."""
        if not (self.coding and self.needs_covariates) or rows.categories is None:
            return {}
        known = zip(self.coding.names, rows.places(self.coding.names), self.coding.categories, strict=True)
        counts = {
            name: int((~np.isin(rows.categories[:, place], [0, *(categories or TWO_WORDS)])).sum())
            for name, place, categories in known
        }
        return {name: count for name, count in counts.items() if count}

    def for_new_site(self) -> "Transform":
        """Without anything of a single site. ComBat then estimates from the rows that it is given."""
        steps = (Combat(s.mean, s.deviation) if isinstance(s, SiteCombat) else s for s in self.steps)
        return replace(self, steps=tuple(steps), site_means=None)

    def at_site(self, rows: Rows) -> "Transform":
        """With ComBat's estimates taken from these rows, so that later subjects can come one at a time."""
        self._check_enough(rows)
        steps = list(self.steps)
        for i, step in enumerate(steps):
            if isinstance(step, Combat):
                steps[i] = step.at_site(replace(self, steps=self.steps[:i])._features(rows))
        return replace(self, steps=tuple(steps))

    def _check_enough(self, rows: Rows) -> None:
        if self.estimates_site and len(rows.features) < LEAST_AT_NEW_SITE:
            raise InputError(
                f"ComBat needs at least {LEAST_AT_NEW_SITE} subjects to harmonise a new site, and it has "
                f"{len(rows.features)}. Give more of its scans at once; they need no diagnosis."
            )

    def _features(self, rows: Rows) -> np.ndarray:
        if self.coding and self.needs_covariates:
            rows = rows.coded(self.coding)
        for step in self.steps:
            rows = replace(rows, features=step.apply(rows))
        return rows.features

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {f"{NAMES[type(s)]}.{key}": array for s in self.steps for key, array in vars(s).items()}
        return arrays if self.scales is None else arrays | {"scales": self.scales}

    def saved_arrays(self) -> dict[str, np.ndarray]:
        return self.arrays() | {key: a for key in _PER_FEATURE if (a := getattr(self, key)) is not None}

    def names(self) -> dict[str, Any]:
        """All that is not in `arrays`, for writing as JSON."""
        covariates = self.coding.to_json() if self.coding and self.needs_covariates else None
        return {"feature_names": list(self.feature_names) or None, "covariates": covariates}

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, np.ndarray], width: int, names: Mapping[str, Any] | None = None
    ) -> Self:
        grouped: dict[str, dict[str, np.ndarray]] = {}
        for entry in arrays.keys() - set(_PER_FEATURE):
            name, key = entry.split(".")
            grouped.setdefault(name, {})[key] = arrays[entry]
        steps = tuple(checked_step(n, grouped[n], width) for n in sorted(grouped, key=list(STEPS).index))
        features, covariates = (names and names.get(part) for part in ("feature_names", "covariates"))
        if features and len(features) != width:
            raise ValueError("it does not name every feature")
        scales = {key: arrays[key] for key in _PER_FEATURE if key in arrays}
        if not all(array.shape == (width,) and np.isfinite(array).all() for array in scales.values()):
            raise ValueError(f"its scales do not fit {width} features")
        coding = Coding.from_json(covariates) if covariates else None
        return cls(steps, tuple(map(str, features or ())), coding, **scales)


def _precision(rows: Rows) -> np.dtype:
    return np.result_type(rows.features.dtype, np.float32)


def _shifted(rows: Rows, centre: np.ndarray, gain: np.ndarray) -> np.ndarray:
    features = rows.features - centre.astype(_precision(rows))
    features *= gain.astype(features.dtype)
    return features

"""The [data] section: where a site's subjects and scans are, and how they become features."""

from collections.abc import Mapping
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Discriminator,
    Field,
    PositiveFloat,
    Tag,
    ValidationInfo,
    field_validator,
    model_validator,
)

from federated.data.tables.cells import code
from federated.errors import InputError
from federated.outcomes import Continuous, Outcome, SeveralClasses, TwoClasses
from federated.outcomes.two_classes import Between, Members, holds
from federated.settings.section import OneOrMore, Section, SettingsPath, settings_folder
from federated.text import column_key

CACHE_FOLDER = ".federated-cache"


def _text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) else value


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


Values = OneOrMore[Annotated[str, BeforeValidator(_text)]]
Column = Annotated[str, Field(min_length=1)]
Kind = Literal["correlation", "fisher_z", "matrix", "timeseries", "nifti", "features"]
Connectivity = Literal["correlation", "shrunk_correlation", "fisher_z", "partial_correlation", "logarithm"]
Axis = Literal["rows", "columns"]


class Range(Section):
    """Both ends are included."""

    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min ({self.min:g}) is above max ({self.max:g}); swap them.")
        return self


Condition = Annotated[
    Annotated[Range, Tag("range")] | Annotated[Values, Tag("values")],
    Discriminator(lambda value: "range" if isinstance(value, dict | Range) else "values"),
]


def _members(condition: Condition) -> Members:
    if not isinstance(condition, Range):
        return condition
    ends = {"low": condition.min, "high": condition.max}
    return Between(**{name: end for name, end in ends.items() if end is not None})


def _common(first: Members, second: Members) -> str | None:
    """A value that is in both. Two ranges that overlap have an end in common."""
    values = sorted(code(str(value)) for value in (*first, *second))
    return next((value for value in values if holds(first, value) and holds(second, value)), None)


_SERIES = ("timeseries", "nifti")
_CONNECTOMES = ("correlation", "fisher_z", *_SERIES)
_APPLIES_TO = {
    "columns": ("features",),
    "connectivity": _CONNECTOMES,
    "log": ("matrix",),
    "radius": ("nifti",),
    "regions_in": ("timeseries",),
    **dict.fromkeys(("confounds", "max_fd", "high_pass", "low_pass", "t_r", "detrend"), _SERIES),
}


class DataSettings(Section):
    """docs/reference/data.md describes every setting."""

    # The subject table
    subjects: Annotated[OneOrMore[SettingsPath], Field(min_length=1)]
    id: Column
    site: Column | None = None
    label: Column | None = None  # these three may be left out only for prediction
    case: Condition = ()
    control: Condition = ()
    classes: dict[Column, Condition] = Field(default_factory=dict)  # instead of those two, three or more
    target: Column | None = None  # instead of all those, a number to predict; `label` is then the same
    group: Column | None = None
    held_out: dict[Column, Condition] = Field(default_factory=dict)
    covariates: OneOrMore[Column] = ()
    categorical: OneOrMore[Column] = ()  # the covariates whose numbers stand for categories
    covariate_names: dict[Column, Column] = Field(default_factory=dict)  # from a column to the study's name
    missing: Values = ()

    # Who takes part
    keep: dict[Column, Condition] = Field(default_factory=dict)
    drop: dict[Column, Condition] = Field(default_factory=dict)
    require: OneOrMore[Column] = ()
    within_sd: dict[Column, PositiveFloat] = Field(default_factory=dict)
    min_volumes: Annotated[int, Field(ge=3)] = 30
    max_flat: Annotated[float, Field(ge=0, lt=1)] = 0.5

    # The files
    kind: Annotated[Kind, BeforeValidator(_lower)]
    files: OneOrMore[SettingsPath] = ()
    entities: dict[str, Values] = Field(default_factory=dict)
    columns: OneOrMore[str] = ()
    variable: str | None = None
    regions_in: Annotated[Axis, BeforeValidator(_lower)] | None = None
    cache: SettingsPath | Literal[False] | None = Field(default=None, validate_default=True)

    # From scans to features
    radius: PositiveFloat = 6.0
    confounds: OneOrMore[str] = ()
    max_fd: PositiveFloat | None = None
    high_pass: PositiveFloat | None = None
    low_pass: PositiveFloat | None = None
    t_r: PositiveFloat | None = None
    detrend: bool = False
    connectivity: Annotated[Connectivity, BeforeValidator(_lower)] = "correlation"
    log: bool = False

    @property
    def measure(self) -> str:
        """What a feature is."""
        if self.kind in _CONNECTOMES:
            return self.connectivity
        return "log_matrix" if self.log else self.kind

    @property
    def covariates_known_as(self) -> tuple[str, ...]:
        """Their names in a study."""
        known_as = {column_key(column): name for column, name in self.covariate_names.items()}
        return tuple(known_as.get(column_key(column), column) for column in self.covariates)

    @property
    def outcome(self) -> Outcome:
        if self.classes:
            names = sorted(self.classes, key=code)  # so that the order of writing them does not matter
            return SeveralClasses(tuple(names), tuple(_members(self.classes[name]) for name in names))
        return Continuous() if self.target else TwoClasses(_members(self.case), _members(self.control))

    @model_validator(mode="before")
    @classmethod
    def _target_as_label(cls, values: Any) -> Any:
        if not (isinstance(values, Mapping) and isinstance(target := values.get("target"), str)):
            return values
        if values.get("label") not in (None, target) or any(map(values.get, ("case", "control", "classes"))):
            raise ValueError(
                "target takes the place of label, case, control and classes. Remove it, or them."
            )
        return {**values, "label": target}

    @property
    def blocks(self) -> "dict[str, DataSettings]":
        """By name, if the file has [blocks]."""
        return {}

    def require_outcome(self) -> None:
        if self.label is None:
            raise InputError(
                "The study needs the diagnosis. Under [data], add label, case and control; or target."
            )

    def with_logarithm(self) -> Self:
        """The same files, of which any correlations are replaced by their matrix logarithm."""
        return (
            self.model_copy(update={"connectivity": "logarithm"}) if self.measure == "correlation" else self
        )

    @field_validator("classes", mode="before")
    @classmethod
    def _values_name_classes(cls, classes: Any) -> Any:
        return {str(value): value for value in classes} if isinstance(classes, list | tuple) else classes

    def _check_classes(self) -> None:
        if self.classes and (self.case or self.control or not self.label):
            raise ValueError("classes goes with label, and takes the place of case and control.")
        classes = self.classes or {"case": self.case, "control": self.control}
        if Range() in classes.values():
            raise ValueError("a range of a class needs min or max, as in case = { min = 115 }.")
        _ = self.outcome  # which refuses too few classes, or too many
        for (one, first), (other, second) in combinations(classes.items(), 2):
            if both := _common(_members(first), _members(second)):
                raise ValueError(f"'{both}' is under both {one} and {other}; remove it from one.")

    @field_validator("cache")
    @classmethod
    def _cache_beside_the_file(cls, cache: Path | bool | None, info: ValidationInfo) -> Path | bool | None:
        folder = settings_folder(info)
        return folder / CACHE_FOLDER if cache is None and folder else cache

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.label and not (
            self.target or self.classes or isinstance(self.case, Range) or (self.case and self.control)
        ):
            raise ValueError(
                f"say which values of '{self.label}' are patients and which are controls, "
                "as in case = [1] and control = [0]. They are never guessed. To predict it as a "
                "number, write target in place of label; for several diagnoses, give classes."
            )
        self._check_classes()
        taken = {code(name) for name in (self.id, self.site, self.label) if name}
        for name in self.covariates:
            if code(name) in taken:
                raise ValueError(
                    f"'{name}' is listed twice, or is the id, site or outcome. Remove it from covariates."
                )
            taken.add(code(name))
        listed = {column_key(name) for name in self.covariates}
        for setting in ("categorical", "covariate_names"):
            if stray := [name for name in getattr(self, setting) if column_key(name) not in listed]:
                raise ValueError(f"'{stray[0]}' is under {setting} but not under covariates. Add it there.")
        if not self.files and self.kind != "features":
            raise ValueError('say where the scans are, as in files = "scans/sub-{id}_*.tsv".')
        if self.high_pass and self.low_pass and self.high_pass >= self.low_pass:
            raise ValueError("high_pass must be below low_pass, as in high_pass = 0.01 and low_pass = 0.1.")
        for name, kinds in _APPLIES_TO.items():
            if self.kind not in kinds and getattr(self, name) != type(self).model_fields[name].default:
                raise ValueError(f"{name} has no effect when kind is '{self.kind}'; remove it.")
        return self

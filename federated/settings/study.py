"""The study file as a whole. docs/study-file.md describes every setting."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PrivateAttr, Strict, ValidationInfo, model_validator

from federated.settings.data import DataSettings, OneOrMore
from federated.settings.files import Section, settings_folder

FORMAT = 1

# Strict, or `true` would pass for 1.
Whole = Annotated[int, Strict()]
Number = Annotated[float, Strict()]
Strengths = Annotated[OneOrMore[Annotated[Number, Field(ge=0)]], Field(min_length=1)]


class ModelSettings(Section):
    penalty: str = "elastic_net"
    coupling: str = "multitask"
    lam: Strengths | None = None
    gamma: Strengths | None = None
    fit_intercept: bool = True
    solver: str = "auto"
    tol: Number = 1e-3
    max_iter: Whole | None = None


class ValidationSettings(Section):
    folds: Whole = 5
    criterion: str = "auc"
    nested: bool = False


class PrivacySettings(Section):
    min_count: Annotated[Whole, Field(ge=1)] = 5
    site_figures: bool = True


class StudySettings(Section):
    format: Literal[1] = 1
    atlas: str | None = None
    networks: str | None = None
    seed: Whole = 0
    engine: Literal["ray", "local"] = "ray"
    data: DataSettings
    model: ModelSettings = ModelSettings()
    validation: ValidationSettings = ValidationSettings()
    privacy: PrivacySettings = PrivacySettings()
    _folder: Path = PrivateAttr(Path())

    @property
    def folder(self) -> Path:
        """Where a relative path to the atlas or the networks starts."""
        return self._folder

    @model_validator(mode="wrap")
    @classmethod
    def _known_format(cls, values: Any, validate: Any, info: ValidationInfo) -> Self:
        # First, since a newer file's settings would otherwise be reported as misspelt.
        if isinstance(values, dict) and isinstance(found := values.get("format"), int) and found > FORMAT:
            raise ValueError(f"this file has format {found}, from a newer release. Upgrade federated.")
        if isinstance(values, dict):
            _refuse_misplaced(values)
        study: Self = validate(values)
        if study.networks is not None and study.atlas is None:
            raise ValueError("networks names the regions of an atlas. Give atlas too, or remove networks.")
        study._folder = settings_folder(info) or study._folder
        return study


def _refuse_misplaced(values: dict[str, Any]) -> None:
    """In TOML, a line added to the end of a file falls under whichever table came last."""
    top = "above the first [table]"
    homes: dict[str, str] = {}
    for name, field in StudySettings.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            homes |= dict.fromkeys(field.annotation.model_fields, f"under [{name}]")
        else:
            homes[name] = top
    found = [(key, top) for key in values]
    for name, table in values.items():
        if isinstance(table, dict) and name in StudySettings.model_fields:
            found += [(key, f"under [{name}]") for key in table]
    for key, place in found:
        if homes.get(key, place) != place:
            raise ValueError(f"'{key}' is {place}. Move it {homes[key]}.")

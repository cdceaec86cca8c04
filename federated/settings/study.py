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
    seed: Whole = 0
    engine: Literal["ray", "local"] = "ray"
    data: DataSettings
    model: ModelSettings = ModelSettings()
    validation: ValidationSettings = ValidationSettings()
    privacy: PrivacySettings = PrivacySettings()
    _folder: Path = PrivateAttr(Path())

    @property
    def folder(self) -> Path:
        """Where a relative path to the atlas starts."""
        return self._folder

    @model_validator(mode="wrap")
    @classmethod
    def _known_format(cls, values: Any, validate: Any, info: ValidationInfo) -> Self:
        # First, since a newer file's settings would otherwise be reported as misspelt.
        if isinstance(values, dict) and isinstance(found := values.get("format"), int) and found > FORMAT:
            raise ValueError(f"this file has format {found}, from a newer release. Upgrade federated.")
        study: Self = validate(values)
        study._folder = settings_folder(info) or study._folder
        return study

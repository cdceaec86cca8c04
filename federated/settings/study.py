"""The study file as a whole. docs/study-file.md describes every setting."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, Strict, model_validator

from federated.errors import InputError
from federated.settings.cluster import ClusterSettings
from federated.settings.consortium import ConsortiumSettings
from federated.settings.data import DataSettings, OneOrMore
from federated.settings.features import FeatureSettings
from federated.settings.files import Section
from federated.settings.gp import SHARED_SETTINGS, GpSettings, check_classifier
from federated.settings.whole_file import WholeFile

_PLACES = ("data", "consortium", "cluster")
_NOT_TERMS = {"format", "atlas", "networks", "seed", "engine", "privacy", *_PLACES}

# Strict, or `true` would pass for 1.
Whole = Annotated[int, Strict()]
Number = Annotated[float, Strict()]
Strengths = Annotated[OneOrMore[Annotated[Number, Field(ge=0)]], Field(min_length=1)]


class ModelSettings(Section):
    classifier: Literal["linear", "gp"] = "linear"
    penalty: str = "elastic_net"
    coupling: str = "multitask"
    lam: Strengths | None = None
    gamma: Strengths | None = None
    mu: Strengths | None = None
    loss: str = "hinge"
    class_weight: str | None = None
    fit_intercept: bool = True
    solver: str = "auto"
    tol: Number = 1e-3
    max_iter: Whole | None = None


class ValidationSettings(Section):
    folds: Whole = 5
    criterion: str = "auc"
    nested: bool = False
    permutations: Whole = 0
    refits: Whole = 0
    leave_site_out: bool = False


class PrivacySettings(Section):
    min_count: Annotated[Whole, Field(ge=1)] = 5
    site_figures: bool = True
    masked: bool = False


class StudySettings(WholeFile):
    format: Literal[1] = 1
    atlas: str | None = None
    networks: str | None = None
    seed: Whole = 0
    engine: Literal["ray", "local"] = "ray"
    data: DataSettings | None = None
    consortium: ConsortiumSettings | None = None
    cluster: ClusterSettings | None = None
    features: FeatureSettings = FeatureSettings()
    model: ModelSettings = ModelSettings()
    gp: GpSettings | None = None
    validation: ValidationSettings = ValidationSettings()
    privacy: PrivacySettings = PrivacySettings()

    def local_data(self) -> DataSettings:
        """For all that needs the subjects on this machine."""
        if self.data is None:
            raise InputError("This study has no [data], since its sites keep their own. Give a site's file.")
        return self.data

    def terms(self) -> dict[str, Any]:
        """All that decides what is computed, but for the atlas and the data. It can be written as JSON."""
        terms = self.model_dump(mode="json", exclude=_NOT_TERMS)
        for table, used in SHARED_SETTINGS.items() if self.model.classifier == "gp" else ():
            terms[table] = {name: value for name, value in terms[table].items() if name in used}
        return terms

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.networks is not None and self.atlas is None:
            raise ValueError("networks names the regions of an atlas. Give atlas too, or remove networks.")
        tables = {"model": self.model, "validation": self.validation}
        check_classifier(self.model.classifier, tables, self.gp is not None)
        places = [f"[{name}]" for name in _PLACES if getattr(self, name) is not None]
        if not places:
            raise ValueError("say where the subjects are, by adding [data], [consortium] or [cluster].")
        if len(places) > 1:
            raise ValueError(f"{' and '.join(places)} each say where the subjects are. Keep only one.")
        given = self.model_fields_set | self.privacy.model_fields_set
        for name in ("seed", "engine", "min_count", "site_figures") if self.data is None else ():
            if name in given:
                raise ValueError(f"with {places[0]}, {name} is not the study's to set. Remove it.")
        if self.consortium and "masked" in given and not self.privacy.masked:
            raise ValueError("a consortium's sums are always masked. Remove masked = false.")
        return self

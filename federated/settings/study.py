"""The study file as a whole. docs/reference/study-file.md describes every setting."""

from collections.abc import Iterable
from inspect import signature
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, WrapValidator, model_validator

from federated import recommended
from federated.analyses import package_of
from federated.analyses.gp.settings import GpSettings
from federated.analyses.linear.objective.couplings import COUPLINGS, Multitask, Shared
from federated.analyses.linear.objective.penalties import PENALTIES, RIDGE
from federated.data.tables.cells import code
from federated.errors import InputError, in_block
from federated.features.blocks import BLOCKS
from federated.features.covariates import MATCHED_BY_NAME, covariate_listing
from federated.outcomes import Continuous, Outcome, SeveralClasses, TwoClasses, outcome_for
from federated.settings.blocks import (
    OF_CORRELATIONS,
    OF_MODEL,
    Blocks,
    BlockSettings,
    GridValues,
    joined,
    refuse_outside_blocks,
    with_blocks,
)
from federated.settings.cluster import ClusterSettings
from federated.settings.compare import LINEAR, OWN_TABLES, CompareSettings, chosen_names
from federated.settings.consortium import ConsortiumSettings
from federated.settings.data import DataSettings, Values
from federated.settings.features import FeatureSettings
from federated.settings.files import WholeFile
from federated.settings.section import Number, Section, Whole

_PLACES = ("data", "consortium", "cluster")
_OF_MODELS = ("features", "model", "gp", "validation", "compare")
_NOT_TERMS = {"format", "atlas", "networks", "seed", "engine", "privacy", "report", BLOCKS, *_PLACES}
# For a comparison's twelve models, and for its shared one unless [model] describes that.
_AS_IN_THE_PAPER = {"loss": "hinge", "class_weight": None}
_BUDGET = {"epsilon", "delta", "target_range"}
_OF_PRIVATE = {"model": {"classifier", *_BUDGET}, "validation": set[str](), "features": {"logarithm"}}

Kind = TypeVar("Kind")
Words = Annotated[str, Field(min_length=1, max_length=300)]


class ModelSettings(Section):
    classifier: Literal["linear", "gp", "private"] = "linear"
    penalty: str = "elastic_net"
    coupling: str = Multitask.name
    lam: GridValues | None = None
    gamma: GridValues | None = None
    mu: GridValues | None = None
    loss: str = "hinge"
    class_weight: str | None = None
    classes: Values = ()  # their names, where real sites have more than two
    fit_intercept: bool = True
    solver: str = "auto"
    tol: Number = 1e-3
    max_iter: Whole | None = None
    epsilon: Number = 2.0
    delta: Number = 1e-5
    target_range: tuple[Number, Number] | None = None

    @property
    def name(self) -> str:
        """As a comparison calls this model."""
        return self.classifier if self.classifier in OWN_TABLES else f"{self.coupling}-{self.penalty}"


class ValidationSettings(Section):
    folds: Whole = 5
    criterion: str = "auc"
    nested: bool = False
    permutations: Whole = 0
    refits: Whole = 0
    leave_site_out: bool = False


class AnalysisSettings(Section):
    """An analysis that is not a classifier. Its other settings are that analysis's to check."""

    model_config = ConfigDict(extra="allow")

    name: str


class PrivacySettings(Section):
    min_count: Annotated[Whole, Field(ge=1)] = 5
    site_figures: bool = True
    masked: bool = False


class ReportSettings(Section):
    """What the report calls things. It changes no result, and no approval."""

    title: Words | None = None
    outcome: Words | None = None
    case: Words | None = None
    control: Words | None = None
    atlas: Words | None = None


class StudySettings(WholeFile):
    format: Literal[1] = 1
    atlas: str | None = None
    networks: str | None = None
    seed: Whole = 0
    engine: Literal["ray", "local"] = "ray"
    blocks: Blocks[BlockSettings] = Field(default_factory=dict)
    data: Annotated[DataSettings | None, WrapValidator(with_blocks)] = None
    consortium: ConsortiumSettings | None = None
    cluster: ClusterSettings | None = None
    features: FeatureSettings = FeatureSettings()
    model: ModelSettings = ModelSettings()
    gp: GpSettings | None = None
    validation: ValidationSettings = ValidationSettings()
    compare: CompareSettings | None = None
    analysis: AnalysisSettings | None = None
    privacy: PrivacySettings = PrivacySettings()
    report: ReportSettings = ReportSettings()

    def names(self) -> dict[str, str]:
        """For the report. Of an atlas's path, only the file's name."""
        atlas = {"atlas": f"the atlas “{PurePath(self.atlas).name}”"} if self.atlas else {}
        return atlas | self.report.model_dump(exclude_none=True)

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_the_outcome(cls, values: Any) -> Any:
        """[data] says what is predicted; where real sites have their own, the loss does."""
        if not isinstance(values, dict) or "analysis" in values:
            return values
        data, model, validation = tables = [values.get(name, {}) for name in ("data", "model", "validation")]
        if (
            not all(isinstance(table, dict) for table in tables)
            or model.get("classifier", "linear") != "linear"
        ):
            return values
        outcome = outcome_for(model.get("loss", Continuous.losses[0] if data.get("target") else ""))
        if isinstance(outcome, TwoClasses):
            return values
        model = {"loss": outcome.losses[0], **model}
        validation = {"criterion": outcome.scores[0].criterion, **validation}
        return values | {"model": model, "validation": validation}

    @property
    def outcome(self) -> Outcome:
        """What the linear model predicts."""
        names = self.model.classes or (self.data.classes if self.data else ())
        return SeveralClasses(tuple(sorted(names, key=code))) if names else outcome_for(self.model.loss)

    def local_data(self) -> DataSettings:
        """For all that needs the subjects on this machine."""
        if self.data is None:
            raise InputError("This study has no [data], since its sites keep their own. Give a site's file.")
        return self.applied_to(self.data)

    def applied_to(self, data: DataSettings) -> DataSettings:
        """A site's [data] as this study reads it."""
        if list(self.blocks) != list(data.blocks):
            here, there = (", ".join(each.blocks) or "none" for each in (self, data))
            raise InputError(
                f"The study's blocks are {here}, and the site's are {there}. Give both the same."
            )
        parts = {}
        for name, part in data.blocks.items():
            with in_block(name):
                parts[name] = self.of_block(name).features.applied_to(part)
        return joined(data, parts) if parts else self.features.applied_to(data)

    def check_site(self, data: DataSettings) -> None:
        """Refuses a site's [data] that cannot give the study's features and covariates."""
        if self.consortium and self.consortium.covariates is not None:
            both = self.consortium.covariates, data.covariates_known_as
            if len({*map(covariate_listing, both)}) > 1:
                wanted, own = (", ".join(names) or "none" for names in both)
                raise InputError(
                    f"The study's covariates are {wanted:.200}, and the site's are {own}. List the study's "
                    f"as `covariates` under [data]. {MATCHED_BY_NAME}"
                )
        self.features.preparation(self.applied_to(data) if data.blocks or self.blocks else data)
        for name, part in data.blocks.items():
            with in_block(name):
                self.of_block(name).features.preparation(part)

    def of_block(self, name: str) -> Self:
        """The study of one block alone. Beside blocks that have an atlas, one without has the elastic net."""
        block, model = self.blocks[name], self.model
        own, has_atlas = block.terms(), [each.atlas is not None for each in self.blocks.values()]
        if block.atlas is None and any(has_atlas) and PENALTIES.get(model.penalty, RIDGE).spatial:
            own.setdefault("penalty", RIDGE.name)
        changes: dict[str, Any] = {
            "atlas": block.atlas,
            "networks": block.networks,
            BLOCKS: {},
            "data": self.data and self.data.blocks[name],
            "model": model.model_copy(update={key: own[key] for key in own.keys() & OF_MODEL}),
            "features": self.features.model_copy(update={key: own[key] for key in own.keys() - OF_MODEL}),
            "gp": (self.gp or GpSettings()).model_copy(update={"modalities": (1,) * len(self.blocks)}),
        }
        return self.model_copy(update=changes)

    @property
    def analysis_name(self) -> str:
        if self.analysis:
            return self.analysis.name
        return BLOCKS if self.blocks and self.model.classifier in ("linear", "gp") else self.model.classifier

    def analysis_as(self, kind: type[Kind]) -> Kind:
        """The settings under [analysis], as the fields of a dataclass or a `Section`."""
        given = (self.analysis and self.analysis.model_extra) or {}
        known = signature(kind).parameters
        if unknown := [key for key in given if key not in known]:
            listing = ", ".join(["name", *known])
            raise InputError(f"'{unknown[0]}' is not a setting under [analysis]. It takes: {listing}.")
        try:
            return TypeAdapter(kind).validate_python(given) if known else kind()
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            raise InputError(f"Under [analysis], {'; '.join(problems)}.") from None

    def terms(self) -> dict[str, Any]:
        """All that decides what is computed, but for the atlas and the data. It can be written as JSON."""
        terms = self.model_dump(mode="json", exclude=_NOT_TERMS)
        if analysis := terms.pop("analysis"):
            return {"analysis": analysis | {"package": package_of(self.analysis_name)}}
        if self.model.classifier != "private":
            terms["model"] = {name: value for name, value in terms["model"].items() if name not in _BUDGET}
        if not terms["model"]["classes"]:  # so that a study of two classes keeps its hash
            del terms["model"]["classes"]
        if self.blocks:
            terms[BLOCKS] = {name: block.terms() for name, block in self.blocks.items()}
        if self.compare is not None:
            return terms | {"compare": {"models": self.compared()}}
        del terms["compare"]
        for table, used in self._uses.items():
            terms[table] = {name: value for name, value in terms[table].items() if name in used}
        return terms

    def compared(self, choices: Iterable[str] | None = None) -> list[str]:
        """The names of the models that `federated compare` runs. `choices` overrides those of [compare]."""
        shared = f"{Shared.name}-{self.model.penalty if self.model.coupling == Shared.name else RIDGE.name}"
        usual = [name for name, (coupling, _) in LINEAR.items() if COUPLINGS[coupling].in_paper]
        if choices is None and self.compare:
            choices = self.compare.models
        return chosen_names(
            choices, [*usual, shared, *(OWN_TABLES if isinstance(self.outcome, TwoClasses) else ())]
        )

    def for_model(self, name: str) -> Self:
        """The study that fits one of the compared models, with only the settings that it can use."""
        is_shared = name in LINEAR and LINEAR[name][0] == Shared.name
        has_other_grid = name in OWN_TABLES or is_shared != (self.model.coupling == Shared.name)
        unset = dict.fromkeys(OF_MODEL if has_other_grid else ["penalty"])
        blocks = {key: block.model_copy(update=unset) for key, block in self.blocks.items()}
        changes: dict[str, Any] = {"compare": None, BLOCKS: blocks}
        if own := OWN_TABLES.get(name):
            validation = ValidationSettings(**self.validation.model_dump(include=own.uses["validation"]))
            alone = ModelSettings.model_validate({"classifier": name})
            return self.model_copy(update=changes | {"model": alone, "validation": validation})
        coupling, penalty = LINEAR[name]
        model: dict[str, Any] = {"classifier": "linear", "coupling": coupling, "penalty": penalty}
        if COUPLINGS[coupling].in_paper and not isinstance(self.outcome, Continuous):
            model |= _AS_IN_THE_PAPER
        elif self.model.coupling != Shared.name and not isinstance(self.outcome, Continuous):
            model |= recommended.LOSS | {"solver": "auto"}
        if has_other_grid:  # since that of a shared model has a scale of its own
            model |= dict.fromkeys(("lam", "gamma", "mu"))
        if not COUPLINGS[coupling].has_mean:
            changes["validation"] = self.validation.model_copy(update={"leave_site_out": False})
        return self.model_copy(
            update=changes | {"model": self.model.model_copy(update=model)} | dict.fromkeys(OWN_TABLES)
        )

    @property
    def _uses(self) -> dict[str, set[str]]:
        """For some tables, the only settings that the classifier takes. Empty if it takes all."""
        if self.model.classifier == "private":
            return _OF_PRIVATE
        return own.uses if (own := OWN_TABLES.get(self.model.classifier)) else {}

    def _check_classifier(self) -> None:
        """A setting of another classifier would be ignored without a word."""
        chosen = self.model.classifier
        for name in OWN_TABLES:
            if name != chosen and getattr(self, name) is not None:
                raise ValueError(
                    f'[{name}] has no effect. Add classifier = "{name}" under [model], or add [compare], or '
                    f"remove [{name}]."
                )
        for name, used in self._uses.items():
            if unused := sorted(set(getattr(self, name).model_dump(exclude_defaults=True)) - used):
                raise ValueError(f'with classifier = "{chosen}", remove {", ".join(unused)} from [{name}].')

    def _check_blocks(self) -> None:
        outside = [name for name in ("atlas", "networks") if getattr(self, name)]
        refuse_outside_blocks(outside + [name for name in OF_CORRELATIONS if getattr(self.features, name)])
        if self.gp and self.gp.modalities:
            raise ValueError("the blocks are the modalities. Remove modalities under [gp].")
        for name, block in self.blocks.items():
            unused = list(block.files) if self.data is None else []  # which each site's own file has
            unused += ["networks"] * (block.networks is not None and block.atlas is None)
            unused += sorted(OF_MODEL & block.terms().keys()) if self._uses and not self.compare else []
            if unused:
                raise ValueError(f"{unused[0]} under [blocks.{name}] has no effect in this study. Remove it.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.blocks:
            self._check_blocks()
        if self.networks is not None and self.atlas is None:
            raise ValueError("networks names the regions of an atlas. Give atlas too, or remove networks.")
        if self.analysis and (unused := [name for name in _OF_MODELS if name in self.model_fields_set]):
            raise ValueError(f"[{unused[0]}] has no effect beside [analysis]. Remove one of them.")
        if self.model.classifier != "private" and (unused := sorted(_BUDGET & self.model.model_fields_set)):
            raise ValueError(f'{unused[0]} gives no guarantee unless classifier = "private". Add that.')
        if self.model.classifier == "private" and self.compare is not None:
            raise ValueError(
                "the other models of [compare] would undo the private one's guarantee. Remove it."
            )
        if self.compare is None:  # a comparison has use for the settings of every classifier
            self._check_classifier()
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

"""The [blocks.NAME] tables of a study or site file. See docs/reference/study-file.md."""

import re
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    model_validator,
)

from federated.atlas import Atlas, load_atlas
from federated.errors import InputError, in_block
from federated.features.blocks import BLOCKS, MAX_BLOCKS
from federated.settings.data import DataSettings
from federated.settings.files import explain
from federated.settings.section import Number, OneOrMore, Section
from federated.text import did_you_mean

_FIELDS = list(DataSettings.model_fields)
# The settings of [data] that say where features are and how they are made. One cache serves all blocks.
OF_FILES = (
    *(name for name in _FIELDS[_FIELDS.index("kind") :] if name != "cache"),
    "min_volumes",
    "max_flat",
)
OF_MODEL = {"penalty", "lam", "gamma", "mu"}
OF_CORRELATIONS = ("logarithm", "tangent", "shrinkage")

Table = TypeVar("Table")
GridValues = Annotated[OneOrMore[Annotated[Number, Field(ge=0)]], Field(min_length=1)]


class SiteBlock(Section):
    """Its other settings are those of OF_FILES, which `with_blocks` checks."""

    model_config = ConfigDict(extra="allow")

    atlas: str | None = None

    @property
    def files(self) -> dict[str, Any]:
        return self.model_extra or {}

    @model_validator(mode="after")
    def _known(self) -> Self:
        known = [*type(self).model_fields, *OF_FILES]
        for key in (key for key in self.files if key not in known):
            if key in DataSettings.model_fields:
                raise ValueError(f"'{key}' is the same for all blocks. Move it under [data].")
            if key in BlockSettings.model_fields:
                raise ValueError(f"'{key}' is for the study file to set. Remove it.")
            listing = f" The settings here are: {', '.join(known)}."
            raise ValueError(f"'{key}' is not a setting of a block.{did_you_mean(key, known) or listing}")
        return self


class BlockSettings(SiteBlock):
    """What is left out is as under [model] and [features]."""

    networks: str | None = None
    penalty: str | None = None
    lam: GridValues | None = None
    gamma: GridValues | None = None
    mu: GridValues | None = None
    logarithm: bool | None = None
    tangent: bool | None = None
    shrinkage: float | None = None
    remove_covariates: bool | None = None
    combat: bool | None = None
    standardize: bool | None = None
    rescale: bool | None = None

    def terms(self) -> dict[str, Any]:
        """What it sets of [model] and [features]."""
        given = self.model_dump(exclude_none=True, exclude={"atlas", "networks"})
        return {name: value for name, value in given.items() if name not in self.files}


def check_names(blocks: Collection[Any]) -> None:
    """They become parts of files' names."""
    if len(blocks) > MAX_BLOCKS:
        raise InputError(f"There are {len(blocks):,} blocks. Give at most {MAX_BLOCKS}.")
    for name in blocks:
        if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z0-9_-]{1,32}", name)):
            raise InputError(
                f"Name block {name!r:.40} with up to 32 letters, digits, hyphens or underscores."
            )
    if len({name.lower() for name in blocks}) < len(blocks):
        raise InputError("Two blocks' names differ only in their capitals. Rename one.")


def _by_name(blocks: dict[str, Table]) -> dict[str, Table]:
    """So that files which list the blocks in different orders agree."""
    check_names(blocks)
    return {name: blocks[name] for name in sorted(blocks, key=str.lower)}


Blocks = Annotated[dict[str, Table], AfterValidator(_by_name)]


class BlockData(DataSettings):
    """The subjects of [data], with each block's files."""

    parts: dict[str, DataSettings]

    @property
    def measure(self) -> str:
        return BLOCKS

    @property
    def blocks(self) -> dict[str, DataSettings]:
        subjects = {name: getattr(self, name) for name in _FIELDS if name not in OF_FILES}
        return {name: part.model_copy(update=subjects) for name, part in self.parts.items()}


def joined(data: DataSettings, parts: Mapping[str, DataSettings]) -> DataSettings:
    files = tuple(path for part in parts.values() for path in part.files)
    values: dict[str, Any] = dict(data) | {"parts": dict(parts), "files": files}
    return BlockData.model_construct(**values)


def refuse_outside_blocks(names: Collection[str]) -> None:
    if names:
        raise ValueError(f"with blocks, each has its own {', '.join(names)}. Move that under [blocks.NAME].")


def with_blocks(values: Any, validate: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
    """Validates [data], in a file whose blocks have been validated before it."""
    if not isinstance(values, dict) or info.data.get(BLOCKS) == {}:
        return validate(values)
    refuse_outside_blocks([name for name in values if name in OF_FILES])
    data, parts = validate(values | {"kind": "features"}), {}
    for name, block in info.data.get(BLOCKS, {}).items():
        own = values | block.files
        try:
            parts[name] = DataSettings.model_validate(own, context=info.context)
        except ValidationError as error:
            raise ValueError(f"under [blocks.{name}], {explain(error, own)}") from None
        if not (parts[name].files or parts[name].columns):
            raise ValueError(f"under [blocks.{name}], give files, or else columns of the subject table.")
    return joined(data, parts)


def atlas_of(settings: Any) -> Atlas | None:
    """Of a study or site file."""

    def load(table: Any) -> Atlas | None:
        networks = getattr(table, "networks", None)
        return None if table.atlas is None else load_atlas(table.atlas, settings.folder, networks=networks)

    atlases = {}
    for name, block in settings.blocks.items():
        with in_block(name):
            atlases[name] = load(block)
    return Atlas(None, blocks=atlases) if atlases else load(settings)

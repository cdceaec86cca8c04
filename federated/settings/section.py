"""A table of settings, and the kinds of value that many tables have."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Strict,
    ValidationInfo,
    model_validator,
)

from federated.text import did_you_mean

Item = TypeVar("Item")

# Strict, or `true` would pass for 1.
Whole = Annotated[int, Strict()]
Number = Annotated[float, Strict()]


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


OneOrMore = Annotated[tuple[Item, ...], BeforeValidator(_listed)]


def settings_folder(info: ValidationInfo) -> Path | None:
    """For validators: the folder of the file being read, or None for settings made in Python."""
    return (info.context or {}).get("folder")


def _resolve(path: Path, info: ValidationInfo) -> Path:
    try:
        return ((settings_folder(info) or Path()) / path.expanduser()).absolute()
    except RuntimeError:
        raise ValueError(f"the home folder in '{path}' is unknown; write the whole path") from None


SettingsPath = Annotated[Path, AfterValidator(_resolve)]


class Section(BaseModel):
    """An immutable table of settings that refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        if isinstance(values, Mapping) and cls.model_config.get("extra") == "forbid":
            listing = f" The settings here are: {', '.join(known)}."
            unknown = [str(key) for key in values if key not in known and key not in cls.model_fields]
            if unknown:
                raise ValueError(
                    " ".join(
                        f"'{key}' is not a setting.{did_you_mean(key, known) or listing}"
                        for key in unknown[:5]
                    )
                )
        return values


def host_and_port(address: str, lowest_port: int = 1) -> tuple[str, int] | None:
    """An IPv6 address keeps its brackets."""
    found = re.fullmatch(
        r"([A-Za-z0-9][A-Za-z0-9.-]{0,252}|\[[0-9A-Fa-f:.]+\]):([0-9]{1,5})", address.strip()
    )
    return (found[1], int(found[2])) if found and lowest_port <= int(found[2]) < 1 << 16 else None

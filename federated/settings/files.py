"""Read a study or site file, and say what is wrong with it in the user's terms."""

import io
import reprlib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self, TypeVar, get_args

from pydantic import BaseModel, PrivateAttr, ValidationError, ValidationInfo, model_validator

from federated.errors import InputError
from federated.settings.section import Section, settings_folder
from federated.storage.formats import check_format
from federated.storage.kept import read_small

Model = TypeVar("Model", bound=BaseModel)
FORMAT = 1
_OPEN = ("analysis", "blocks")  # tables whose keys are not known here
_TOP = "above the first [table]"


def read_settings(path: str | Path, model: type[Model]) -> Model:
    """Paths in the file are taken relative to its folder."""
    path = Path(path).expanduser()
    content = read_small(path, remedy="Check the path, or run `federated init`.")
    return parse_settings(content, path, model, path.absolute().parent)


def parse_settings(content: bytes, source: object, model: type[Model], folder: Path | None = None) -> Model:
    """`source` is what an error calls the text."""
    values = _parse(content, source)
    try:
        return model.model_validate(values, context={"folder": folder})
    except ValidationError as error:
        raise InputError(f"{source}: {explain(error, values)}") from None


def explain(error: ValidationError, values: Mapping[str, Any]) -> str:
    """One line for each key that is wrong."""
    causes: dict[str, list[str]] = {}
    for item in error.errors():
        keys, level = [], values
        for part in item["loc"]:  # which also holds list positions and the names of a union's members
            if isinstance(level, Mapping) and part in level:
                keys.append(str(part))
                level = level[str(part)]
        if item["type"] == "missing":
            keys.append(str(item["loc"][-1]))
            cause = "this setting is required; add it."
        elif item["type"] == "value_error":
            cause = item["msg"].removeprefix("Value error, ")
        else:
            cause = f"{item['msg'].removeprefix('Input ')}; got {reprlib.repr(item['input'])}."
        causes.setdefault(".".join(keys), []).append(cause)
    lines = [f"{key}: {found[0]}" if key else found[0] for key, found in causes.items()]
    return lines[0] if len(lines) == 1 else "\n  ".join([f"{len(lines)} settings need fixing.", *lines])


def _parse(content: bytes, path: object) -> dict[str, Any]:
    try:
        return tomllib.loads(io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read())
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply for a settings file. Check the path.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Put text in straight quotes, and write paths with /."
        ) from None


class WholeFile(Section):
    _folder: Path = PrivateAttr(Path())

    @property
    def folder(self) -> Path:
        """Where a relative path to the atlas or the networks starts."""
        return self._folder

    @model_validator(mode="wrap")
    @classmethod
    def _known_format(cls, values: Any, validate: Any, info: ValidationInfo) -> Self:
        # First, since a newer file's settings would otherwise be reported as misspelt.
        if isinstance(values, dict):
            if isinstance(found := values.get("format"), int):
                check_format("this file", found, FORMAT)
            cls._refuse_misplaced(values)
        settings: Self = validate(values)
        settings._folder = settings_folder(info) or settings._folder
        return settings

    @classmethod
    def _refuse_misplaced(cls, values: dict[str, Any]) -> None:
        """In TOML, a line added to the end of a file falls under whichever table came last."""
        homes: dict[str, list[str]] = {}
        for name, field in cls.model_fields.items():
            kinds = (field.annotation, *get_args(field.annotation))
            tables = [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Section)]
            if name in _OPEN:
                continue
            for key in tables[0].model_fields if tables else [field.alias or name]:
                homes.setdefault(key, []).append(f"under [{name}]" if tables else _TOP)
        found = [(key, _TOP) for key in values if key not in cls.model_fields]
        for name, table in values.items():
            if isinstance(table, dict) and name in cls.model_fields and name not in _OPEN:
                found += [(key, f"under [{name}]") for key in table]
        for key, place in found:
            if place not in homes.get(key, [place]):
                raise ValueError(f"'{key}' is {place}. Move it {' or '.join(homes[key])}.")

"""Read a TOML file into a pydantic model, and say what is wrong with it in the user's terms."""

import io
import reprlib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from federated.errors import InputError
from federated.storage.kept import read_small

Model = TypeVar("Model", bound=BaseModel)


def read_settings(path: str | Path, model: type[Model]) -> Model:
    """Paths in the file are taken relative to its folder."""
    path = Path(path).expanduser()
    values = _parse(path)
    try:
        return model.model_validate(values, context={"folder": path.absolute().parent})
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error, values)}") from None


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


def _parse(path: Path) -> dict[str, Any]:
    content = read_small(path, remedy="Check the path, or run `federated init`.")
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

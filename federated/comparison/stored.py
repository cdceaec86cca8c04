"""comparison.json, and the results file of each model beside it. docs/compare.md lists the fields."""

import json
from pathlib import Path
from typing import Any

from federated import results
from federated.errors import InputError
from federated.settings.compare import NAMES
from federated.storage import atomic_write
from federated.storage.kept import read_small

FORMAT = 1
FILE = "comparison.json"
_MAX_BYTES = 1 << 28

Comparison = dict[str, Any]


def model_file(name: str) -> str:
    return f"{name}.json"


def read_model(out: Path, name: str) -> dict[str, Any] | None:
    """None if it is missing or damaged. `results.write` keeps whatever it replaces."""
    try:
        return results.read(out / model_file(name))
    except InputError:
        return None


def write(comparison: Comparison, out: Path) -> Comparison:
    """Return what was written."""
    content = results.as_json({"format": FORMAT, **comparison})
    with atomic_write(out / FILE) as file:
        file.write(content)
    return dict(json.loads(content))


def read(path: Path) -> Comparison:
    """`path` is the file or its folder."""
    path = path / FILE if path.is_dir() else path
    content = read_small(path, _MAX_BYTES)
    try:
        comparison: Comparison = json.loads(content)
        is_newer = comparison["format"] > FORMAT
        if not is_newer and not (
            all(e["name"] in NAMES for e in comparison["models"]) and finished(comparison)
        ):
            raise ValueError("it holds no model that is known")
    except (KeyError, RecursionError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is damaged or is not a comparison ({error}). Run `federated compare` again, which "
            "reuses the finished models."
        ) from None
    if is_newer:
        raise InputError(
            f"{path} is from a newer release (format {comparison['format']}). Upgrade federated."
        )
    return comparison


def finished(comparison: Comparison) -> dict[str, dict[str, Any]]:
    """The results of the models that ran, by name."""
    return {entry["name"]: entry["results"] for entry in comparison["models"] if entry["results"]}

"""comparison.json, and the results file of each model beside it. See docs/reference/results.md."""

import json
from pathlib import Path
from typing import cast

from federated.errors import InputError
from federated.results import folder as results
from federated.results.fields import Comparison, Record, Results, Stored
from federated.settings.compare import NAMES
from federated.storage.formats import Damaged, open_record

FORMAT = 2
FILE = "comparison.json"


def model_file(name: str) -> str:
    return f"{name}.json"


def read_model(out: Path, name: str) -> Results | None:
    """The restricted results, or None if either file is missing or damaged."""
    path = out / model_file(name)
    try:
        return results.read_restricted(results.read(path), path)
    except InputError:
        return None


def write(comparison: Stored, out: Path) -> Comparison:
    """Return what was written to the restricted folder."""
    whole = json.loads(results.as_json({"format": FORMAT, "restricted": True, **comparison}))
    results.write_both(whole, out, FILE)
    return whole


def read(path: Path) -> Comparison:
    """`path` is the file or its folder."""
    path = path / FILE if path.is_dir() else path
    remedy = "Run `federated compare` again, which reuses the finished models."
    with open_record(path, FORMAT, results.MAX_BYTES, "a comparison", remedy) as content:
        comparison = cast(Comparison, content)
        if not (all(entry["name"] in NAMES for entry in comparison["models"]) and finished(comparison)):
            raise Damaged("It has no results, or names a model that is not known.")
        return comparison


def finished(comparison: Comparison) -> dict[str, Results]:
    """The results of the models that ran, by name. A reused one gets the atlas as it is now."""
    now: Record = {"atlas": comparison["atlas"]} if "atlas" in comparison else {}
    return {entry["name"]: entry["results"] | now for entry in comparison["models"] if entry["results"]}

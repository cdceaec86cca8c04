"""The output folder: results.json, which may be shared, and beside it restricted/ and the simulated sites."""

import hashlib
import json
import math
import platform
import re
import tempfile
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from federated.atlas import Atlas
from federated.errors import InputError
from federated.results.fields import Stored, is_restricted
from federated.results.sharing import shareable, without_small_counts
from federated.storage.files import WriteError, private_folder, write_file
from federated.storage.formats import Damaged, open_record

FORMAT = 2
FILE = "results.json"
RESTRICTED = "restricted"
DAMAGE = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)  # from fields that are amiss
MAX_BYTES = 1 << 28
_LIBRARIES = ("NumPy", "SciPy", "Numba")


def site_folder(out: Path, site: str) -> Path:
    """Any name gives one safe folder, and the hash keeps apart names that differ in case or punctuation."""
    readable = re.sub(r"[^A-Za-z0-9]+", "_", site).strip("_")[:40] or "site"
    return (
        out / "sites" / f"{readable}-{hashlib.sha256(site.encode(errors='backslashreplace')).hexdigest()[:8]}"
    )


def prepare(out: Path, *, with_sites: bool = True) -> None:
    """Fail now, not after the search, if results cannot be written."""
    try:
        (out / "sites" if with_sites else out).mkdir(parents=True, exist_ok=True)
        private_folder(out / RESTRICTED)
        tempfile.TemporaryFile(dir=out).close()
        if (out / FILE).exists():
            (out / FILE).open("rb").close()
    except OSError as error:
        remedy = WriteError(error.errno, error.strerror).remedy
        raise InputError(f"Results cannot be written to {out}: {error.strerror}. {remedy}") from None


def write(results: Stored, out: Path, file_name: str = FILE) -> Stored:
    """Return the restricted results. Earlier ones are kept under another name, with their weights."""
    whole: Stored = _finite({"format": FORMAT, "restricted": True, **results, "libraries": _libraries()})
    if (
        whole["engine"] == "grpc"
    ):  # what a consortium's sites withhold is kept from its coordinator's files too
        whole = without_small_counts(whole)
    restricted = out / RESTRICTED
    for folder in (restricted, out):
        if (folder / file_name).exists():
            _keep(folder / file_name, restricted, whole["model"]["id"])
    write_both(whole, out, file_name)
    return whole


def write_both(whole: Stored, out: Path, file_name: str) -> None:
    """The shareable file comes last, since it is what makes a fit the latest."""
    write_file(private_folder(out / RESTRICTED) / file_name, as_json(whole))
    write_file(out / file_name, as_json(shareable(whole)), shareable=True)


def _keep(path: Path, restricted: Path, successor: str) -> None:
    """A file of format 1 holds restricted results, and so is kept as two."""
    content = path.read_bytes()
    try:
        earlier = read(path)
    except InputError:
        write_file(path.with_name(_kept_as(f"before-{successor}")), content)
        return
    name = _kept_as(earlier["model"]["id"])
    if is_restricted(earlier):
        write_file(private_folder(restricted) / name, content)
    if path.parent != restricted:
        with suppress(*DAMAGE):
            content = as_json(shareable(earlier) | {"format": FORMAT})
            write_file(path.with_name(name), content, shareable=True)


def _kept_as(model_id: str) -> str:
    return f"results-{model_id}.json"


def as_json(content: Stored) -> bytes:
    """Indented, but with each list of numbers on one line."""
    text = json.dumps(_finite(content), indent=2, allow_nan=False)
    text = re.sub(r"\[\n[-+.,e\d\s]+\]", lambda numbers: f"[{' '.join(numbers[0][1:-1].split())}]", text)
    return f"{text}\n".encode()


def read(path: Path) -> Stored:
    """`path` is a results file or its folder."""
    path = path / FILE if path.is_dir() else path
    remedy = "Give the folder that `federated fit` wrote, or one model's .json file from `federated compare`."
    with open_record(path, FORMAT, MAX_BYTES, "a results file", remedy) as results:
        if not re.fullmatch(r"[a-z0-9-]+", results["model"]["id"]):
            raise Damaged("Its model id is malformed.")
        if not results["sites"] or not all(isinstance(site["name"], str) for site in results["sites"]):
            raise Damaged("It does not name its sites.")
        return results


def read_restricted(results: Stored, path: Path) -> Stored | None:
    """The whole of the `results` that are stored at `path`, if this user has it."""
    if is_restricted(results):
        return results
    model_id = results["model"]["id"]
    for name in (path.name, _kept_as(model_id), FILE):
        with suppress(InputError, OSError):  # as for another user, who may not look there
            if (found := read(path.parent / RESTRICTED / name))["model"]["id"] == model_id:
                return found
    return None


def output_folder(path: Path, results: Stored) -> Path:
    """The study's own folder, from a file in it or in its restricted folder."""
    folder = path if path.is_dir() else path.parent
    is_inside = results.get("restricted") and folder.resolve().name == RESTRICTED
    return folder.resolve().parent if is_inside else folder


def atlas_fields(atlas: Atlas | None) -> dict[str, Any] | None:
    """All of an atlas that a report needs."""
    if atlas is None or atlas.blocks:
        return None
    known = {name: getattr(atlas, name) for name in ("names", "labels", "networks")}
    return {"centres": None if atlas.centres is None else atlas.centres.round(3).tolist(), **known}


def _libraries() -> dict[str, str]:
    """On this machine. A real site may have others."""
    return {"Python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}


def _finite(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value

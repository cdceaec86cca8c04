"""The output folder: results.json, and beside it a folder for each simulated site."""

import hashlib
import json
import math
import platform
import re
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

from federated.atlas import Atlas
from federated.errors import InputError
from federated.storage import atomic_write

FORMAT = 1
FILE = "results.json"
_MAX_BYTES = 1 << 28
_LIBRARIES = ("NumPy", "SciPy", "Numba")


def site_folder(out: Path, site: str) -> Path:
    """Any name gives one safe folder, and the hash keeps apart names that differ in case or punctuation."""
    readable = re.sub(r"[^A-Za-z0-9]+", "_", site).strip("_")[:40] or "site"
    return (
        out / "sites" / f"{readable}-{hashlib.sha256(site.encode(errors='backslashreplace')).hexdigest()[:8]}"
    )


def prepare(out: Path) -> None:
    """Fail now, not after the search, if results cannot be written."""
    try:
        (out / "sites").mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
        if (out / FILE).exists():
            (out / FILE).open("rb").close()
    except OSError as error:
        raise InputError(
            f"Results cannot be written to {out}: {error.strerror}. Choose another folder."
        ) from None


def write(results: dict[str, Any], out: Path, file_name: str = FILE) -> dict[str, Any]:
    """Return what was written. Earlier results are kept under another name, and their weights stay usable."""
    written: dict[str, Any] = _finite({"format": FORMAT, **results, "libraries": _libraries()})
    path = out / file_name
    if path.exists():
        earlier = path.read_bytes()
        try:
            name = read(path)["model"]["id"]
        except InputError:
            name = f"before-{written['model']['id']}"
        with atomic_write(out / f"results-{name}.json") as file:
            file.write(earlier)
    with atomic_write(path) as file:
        file.write(as_json(written))
    return written


def as_json(content: dict[str, Any]) -> bytes:
    """Indented, but with each list of numbers on one line."""
    text = json.dumps(content, indent=2, allow_nan=False)
    text = re.sub(r"\[\n[-+.,e\d\s]+\]", lambda numbers: f"[{' '.join(numbers[0][1:-1].split())}]", text)
    return f"{text}\n".encode()


def read(path: Path) -> dict[str, Any]:
    """`path` is a results file or its folder."""
    path = path / FILE if path.is_dir() else path
    remedy = "Give the folder that `federated fit` wrote, or one model's .json file from `federated compare`."
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise ValueError("it is over 256 MB")
        results: dict[str, Any] = json.loads(path.read_bytes())
        if results["format"] > FORMAT:
            raise InputError(
                f"{path} is from a newer release (format {results['format']}). Upgrade federated."
            )
        if not re.fullmatch(r"[a-z0-9-]+", results["model"]["id"]):
            raise ValueError("its model id is malformed")
        if not results["sites"] or not all(isinstance(site["name"], str) for site in results["sites"]):
            raise ValueError("it does not name its sites")
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. {remedy}") from None
    except (KeyError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged or is not a results file ({error}). {remedy}") from None
    return results


def atlas_fields(atlas: Atlas | None) -> dict[str, Any] | None:
    """All of an atlas that a report needs."""
    if atlas is None:
        return None
    known = {name: getattr(atlas, name) for name in ("names", "labels", "networks")}
    return {"centres": atlas.centres.round(3).tolist(), **known}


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

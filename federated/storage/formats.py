"""Opening stored files, each of which carries the number of its format. None is ever a pickle."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from federated.errors import InputError
from federated.storage.kept import read_small


class Damaged(Exception):
    """Its text, if it has any, is a sentence that says how."""


def check_format(what: object, found: int, newest: int, remedy: str = "Upgrade federated.") -> None:
    if found > newest:
        raise InputError(f"{what} is from a newer release (format {found}). {remedy}")


@contextmanager
def open_record(path: Path, newest: int, max_bytes: int, what: str, remedy: str) -> Iterator[dict[str, Any]]:
    """A JSON file. Check it inside the block: whatever is missing or of the wrong type counts as damage."""
    with parse_record(read_small(path, max_bytes, remedy), path, newest, what, remedy) as values:
        yield values


@contextmanager
def parse_record(
    content: bytes, path: object, newest: int, what: str, remedy: str
) -> Iterator[dict[str, Any]]:
    """As `open_record`. `path` says where the content is from."""
    try:
        values = json.loads(content)
        check_format(path, values["format"], newest)
        yield values
    except InputError:
        raise
    except (Damaged, KeyError, RecursionError, TypeError, ValueError) as error:
        how = f" {error}".rstrip() if isinstance(error, Damaged) else ""
        raise InputError(f"{path} is damaged, or is not {what}.{how} {remedy}") from None


@contextmanager
def open_archive(
    path: Path, newest: int, max_bytes: int, writer: str, what: str = "a saved model"
) -> Iterator[tuple[dict[str, Any], dict[str, np.ndarray]]]:
    """JSON text and NumPy arrays. Whatever the caller raises over them counts as damage."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > max_bytes:
                raise ValueError(f"it unpacks to over {max_bytes >> 30} GB")
        with np.load(path, allow_pickle=False) as arrays:
            about = json.loads(arrays["about"].item())
            check_format(path, about["format"], newest)
            yield about, {name: arrays[name] for name in arrays if name != "about"}
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except Exception as error:  # zipfile and NumPy have a dozen kinds for a damaged file
        raise InputError(
            f"{path} is damaged or not {what} ({error}). Give one that {writer} wrote."
        ) from None

"""Opening a saved model: a NumPy archive of plain arrays and one JSON text, never a pickle."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from federated.errors import InputError


@contextmanager
def open_archive(
    path: Path, newest_format: int, max_bytes: int, writer: str
) -> Iterator[tuple[dict[str, Any], dict[str, np.ndarray]]]:
    """The text and the arrays. Whatever the caller raises over them is reported as damage to the file."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > max_bytes:
                raise ValueError(f"it unpacks to over {max_bytes >> 30} GB")
        with np.load(path, allow_pickle=False) as arrays:
            about = json.loads(arrays["about"].item())
            if about["format"] > newest_format:
                raise InputError(
                    f"{path} is from a newer release (format {about['format']}). Upgrade federated."
                )
            yield about, {name: arrays[name] for name in arrays if name != "about"}
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except Exception as error:  # zipfile and NumPy have a dozen kinds for a damaged file
        raise InputError(
            f"{path} is damaged or not a saved model ({error}). Give one that {writer} wrote."
        ) from None

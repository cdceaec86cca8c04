"""Reading a JSON file that carries a format number."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from federated.errors import InputError
from federated.storage.kept import read_small


class Damaged(Exception):
    """Its text, if it has any, is a sentence that says how."""


@contextmanager
def open_record(path: Path, newest: int, max_bytes: int, what: str, remedy: str) -> Iterator[dict[str, Any]]:
    """Check the content inside the block: whatever is missing or of the wrong type counts as damage."""
    content = read_small(path, max_bytes)
    try:
        values = json.loads(content)
        if values["format"] > newest:
            raise InputError(
                f"{path} is from a newer release (format {values['format']}). Upgrade federated."
            )
        yield values
    except InputError:
        raise
    except (Damaged, KeyError, RecursionError, TypeError, ValueError) as error:
        how = str(error) if isinstance(error, Damaged) else ""
        raise InputError(
            " ".join(filter(None, [f"{path} is damaged, or is not {what}.", how, remedy]))
        ) from None

"""The screening totals of a study, which must be the same in every attempt at it.

Other totals could move the cut past one person, and two cohorts that differ by one person reveal them.
"""

import hashlib
import json
from pathlib import Path

from federated.errors import InputError
from federated.storage.formats import check_format
from federated.storage.kept import write_new

FORMAT = 1


class PinnedTotals:
    """Without a folder, they are remembered only while the site runs."""

    def __init__(self, folder: Path | None, study: bytes) -> None:
        self._path = folder and folder / f"screening-{study.hex()[:32]}.json"
        self._digest: str | None = None

    def check(self, totals: bytes) -> None:
        digest = hashlib.sha256(totals).hexdigest()
        if self._path and totals and not self._path.exists():
            write_new(self._path, json.dumps({"format": FORMAT, "sha256": digest}).encode())
        self._digest = _read(self._path) if self._path and self._path.exists() else self._digest or digest
        if digest != self._digest:
            raise InputError(
                "The screening totals differ from those of an earlier attempt at this study, so some site's "
                "data have changed. Two cohorts that differ by one person reveal that person. Restore the "
                "data; or, to accept that risk, each site withdraws the study and approves it again."
            )


def _read(path: Path) -> str:
    """Its errors go to the coordinator, and so name no folder."""
    try:
        stored = json.loads(path.read_bytes())
        check_format(f"Its {path.name}", stored["format"], FORMAT, "Upgrade federated at the site.")
        return str(stored["sha256"])
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError):
        raise InputError(f"Its {path.name} is damaged. Withdraw the study and approve it again.") from None

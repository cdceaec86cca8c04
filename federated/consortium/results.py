"""Results on their way back: as the coordinator keeps them for the desk, and as a site takes them in.

Only the shareable results travel, as JSON. The restricted ones tell of other sites' subjects.
"""

import hashlib
import json
from collections.abc import Collection, Iterator
from pathlib import Path

from federated.consortium.roster import JsonFile
from federated.engines.grpc.desk import MAX_ANSWER
from federated.errors import InputError
from federated.results.own import Returned
from federated.storage.files import make_folder, private_folder, write_file
from federated.storage.kept import read_small

MAX_BYTES = MAX_ANSWER - 100  # leaves room for the answer's own few bytes


class Published(JsonFile):
    """The newest results of one study's fit, or of its comparison."""

    what = "the record of a study's results"
    remedy = "Move it away, and run the study again."

    study: str  # its hash
    is_comparison: bool
    sites: tuple[str, ...]
    digest: str  # of the results, which are in a file of that name


class Outbox:
    """In the coordinator's folder, so that a site that was away can fetch from any later listener."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder / "results"

    def __iter__(self) -> Iterator[Published]:
        return map(Published.read, sorted(self._folder.glob("study-*.json")))

    def add(self, study: bytes, sites: Collection[str], content: bytes, *, is_comparison: bool) -> Published:
        if len(content) > MAX_BYTES:
            raise InputError(f"They are over {MAX_ANSWER >> 20} MB. Send the sites report.html yourself.")
        record = Published(
            study=study.hex(),
            is_comparison=is_comparison,
            sites=tuple(sites),
            digest=digest_of(content).hex(),
        )
        make_folder(self._folder)
        write_file(self._folder / f"{record.digest}.json", content)
        path = self._folder / f"study-{record.study}{'-comparison' * is_comparison}.json"
        earlier = Published.read(path).digest if path.exists() else record.digest
        write_file(path, record.content())
        if earlier != record.digest:
            (self._folder / f"{earlier}.json").unlink(missing_ok=True)
        return record

    def for_site(self, site: str, wanted: bytes) -> bytes:
        if not any(site in each.sites and each.digest == wanted.hex() for each in self):
            raise InputError("No study of this site has those results.")
        return read_small(self._folder / f"{wanted.hex()}.json", MAX_BYTES, "Run the study again.")


def digest_of(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


def take_in(content: bytes, digest: bytes, study_hash: str, files: Returned) -> None:
    """`study_hash` is as people read it. Whether a page can be drawn from them shows only when one is."""
    try:
        found = json.loads(content.decode())
        is_sound = (found["study_hash"], "models" in found) == (study_hash, files.is_comparison)
        is_sound &= found["restricted"] is False and digest_of(content) == digest
    except (KeyError, RecursionError, TypeError, ValueError):
        is_sound = False
    if not is_sound:
        raise InputError(
            f"What the coordinator sent is not the shareable results of study {study_hash}, so it was not "
            "kept. Ask the coordinator for report.html."
        )
    private_folder(files.folder)
    write_file(files.results, content)

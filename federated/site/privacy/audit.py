"""A site's record of all that it sent: one line of JSON for each message, with none of its content."""

import json
import logging
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO, NamedTuple

from federated.errors import InputError
from federated.protocol.envelope_pb2 import Failure, Reply
from federated.protocol.kinds import FAILURE, KEYS, MASKED_SUM, RELEASE, UNMASKED_SUM, WITHHELD
from federated.storage.files import WriteError, open_log, writing
from federated.storage.formats import check_format

FORMAT = 1
_LONGEST_LINE = 4096  # bytes
_UNMASKED = "plain sum"  # as the log stores it. To readers a plain sum is one that is linear in the features


class Messages(NamedTuple):
    study: str  # its hash; empty at a site that serves any study
    request: str
    sent: str
    messages: int
    bytes: int
    first: datetime
    last: datetime


class Summary(NamedTuple):
    rows: list[Messages]  # in the order of their first messages
    unreadable: int  # lines, such as one that a crash cut short


class Audit:
    """Without a path, nothing is recorded."""

    def __init__(self, path: Path | None, study: bytes) -> None:
        self._path, self._study = path, study.hex()
        self._summed = ""  # the kind of the last request that a masked sum answered

    def send(self, request: str, reply: Reply) -> bytes:
        """The bytes that may leave: the reply once it is on record, or else only the news that it is not."""
        message = reply.SerializeToString()
        if self._path is None:
            return message
        sent = _kind_of(reply)
        if sent == MASKED_SUM:  # its large arrays follow in a message of their own
            request = self._summed = self._summed if request == "masking" else request
        time = datetime.now(UTC).isoformat(timespec="milliseconds")
        entry = {"time": time, "study": self._study, "request": request, "sent": sent, "bytes": len(message)}
        try:
            _append(self._path, json.dumps({"format": FORMAT} | entry).encode() + b"\n")
        except WriteError as error:
            logging.getLogger("federated").error("%s", error)
            cause = f"It cannot write its audit log ({error.strerror}), so sends nothing. {error.remedy}"
            return Reply(failure=Failure(cause=cause, is_input_error=True)).SerializeToString()
        return message


def _kind_of(reply: Reply) -> str:
    if reply.masking.WhichOneof("kind") in ("exact", "words", "residues"):
        return MASKED_SUM
    if reply.release.HasField("withheld"):
        return WITHHELD
    kinds = {"summands": _UNMASKED, "masking": KEYS, "release": RELEASE}
    return kinds.get(reply.WhichOneof("kind") or "", FAILURE)


def _append(path: Path, line: bytes) -> None:
    with writing(path), open_log(path) as file:
        file.seek(max(file.tell() - 1, 0))
        is_torn = file.read(1) not in (b"", b"\n")
        file.write(b"\n" + line if is_torn else line)


def summarise(path: Path) -> Summary:
    rows: dict[tuple[str, ...], Messages] = {}
    unreadable = 0
    try:
        with path.open("rb") as file:
            for line in _lines(file):
                if (row := _row(line, path)) is None:
                    unreadable += 1
                    continue
                if seen := rows.get(key := (row.study, row.request, row.sent)):
                    row = row._replace(
                        messages=seen.messages + 1,
                        bytes=seen.bytes + row.bytes,
                        first=min(seen.first, row.first),
                        last=max(seen.last, row.last),
                    )
                rows[key] = row
    except OSError as error:
        raise InputError(
            f"{path} cannot be read: {error.strerror}. A site starts its audit log with its first message."
        ) from None
    return Summary(list(rows.values()), unreadable)


def _lines(file: BinaryIO) -> Iterator[bytes]:
    """Of a line that is too long to be an entry, only the start."""
    while line := file.readline(_LONGEST_LINE):
        rest = line
        while rest and not rest.endswith(b"\n"):
            rest = file.readline(_LONGEST_LINE)
        if line.strip():
            yield line


def _row(line: bytes, path: Path) -> Messages | None:
    try:
        entry = json.loads(line)
        check_format(path, entry["format"], FORMAT)
        time = datetime.fromisoformat(entry["time"]).astimezone(UTC)
        study, request, sent = (str(entry[name]) for name in ("study", "request", "sent"))
        sent = UNMASKED_SUM if sent == _UNMASKED else sent
        return Messages(study, request, sent, 1, int(entry["bytes"]), time, time)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
        return None

"""What a site has spent of its subjects' privacy, and the noisy terms that it spent it on.

A study has one file, which is replaced whole and is on the disk before any of it is sent. So after a crash
a term is either there to be sent again, or was never sent. The token is lost only together with the terms,
and a new token starts a new run at every site: no site draws fresh noise for a sum that the others repeat.
"""

import math
import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from federated.analyses.private.accounting import Budget, epsilon_for
from federated.errors import InputError, kept_at_site
from federated.storage.files import private_folder, write_file, writing
from federated.storage.formats import open_record
from federated.storage.locks import exclusive

FORMAT = 1
TOKEN_BYTES = 16
_MAX_BYTES = 1 << 30
_REMEDY = "Until it is repaired, or moved away with what it records, the site serves no private study."
_UNREADABLE = "Its privacy ledger cannot be read. The site's log says why."


class _Stored(BaseModel):
    model_config = ConfigDict(ser_json_bytes="hex", val_json_bytes="hex", extra="forbid")


class SentTerm(_Stored):
    request: bytes  # a digest of all that it depends on, but for the data and the noise
    values: bytes


class Account(_Stored):
    """Each run is charged in full when it begins."""

    format: int = FORMAT
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))
    study: str  # the approved study's hash, if there is one
    epsilon: float
    delta: float
    mu: float = Field(gt=0)
    token: bytes = Field(default_factory=lambda: secrets.token_bytes(TOKEN_BYTES))
    runs: dict[str, list[SentTerm]] = Field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> Self:
        with open_record(path, FORMAT, _MAX_BYTES, "part of a privacy ledger", _REMEDY):
            return cls.model_validate_json(path.read_bytes())


class Ledger:
    """Without a folder, it lasts only while the site runs. `limit` is for all studies together."""

    def __init__(self, folder: Path | None, limit: Budget | None) -> None:
        self._folder, self.limit = folder, limit
        self._in_memory: dict[str, Account] = {}

    def entries(self) -> list[Account]:
        if self._folder is None:
            return list(self._in_memory.values())
        # Not a glob, which would take a folder that may not be read for an empty one.
        paths = self._folder.iterdir() if self._folder.exists() else ()
        found = [Account.read(path) for path in paths if path.suffix == ".json"]
        return sorted(found, key=lambda entry: entry.time)

    def spent(self, delta: float, also: Budget | None = None) -> float:
        """The ε of all runs so far, and of one more if that is given."""
        charges = [len(entry.runs) * entry.mu**2 for entry in self.entries()]
        return epsilon_for(math.sqrt(math.fsum(charges) + (also.mu**2 if also else 0)), delta)

    def check_room(self, budget: Budget) -> None:
        if self.limit is None:
            return
        with kept_at_site(_UNREADABLE):
            total = self.spent(self.limit.delta, budget)
        if total > self.limit.epsilon:
            raise InputError(
                f"This study would take its private studies together to ε = {total:.3g}, and its limit "
                f"is {self.limit.epsilon:g}. Lower the study's epsilon, or have the site raise epsilon_limit "
                "under [privacy] in its own file."
            )

    def token(self, name: str, budget: Budget, study: bytes) -> bytes:
        """`name` stands for the study and its cohort."""
        with self._locked():
            if (entry := self._read(name)) is None:
                entry = Account(study=study.hex(), epsilon=budget.epsilon, delta=budget.delta, mu=budget.mu)
                self._write(name, entry)
            return entry.token

    def term(
        self, name: str, token: bytes, run: str, step: int, request: bytes, draw: Callable[[], np.ndarray]
    ) -> NDArray[np.int64]:
        """The one term that this site ever gives for a step of a run. `draw` is called at most once."""
        with self._locked():
            entry = self._read(name)
            if entry is None or entry.token != token or step > len(entry.runs.get(run, ())):
                raise InputError("Its privacy ledger changed during the study. Run the study again.")
            if run not in entry.runs:
                if entry.study and entry.runs:
                    raise InputError(
                        "It has served this study once, and since then another site has approved it anew or "
                        "lost its ledger. A new run spends the budget again, so every site must withdraw the "
                        "study and approve it again."
                    )
                self.check_room(Budget(entry.epsilon, entry.delta))
            terms = entry.runs.setdefault(run, [])
            if step == len(terms):
                terms.append(SentTerm(request=request, values=draw().astype("<i8").tobytes()))
                self._write(name, entry)
            if terms[step].request != request:
                raise InputError(
                    "It has answered this step already, for another request. Go on from the coordinator's "
                    "machine and release that began the study; or start anew, with a new approval or folder."
                )
            return np.frombuffer(terms[step].values, "<i8")

    @contextmanager
    def _locked(self) -> Iterator[None]:
        if self._folder is None:
            yield
            return
        with exclusive(private_folder(self._folder), wait=600):
            yield
            # Also for what is only read, since its writer may have been killed before it got this far.
            for folder in (self._folder, self._folder.parent) if os.name == "posix" else ():
                _sync(folder)

    def _read(self, name: str) -> Account | None:
        if self._folder is None:
            return self._in_memory.get(name)
        with kept_at_site(_UNREADABLE):
            return Account.read(path) if (path := self._folder / f"{name}.json").exists() else None

    def _write(self, name: str, entry: Account) -> None:
        if self._folder is None:
            self._in_memory[name] = entry
        else:
            write_file(self._folder / f"{name}.json", entry.model_dump_json().encode())


def _sync(folder: Path) -> None:
    """Until its folder is on the disk, a power cut can bring back the file that was replaced."""
    with writing(folder):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

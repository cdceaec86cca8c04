"""Try what the agent will do, and report all that would stop it."""

import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from federated import __version__
from federated.compiled import keeps_compiled_code
from federated.consortium.agent import admit
from federated.consortium.approvals import Approvals
from federated.consortium.certificates import out_of_date, validity
from federated.consortium.digests import atlas_digest, spoken
from federated.consortium.member import Member
from federated.consortium.proposal import Proposal
from federated.consortium.received import Received
from federated.consortium.review import policy_for
from federated.engines.grpc import Hello, Unreachable, probe
from federated.errors import InputError
from federated.protocol.desk_pb2 import Offer
from federated.site.from_file import site_atlas
from federated.storage.files import make_folder, writing
from federated.text import first_few

_NOTICE = timedelta(days=30)
_TRIAL_BYTES = 1 << 20
_ROOMY_BYTES = 1e9
_RENEW = "Check this machine's clock; if it is right, the coordinator runs `federated consortium renew`"
_NOT_RUNNING = ("port", "beyond proxy")  # the reasons that are normal between studies


class Mark(Enum):
    OK = "ok"
    NOTE = "note"  # costs time, or will become a fault
    WAIT = "wait"  # cannot be checked yet
    FAULT = "FAULT"


class Check(NamedTuple):
    mark: Mark
    subject: str
    text: str


Tell = Callable[[Mark, str], None]


class Preflight:
    """A check that needs an earlier one's result is left out if that failed."""

    def __init__(self, member: Member, report: Callable[[Check], None]) -> None:
        self._member, self._report = member, report
        self._has_data = self._has_key = self._has_route = False
        self._hello: Hello | None = None
        self._received: Received | None = None

    def run(self) -> None:
        for subject, check in (
            ("Folder", self._folder),
            ("Caches", self._caches),
            ("Data", self._data),
            ("Certificate", self._certificate),
            ("Proxy", self._proxy),
            ("Connection", self._connection),
            ("Studies", self._studies),
        ):
            with self._checking(subject) as tell:
                check(tell)

    @contextmanager
    def _checking(self, subject: str) -> Iterator[Tell]:
        def tell(mark: Mark, text: str) -> None:
            self._report(Check(mark, subject, text))

        try:
            yield tell
        except (InputError, OSError) as error:
            tell(Mark.FAULT, str(error))

    def _folder(self, tell: Tell) -> None:
        folder = self._member.folder
        _try_writing(folder)
        if closed := [path for path in sorted(folder.rglob("*")) if not _is_usable(path)]:
            raise InputError(
                f"This user cannot use {first_few([str(path) for path in closed], 2)}, which another user "
                f"may have made. Give all of {folder} to the user who runs the agent."
            )
        free = shutil.disk_usage(folder).free
        text = f"{folder} can be written to, and has {free / 1e9:.1f} GB free."
        if free < _ROOMY_BYTES:
            tell(Mark.NOTE, f"{text} A large study's checkpoints may need more.")
        else:
            tell(Mark.OK, text)

    def _caches(self, tell: Tell) -> None:
        notes = []
        try:
            if cache := self._member.settings.data.cache:
                _try_writing(cache)
        except OSError as error:
            notes.append(
                f"{cache} cannot be written: {error.strerror}. Every scan will be read again several times "
                "in each study. Name another folder as `cache` under [data]."
            )
        if not keeps_compiled_code():
            notes.append(
                "No folder can keep compiled code, so every start will compile it again. Set "
                "NUMBA_CACHE_DIR to a folder that only this user can write to."
            )
        for note in notes:
            tell(Mark.NOTE, note)
        if not notes:
            tell(Mark.OK, "They can be written to.")

    def _data(self, tell: Tell) -> None:
        cohort = self._member.usable_cohort()
        self._has_data = True
        tell(
            Mark.OK, f"{cohort.training:,} subjects for training and {cohort.held_out:,} held out were read."
        )

    def _certificate(self, tell: Tell) -> None:
        name, own = self._member.name, self._member.credentials()
        if problem := out_of_date(own.authority):
            raise InputError(f"The certificate of the consortium's authority {problem}. Check the clock.")
        if problem := out_of_date(own.certificate):
            raise InputError(f"This site's certificate {problem}. {_RENEW} for {name}.")
        self._has_key, until = True, validity(own.certificate)[1]
        text = f"It is for {name}, and is valid until {until:%Y-%m-%d}."
        if until - datetime.now(UTC) < _NOTICE:
            tell(Mark.NOTE, f"{text} Ask the coordinator to renew it now.")
        else:
            tell(Mark.OK, text)

    def _proxy(self, tell: Tell) -> None:
        route, settings = self._member.coordinator, self._member.settings.consortium
        self._has_route = True
        file = route.login and settings and settings.proxy_login
        if file and os.name == "posix" and file.stat().st_mode & stat.S_IROTH:
            tell(Mark.NOTE, f"Other users can read the password in {file}. Close it with `chmod 600`.")

    def _connection(self, tell: Tell) -> None:
        if not (self._has_key and self._has_route):
            tell(Mark.WAIT, "It cannot be tried until the fault above is mended.")
            return
        route = self._member.coordinator
        try:
            hello = probe(route, self._member.credentials())
        except Unreachable as error:
            if error.reason not in _NOT_RUNNING:
                raise
            tell(Mark.WAIT, f"{error} To test this, ask for `federated consortium listen`.")
            return
        self._received, self._hello = Received(self._member, route), hello
        tell(Mark.OK, f"The coordinator at {route} has the same release, and accepts this site.")

    def _studies(self, tell: Tell) -> None:
        """Those that the coordinator proposes or runs; or without it, those approved and not finished."""
        offers = self._received.own_offers() if self._received else []
        if self._hello is None:
            approvals = Approvals(self._member.folder)
            records = [each.record() for each in approvals if not (each.is_withdrawn() or each.is_finished())]
            others = {bytes.fromhex(record.hash): record.name for record in records}
        else:
            is_listed = self._hello.is_idle or self._hello.study in {offer.hash for offer in offers}
            others = {} if is_listed else {self._hello.study: None}
        for offer in offers:
            self._proposed(offer)
        for study, name in others.items():
            with self._checking(f"Study {name or spoken(study)[:9]}") as tell_of_study:
                self._approved(study, tell_of_study)
        if not (offers or others):
            state = "proposed for this site" if self._hello else "approved here and still to run"
            tell(Mark.WAIT, f"No study is {state}.")

    def _proposed(self, offer: Offer) -> None:
        member, received, subject = self._member, self._received, f"Study {offer.name}"
        assert received
        if found_earlier := received.after_leaving(offer):
            is_finished, advice = found_earlier
            self._report(Check(Mark.OK if is_finished else Mark.WAIT, subject, advice))
            return
        is_approved = False
        with self._checking(subject) as tell:
            study = received.study(member, offer).settings
            policy_for(
                member, Proposal(study, site_atlas(member.settings), received.roster), len(offer.sites)
            )
            if not offer.hash:
                tell(Mark.WAIT, "The site's file fits it. Some of its sites have yet to join.")
            if not (offer.hash and self._has_data):
                return
            review = received.review(member, offer)
            found = received.compare(review)
            for text in found.disagreements:
                tell(Mark.FAULT, text)
            if found.sites and not found.disagreements:
                tell(Mark.OK, f"The features and covariates match those at {', '.join(found.sites)}.")
            if not (is_approved := Approvals(member.folder).in_force(offer.hash) is not None):
                list(review.describe())  # which refuses a study that the ledger has no room for
                tell(Mark.WAIT, "It is not approved here yet. `federated site approve` shows it.")
        if is_approved:
            with self._checking(subject) as tell:
                self._approved(offer.hash, tell)

    def _approved(self, study: bytes, tell: Tell) -> None:
        hello = self._hello
        if not hello or hello.study != study:
            hello = Hello(study, atlas_digest(site_atlas(self._member.settings)), __version__)
        policy = admit(self._member.path, hello).policy
        if self._has_data:
            policy.check_cohort()
            tell(Mark.OK, "It is approved, and the atlas and the data are as they were then.")


def _try_writing(folder: Path) -> None:
    """Permissions alone do not show a read-only mount, a full disk or a quota."""
    make_folder(folder)
    with writing(folder), tempfile.TemporaryFile(dir=folder) as file:
        file.write(os.urandom(_TRIAL_BYTES))
        file.flush()
        os.fsync(file.fileno())


def _is_usable(path: Path) -> bool:
    is_changed = path.is_dir() or path.suffix == ".log"  # any other file is written once, or replaced
    return os.access(path, os.R_OK | os.W_OK * is_changed) or not path.exists()

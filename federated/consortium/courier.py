"""What a site does beside serving studies: it says which it has approved, and fetches and draws results."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from federated.consortium.approvals import Approval, Approvals
from federated.consortium.desk import ask
from federated.consortium.digests import spoken
from federated.consortium.member import Member
from federated.consortium.pages import draw_apart, last_change
from federated.consortium.results import digest_of, take_in
from federated.consortium.status import MAX_LISTED
from federated.engines.grpc import Unreachable
from federated.errors import InputError
from federated.protocol.status_pb2 import CheckIn, Status
from federated.results.own import Returned, returned_to
from federated.storage.live import Shown, showing, shown_in

log = logging.getLogger("federated")

LOOK_SECONDS = 2.0  # between looks at the site's approvals
RETRY_SECONDS = 60.0


def check_in(member: Member) -> Status:
    approvals = list(Approvals(member.folder))
    held = [digest_of(files.results.read_bytes()) for files in all_returned(member) if files.results.exists()]
    question = CheckIn(approved=_in_force(approvals)[-MAX_LISTED:], held=held[-MAX_LISTED:])
    return ask(member.coordinator, member.credentials(), patient=False, check_in=question)


def announce(member: Member) -> None:
    """After a change of the approvals. If the coordinator does not hear it now, the agent says it later."""
    with suppress(InputError, OSError):
        check_in(member)


def _in_force(approvals: list[Approval]) -> list[bytes]:
    return [bytes.fromhex(each.record().hash) for each in approvals if not each.is_withdrawn()]


def all_returned(member: Member) -> list[Returned]:
    return [files for approval in Approvals(member.folder) for files in returned_to(approval.folder)]


def fetch_results(member: Member, status: Status) -> list[str]:
    """Those that are new, of studies that the site has approved. Returns why any were not kept."""
    approvals, faults, has_new = [(each.record().hash, each) for each in Approvals(member.folder)], [], False
    offered = {(s.hash, each.is_comparison): each.digest for s in status.studies for each in s.results}
    for (study, is_comparison), digest in offered.items():
        files = _place_for([each for known, each in approvals if known == study.hex()], is_comparison)
        if not files or (files.results.exists() and digest_of(files.results.read_bytes()) == digest):
            continue
        try:
            content = ask(member.coordinator, member.credentials(), patient=False, results=digest)
            take_in(content, digest, spoken(study), files)
            has_new = True
        except Unreachable:
            raise
        except InputError as error:
            faults.append(str(error))
    if has_new:
        check_in(member)
    return faults


def _place_for(approvals: list[Approval], is_comparison: bool) -> Returned | None:
    """Beside the site's own results, though it may have withdrawn or renewed its approval since."""
    places = [(Returned.of(each.folder, is_comparison=is_comparison), each) for each in reversed(approvals)]
    ran = [files for files, _ in places if files.folder.exists()]
    return next(iter(ran + [files for files, each in places if not each.is_withdrawn()]), None)


def agent_of(member: Member) -> Shown | None:
    """Its state is the last thing that it logged about its connection."""
    return shown_in(_agent_folder(member))


def _agent_folder(member: Member) -> Path:
    return member.folder / "agent"


class Courier:
    """Two threads of the agent, so that neither the desk nor a page holds up a study, or one another."""

    def __init__(self, member: Member) -> None:
        self._state, self.is_serving = "Starting.", False
        self._member, self._stop = member, threading.Event()
        self._is_connected, self._has_news = threading.Event(), threading.Event()
        self._told: set[str] = set()

    @contextmanager
    def running(self) -> Iterator[None]:
        threading.Thread(target=self._correspond, daemon=True).start()  # which a silent desk may hold up
        (drawing := threading.Thread(target=self._draw, daemon=True)).start()
        try:
            with showing(_agent_folder(self._member), lambda: self._state):
                yield
        finally:
            for event in (self._stop, self._is_connected, self._has_news):
                event.set()
            drawing.join()

    def observe(self, state: str, is_new_connection: bool) -> None:
        self._state = state
        if is_new_connection:
            self._is_connected.set()

    def _correspond(self) -> None:
        """With each connection, since a study's end closes the last; and when the approvals change."""
        said, retry_at = None, None
        while True:
            is_new = self._is_connected.wait(LOOK_SECONDS)
            self._is_connected.clear()
            if self._stop.is_set():
                return
            with self._logging_faults():
                approved = _in_force(list(Approvals(self._member.folder)))
                if is_new or said not in (None, approved) or (retry_at and time.monotonic() > retry_at):
                    said, retry_at = approved, time.monotonic() + RETRY_SECONDS
                    for fault in fetch_results(self._member, check_in(self._member)):
                        self._warn(fault)
                    retry_at = None
                    self._has_news.set()

    def _draw(self) -> None:
        """A page that cannot be drawn is not tried again until its results change, or the agent restarts."""
        tried: dict[Returned, float | None] = {}
        while True:
            self._has_news.wait(5 * LOOK_SECONDS)
            self._has_news.clear()
            with self._logging_faults():
                for files in all_returned(self._member):
                    changed, is_early = last_change(files), self.is_serving and not files.results.exists()
                    if changed in (None, tried.get(files)) or is_early or self._stop.is_set():
                        continue
                    tried[files] = changed
                    for fault in draw_apart(files, self._stop):
                        log.warning("%s", fault)
                    for line in () if self._stop.is_set() else files.pointers():
                        log.info("%s", line)
            if self._stop.is_set():
                return

    @contextmanager
    def _logging_faults(self) -> Iterator[None]:
        try:
            yield
        except Unreachable:  # which the agent reports of its own connection
            pass
        except Exception as error:
            self._warn(f"Results cannot be fetched or drawn yet. {error}")

    def _warn(self, text: str) -> None:
        if text not in self._told and len(self._told) < MAX_LISTED and not self._stop.is_set():
            self._told.add(text)
            log.warning("%s", text)

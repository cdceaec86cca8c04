"""The state of a consortium, as the coordinator's folder records it, and as much of it as a site is told."""

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from federated.consortium.authority import Authority
from federated.consortium.offers import Offers
from federated.consortium.results import Outbox
from federated.consortium.roster import JsonFile
from federated.engines.grpc import GrpcEngine
from federated.engines.grpc.server import WORKING
from federated.errors import InputError
from federated.protocol.status_pb2 import CheckIn, Status
from federated.protocol.status_pb2 import StudyStatus as Study
from federated.storage.files import make_folder, write_file
from federated.storage.live import Shown, showing, shown_in

MAX_LISTED = 2000  # approvals or results, in one check-in
DIGEST_BYTES = 32
_ABSENT, _NOT_SERVING = "It is not connected.", "It is connected, and is not serving the study yet."


class Heard(JsonFile):
    """A site's last check-in."""

    what = "a site's check-in"
    remedy = "Delete it."

    time: float
    approved: tuple[str, ...]
    held: tuple[str, ...]


def heard_from(authority: Authority, site: str) -> Heard | None:
    with suppress(InputError):
        return Heard.read(_heard_file(authority, site))
    return None


def _heard_file(authority: Authority, site: str) -> Path:
    return authority.folder / "status" / "sites" / f"{site}.json"


def check_in(authority: Authority, site: str, question: CheckIn) -> Status:
    lists = question.approved, question.held
    if any(len(each) > MAX_LISTED or {*map(len, each)} - {DIGEST_BYTES} for each in lists):
        raise InputError(f"A check-in lists at most {MAX_LISTED:,} hashes of {DIGEST_BYTES} bytes.")
    approved, held = (tuple(each.hex() for each in digests) for digests in lists)
    make_folder((path := _heard_file(authority, site)).parent.parent)
    make_folder(path.parent)
    write_file(path, Heard(time=time.time(), approved=approved, held=held).content(), durable=False)
    return told_to(site, status_of(authority))


def showing_port(authority: Authority, engine: GrpcEngine) -> AbstractContextManager[None]:
    return showing(authority.folder / "status" / f"port-{engine.port}", engine.connected)


@dataclass
class Course:
    """One run of a study, as `status` shows it."""

    engine: GrpcEngine
    stage: str = "Starting"
    percent: int = 0
    ending: str = ""  # why it stopped short
    has_ended: bool = False
    started: float = field(default_factory=time.time)

    def progress(self, stage: str, done: int, total: int) -> None:
        self.stage, self.percent = stage, 100 * done // max(total, 1)

    def _state(self) -> dict[str, Any]:
        since, waiting = self.engine.waiting()
        state = {name: value for name, value in vars(self).items() if name != "engine"}
        return state | {"sites": self.engine.names, "waiting": waiting, "since": since}

    @contextmanager
    def shown(self, authority: Authority, study: bytes) -> Iterator[None]:
        with showing(authority.folder / "status" / f"study-{study.hex()}", self._state):
            try:
                yield
                self.has_ended = True
            except BaseException as error:
                self.ending = str(error) if isinstance(error, Exception) else "It was interrupted."
                self.ending = self.ending or type(error).__name__
                raise


def open_ports(authority: Authority) -> dict[str, Shown]:
    return {port: shown for port, shown in _shown(authority, "port").items() if shown.is_running}


def _shown(authority: Authority, kind: str) -> dict[str, Shown]:
    folders = sorted((authority.folder / "status").glob(f"{kind}-*"))
    return {each.name.partition("-")[2]: shown for each in folders if (shown := shown_in(each))}


def status_of(authority: Authority) -> Status:
    """All of it, for the coordinator's own eyes."""
    roster, status = authority.roster(), Status()
    connected = {name for port in open_ports(authority).values() if port.is_current for name in port.state}
    heard = {name: last for name in roster.sites if (last := heard_from(authority, name))}
    for name in sorted(authority.expected()):
        status.sites.add(name=name, has_joined=name in roster.sites, is_connected=name in connected)
    runs, outbox = _shown(authority, "study"), list(Outbox(authority.folder))
    finished = {each.study for each in outbox} | {key for key, run in runs.items() if run.state["has_ended"]}
    taken_up = {*finished, *runs, *(study for last in heard.values() for study in last.approved)}
    listed = []
    for offer in (offers := Offers(authority)):
        now = offer.hash(roster).hex(), offer.sites
        # A change of the sites gives a finished study a new hash, which matters once a site approves it.
        earlier = offers.formerly(offer) if finished and now[0] not in taken_up else ()
        listed.append((offer.name, *next((each for each in earlier if each[0] in finished), now)))
    # A study that is no longer proposed matters only while it runs, or a site has yet to get its results.
    others = {study: run.state["sites"] for study, run in runs.items() if run.is_running}
    for each in outbox:
        if any(
            each.digest not in heard[name].held if name in heard else name in roster.sites
            for name in each.sites
        ):
            others[each.study] = each.sites
    proposed = {study for _, study, _ in listed}
    for name, study_hash, sites in listed + [
        ("", *each) for each in others.items() if each[0] not in proposed
    ]:
        study = status.studies.add(name=name, hash=bytes.fromhex(study_hash), sites=sites)
        reports = {name: heard[name] for name in sites if name in heard}
        study.approved.extend(name for name, last in reports.items() if study_hash in last.approved)
        for each in (each for each in outbox if each.study == study_hash):
            holders = [name for name, last in reports.items() if each.digest in last.held]
            study.results.add(
                is_comparison=each.is_comparison, digest=bytes.fromhex(each.digest), held_by=holders
            )
            study.state = Study.FINISHED
        if run := runs.get(study_hash):
            _add_run(study, run)
    return status


def _add_run(study: Study, run: Shown) -> None:
    state = run.state
    study.stage, study.percent, study.time = state["stage"], state["percent"], run.time
    if state["has_ended"]:
        study.state = Study.FINISHED
    elif run.is_current and not state["ending"]:
        study.state, study.time = Study.RUNNING, state["started"]
        study.waiting.update(state["waiting"])
        study.waited = max(time.time() - state["since"], 0)
    else:
        lost = "Its process is frozen, or its disk is full." if run.is_running else "Its process was killed."
        study.state, study.ending = Study.STOPPED, state["ending"] or lost


def told_to(site: str, whole: Status) -> Status:
    """Only its own studies. Another site's words stay with the coordinator, and so does who is slow, which
    hints at a site's size.
    """
    told, connected = Status(sites=whole.sites), {each.name for each in whole.sites if each.is_connected}
    for study in (each for each in whole.studies if site in each.sites):
        own = told.studies.add(**{name: getattr(study, name) for name in _TOLD})
        for name, why in study.waiting.items():
            if name == site:
                own.waiting[name] = why
            elif why != WORKING:
                own.waiting[name] = _NOT_SERVING if name in connected else _ABSENT
        for each in study.results:
            own.results.add(is_comparison=each.is_comparison, digest=each.digest)
    return told


_TOLD: Sequence[str] = ("name", "hash", "sites", "approved", "state", "stage", "percent")

"""What `federated consortium status` and `federated site status` print."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime
from typing import TYPE_CHECKING

from federated.consortium.authority import Authority
from federated.consortium.digests import spoken
from federated.consortium.status import heard_from, open_ports, status_of
from federated.engines.grpc.frames import one_line
from federated.errors import InputError
from federated.mappings import collect
from federated.protocol.fixed_point import FEWEST_SITES
from federated.protocol.status_pb2 import Status
from federated.protocol.status_pb2 import StudyStatus as Study
from federated.results.own import returned_to

if TYPE_CHECKING:  # a site's modules read data, and the coordinator's status need not wait for them
    from federated.consortium.approvals import Approval
    from federated.consortium.member import Member


def coordinator_lines(authority: Authority) -> Iterator[str]:
    status, ports, steps = status_of(authority), open_ports(authority), []
    for port, shown in ports.items():
        yield (
            f"Listening on port {port}."
            if shown.is_current
            else f"The process on port {port} has shown no sign of life since {_when(shown.time)}."
        )
    if not ports:
        yield "Nothing is listening, so no site is connected, and none can report an approval."
        steps.append(f"Run `federated consortium listen {authority.folder}`, and leave it running.")
    notes = {each.site: each.describe() for each in authority.awaited()}
    absent = [site.name for site in status.sites if site.has_joined and not site.is_connected]
    for name in absent:
        last = heard_from(authority, name)
        when = f"last reported at {_when(last.time)}" if last else "has never reported"
        notes.setdefault(name, f"is not connected, and {when}")
    yield from _sites(status, notes)
    if len(status.sites) < FEWEST_SITES:
        steps.append(f"Invite at least {FEWEST_SITES} sites, with `federated consortium invite`.")
    if invited := [site.name for site in status.sites if not site.has_joined]:
        steps.append(f"Ask {_names(invited)} to run `federated site join` with their invitations.")
    if absent and ports:
        steps.append(f"Ask {_names(absent)} to start `federated site run`.")
    if not status.studies:
        steps.append("Propose a study, with `federated consortium propose`.")
    for study in status.studies:
        yield from _study(study)
        steps += _coordinators_steps(study)
    yield from _next(steps)


def _coordinators_steps(study: Study) -> Iterator[str]:
    title, missing = _title(study), set(study.sites) - set(study.approved)
    if not study.hash or study.state == Study.FINISHED:
        return
    if missing:
        yield f"Ask {_names(missing)} to approve study {title}, with `federated site approve`."
    elif study.state == Study.PROPOSED:
        yield f"Run study {title}, with `federated fit`, `compare` or `stats`."
    if study.state == Study.STOPPED:
        yield f"Run study {title} again, with the same command. It goes on from its finished fits."


def site_lines(member: "Member") -> Iterator[str]:
    """What needs no coordinator comes first, since dialling one that is not there can take seconds."""
    from federated.consortium.approvals import Approvals
    from federated.consortium.courier import agent_of, check_in

    if not member.has_joined():
        yield "This site has not joined a consortium."
        yield from _next(["Run `federated site join` with the invitation from the coordinator."])
        return
    steps, agent, site_file = [], agent_of(member), member.path
    if agent and agent.is_current:
        yield f"The agent is running. {agent.state}"
    elif agent and agent.is_running:
        yield f"The agent has shown no sign of life since {_when(agent.time)}."
        steps.append("Check that the agent's disk is not full, and restart it.")
    else:
        yield f"The agent is not running.{f' It last ran at {_when(agent.time)}.' if agent else ''}"
        steps.append(f"Run `federated site run {site_file}`, and leave it running.")
    try:
        status = check_in(member)
    except InputError as error:
        status = Status()
        yield f"Nothing is known of the other sites just now. {error}"
    else:
        yield from _sites(status, {})
    approved = {
        bytes.fromhex(each.record().hash): each
        for each in Approvals(member.folder)
        if not each.is_withdrawn()
    }
    for study in status.studies:
        yield from _study(study)
        if approval := approved.pop(study.hash, None):
            yield from _kept(approval)
            if _lacks_a_page(approval, len(study.results)) and not (agent and agent.is_current):
                steps.append(
                    f"Get the pages of study {_title(study)}, with `federated site results {site_file}`."
                )
        elif study.hash and study.state != Study.FINISHED:
            steps.append(f"Read study {_title(study)}, with `federated site approve {site_file}`.")
    for study_hash, approval in approved.items():
        yield from ("", _heading(Study(name=approval.record().name, hash=study_hash)))
        yield "  This site has approved it."
        yield from _kept(approval)
    yield from _next(steps)


def _kept(approval: "Approval") -> Iterator[str]:
    for files in returned_to(approval.folder):
        yield from (f"  {line}" for line in files.pointers())
    for notice in approval.folder.glob("overlap.txt"):  # see federated/overlap/site.py
        yield from (f"  {line}" for line in notice.read_text("utf-8").splitlines())


def _lacks_a_page(approval: "Approval", offered: int) -> bool:
    from federated.consortium.pages import last_change

    kept = returned_to(approval.folder)
    return sum(files.results.exists() for files in kept) < offered or any(map(last_change, kept))


def _sites(status: Status, notes: Mapping[str, str]) -> Iterator[str]:
    yield from ("", "Sites" if status.sites else "No site has been invited.")
    width = max((len(site.name) for site in status.sites), default=0)
    for site in status.sites:
        state = (
            "is connected" if site.is_connected else "is not connected" if site.has_joined else "is invited"
        )
        yield one_line(f"  {site.name:<{min(width, 63)}}  {notes.get(site.name, state)}")


def _study(study: Study) -> Iterator[str]:
    yield from ("", _heading(study))
    yield from (one_line(f"  {line}") for line in _course(study))


def _course(study: Study) -> Iterator[str]:
    """A site is told no time, and no cause."""
    at, stage = _when(study.time) if study.time else "", f"{study.stage}, {study.percent}%"
    missing = set(study.sites) - set(study.approved)
    if not study.hash:
        yield f"It is for {_names(study.sites) or 'no site'}."
        yield f"It can be approved once at least {FEWEST_SITES} sites are named, and all have joined."
    else:
        others = f" No approval is known from {_names(missing)}." * bool(missing)
        yield f"Approved by {_names(study.approved) or 'no site'}.{others}"
    if study.state == Study.RUNNING:
        yield f"Running{f' since {at}' * bool(at)}. It is at: {stage}."
        for why, names in collect((why, name) for name, why in sorted(study.waiting.items())).items():
            yield f"Waiting for {_names(names)}{f' ({study.waited:,.0f} s)' * bool(at)}: {why}"
    elif study.state == Study.STOPPED:
        yield f"Stopped{f' at {at}' * bool(at)}. It had reached: {stage}."
        yield from study.ending.splitlines()
    elif study.state == Study.FINISHED:
        yield f"Finished{f' at {at}' * bool(at)}."
    for each in study.results if at else ():
        what, away = "comparison" if each.is_comparison else "results", set(study.sites) - set(each.held_by)
        yield (
            f"The {what} will reach {_names(away)} on connecting." if away else f"Every site has the {what}."
        )


def _heading(study: Study) -> str:
    return one_line(
        " ".join(filter(None, ["Study", study.name, f"({spoken(study.hash)})" * bool(study.hash)]))
    )


def _title(study: Study) -> str:
    return one_line(study.name) or spoken(study.hash)


def _names(names: Iterable[str]) -> str:
    return ", ".join(sorted(names))


def _when(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds).astimezone():%Y-%m-%d %H:%M:%S %Z}"


def _next(steps: Collection[str]) -> Iterator[str]:
    yield from ("", "What to do next" if steps else "There is nothing for you to do now.")
    yield from (f"  {step}" for step in steps)

"""What `federated consortium status` and `federated site status` print."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING

from federated.consortium.authority import Authority
from federated.consortium.digests import spoken
from federated.consortium.offers import Offers
from federated.consortium.results import Outbox
from federated.consortium.schemas import disagreements, schemas_left
from federated.consortium.status import heard_from, open_ports, status_of
from federated.engines.grpc import Unreachable
from federated.engines.grpc.frames import one_line
from federated.engines.grpc.server import WORKING
from federated.errors import InputError
from federated.mappings import collect
from federated.protocol.desk_pb2 import SchemasQuestion
from federated.protocol.fixed_point import FEWEST_SITES
from federated.protocol.status_pb2 import Status
from federated.protocol.status_pb2 import StudyStatus as Study
from federated.results.own import returned_to

if TYPE_CHECKING:  # a site's modules read data, and the coordinator's status need not wait for them
    from federated.consortium.approvals import Approval
    from federated.consortium.member import Member

_SHARED_SCANS = "overlap.txt"  # see federated/overlap/site.py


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
    for name in authority.reused():
        yield f"  The invitation of {name} was tried with a second key."
        # Approvals by all show that the site has answered for its key on the call.
        if not any(name in each.sites and not _unapproved(each) for each in status.studies):
            steps.append(
                f"Telephone {name}. If it was not the one that joined, revoke it and invite it again."
            )
    if len(status.sites) < FEWEST_SITES:
        steps.append(f"Invite at least {FEWEST_SITES} sites, with `federated consortium invite`.")
    if invited := [site.name for site in status.sites if not site.has_joined]:
        steps.append(f"Ask {_names(invited)} to run `federated site join` with their invitations.")
    if absent and ports:
        steps.append(f"Ask {_names(absent)} to start `federated site run`.")
    if not status.studies:
        steps.append("Propose a study, with `federated consortium propose`.")
    for study in status.studies:
        yield from _study(study, status)
        faults = []
        if _is_open(study):
            faults = disagreements(schemas_left(authority, study.hash, study.sites))
            steps += _coordinators_steps(authority, study, set(absent), can_run=not faults)
        yield from _cannot_run(faults)
    yield from _next(steps)


def _coordinators_steps(authority: Authority, study: Study, absent: set[str], can_run: bool) -> Iterator[str]:
    title, missing = _title(study), _unapproved(study)
    to_drop = _to_drop(authority, study)
    for left, names in collect((left, name) for name, left in to_drop.items()).items():
        yield f"For study {title}, ask {_names(names)} to run `federated site drop site.toml {left}`."
    if unasked := missing - to_drop.keys():
        yield f"Ask {_names(unasked)} to approve study {title}, with `federated site approve`."
    lacking = missing | (absent if study.state != Study.PROPOSED else set())
    if lacking and not to_drop and len(study.sites) - len(lacking) >= FEWEST_SITES:
        yield (
            f"If {_names(lacking)} will not take part, go on with `federated consortium revoke "
            f"{authority.folder} {' '.join(sorted(lacking))}`."
        )
    if not can_run:
        yield f"Have the sites of study {title} make their [data] agree, and approve it again."
    elif study.state == Study.STOPPED:
        yield f"Run study {title} again, with the same command. It goes on from its finished fits."
    elif study.state == Study.PROPOSED and not missing:
        yield f"Run study {title}, with `federated fit`, `compare` or `stats`."


def _to_drop(authority: Authority, study: Study) -> dict[str, str]:
    """The sites whose approval is from before others left, each with the names of those."""
    offers, found = Offers(authority), dict[str, str]()
    finished = {each.study for each in Outbox(authority.folder)}  # which `drop` does not carry over
    for offer in (each for each in offers if each.name == study.name):
        for earlier, sites in (each for each in offers.formerly(offer) if each[0] not in finished):
            left = " ".join(sorted(set(sites) - set(study.sites)))
            for name in _unapproved(study) if left else ():
                if (last := heard_from(authority, name)) and earlier in last.approved:
                    found.setdefault(name, left)
    return found


def site_lines(member: "Member") -> Iterator[str]:
    """What needs no coordinator comes first, since dialling one that is not there can take seconds."""
    from federated.consortium.approvals import Approvals
    from federated.consortium.courier import agent_of, check_in

    if not member.has_joined():
        yield "This site has not joined a consortium."
        yield from _next(["Run `federated site join` with the invitation from the coordinator."])
        return
    steps, agent, site_file, is_revoked = [], agent_of(member), member.path, False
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
        status, is_revoked = Status(), isinstance(error, Unreachable) and error.reason == "roster"
        yield f"Nothing is known of the other sites just now. {error}"
        if not (isinstance(error, Unreachable) and error.is_absence):
            steps.append(f"Mend the connection, and test it with `federated site preflight {site_file}`.")
    else:
        yield from _sites(status, {})
    approved = {
        bytes.fromhex(each.record().hash): each
        for each in Approvals(member.folder)
        if not each.is_withdrawn()
    }
    for study in status.studies:
        yield from _study(study, status)
        if approval := approved.pop(study.hash, None):
            yield from _kept(approval)
            if _lacks_a_page(approval, len(study.results)) and not (agent and agent.is_current):
                steps.append(
                    f"Get the pages of study {_title(study)}, with `federated site results {site_file}`."
                )
            if _is_open(study):
                yield from _cannot_run(faults := _disagreements(member, study))
                steps += _sites_steps(member, approval, study, can_run=not faults)
        elif _is_open(study):
            for key, earlier in list(approved.items()):
                if (left := _left(earlier, study, status)) and not earlier.is_finished():
                    del approved[key]
                    yield f"  This site approved it before {_names(left)} left."
                    steps.append(
                        f"Once you have heard from {_names(left)} that this is so, run `federated site drop "
                        f"{site_file} {' '.join(left)}`."
                    )
                    break
            else:
                steps.append(f"Read study {_title(study)}, with `federated site approve {site_file}`.")
    for study_hash, approval in approved.items():
        yield from ("", _heading(study := Study(name=approval.record().name, hash=study_hash)))
        yield "  This site has approved it."
        yield from _kept(approval)
        if not (status.sites or approval.is_finished()):  # or else it is no longer proposed
            steps += _sites_steps(member, approval, study, can_run=True)
    if is_revoked:
        steps = ["This site is off the roster. Stop its agent; or, to take part, ask for a new invitation."]
    yield from _next(dict.fromkeys(steps))


def _sites_steps(member: "Member", approval: "Approval", study: Study, can_run: bool) -> Iterator[str]:
    """For a study that the site has approved, and that has not finished."""
    from federated.site.setup import Files

    title, approve = _title(study), f"`federated site approve {member.path}`"
    preflight = f"`federated site preflight {member.path}`"
    try:
        is_unchanged = approval.record().cohort.has_table_of(Files(member.settings.data, None), member.name)
    except InputError:
        yield f"The subject table cannot be read. Run {preflight}."
        return
    if not is_unchanged:
        yield f"The table or [data] has changed. Restore it, or approve study {title} again, with {approve}."
    elif not can_run:
        yield f"Agree with the other sites on [data]. A site that changes it then runs {approve} again."
    elif study.state != Study.RUNNING and (approval.folder / _SHARED_SCANS).exists():
        yield f"Follow the notice of shared scans, above, for study {title}."
    elif study.state == Study.STOPPED or study.waiting.get(member.name, WORKING) != WORKING:
        yield f"Study {title} is held up. {preflight} shows whether the cause is here."


def _disagreements(member: "Member", study: Study) -> list[str]:
    """As the sites were when each last approved, since the site's own data are not read."""
    from federated.consortium.desk import ask

    with suppress(InputError):
        question = SchemasQuestion(study=study.hash)
        sent = ask(member.coordinator, member.credentials(), patient=False, schemas=question).sites
        return disagreements({name: sent[name] for name in study.sites if name in sent})
    return []


def _left(approval: "Approval", study: Study, status: Status) -> list[str]:
    """If the approval is of that study, the sites that it has and the consortium no longer has."""
    record = approval.record()
    left = record.roster.keys() - {site.name for site in status.sites}
    is_of_study = record.name in (None, study.name) and record.roster.keys() - left == set(study.sites)
    return sorted(left) if is_of_study else []


def _is_open(study: Study) -> bool:
    return bool(study.hash) and study.state != Study.FINISHED


def _unapproved(study: Study) -> set[str]:
    return set(study.sites) - set(study.approved)


def _cannot_run(faults: Iterable[str]) -> Iterator[str]:
    return (f"  It cannot run as things are. {fault}" for fault in faults)


def _kept(approval: "Approval") -> Iterator[str]:
    for files in returned_to(approval.folder):
        yield from (f"  {line}" for line in files.pointers())
    for notice in approval.folder.glob(_SHARED_SCANS):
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


def _study(study: Study, status: Status) -> Iterator[str]:
    yield from ("", _heading(study))
    yield from (one_line(f"  {line}") for line in _course(study, {site.name for site in status.sites}))


def _course(study: Study, present: set[str]) -> Iterator[str]:
    """A site is told no time, and no cause."""
    at, stage = _when(study.time) if study.time else "", f"{study.stage}, {study.percent}%"
    sites = present.intersection(study.sites)
    missing = sites - set(study.approved)
    if not study.hash:
        yield f"It is for {_names(study.sites) or 'no site'}."
        yield f"It can be approved once at least {FEWEST_SITES} sites are named, and all have joined."
    else:
        others = f" No approval is known from {_names(missing)}." * bool(missing)
        yield f"Approved by {_names(study.approved) or 'no site'}.{others}"
    if left := set(study.sites) - present:
        yield f"Its sites included {_names(left)}, now off the roster."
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
        what, away = "comparison" if each.is_comparison else "results", sites - set(each.held_by)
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

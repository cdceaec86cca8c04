"""`federated site`"""

import threading
from argparse import ArgumentParser, Namespace
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from federated.cli.groups import run_action, run_until_stopped, subcommands
from federated.cli.joining import add_approve_arguments, add_join_arguments, approve, join
from federated.cli.text import say, say_all
from federated.errors import InputError

if TYPE_CHECKING:
    from federated.consortium.member import Member

HELP = "For a site's administrator: join a consortium, approve studies, serve them, and see what was sent."
run = run_action


def add_arguments(parser: ArgumentParser) -> None:
    command = subcommands(parser)
    add_join_arguments(command(join))
    actions = (
        approve,
        _run,
        _status,
        _results,
        _preflight,
        _approvals,
        _withdraw,
        _drop,
        _audit,
        _request,
        _accept,
    )
    commands = approval, _, _, _, _, _, withdraw, drop, _, request, accept = list(map(command, actions))
    for each in commands:
        each.add_argument("site", type=Path, help="the site's own file")
    add_approve_arguments(approval)
    drop.add_argument("names", nargs="+", metavar="name", help="a site that you know to have left")
    drop.add_argument("--despite-changes", action="store_true", help="for an approval from before 0.4.0")
    request.add_argument("--new-key", action="store_true", help="replace a key that was revoked or exposed")
    accept.add_argument("roster", type=Path, help="the roster file that the coordinator sent")
    accept.add_argument("--fingerprint", help="as the other sites read it out; without it, only show")
    withdraw.add_argument("hash", help="as `federated site approvals` lists it")


def _request(args: Namespace) -> None:
    """To join by files: make the site's key, and the signing request to send to the coordinator."""
    from federated.consortium.digests import key_digest, spoken

    member = _member(args)
    request = member.request(new_key=args.new_key)
    say(
        f"Send {request} to the coordinator, and nothing else from that folder.",
        f"Key fingerprint of {member.name}: {spoken(key_digest(request.read_bytes()))}",
    )


def _accept(args: Namespace) -> None:
    """To join by files: show a roster, and with its fingerprint accept it."""
    from federated.consortium.digests import matches
    from federated.consortium.roster import Roster, changes

    member, roster = _member(args), Roster.read(args.roster)
    member.check_acceptable(roster)
    say_all(roster.describe())
    before = member.accepted()
    if changed := before and changes(before.keys(), roster.keys()):
        say(f"Since the last one: {changed}.")
    if args.fingerprint is None and before == roster:
        say("This roster is accepted already.")
        return
    if args.fingerprint is None:
        say(
            "Not accepted yet. A coordinator could invent sites, so telephone each of the others: the key",
            "beside its name must be its own. Then run this again with --fingerprint and the roster's.",
        )
        return
    if not matches(args.fingerprint, roster.digest()):
        raise InputError(
            "That is not this roster's fingerprint, so it was not accepted. Check the typing. If the other "
            "sites have another roster, ask the coordinator why."
        )
    member.accept(roster)
    say(f"Accepted roster {roster.version}.")


def _drop(args: Namespace) -> None:
    """Let unfinished studies go on without a site that has left for good."""
    from federated.consortium.courier import announce
    from federated.consortium.leaving import drop
    from federated.consortium.received import Received

    member = _member(args)
    latest = Received(member, member.coordinator).roster
    say_all(drop(member, latest, args.names, despite_changes=args.despite_changes))
    announce(member)


def _approvals(args: Namespace) -> None:
    """List the approved studies, the models and pages that each has left here, and the privacy spent."""
    from federated.analyses.private.accounting import Budget
    from federated.analyses.private.site import ledger_of
    from federated.consortium.approvals import Approvals
    from federated.site.from_file import setup_from_settings

    member = _member(args)
    say_all(list(Approvals(member.folder).describe()) or ["No study has been approved."])
    if spent := (ledger := ledger_of(setup_from_settings(member.settings))).spent(Budget.delta):
        assert ledger.limit
        say(f"Private studies have spent ε = {spent:.3g} of the limit of {ledger.limit.epsilon:g}.")


def _withdraw(args: Namespace) -> None:
    """Stop serving a study, even if it is running, and delete its checkpoints."""
    from federated.consortium.approvals import Approvals
    from federated.consortium.courier import announce
    from federated.consortium.digests import matches

    approvals = Approvals((member := _member(args)).folder)
    hashes = {each: (each.record().hash, *each.record().follows) for each in approvals}
    found = [
        each for each in approvals if any(matches(args.hash, bytes.fromhex(own)) for own in hashes[each])
    ]
    if not found:
        raise InputError(f"No study has the hash {args.hash!r}. `federated site approvals` lists them.")
    for approval in found:
        approval.withdraw()
    say("Withdrawn. The site answers no further request for that study, and its checkpoints are deleted.")
    say_all(
        f"Its list of subjects and any finished models are kept in {approval.folder}."
        for approval in found
        if (approval.folder / "cohort.csv").exists()
    )
    announce(member)


def _preflight(args: Namespace) -> int:
    """Check the folder, the data, the certificate, the connection and the studies, and list every fault."""
    from federated.consortium.preflight import Check, Mark, Preflight

    marks = []

    def report(finding: Check) -> None:
        marks.append(finding.mark)
        first, *rest = finding.text.splitlines()
        say(f"{finding.mark.value:<5}  {finding.subject:<11}  {first}", *(f"{'':20}{line}" for line in rest))

    Preflight(_member(args), report).run()
    if faults := marks.count(Mark.FAULT):
        raise InputError(f"The site is not ready: {faults} fault{'s' * (faults > 1)} above.")
    if Mark.WAIT in marks:
        say("No fault was found, but not all could be checked yet.")
        return 1
    say("The site is ready.")
    return 0


def _run(args: Namespace) -> None:
    """Serve approved studies, one after another, until stopped."""
    from federated.consortium.agent import run_agent
    from federated.engines.ray.session import ray_session

    member = _member(args)
    # Ray starts first: it sets its own signal handlers, and a process must not fork once it uses gRPC.
    with ray_session() if member.engine == "ray" else nullcontext():
        run_until_stopped()
        run_agent(member, threading.Event())


def _status(args: Namespace) -> None:
    """Show the agent, the other sites, how far each study is, where its pages are, and what to do next."""
    from federated.cli.status import site_lines

    say_all(site_lines(_member(args)))


def _results(args: Namespace) -> None:
    """Fetch the results of finished studies, and draw their pages. A running agent does this by itself."""
    from federated.consortium.courier import all_returned, check_in, fetch_results
    from federated.consortium.pages import draw_apart, last_change

    member, faults = _member(args), []
    try:
        faults += fetch_results(member, check_in(member))
    except InputError as error:
        say(f"No results could be fetched just now. {error}")
    for files in (kept := all_returned(member)):
        faults += draw_apart(files, threading.Event()) if last_change(files) else []
        say_all(files.pointers())
    if faults:
        raise InputError("\n".join(faults))
    if not kept:
        say("No study has left results at this site yet.")


def _audit(args: Namespace) -> None:
    """Summarise all that the site has sent."""
    from federated.cli.audit import audit_lines
    from federated.settings.files import read_settings
    from federated.settings.site import SiteSettings
    from federated.site.from_file import audit_file
    from federated.site.privacy.audit import summarise

    say_all(audit_lines(summarise(audit_file(read_settings(args.site, SiteSettings)))))


def _member(args: Namespace) -> "Member":
    from federated.consortium.member import Member

    return Member(args.site)

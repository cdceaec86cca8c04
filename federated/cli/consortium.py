"""`federated consortium`"""

import threading
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from federated.cli.groups import run_action, run_until_stopped, subcommands
from federated.cli.text import say, say_all
from federated.errors import InputError

if TYPE_CHECKING:
    from federated.consortium.authority import Authority
    from federated.consortium.proposal import Proposal

HELP = "For a consortium's coordinator: certificates, the roster of sites, and proposing a study."
run = run_action


def add_arguments(parser: ArgumentParser) -> None:
    command = subcommands(parser)
    init, add, renew, revoke, show = map(command, (_init, _add, _renew, _revoke, _show))
    for each in (init, add, renew, revoke, show):
        each.add_argument("folder", type=Path, help="the coordinator's folder of keys and rosters")
    for each in (init, renew):
        each.add_argument(
            "--host",
            action="append",
            default=[],
            required=each is init,
            help="a name or IP address that sites dial; repeat it for each",
        )
    add.add_argument("requests", type=Path, nargs="+", metavar="request", help="a .csr file that a site sent")
    add.add_argument("--replace", action="store_true", help="for a site on the roster that has a new key")
    renew.add_argument("sites", nargs="*", metavar="site", help="left out, the coordinator")
    revoke.add_argument("site", help="its name on the roster")
    command(_propose).add_argument("study", type=Path, help="a study file with a [consortium] table")
    listen = command(_listen)
    listen.add_argument("folder", type=Path, help="the coordinator's folder, or a study file")
    listen.add_argument("--on", metavar="ADDRESS:PORT", help="default: the study's `listen`, or [::]:7443")
    renew.add_argument("--replace", action="store_true", help="keep only the names given with --host")


def _init(args: Namespace) -> None:
    """Make the consortium's authority and the coordinator's certificate."""
    authority = _authority(args)
    authority.create(args.host)
    say(
        f"Wrote {args.folder}. Keep it private, and back it up.",
        _own_certificate(authority),
        "Next: each site runs `federated site request`, and you run `federated consortium add`.",
    )


def _add(args: Namespace) -> None:
    """Sign sites' requests, and put them on a new version of the roster."""
    authority = _authority(args)
    authority.add(args.requests, replace=args.replace)
    _announce(authority, "Confirm each new key with its site by telephone, then send {} to every site.")


def _renew(args: Namespace) -> None:
    """Give sites, or the coordinator, a new certificate for the same key."""
    authority = _authority(args)
    if args.host or not args.sites:
        authority.renew_coordinator(args.host, replace=args.replace)
        say(_own_certificate(authority))
    if args.sites:
        authority.renew(args.sites)
        _announce(authority, "Send {} to the sites that were renewed. Approvals still hold.")


def _revoke(args: Namespace) -> None:
    """Take a site off the roster. Its certificate is then refused."""
    authority = _authority(args)
    authority.revoke(args.site)
    _announce(authority, "A study that is running now stops. Send {} to the sites that remain.")


def _show(args: Namespace) -> None:
    """Show the coordinator's certificate and the roster."""
    authority = _authority(args)
    say(_own_certificate(authority))
    _announce(authority, "The roster is {}.")


def _propose(args: Namespace) -> None:
    """Show a study in words, with the hash by which sites approve it."""
    from federated.consortium.digests import spoken
    from federated.consortium.wording import what_is_computed, what_sites_must_allow

    proposal = _proposal(args.study)
    say(
        *what_is_computed(proposal),
        *what_sites_must_allow(proposal),
        f"Study hash: {spoken(proposal.hash())}",
        f"Send {args.study} and this hash to every site.",
    )


def _listen(args: Namespace) -> None:
    """Let sites join, fetch studies and connect, until stopped. It steps aside while a study runs."""
    from federated.consortium.listening import engine_at, listen
    from federated.settings.consortium import PORT, checked_address

    address = checked_address(args.on or f"[::]:{PORT}")
    if args.folder.is_file():
        from federated.consortium.authority import Authority
        from federated.consortium.coordinator import listener

        if args.on:
            raise InputError("A study file gives its own address, as `listen`. Remove --on.")
        settings = _proposal(args.folder).study.consortium
        assert settings
        authority, address = Authority(settings.folder), settings.listen
        engine = lambda: listener(_proposal(args.folder))  # noqa: E731
    else:
        authority = _authority(args)
        engine = lambda: engine_at(authority, address)  # noqa: E731
    run_until_stopped()
    listen(authority, address, engine, threading.Event())


def _authority(args: Namespace) -> "Authority":
    from federated.consortium.authority import Authority

    return Authority(args.folder)


def _proposal(path: Path) -> "Proposal":
    from federated.consortium.coordinator import propose
    from federated.settings.files import read_settings
    from federated.settings.study import StudySettings
    from federated.study.planning import study_atlas

    study = read_settings(path, StudySettings)
    proposal = propose(study, study_atlas(study))
    proposal.work()
    return proposal


def _own_certificate(authority: "Authority") -> str:
    from federated.consortium.certificates import hosts_of, validity

    certificate = authority.certificate()
    hosts, until = ", ".join(hosts_of(certificate)), validity(certificate)[1]
    return f"The coordinator's certificate is for {hosts}, until {until:%Y-%m-%d}."


def _announce(authority: "Authority", advice: str) -> None:
    from federated.protocol.fixed_point import FEWEST_SITES

    roster = authority.roster()
    say_all(roster.describe())
    say(advice.format(authority.roster_file()))
    if len(roster.sites) < FEWEST_SITES:
        say(f"No site accepts a roster, and no study runs, with fewer than {FEWEST_SITES} sites.")

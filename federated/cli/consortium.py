"""`federated consortium`"""

import re
import threading
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from federated.cli.groups import run_action, run_until_stopped, subcommands
from federated.cli.text import say, say_all
from federated.errors import InputError

if TYPE_CHECKING:
    from federated.atlas import Atlas
    from federated.consortium.authority import Authority
    from federated.settings.study import StudySettings

HELP = "For a consortium's coordinator: invite sites, propose studies, and keep the roster."
run = run_action


def add_arguments(parser: ArgumentParser) -> None:
    command = subcommands(parser)
    actions = (_init, _invite, _propose, _listen, _status, _show, _retract, _revoke, _renew, _add)
    init, invite, propose, listen, status, show, retract, revoke, renew, add = map(command, actions)
    for each in (init, invite, status, show, retract, revoke, renew, add):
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
    revoke.add_argument("sites", nargs="+", metavar="site", help="its name on the roster or its invitation")
    invite.add_argument("sites", nargs="+", metavar="site", help="the name that it will have, as in st-marys")
    invite.add_argument(
        "--address", metavar="HOST:PORT", help="that sites dial (default: the first host, 7443)"
    )
    invite.add_argument("--days", type=float, default=14, help="until an invitation expires (default: 14)")
    invite.add_argument("--out", type=Path, default=Path(), metavar="DIR", help="default: the working folder")
    invite.add_argument(
        "--replace", action="store_true", help="for a site on the roster that needs a new key"
    )
    propose.add_argument("study", type=Path, help="a study file with a [consortium] table")
    propose.add_argument("--name", help="by which sites know the study (default: its file's)")
    retract.add_argument("name", help="of a proposed study")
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
        "Next: `federated consortium invite`, with a name for each site.",
    )


def _invite(args: Namespace) -> None:
    """Write an invitation for each site. It works once, and takes the place of that site's earlier one."""
    from federated.consortium.certificates import hosts_of, validity
    from federated.consortium.invitations import SUFFIX
    from federated.settings.consortium import PORT
    from federated.storage.files import make_folder, write_file

    authority = _authority(args)
    host = hosts_of(authority.certificate())[0]
    address = args.address or (f"[{host}]:{PORT}" if ":" in host else f"{host}:{PORT}")
    make_folder(args.out)
    for invitation in authority.invite(args.sites, address, args.days, replace=args.replace):
        write_file(path := args.out / f"{invitation.site}{SUFFIX}", invitation.content())
        say(f"Send {path} to the administrator of {invitation.site}, and to nobody else.")
    say(
        f"Each lets one site join at {invitation.coordinator}, until "
        f"{validity(invitation.certificate)[1]:%Y-%m-%d %H:%M} UTC.",
        "Before you send them, propose the study, and start `federated consortium listen`.",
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
        _announce(
            authority,
            "A renewed site gets its certificate from `federated site approve`, or from {}. Approvals still "
            "hold.",
        )


def _revoke(args: Namespace) -> None:
    """Take sites off the roster, or cancel their invitations. Their certificates are then refused."""
    authority = _authority(args)
    members = [name for name in args.sites if name in authority.roster().sites]
    authority.revoke(args.sites)
    say_all(f"The invitation of {name} is cancelled." for name in args.sites if name not in members)
    if members:
        say(f"Revoked {', '.join(members)}.")
        _announce(authority, "The roster is {}.")
        say(
            "Their unfinished studies stop, until every other site has run: federated site drop site.toml "
            f"{' '.join(members)}"
        )


def _show(args: Namespace) -> None:
    """Show the coordinator's certificate, the sites, and each proposed study with its fingerprint."""
    from federated.consortium.digests import fingerprint
    from federated.consortium.offers import Offers
    from federated.consortium.wording import about_offer

    authority = _authority(args)
    say(_own_certificate(authority))
    _announce(authority, "The roster is {}.")
    say_all(f"{each.site}: {each.describe()}." for each in authority.awaited())
    roster = authority.roster()
    for offer in Offers(authority):
        say(about_offer(offer.name, offer.sites, roster))
        if study_hash := offer.hash(roster):
            say(f"Fingerprint of {offer.name}: {fingerprint(roster.digest(), study_hash)}")


def _status(args: Namespace) -> None:
    """Show who has joined, is connected and has approved, how far each study is, and what to do next."""
    from federated.cli.status import coordinator_lines

    say_all(coordinator_lines(_authority(args)))


def _propose(args: Namespace) -> None:
    """Show a study in words, and let the sites fetch it with its atlas."""
    from federated.consortium.coordinator import offer
    from federated.consortium.digests import spoken
    from federated.consortium.wording import what_is_computed, what_sites_must_allow, with_whom
    from federated.settings.consortium import checked_name
    from federated.storage.kept import read_small

    name = args.name or re.sub(r"[^A-Za-z0-9._]+", "-", args.study.stem)[:63].strip("._-") or "study"
    offered, proposal = offer(*_study(args.study), checked_name(name), read_small(args.study))
    say(*what_is_computed(proposal), *with_whom(offered.sites), *what_sites_must_allow(proposal))
    say(f"Proposed as {name!r}, in place of any earlier study of that name. Sites fetch it while you listen.")
    if study_hash := offered.hash(proposal.roster):
        say(
            f"Study hash: {spoken(study_hash)}",
            f"Send {args.study} and this hash only to a site that cannot connect yet.",
        )


def _retract(args: Namespace) -> None:
    """Stop offering a study to the sites. Approvals that they have given still hold."""
    from federated.consortium.offers import Offers

    Offers(_authority(args)).retract(args.name)
    say(f"Study {args.name!r} is no longer proposed.")


def _listen(args: Namespace) -> None:
    """Let sites join, fetch studies and connect, until stopped. It steps aside while a study runs."""
    from federated.consortium.listening import engine_at, listen
    from federated.settings.consortium import PORT, checked_address

    address = checked_address(args.on or f"[::]:{PORT}")
    if args.folder.is_file():
        from federated.consortium.authority import Authority
        from federated.consortium.coordinator import listener, propose

        if args.on:
            raise InputError("A study file gives its own address, as `listen`. Remove --on.")
        study, atlas = _study(args.folder)
        propose(study, atlas).work()
        assert study.consortium
        authority, address = Authority(study.consortium.folder), study.consortium.listen
        engine = lambda: listener(propose(study, atlas))  # noqa: E731
    else:
        authority = _authority(args)
        engine = lambda: engine_at(authority, address)  # noqa: E731
    run_until_stopped()
    listen(authority, address, engine, threading.Event())


def _authority(args: Namespace) -> "Authority":
    from federated.consortium.authority import Authority

    return Authority(args.folder)


def _study(path: Path) -> "tuple[StudySettings, Atlas | None]":
    from federated.settings.files import read_settings
    from federated.settings.study import StudySettings
    from federated.study.planning import study_atlas

    study = read_settings(path, StudySettings)
    return study, study_atlas(study)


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

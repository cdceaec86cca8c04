"""`federated site join` and `federated site approve`"""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from federated.cli import check, init
from federated.cli.text import say, say_all
from federated.errors import InputError

if TYPE_CHECKING:
    from federated.consortium.member import Member
    from federated.consortium.received import Received
    from federated.consortium.review import Review
    from federated.protocol.desk_pb2 import Offer
    from federated.study.drafting.writing import FromConsortium

_CALL = (
    "Before you approve, compare the fingerprint on one call with all the other sites, since a coordinator",
    "could invent sites or swap their keys. For each of the sites above, someone whom you know must",
    "answer, and confirm that their own screen shows that name as theirs, with the same fingerprint.",
)
_TO_APPROVE = "Not approved yet. To approve a study, run this again with --fingerprint and its fingerprint."


def add_join_arguments(parser: ArgumentParser) -> None:
    option = parser.add_argument
    option("invitation", type=Path, help="the file that the coordinator sent")
    init.add_data_arguments(parser)
    option("--site-file", type=Path, default=Path("site.toml"), metavar="FILE", help="default: site.toml")
    option("--proxy", metavar="URL", help="a web proxy, as in http://proxy.example.org:3128")
    option("--proxy-login", type=Path, metavar="FILE", help="holds user:password for the proxy")
    parser.set_defaults(site=None, one_site=True, consortium=False)


def add_approve_arguments(parser: ArgumentParser) -> None:
    option = parser.add_argument
    option("study", type=Path, nargs="?", help="a study file that was sent; left out, studies are fetched")
    option(
        "--fingerprint",
        action="append",
        default=[],
        help="of a study to approve, as it was read out on the call; without it, only show",
    )
    option("--hash", help="for a study file, as the coordinator gave it; without it, only show")
    option(
        "--despite-changes",
        action="store_true",
        help="although the cohort or the sites differ from those of an earlier approval",
    )


def join(args: Namespace) -> None:
    """Join by an invitation, draft the site's file if there is none, and check the data."""
    from pydantic import ValidationError

    from federated.consortium import joining
    from federated.consortium.invitations import Invitation
    from federated.consortium.member import Member, Membership, route_of
    from federated.consortium.received import Received
    from federated.settings.consortium import MembershipSettings
    from federated.settings.files import explain

    invitation, path, stated = Invitation.read(args.invitation), args.site_file, init.stated_by(args)
    given = {"coordinator": invitation.coordinator, "proxy": args.proxy}
    given["proxy_login"] = args.proxy_login and str(args.proxy_login.absolute())
    given = {name: value for name, value in given.items() if value}
    try:
        asked = MembershipSettings.model_validate(given)
    except ValidationError as error:
        raise InputError(explain(error, given)) from None
    site: Membership
    if is_there := path.exists():
        site = member = Member(path)
        route = member.coordinator
        if site.name != invitation.site:
            raise InputError(
                f"The invitation is for {invitation.site!r}, and {path} has the name {site.name!r}. Correct "
                "`name` there, or give another --site-file."
            )
        if asked.proxy and (asked.proxy, asked.login()) != (route.proxy, route.login):
            raise InputError(
                f"{path} exists, and is never changed for you. Set the proxy under [consortium] there."
            )
    elif args.table and args.table.is_file():
        site = Membership(invitation.site, path.absolute().parent / f"{invitation.site}-state")
        route = route_of(asked)
    else:
        raise InputError(
            f"There is no {args.table or path}. Give the subject table and the folder of scans after the "
            "invitation, or name the site's file with --site-file."
        )
    joining.join(site, invitation, route)
    say(f"Joined as {site.name}. The site's key is in {site.folder}: back that folder up.")
    received = Received(site, route)
    offer = next(iter(received.own_offers()), None)
    if is_there:
        say(f"{path} exists, and is used as it is.")
    else:
        to_do = init.write_draft(
            args, replace(stated, joined=_joined(site.name, given, received, offer)), path
        )
        say(f"Wrote {path}.", *(f"- {step}" for step in to_do))
    _check_site(Member(path), received, offer)
    say(f"Next: federated site approve {path}")


def _joined(
    name: str, settings: dict[str, object], received: "Received", offer: "Offer | None"
) -> "FromConsortium":
    from federated.consortium.review import StudyText
    from federated.study.drafting.writing import FromConsortium

    if offer is None:
        return FromConsortium(name, settings)
    atlases, study = received.atlas_files(offer), StudyText.parse(offer.text, f"Study {offer.name}").settings
    return FromConsortium(
        name, settings, atlases.get(""), {block: atlases.get(block) for block in study.blocks}
    )


def _check_site(member: "Member", received: "Received", offer: "Offer | None") -> None:
    from federated.consortium.proposal import Proposal
    from federated.consortium.review import policy_for
    from federated.site.from_file import site_atlas

    study = offer and received.study(member, offer).settings
    if check.run(Namespace(study=member.path, out=None)):
        raise InputError(
            f"The site has joined. Mend the above, and test it with `federated check {member.path}`."
        )
    if offer and study:
        policy_for(member, Proposal(study, site_atlas(member.settings), received.roster), len(offer.sites))
    else:
        say("No study has been proposed for this site yet.")


def approve(args: Namespace) -> None:
    """Show the sites and the proposed studies in words, and approve a study by its fingerprint."""
    from federated.consortium.courier import announce
    from federated.consortium.member import Member
    from federated.consortium.received import Received

    if (args.study and args.fingerprint) or (args.hash is not None and not args.study):
        raise InputError("Give a study file with --hash, or --fingerprint with no study file.")
    member = Member(args.site)
    if args.study:
        _approve_file(member, args)
    elif args.fingerprint:
        _approve_offers(member, Received(member, member.coordinator), args)
        announce(member)
    else:
        _show_offers(member, Received(member, member.coordinator))


def _show_offers(member: "Member", received: "Received") -> None:
    """The sites and the fingerprints come last, so that no text of the coordinator's can pass for them."""
    from federated.consortium.digests import spoken
    from federated.consortium.roster import changes
    from federated.consortium.wording import about_offer

    roster, before = received.roster, member.accepted()
    faults, is_open = [], False
    for offer in received.offers:
        say(about_offer(offer.name, offer.sites, roster))
        if member.name not in offer.sites:
            say("This site takes no part. Subtracted from a study with it, that one can reveal its figures.")
        elif offer.hash:
            if found := received.after_leaving(offer):
                say(found[1])
            try:
                is_open |= _show(review := received.review(member, offer))
                _compare(received, review)
            except InputError as error:
                say(f"This site cannot approve it as things are. {' '.join(str(error).split())}")
                faults.append(offer.name)
        say("")
    say(f"Roster fingerprint, for a site that joins by files: {spoken(roster.digest())}")
    say(f"The consortium's sites are {', '.join(roster.keys())}. The key under {member.name} is this site's.")
    if changed := before and changes(before.keys(), roster.keys()):
        say(f"Since this site last accepted them: {changed}.")
    ready = [offer for offer in received.offers if offer.hash]
    for offer in ready:
        left_out = ", ".join(sorted(roster.sites.keys() - set(offer.sites)))
        without = f", without {left_out}" * bool(left_out)
        say(f"Fingerprint of {offer.name}: {received.fingerprint(offer)}{without}")
    if not ready:
        say("No study is ready to be approved. Run this again when the coordinator says so.")
    elif is_open and before and not changed:
        say("The sites and their keys are as this site accepted them, so no call is needed.", _TO_APPROVE)
    elif is_open:
        say(*_CALL, _TO_APPROVE)
    if faults:
        raise InputError(f"This site cannot approve {', '.join(faults)} yet. The cause is above.")


def _show(review: "Review") -> bool:
    """Returns whether there is anything to approve."""
    if _is_approved(review):
        return False
    say_all(list(review.describe()))
    say_all(f"Warning: {risk} To approve, you will need --despite-changes." for risk in review.risks())
    return True


def _approve_offers(member: "Member", received: "Received", args: Namespace) -> None:
    """Nothing is stored unless every fingerprint is right."""
    from federated.consortium.digests import FINGERPRINT_LENGTH, as_fingerprint

    offers = {received.fingerprint(offer): offer for offer in received.offers if offer.hash}
    typed = list(dict.fromkeys(map(as_fingerprint, args.fingerprint)))
    for each in typed:
        if (length := len(each.replace("-", ""))) != FINGERPRINT_LENGTH:
            raise InputError(
                f"A study's fingerprint has {FINGERPRINT_LENGTH} characters, in groups of four, and "
                f"{each:.70} has {length}. Nothing was approved. Type it again."
            )
    if wrong := [each for each in typed if each not in offers]:
        raise InputError(
            f"No study has the fingerprint {wrong[0]} here, so nothing was approved. Check the typing. If "
            "it is right, this site is shown other sites or another study than whoever read it out. Either "
            "something has changed since the call, or the coordinator is not honest. Tell the other sites, "
            "and all compare again."
        )
    member.check_acceptable(received.roster)
    reviews = [received.review(member, offers[each]) for each in typed if member.name in offers[each].sites]
    new = [review for review in reviews if not _is_approved(review)]
    for place, review in enumerate(new):
        _refuse_risks(list(review.risks(beside=new[:place])), args)
    member.accept(received.roster)
    say(f"Accepted the sites {', '.join(received.roster.keys())}.")
    for review in new:
        say(f"Approved {review.name!r}. The site's model will be in {review.approve().folder}.")
    for review in reviews:
        _compare(received, review)


def _compare(received: "Received", review: "Review") -> None:
    """Only a warning, since the site that must change may be another."""
    say_all(
        f"Warning: study {review.name!r} cannot run as things are. {text}"
        for text in received.compare(review).disagreements
    )


def _approve_file(member: "Member", args: Namespace) -> None:
    from federated.consortium.digests import matches, spoken
    from federated.consortium.review import Review, StudyText

    study, roster = StudyText.read(args.study), member.roster()
    review = Review(member, study, roster.only(study.sites or roster.sites))
    study_hash = review.proposal.hash()
    say(
        *review.describe(),
        f"Roster fingerprint: {spoken(roster.digest())}",
        f"Study hash: {spoken(study_hash)}",
    )
    if args.hash is not None and not matches(args.hash, study_hash):
        raise InputError(
            "That is not the hash that this site finds, so nothing was approved. Check the typing. Otherwise "
            "the study file, the atlas or the roster is not the coordinator's: compare the roster "
            "fingerprint above, and `federated site preflight` compares the atlas."
        )
    if _is_approved(review):
        return
    risks = list(review.risks())
    if args.hash is None:
        say_all(f"Warning: {risk}" for risk in risks)
        also = ", and --despite-changes" * bool(risks)
        say(f"Not approved yet. To approve, add --hash with the study's hash{also}.")
        return
    _refuse_risks(risks, args)
    say(f"Approved. The site's model will be in {review.approve().folder}.")


def _is_approved(review: "Review") -> bool:
    if approval := review.existing():
        say(f"This study is approved already, in {approval.folder}.", *review.not_covered(approval))
    return approval is not None


def _refuse_risks(risks: list[str], args: Namespace) -> None:
    say_all(f"Warning: {risk}" for risk in risks)
    if risks and not args.despite_changes:
        raise InputError("Nothing was approved. If you accept the risk above, add --despite-changes.")

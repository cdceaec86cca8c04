"""A site's consent that its unfinished studies go on without a site that has left."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from federated.consortium.approvals import Approval, Approvals
from federated.consortium.digests import spoken
from federated.consortium.member import Member
from federated.consortium.review import Review, StudyText
from federated.consortium.roster import Roster
from federated.consortium.wording import if_a_site_leaves
from federated.errors import InputError
from federated.text import did_you_mean

_TOLD_SINCE = 3  # the first format of approval whose text said what a site's leaving reveals


def drop(member: Member, latest: Roster, names: Collection[str], *, despite_changes: bool) -> Iterator[str]:
    """Says what it does. It needs no call, since every key that remains has been accepted before.

    `latest` is the coordinator's roster. The whole may be repeated, as after a crash.
    """
    before = member.roster()
    ever = {name for roster in member.rosters() for name in roster.sites}
    for name in names:
        if name not in ever:
            raise InputError(f"This site has accepted no site {name!r}.{did_you_mean(name, ever)}")
        if name in latest.sites:
            raise InputError(
                f"{name} is still on the coordinator's roster, so nothing was changed. Check the name. If it "
                "has left, the coordinator first runs `federated consortium revoke`."
            )
    if others := sorted({name for name, _ in before.keys().items() - latest.keys().items()} - set(names)):
        raise InputError(
            f"The coordinator has also dropped or replaced {', '.join(others)}, so nothing was changed. "
            "Name every site that you know to have left. A new key needs a group call, and `federated site "
            "approve`."
        )
    roster = latest.only(before.sites)
    if roster.keys() != before.keys():
        member.accept(roster)
    yield f"The sites are now {', '.join(roster.keys())}."
    faults = []
    for approval in list(Approvals(member.folder)):
        record = approval.record()
        gone = record.roster.keys() - roster.sites.keys()
        if approval.is_withdrawn() or not gone or not gone <= set(names):
            continue
        title = f"Study {record.name or spoken(bytes.fromhex(record.hash))!r}"
        if approval.is_finished():
            yield f"{title} has finished, and is not run again unless you approve it anew."
            continue
        try:
            successor = _carry_over(member, approval, roster, despite_changes)
        except InputError as error:
            faults.append(f"{title} cannot go on. {error}")
        else:
            yield f"{title} goes on. The site's model will be in {successor.folder}."
    if faults:
        raise InputError("\n".join(faults))


def _carry_over(member: Member, approval: Approval, roster: Roster, despite_changes: bool) -> Approval:
    record = approval.record()
    review = Review(member, StudyText.read(approval.study_file), roster.only(record.roster), record.name)
    as_it_was = (replace(review.proposal, roster=each.only(record.roster)) for each in member.rosters())
    has_same_keys = review.proposal.roster.keys().items() <= record.roster.items()
    if not (has_same_keys and any(each.hash().hex() == record.hash for each in as_it_was)):
        raise InputError("Its atlas, its package or a site's key has changed. Run `federated site approve`.")
    if record.format < _TOLD_SINCE and not despite_changes:
        reveals = " ".join(if_a_site_leaves(review.proposal.work(), len(record.roster)))
        raise InputError(
            f"It was approved under an earlier release, which did not show this to any site. {reveals} If "
            "the site that left agrees, add --despite-changes."
        )
    successor = review.carry_over(record)
    approval.withdraw()
    return successor

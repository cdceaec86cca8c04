"""Try what the agent will do, and explain what would stop it. Nothing about the data is sent."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from federated.consortium.agent import admit
from federated.consortium.certificates import out_of_date, validity
from federated.consortium.digests import spoken
from federated.consortium.member import Member
from federated.engines.grpc import probe
from federated.errors import InputError

_NOTICE = timedelta(days=30)
_RENEW = "Check this machine's clock; if it is right, the coordinator runs `federated consortium renew`"


def preflight(member: Member) -> Iterator[tuple[str, str]]:
    """Each step that passes, with what it found. It needs those before it, so a failure raises InputError."""
    own, roster = member.credentials(), member.roster()
    yield "Roster", f"version {roster.version}, {spoken(roster.digest())}"
    if problem := out_of_date(own.certificate):
        raise InputError(
            f"This site's certificate {problem}. {_RENEW} for {member.name}, and sends the roster."
        )
    until = validity(own.certificate)[1]
    soon = "; ask the coordinator to renew it now" * (until - datetime.now(UTC) < _NOTICE)
    yield "Certificate", f"{member.name}, until {until:%Y-%m-%d}{soon}"
    hello = probe(member.coordinator, own)
    yield "Connection", f"{member.coordinator} is the coordinator, and accepts this site"
    policy = admit(member.path, hello).policy
    yield "Study", f"{spoken(hello.study)} is approved; the release and the atlas are the same"
    policy.check_cohort()
    yield "Data", "as they were when the study was approved"

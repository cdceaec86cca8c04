"""The process that a site leaves running: which studies it serves, and what it holds them to."""

import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from federated import __version__
from federated.consortium.approvals import Approval, Approvals, Snapshot
from federated.consortium.courier import Courier
from federated.consortium.digests import atlas_digest, spoken
from federated.consortium.member import Member
from federated.consortium.proposal import Proposal
from federated.engines.grpc import Credentials, Hello, serve
from federated.engines.simulated import ENGINES
from federated.errors import InputError, kept_at_site
from federated.protocol.envelope_pb2 import Request
from federated.settings.files import read_settings
from federated.settings.study import StudySettings
from federated.site.from_file import setup_from_settings, site_atlas
from federated.site.privacy.agreement import Identity
from federated.site.privacy.operation import Output
from federated.site.privacy.policy import Policy
from federated.site.setup import Files, SiteSetup

_OWN_FAULT = "Its own set-up has a fault, which `federated site preflight` shows to its administrator."
_UNREADABLE = (
    "Its approval or its data cannot be read, as `federated site preflight` shows to its administrator."
)


class Guard:
    """Holds a running study to its approval."""

    def __init__(self, approval: Approval, files: Files, site: str) -> None:
        self._approval, self._files, self._site = approval, files, site
        self._cohort = approval.record().cohort

    def check(self, request: Request) -> None:
        """Hours may pass after connecting, so the data are compared just before the site reads them."""
        if self._approval.is_withdrawn():
            self._approval.discard_work()  # which the last request may have added to
            raise InputError(
                "Its administrator has withdrawn the approval of this study. Ask it to approve again; or, to "
                "go on without it, use `federated consortium revoke`."
            )
        kind = request.WhichOneof("kind")
        if kind == "screening":
            _require(lambda: self._cohort.has_table_of(self._files, self._site))
        elif kind == "open":  # until which the site serves nothing that needs its cohort
            self.check_cohort()

    def check_cohort(self) -> None:
        _require(lambda: Snapshot.take(self._files, self._site).matches(self._cohort))


def _require(is_unchanged: Callable[[], bool]) -> None:
    with kept_at_site(_UNREADABLE):
        unchanged = is_unchanged()
    if not unchanged:
        raise InputError(
            "Its subject table, scans or [data] settings have changed since it approved the study. Its "
            "administrator must restore them, or run `federated site approve` again."
        )


@dataclass(frozen=True)
class GuardedPolicy(Policy):
    """As a policy, the guard runs wherever the site does, and its refusals reach the audit log."""

    guard: Guard = field(kw_only=True)

    def check(self, request: Request, output: Output, roster: Collection[str] | None = None) -> None:
        super().check(request, output, roster)
        self.guard.check(request)

    def check_cohort(self) -> None:
        self.guard.check_cohort()


def admit(path: Path, hello: Hello) -> SiteSetup:
    """Reads the site's file and folder afresh, and no scan. A refusal is sent to the coordinator."""
    if hello.version != __version__:
        raise InputError(
            f"The site has federated {__version__}, and the coordinator has {hello.version}. Install the "
            "same release everywhere."
        )
    with kept_at_site(_OWN_FAULT):
        member = Member(path)
        atlas = site_atlas(member.settings)
        approval = Approvals(member.folder).in_force(hello.study)
    if hello.atlas != atlas_digest(atlas):
        raise InputError(
            "The site's atlas is not the coordinator's. Give both the same one, with its regions in the same "
            "order and under the same names. With blocks, give both the same blocks."
        )
    if approval is None:
        raise InputError(
            f"The site has not approved study {spoken(hello.study)}. Its administrator runs `federated site "
            "approve`, or `federated site drop` if a site has left."
        )
    with kept_at_site(_OWN_FAULT):
        roster = member.roster().only(approval.record().roster)
        proposal = Proposal(read_settings(approval.study_file, StudySettings), atlas, roster)
        study_hash = proposal.hash()
        # Consent that is given for a later study must not widen this one.
        privacy = member.settings.privacy.and_also(approval.record().privacy)
        data = proposal.study.applied_to(member.settings.data)
        setup = setup_from_settings(member.settings.model_copy(update={"privacy": privacy, "data": data}))
        key = member.key(roster)
        guard = Guard(approval, Files(member.settings.data, atlas), member.name)
    if study_hash != hello.study:
        raise InputError(
            f"The site's roster (version {roster.version}), its copy of the study or the analysis's package "
            "has changed since it approved this study. Both sides need the same roster, study and package, "
            "and then a new approval."
        )
    roster.check_size()
    return replace(
        setup,
        folder=approval.folder,
        policy=GuardedPolicy(
            **vars(proposal.bind(replace(setup.policy, approval_format=approval.record().format))),
            guard=guard,
        ),
        identity=Identity(key, roster.keys(), hello.study),
    )


def run_agent(member: Member, stop: threading.Event) -> None:
    courier = Courier(member)

    @contextmanager
    def open_study(hello: Hello) -> Iterator[Callable[[bytes], bytes]]:
        with ENGINES[member.engine]([admit(member.path, hello)]) as engine:

            def answer(request: bytes) -> bytes:
                courier.is_serving = True
                return engine.exchange(request)[0]

            try:
                yield answer
            finally:
                courier.is_serving = False

    def tidy(is_revoked: bool) -> None:
        with suppress(InputError, OSError):  # which opening a study reports
            Approvals(member.folder).tidy({} if is_revoked else member.roster().keys())

    latest = member.credentials()

    def newest_credentials() -> Credentials:
        nonlocal latest
        with suppress(InputError, OSError):
            latest = member.credentials()
        return latest

    with courier.running():
        serve(member.coordinator, newest_credentials, open_study, stop, tidy, courier.observe)

"""The process that a site leaves running."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from federated.consortium.admission import admit
from federated.consortium.approvals import Approvals
from federated.consortium.member import Member
from federated.engines.grpc import Credentials, Hello, serve
from federated.engines.simulated import ENGINES
from federated.errors import InputError


def credentials(member: Member) -> Credentials:
    roster = member.roster()
    key = member.key(roster)
    return Credentials(roster.authority, roster.sites[member.name], key)


def run_agent(member: Member, stop: threading.Event) -> None:
    @contextmanager
    def open_study(hello: Hello) -> Iterator[Callable[[bytes], bytes]]:
        with ENGINES[member.engine]([admit(member.path, hello)]) as engine:
            yield lambda request: engine.exchange(request)[0]

    def tidy(is_revoked: bool) -> None:
        with suppress(InputError, OSError):  # which opening a study reports
            Approvals(member.folder).tidy({} if is_revoked else member.roster().keys())

    serve(member.coordinator, credentials(member), open_study, stop, tidy)

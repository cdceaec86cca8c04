"""The coordinator's desk, which answers the sites' questions from its folder; and how a site asks one."""

import logging
from collections.abc import Callable
from typing import Any

from google.protobuf.message import DecodeError

from federated import __version__
from federated.consortium.authority import Authority
from federated.consortium.offers import Offers
from federated.consortium.results import Outbox
from federated.consortium.schemas import exchange_schemas
from federated.consortium.status import check_in
from federated.engines.grpc import Credentials, Route, Unreachable
from federated.engines.grpc import desk as wire
from federated.engines.grpc.desk import Caller
from federated.engines.grpc.frames import one_line
from federated.errors import InputError
from federated.protocol.desk_pb2 import Answer, Question

log = logging.getLogger("federated")

PATIENCE_SECONDS = 10.0  # longer than the port is closed while it passes between `listen` and a study

# For each kind of Question, a function from that field to the Answer's field of the same name. The
# text of an InputError goes to the site.
ANSWERS: dict[str, Callable[[Authority, Caller, Any], Any]] = {
    "schemas": lambda authority, caller, question: exchange_schemas(authority, caller.name, question),
    "join": lambda authority, caller, request: authority.join(caller.name, caller.key, request).content(),
    "offers": lambda authority, caller, _: Offers(authority).for_site(caller.name),
    "atlas": lambda authority, caller, digest: Offers(authority).atlas_for_site(caller.name, digest),
    "check_in": lambda authority, caller, report: check_in(authority, caller.name, report),
    "results": lambda authority, caller, digest: Outbox(authority.folder).for_site(caller.name, digest),
}


class Desk:
    def __init__(self, authority: Authority) -> None:
        self._authority = authority

    def is_member(self, caller: Caller) -> bool:
        return not caller.is_invitation and self._authority.roster().keys().get(caller.name) == caller.key

    def answer(self, caller: Caller, question: bytes) -> bytes:
        try:
            answer = self._answer(caller, Question.FromString(question))
        except DecodeError:
            answer = Answer(refusal="The question is malformed.")
        except InputError as error:
            answer = Answer(refusal=str(error))
        except OSError as error:
            log.error("Site %r could not be answered. %s", caller.name, error)
            answer = Answer(refusal="It cannot use its own folder. Its log says why.")
        return answer.SerializeToString()

    def _answer(self, caller: Caller, question: Question) -> Answer:
        kind = question.WhichOneof("kind") or ""
        if question.version != __version__ or kind not in ANSWERS:
            raise InputError(
                f"The site has federated {question.version[:30]}, and the coordinator has {__version__}. "
                "Install the same release everywhere."
            )
        if caller.is_invitation != (kind == "join"):
            raise InputError("An invitation serves only to join, and joining needs one.")
        return Answer(**{kind: ANSWERS[kind](self._authority, caller, getattr(question, kind))})


def ask(route: Route, credentials: Credentials, *, patient: bool = True, **question: Any) -> Any:
    """`question` is one field of a Question, and the result is the Answer's field of the same name."""
    (kind,) = question
    message = Question(version=__version__, **question).SerializeToString()
    try:
        answer = Answer.FromString(wire.ask(route, credentials, message, PATIENCE_SECONDS * patient))
    except DecodeError:
        raise Unreachable(route, "protocol") from None
    if answer.HasField("refusal"):
        raise InputError(f"The coordinator refuses: {' '.join(one_line(answer.refusal).split())}")
    if answer.WhichOneof("kind") != kind:
        raise Unreachable(route, "protocol")
    return getattr(answer, kind)

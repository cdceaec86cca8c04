"""One site. Every byte that leaves it is returned by `Site.answer`."""

import logging
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

import numpy as np
from google.protobuf.message import DecodeError

from federated.analyses import find_operation
from federated.data.cohort import Cohort
from federated.errors import InputError, SubjectError
from federated.features.site.preparation import Preparer
from federated.protocol.arrays import is_sound
from federated.protocol.envelope_pb2 import Failure, Release, Reply, Request
from federated.protocol.kinds import argument_of, kind_of
from federated.protocol.thresholds import Threshold
from federated.site.blocks import block_site
from federated.site.enrolment import Enrolment
from federated.site.own import keep_own
from federated.site.privacy.audit import Audit
from federated.site.privacy.operation import UNKNOWN, Operation
from federated.site.privacy.policy import Withheld
from federated.site.privacy.summands import Summands
from federated.site.setup import SiteSetup
from federated.storage.files import WriteError, open_log
from federated.text import timed
from federated.validation.site.evaluation import Evaluation

if TYPE_CHECKING:
    from federated.analyses.analysis import Analysis

Part = TypeVar("Part")
Approved = TypeVar("Approved", bound="Analysis")


class Site(Generic[Approved]):
    def __init__(self, setup: SiteSetup, threads: int = 1, sharing: int = 1) -> None:
        """`sharing` is the number of sites that divide this machine's memory."""
        self.name, self.setup = setup.name, setup
        self.policy = setup.policy  # in a comparison, with the model in hand as the approved one
        self.threads, self.sharing = threads, sharing
        self.roster = setup.identity.roster if setup.identity else None
        self.summands: Summands = Summands(setup.name, setup.identity)
        self.enrolment: Enrolment = Enrolment(setup)
        self.left_out = ""  # the site that the sum in hand is taken without
        self.parts: dict[Callable[[Site], Any], Any] = {}
        self._audit = Audit(setup.audit, setup.study)

    def answer(self, message: bytes) -> bytes:
        kind = ""
        try:
            request = Request.FromString(message)
            kind = kind_of(request)
            reply = self._reply(kind, request, message)
        except Withheld as reason:
            reply = Reply(release=Release(withheld=str(reason)))
        except DecodeError:
            reply = Reply(failure=self._failure(InputError("It refuses a message that is not a request.")))
        except Exception as error:
            reply = Reply(failure=self._failure(error))
        return self._audit.send(kind, reply)

    def _reply(self, kind: str, request: Request, message: bytes) -> Reply:
        site = block_site(self, request.block, self._operation(kind)) if request.block else self
        site.left_out = request.sits_out
        operation = site._operation(kind)
        argument = site._admit(operation, request)
        if operation.sends.is_release:  # which only some sites get as far as here, so the masks ignore it
            return Reply(release=operation.answer(site, argument))  # type: ignore[arg-type]
        self.summands.hear(request, message)
        answer = operation.answer(site, argument)
        if site is self and self.setup.identity and self.setup.folder and self.approved:
            self._keep_own_result(kind, argument)
        if isinstance(answer, list):
            return self.summands.reply(answer)
        if isinstance(answer, Threshold):
            return self.summands.test(answer)
        if isinstance(answer, Reply) and answer.HasField("masking"):
            return answer
        raise TypeError(f"Operation {kind!r} must answer with a list of arrays.")

    def _keep_own_result(self, kind: str, argument: Any) -> None:
        """Nothing of this shows in a reply, not even a failure."""
        try:
            if (own := self.approved.own_result(self, kind, argument)) is not None:
                keep_own(self, own)
        except Exception as error:
            self._log(error, "The site's own results could not be worked out. ")

    def _operation(self, kind: str) -> Operation:
        """A site that has approved a study runs no code of any other analysis."""
        if (approved := self.policy.approved) is None:
            if operation := find_operation(kind):
                return operation
            raise InputError(UNKNOWN)
        if operation := approved.operation(kind):
            return operation
        raise InputError("It refuses a request that is no part of the study that it approved.")

    def _admit(self, operation: Operation, request: Request) -> Any:
        """Return the request's argument. One that is refused here changes nothing at the site."""
        is_checked = not (self.policy.simulated and operation.is_frequent)
        if is_checked and not is_sound(request):
            raise InputError("It refuses a request with a malformed array, or a number that is not finite.")
        argument = argument_of(request)
        for what, value, least, most in operation.limits(argument) if is_checked else ():
            if not least <= value <= most:
                raise InputError(
                    f"It refuses a request with {value:,} for {what}; it takes {least:,} to {most:,}."
                )
        self.policy.check(request, operation.sends, self.roster)
        if self.policy.approved is None:
            return argument
        if not (self.enrolment.is_open or operation.before_open):
            raise InputError("It refuses this before it has checked its cohort. Run the study again.")
        for what, agrees in operation.as_approved(self, argument):
            if not agrees:
                raise InputError(
                    f"It refuses a request that differs from the study that it approved: {what}. "
                    "Run the approved study, or have the site approve this one."
                )
        return argument

    def _failure(self, error: Exception) -> Failure:
        """The text of an error may hold an id, a value or a file name, so it goes only to the site's log."""
        self._log(error)
        if isinstance(error, WriteError):
            if self.policy.simulated:
                return Failure(cause=str(error).encode(errors="replace").decode())
            logging.getLogger("federated").error("%s", error)  # since site.log is on the same disk
            return Failure(cause=error.cause)
        if isinstance(error, InputError):
            cause = error.cause if isinstance(error, SubjectError) else str(error)
            return Failure(cause=cause.encode(errors="replace").decode(), is_input_error=True)
        return Failure(cause=f"Unexpected {type(error).__name__}; the site's log has the detail.")

    def _log(self, error: Exception, context: str = "") -> None:
        if log := self.setup.log:
            is_known = isinstance(error, InputError | WriteError)
            detail = f"{error}\n" if is_known else "".join(traceback.format_exception(error))
            with suppress(OSError), open_log(log) as file:
                file.write(timed(context + detail).encode(errors="backslashreplace"))

    def size(self) -> float:
        """How many numbers the site holds; infinite while it has yet to read its files. Not a message."""
        cohort = self.cohort if self.enrolment.is_open else self.setup.source
        return cohort.features.size if isinstance(cohort, Cohort) else np.inf

    def part(self, make: Callable[["Site"], Part], *, of_features: bool = False) -> Part:
        """What an analysis keeps between requests. It is made on first use, and anew for each model.

        One that is `of_features` is also dropped whenever the preparer replaces those.
        """
        parts = self.preparer.derived if of_features else self.parts
        if make not in parts:
            parts[make] = make(self)
        return parts[make]

    @property
    def approved(self) -> Approved:
        """The analysis that an operation's `as_approved` compares a request with."""
        return cast(Approved, self.policy.approved)

    @property
    def sits_out(self) -> bool:
        return self.left_out == self.name != ""

    def is_in_sum_of(self, n_sites: int) -> bool:
        """Whether that many sites add to the sum in hand, as far as this one can tell."""
        return self.roster is None or n_sites == len(self.roster) - bool(self.left_out)

    @property
    def cohort(self) -> Cohort:
        return self.enrolment.cohort

    @property
    def evaluation(self) -> Evaluation:
        return self.enrolment.evaluation

    @cached_property
    def preparer(self) -> Preparer:
        return Preparer(self.cohort, self.evaluation.training_rows, self.policy.min_count)

"""The site's side: dial the coordinator, answer it, and dial again, for as long as the agent runs."""

import logging
import random
import secrets
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing
from typing import Any

from federated.engines.grpc.connection import Credentials, Send, dial
from federated.engines.grpc.failures import Unreachable
from federated.engines.grpc.frames import (
    TOKEN_BYTES,
    Hello,
    RequestId,
    Violation,
    gather,
    one_line,
    read_greeting,
    split,
)
from federated.engines.grpc.route import Route
from federated.errors import InputError, SubjectError
from federated.protocol.transport_pb2 import Join
from federated.storage.files import WriteError

log = logging.getLogger("federated")

Answer = Callable[[bytes], bytes]
OpenStudy = Callable[[Hello], AbstractContextManager[Answer]]
Observer = Callable[[str, bool], None]

FIRST_PAUSE_SECONDS = 0.05  # before dialling again; it doubles until a new request is answered
LONGEST_PAUSE_SECONDS = 5.0
RECONSIDER_SECONDS = 2.0  # before trying again to open a study that the site refused
STOP_SECONDS = 0.5


def serve(
    route: Route,
    credentials: Credentials | Callable[[], Credentials],
    open_study: OpenStudy,
    stop: threading.Event,
    tidy: Callable[[bool], None] = lambda is_revoked: None,
    observe: Observer = lambda state, is_new_connection: None,
) -> None:
    """Serve one study after another until `stop` is set. Studies are opened and run in the calling thread.

    If `open_study` raises InputError, the coordinator is shown why, and it is tried again now and then.
    If an answer raises, the study is opened afresh, which the coordinator takes for a restart.
    `credentials` may be a function, which is called before each connection.
    `tidy` is called between connections, and told whether the coordinator has disowned the certificate.
    `observe` is told each state that the agent logs, and when the coordinator has greeted it.
    """
    with closing(_Agent(open_study, stop, observe)) as agent:
        tidy(False)
        while not stop.is_set():
            is_revoked = False
            try:
                own = credentials() if callable(credentials) else credentials
                with dial(route, own, "Attend") as (call, send):
                    threading.Thread(target=_cancel_on_stop, args=(call, stop), daemon=True).start()
                    agent.attend(call, send)
            except Unreachable as error:
                agent.report(error)
                if is_revoked := error.reason == "roster":
                    agent.close()
            tidy(is_revoked)
            agent.pause()


class _Study:
    """An open study. It outlives a connection, so that a cut costs nothing but time."""

    def __init__(self, session: bytes, hello: Hello, answer: Answer) -> None:
        self.greeting = session, hello
        self.memory = secrets.token_bytes(TOKEN_BYTES)
        self.answer = answer
        self.last: RequestId | None = None
        self.reply = b""


class _Agent:
    def __init__(self, open_study: OpenStudy, stop: threading.Event, observe: Observer) -> None:
        self._open_study, self._stop, self._observe = open_study, stop, observe
        self._study: _Study | None = None
        self._cleanup = ExitStack()
        self._pause = FIRST_PAUSE_SECONDS
        self._told = ""

    def attend(self, call: Any, send: Send) -> None:
        try:
            session, hello = read_greeting(call)
            self._observe("Connected to the coordinator.", True)
            if self._study and self._study.greeting != (session, hello):
                self.close()
            if hello.is_idle:
                self._wait_for_a_study(call)
                return
            self._study = self._study or self._open(session, hello, call, send)
            if self._study:
                send([Join(memory=self._study.memory).SerializeToString()])
                self._tell(logging.INFO, "Connected to the coordinator, and serving its study.")
                self._answer_all(self._study, call, send)
        except EOFError:
            self._tell(logging.INFO, "The coordinator has ended the study.")
            self.close()

    def report(self, error: Unreachable) -> None:
        if self._stop.is_set():
            return
        if not error.is_absence:
            self._tell(
                logging.WARNING, f"{error} {error.detail if error.reason == 'protocol' else ''}".strip()
            )
        elif self._study:
            self._tell(
                logging.WARNING, "The connection to the coordinator was lost. Dialling until it is back."
            )
        else:
            self._tell(logging.INFO, f"{error} Dialling until it answers.")

    def pause(self) -> None:
        self._stop.wait(self._pause * random.uniform(0.5, 1))  # so that sites do not all dial at once
        self._pause = min(2 * self._pause, LONGEST_PAUSE_SECONDS)

    def close(self) -> None:
        self._study = None
        try:
            self._cleanup.close()
        except Exception:
            log.exception("The study did not close cleanly.")

    def _wait_for_a_study(self, call: Any) -> None:
        self._tell(logging.INFO, "Connected to the coordinator, which is running no study with this site.")
        if next(call, None) is not None:
            raise Violation("a request outside a study")
        self._pause = FIRST_PAUSE_SECONDS

    def _open(self, session: bytes, hello: Hello, call: Any, send: Send) -> _Study | None:
        sent = None
        while not call.done() and not self._stop.is_set():
            try:
                return _Study(session, hello, self._cleanup.enter_context(self._open_study(hello)))
            except InputError as error:
                cause = error.cause if isinstance(error, SubjectError) else str(error)
                self._tell(logging.WARNING, f"Not serving the coordinator's study. {error}")
            except WriteError as error:
                cause = error.cause
                self._tell(logging.ERROR, f"Not serving the coordinator's study. {error}")
            except Exception as error:
                cause = f"Unexpected {type(error).__name__}; the site's log has the detail."
                self._tell(logging.ERROR, f"Could not open the study: {error!r}", error)
            if cause != sent:
                send([Join(refusal=one_line(cause)).SerializeToString()])
                sent = cause
            self._stop.wait(RECONSIDER_SECONDS)
        return None

    def _answer_all(self, study: _Study, call: Any, send: Send) -> None:
        """Only a stream's first request may be a repeat, since a cut may have lost its reply."""
        may_repeat = True
        while True:
            request_id, request = gather(call)
            if not (may_repeat and request_id == study.last):
                if study.last and request_id.number != study.last.number + 1:
                    raise Violation("a request that was replayed or out of order")
                try:
                    study.last, study.reply = request_id, study.answer(request)
                except Exception as error:
                    self._tell(logging.ERROR, f"The site stopped, and will start afresh: {error!r}", error)
                    self.close()
                    return
                self._pause = FIRST_PAUSE_SECONDS
            send(split(request_id, study.reply))
            may_repeat = False

    def _tell(self, level: int, text: str, error: Exception | None = None) -> None:
        """An agent may try the same thing for weeks, so only a change is logged."""
        self._observe(text, False)
        if text != self._told:
            self._told = text
            log.log(level, "%s", text, exc_info=error)


def _cancel_on_stop(call: Any, stop: threading.Event) -> None:
    while not call.done():
        if stop.wait(STOP_SECONDS):
            call.cancel()

"""The coordinator's end of each site's stream: who is let in, and what is said to them."""

import logging
import secrets
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import grpc

from federated.engines.grpc.connection import SERVICE
from federated.engines.grpc.desk import MAX_QUESTION, ONLY, Allowance, Caller, Desk
from federated.engines.grpc.frames import (
    MAX_REFUSALS,
    TOKEN_BYTES,
    Hello,
    RequestId,
    Violation,
    gather,
    greeting,
    one_line,
    read_join,
    split,
)
from federated.errors import SitesRestarted

WORKING = "It is connected, and has not answered yet."


@dataclass(eq=False)
class Peer:
    name: str
    wake: threading.Condition
    stream: object = None  # whatever stands for the site's one connection
    state: str = "It has not connected."
    memory: bytes = b""  # the site's token for what it holds in memory
    asked: bool = False  # whether that memory has been sent anything
    restarted: bool = False  # whether it lost such a memory, and the study has yet to be told
    due: bool = False  # whether the current exchange waits for it
    reply: bytes = b""


class Peers:
    """The state of each site, shared by the coordinator's thread and one thread for each stream."""

    def __init__(self, names: Iterable[str]) -> None:
        self._lock = threading.Lock()
        self._settled = threading.Condition(self._lock)
        self._peers = {name: Peer(name, threading.Condition(self._lock)) for name in names}
        self._due = 0
        self._request_id = RequestId(0, 0)
        self._frames: dict[str, list[bytes]] = {}
        self._closed = False

    # For the coordinator's thread.

    def post(self, request: bytes | Sequence[bytes]) -> None:
        """One request for all, or one for each site in turn."""
        request_id = RequestId(self._request_id.number + 1, secrets.randbits(64))
        if isinstance(request, bytes):
            frames = dict.fromkeys(self._peers, list(split(request_id, request)))  # noqa: RUF024
        else:
            each = zip(self._peers, request, strict=True)
            frames = {name: list(split(request_id, own)) for name, own in each}
        with self._lock:
            if self._due or self._closed:
                raise RuntimeError("The engine is closed, or an earlier exchange was abandoned.")
            self._report_restarts()
            self._request_id, self._frames, self._due = request_id, frames, len(self._peers)
            for peer in self._peers.values():
                peer.due = True
                peer.wake.notify_all()

    def awaited(self, seconds: float) -> dict[str, str]:
        """The state of each site that is still due after this long. Returns as soon as there is none."""
        with self._lock:
            self._settled.wait_for(lambda: not self._due, seconds)
            return {name: peer.state for name, peer in self._peers.items() if peer.due}

    def connected(self) -> list[str]:
        with self._lock:
            return [name for name, peer in self._peers.items() if peer.stream is not None]

    def collect(self) -> list[bytes]:
        with self._lock:
            replies, self._frames = [peer.reply for peer in self._peers.values()], {}
            for peer in self._peers.values():
                peer.reply = b""
            self._report_restarts()
            return replies

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for peer in self._peers.values():
                peer.wake.notify_all()

    # For the streams' threads. One that was disconnected may still be running, and changes nothing.

    def connect(self, name: str, stream: object) -> Peer | None:
        with self._lock:
            peer = self._peers[name]
            if peer.stream is not None:
                return None
            peer.stream, peer.state = stream, "It is connected, and is opening the study."
            return peer

    def describe(self, peer: Peer, stream: object, state: str) -> None:
        with self._lock:
            if peer.stream is stream:
                peer.state = state

    def join(self, peer: Peer, stream: object, memory: bytes) -> None:
        with self._lock:
            if peer.stream is not stream:
                return
            if peer.asked and memory != peer.memory:
                peer.asked, peer.restarted = False, True
                self._settle(peer)
            peer.memory, peer.state = memory, WORKING

    def next_request(self, peer: Peer, stream: object) -> tuple[RequestId, list[bytes]] | None:
        """Waits for one. None means that the stream or the study has ended."""
        with self._lock:
            while peer.stream is stream and not self._closed:
                if peer.due:
                    peer.asked = True
                    return self._request_id, self._frames[peer.name]
                peer.wake.wait()
            return None

    def deliver(self, peer: Peer, stream: object, reply: bytes) -> None:
        with self._lock:
            if peer.stream is stream:
                peer.reply = reply
                self._settle(peer)

    def disconnect(self, peer: Peer, stream: object, state: str) -> None:
        with self._lock:
            if peer.stream is stream:
                peer.stream, peer.state = None, state
                peer.wake.notify_all()

    def _settle(self, peer: Peer) -> None:
        self._due -= peer.due
        peer.due = False
        if not self._due:
            self._settled.notify_all()

    def _report_restarts(self) -> None:
        if names := [name for name, peer in self._peers.items() if peer.restarted]:
            for name in names:
                self._peers[name].restarted = False
            raise SitesRestarted(names)


log = logging.getLogger("federated")

_MAX_NOTICES = 1000  # different ones; each is given once, since whoever is refused will try again
_LOST = "Its connection was lost."
_IDLE_SECONDS = 3600.0  # after which a site with no study dials again, and so tidies its folder
_RECHECK_SECONDS = 1.0  # between looks at whether such a site is still on the roster


class Service:
    """`roster` has the study's sites. The `desk` may know others, which are told to wait."""

    def __init__(self, roster: Mapping[str, bytes], hello: Hello, peers: Peers, desk: Desk | None) -> None:
        self._sites = {Caller.of(certificate) for certificate in roster.values()}
        session = secrets.token_bytes(TOKEN_BYTES)
        self._greeting = greeting(session, hello)
        self._idle_greeting = greeting(session, Hello(b"", b"", hello.version, is_idle=True))
        self._peers, self._desk, self._allowance = peers, desk, Allowance()
        self._told: set[str] = set()
        self.closing = threading.Event()
        self.idle: dict[object, str] = {}  # the name of the site on each stream that waits for a study

    def handler(self) -> grpc.GenericRpcHandler:
        # All are streams, or gRPC would hold a thread for a caller's message before it is identified.
        methods = {"Attend": self._attend, "Probe": self._probe, "Ask": self._ask}
        return grpc.method_handlers_generic_handler(
            SERVICE, {name: grpc.stream_stream_rpc_method_handler(method) for name, method in methods.items()}
        )

    def _probe(self, _: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        caller = self._identify(context)
        self._tell_once(f"Site {caller.name!r} has checked its connection.", logging.INFO)
        yield self._greeting if caller in self._sites else self._idle_greeting

    def _ask(self, frames: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        caller = self._identify(context, may_be_invited=True)
        if self._desk is None:
            context.abort(grpc.StatusCode.UNIMPLEMENTED, "")
            return
        with self._allowance.spent_by(caller, context):
            try:
                question = gather(frames, ONLY, MAX_QUESTION)[1]
                yield from split(ONLY, self._desk.answer(caller, question))
            except Violation as violation:
                context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(violation))
            except (EOFError, grpc.RpcError):
                context.abort(grpc.StatusCode.ABORTED, "")

    def _idle(self, caller: Caller, context: grpc.ServicerContext) -> Iterator[bytes]:
        """The stream ends with the coordinator, so the site is back at once for the next study."""
        with self._allowance.spent_by(caller, context):
            self.idle[context] = caller.name
            if not context.add_callback(lambda: self.idle.pop(context, None)):
                self.idle.pop(context, None)
            yield self._idle_greeting
            self._tell_once(f"Site {caller.name!r} is connected, and waits for a study.", logging.INFO)
            until = time.monotonic() + _IDLE_SECONDS
            while not self.closing.wait(_RECHECK_SECONDS) and context.is_active():
                if time.monotonic() > until or not self._is_member(caller):
                    return

    def _attend(self, frames: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        caller, peers = self._identify(context), self._peers
        if caller not in self._sites:
            yield from self._idle(caller, context)
            return
        name = caller.name
        peer = peers.connect(name, context)
        if peer is None:
            self._tell_once(f"Refused a second connection from site {name!r}.")
            context.abort(grpc.StatusCode.ALREADY_EXISTS, "")
            return
        if not context.add_callback(lambda: peers.disconnect(peer, context, _LOST)):
            peers.disconnect(peer, context, _LOST)
            return
        try:
            yield self._greeting
            peers.join(peer, context, self._await_consent(peer, frames, context))
            log.info("Site %r has joined.", name)
            while request := peers.next_request(peer, context):
                request_id, outgoing = request
                yield from outgoing
                peers.deliver(peer, context, gather(frames, request_id)[1])
        except Violation as violation:
            peers.disconnect(peer, context, f"It was disconnected for sending {violation}.")
            self._tell_once(f"Disconnected site {name!r}, which sent {violation}.")
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(violation))
        except (EOFError, grpc.RpcError):
            context.abort(grpc.StatusCode.ABORTED, "")  # to end well would say that the study is over

    def _await_consent(self, peer: Peer, frames: Iterator[bytes], stream: object) -> bytes:
        for _ in range(MAX_REFUSALS):
            join = read_join(frames)
            if join.memory:
                return join.memory
            self._peers.describe(peer, stream, one_line(join.refusal))
        raise Violation(f"{MAX_REFUSALS} refusals")

    def _identify(self, context: grpc.ServicerContext, may_be_invited: bool = False) -> Caller:
        """TLS has shown that the authority signed the certificate, which is also true of a revoked one."""
        caller = Caller.of(context.auth_context()["x509_pem_cert"][0])
        if not (self._is_member(caller) or (may_be_invited and caller.is_invitation)):
            self._tell_once(f"Refused a certificate for {caller.name!r}, which was revoked or replaced.")
            context.abort(grpc.StatusCode.PERMISSION_DENIED, "")
        return caller

    def _is_member(self, caller: Caller) -> bool:
        return self._desk.is_member(caller) if self._desk else caller in self._sites

    def _tell_once(self, text: str, level: int = logging.WARNING) -> None:
        if text not in self._told and len(self._told) < _MAX_NOTICES:
            self._told.add(text)
            log.log(level, "%s", text)

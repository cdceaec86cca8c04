"""What the coordinator knows of each site. Shared by its own thread and one thread for each stream."""

import secrets
import threading
from collections.abc import Iterable
from dataclasses import dataclass

from federated.engines.grpc.frames import Ticket, split
from federated.errors import SitesRestarted

WORKING = "It is connected, and has not answered yet."


@dataclass(eq=False)
class Seat:
    name: str
    wake: threading.Condition
    stream: object = None  # whatever stands for the one stream that holds the seat
    state: str = "It has not connected."
    memory: bytes = b""  # the site's token for what it holds in memory
    asked: bool = False  # whether that memory has been sent anything
    restarted: bool = False  # whether it lost such a memory, and the study has yet to be told
    due: bool = False  # whether the current exchange waits for it
    reply: bytes = b""


class Seats:
    def __init__(self, names: Iterable[str]) -> None:
        self._lock = threading.Lock()
        self._settled = threading.Condition(self._lock)
        self._seats = {name: Seat(name, threading.Condition(self._lock)) for name in names}
        self._due = 0
        self._ticket = Ticket(0, 0)
        self._frames: list[bytes] = []
        self._closed = False

    # For the coordinator's thread.

    def post(self, request: bytes) -> None:
        ticket = Ticket(self._ticket.number + 1, secrets.randbits(64))
        frames = list(split(ticket, request))
        with self._lock:
            if self._due or self._closed:
                raise RuntimeError("The engine is closed, or an earlier exchange was abandoned.")
            self._report_restarts()
            self._ticket, self._frames, self._due = ticket, frames, len(self._seats)
            for seat in self._seats.values():
                seat.due = True
                seat.wake.notify_all()

    def awaited(self, seconds: float) -> dict[str, str]:
        """The state of each site that is still due after this long. Returns as soon as there is none."""
        with self._lock:
            self._settled.wait_for(lambda: not self._due, seconds)
            return {name: seat.state for name, seat in self._seats.items() if seat.due}

    def collect(self) -> list[bytes]:
        with self._lock:
            replies, self._frames = [seat.reply for seat in self._seats.values()], []
            for seat in self._seats.values():
                seat.reply = b""
            self._report_restarts()
            return replies

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for seat in self._seats.values():
                seat.wake.notify_all()

    # For the streams' threads. One that has lost its seat may still be running, and changes nothing.

    def take(self, name: str, stream: object) -> Seat | None:
        with self._lock:
            seat = self._seats[name]
            if seat.stream is not None:
                return None
            seat.stream, seat.state = stream, "It is connected, and is opening the study."
            return seat

    def describe(self, seat: Seat, stream: object, state: str) -> None:
        with self._lock:
            if seat.stream is stream:
                seat.state = state

    def join(self, seat: Seat, stream: object, memory: bytes) -> None:
        with self._lock:
            if seat.stream is not stream:
                return
            if seat.asked and memory != seat.memory:
                seat.asked, seat.restarted = False, True
                self._settle(seat)
            seat.memory, seat.state = memory, WORKING

    def next_request(self, seat: Seat, stream: object) -> tuple[Ticket, list[bytes]] | None:
        """Waits for one. None means that the stream or the study has ended."""
        with self._lock:
            while seat.stream is stream and not self._closed:
                if seat.due:
                    seat.asked = True
                    return self._ticket, self._frames
                seat.wake.wait()
            return None

    def deliver(self, seat: Seat, stream: object, reply: bytes) -> None:
        with self._lock:
            if seat.stream is stream:
                seat.reply = reply
                self._settle(seat)

    def leave(self, seat: Seat, stream: object, state: str) -> None:
        with self._lock:
            if seat.stream is stream:
                seat.stream, seat.state = None, state
                seat.wake.notify_all()

    def _settle(self, seat: Seat) -> None:
        self._due -= seat.due
        seat.due = False
        if not self._due:
            self._settled.notify()

    def _report_restarts(self) -> None:
        if names := [name for name, seat in self._seats.items() if seat.restarted]:
            for name in names:
                self._seats[name].restarted = False
            raise SitesRestarted(names)

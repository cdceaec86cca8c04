"""Whole messages between the driver and one actor, and the actor's heartbeat."""

import hmac
import io
import socket
import struct
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, Self

Address = tuple[str, int]

MAX_BYTES = (1 << 31) - 1  # protobuf's own limit
TICK = 1.0  # seconds between heartbeats

_LENGTH = struct.Struct("<Q")
_HEARTBEAT = (1 << 64) - 1  # in place of a length
_SMALL = 1 << 16  # bytes; up to here, copying a message costs less than a second system call


def listen(host: str, ports: Iterable[int]) -> socket.socket:
    """On the first of the ports that is free."""
    failure = OSError("No port was given.")
    for port in ports:
        try:
            return socket.create_server((host, port))
        except OSError as error:
            failure = error
    raise failure


class _Incoming(io.RawIOBase):
    """For a BufferedReader, which fills a message's bytes in place."""

    def __init__(self, fill: Callable[[Any], int]) -> None:
        self._fill = fill

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._fill(buffer)


class Channel:
    """`waiting(silent)` is called for each tick spent waiting for the peer, and may raise to give up.

    `silent` is how many seconds have passed with no sign of life. Ticks are counted and no clock is read,
    so that a machine which was asleep does not blame its peer.
    """

    def __init__(self, connection: socket.socket) -> None:
        connection.settimeout(TICK)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.waiting: Callable[[float], None] = lambda silent: None
        self._socket = connection
        self._incoming = io.BufferedReader(_Incoming(partial(self._patiently, connection.recv_into)))
        self._sending = threading.Lock()

    @classmethod
    def connect(cls, address: Address, secret: bytes) -> Self:
        channel = cls(socket.create_connection(address, timeout=5 * TICK))
        channel._write(secret)
        return channel

    @classmethod
    def accept(cls, listener: socket.socket, secret: bytes) -> Self:
        """Accept the first to give the secret, and then stop listening, so that it is of use only once."""
        with listener:
            while True:
                connection, _ = listener.accept()
                connection.settimeout(2 * TICK)
                with suppress(OSError):
                    if hmac.compare_digest(connection.recv(len(secret)), secret):  # it is one packet
                        return cls(connection)
                connection.close()

    def send(self, message: bytes) -> None:
        length = _LENGTH.pack(len(message))
        with self._sending:
            for part in (length + message,) if len(message) <= _SMALL else (length, message):
                self._write(part)

    def heartbeat(self) -> None:
        with self._sending:
            self._write(_LENGTH.pack(_HEARTBEAT))

    def receive(self) -> bytes:
        while (size := _LENGTH.unpack(self._read(_LENGTH.size))[0]) == _HEARTBEAT:
            self.waiting(0)
        if size > MAX_BYTES:
            raise ConnectionError("The other process announced a message of over 2 GiB.")
        return self._read(size)

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # wakes a thread that is waiting to receive
        self._socket.close()

    def _read(self, size: int) -> bytes:
        data = self._incoming.read(size)
        if len(data) < size:
            raise ConnectionError("The other process closed the channel.")
        return data

    def _write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[self._patiently(self._socket.send, rest) :]

    def _patiently(self, transfer: Callable[[Any], int], buffer: Any) -> int:
        silent = 0.0
        while True:
            try:
                return transfer(buffer)
            except TimeoutError as error:
                if error.errno:  # the system has given the connection up
                    raise
            silent += TICK
            self.waiting(silent)

"""Whole messages between two processes on this machine."""

import socket
import struct
from contextlib import suppress
from typing import Self

Address = tuple[str, int]

_LENGTH = struct.Struct("<Q")
_SMALL = 1 << 16  # bytes; up to here, copying a message costs less than a second system call


def listen() -> socket.socket:
    return socket.create_server(("127.0.0.1", 0))


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        connection.settimeout(None)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.address: Address = connection.getsockname()
        self._socket = connection
        self._incoming = connection.makefile("rb")

    @classmethod
    def connect(cls, address: Address) -> Self:
        return cls(socket.create_connection(address))

    @classmethod
    def accept(cls, listener: socket.socket, peer: Address) -> Self:
        """Accept `peer`, and nobody else: any user of this machine can connect, but not from that address."""
        with listener:
            while True:
                connection, address = listener.accept()
                if address == peer:
                    return cls(connection)
                connection.close()

    def send(self, message: bytes) -> None:
        length = _LENGTH.pack(len(message))
        for part in (length + message,) if len(message) <= _SMALL else (length, message):
            self._socket.sendall(part)

    def receive(self) -> bytes:
        return self._read(*_LENGTH.unpack(self._read(_LENGTH.size)))

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # wakes a thread that is waiting to receive
        self._incoming.close()
        self._socket.close()

    def _read(self, size: int) -> bytes:
        data = self._incoming.read(size)
        if len(data) < size:
            raise ConnectionError("The other process closed the channel.")
        return data

"""Where a site dials: the coordinator's address, and the web proxy on the way if there is one."""

import base64
import http.client
import socket
from dataclasses import dataclass, field

from federated.settings.consortium import checked_address, dialled


@dataclass(frozen=True)
class Route:
    """Both addresses are host:port. A proxy looks up the coordinator's name, and carries only TLS."""

    address: str
    proxy: str | None = None
    login: bytes | None = field(default=None, repr=False)  # user:password, which only the proxy is sent

    def __str__(self) -> str:
        return f"{self.address} through the proxy {self.proxy}" if self.proxy else self.address

    @property
    def host(self) -> str:
        return dialled(self.address)[0]

    def target(self) -> str:
        return f"dns:///{checked_address(self.proxy or self.address)}"

    def options(self) -> list[tuple[str, int | str]]:
        """The tunnel is set up directly, since gRPC lets `no_proxy` overrule its `http_proxy` option."""
        options: list[tuple[str, int | str]] = [("grpc.enable_http_proxy", 0)]  # nor is `https_proxy` read
        if self.proxy:
            options += [
                ("grpc.http_connect_server", checked_address(self.address)),
                ("grpc.default_authority", self.address),  # the name that the certificate must have
                *(("grpc.http_connect_headers", ":".join(header)) for header in self._headers().items()),
            ]
        return options

    def connect(self, seconds: float) -> socket.socket:
        """A plain connection by the same way. Raises OSError or http.client.HTTPException."""
        connection = http.client.HTTPConnection(*dialled(self.proxy or self.address), timeout=seconds)
        if self.proxy:
            connection.set_tunnel(*dialled(self.address), self._headers())
        try:
            connection.connect()
        except BaseException:
            connection.close()
            raise
        return connection.sock

    def _headers(self) -> dict[str, str]:
        return {"Proxy-Authorization": f"Basic {base64.b64encode(self.login).decode()}"} if self.login else {}

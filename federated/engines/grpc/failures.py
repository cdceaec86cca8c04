"""Why a site could not reach its coordinator, and what its administrator can do about it."""

import http.client
import os
import re
import ssl

import grpc

from federated.consortium.certificates import is_issued_by, out_of_date
from federated.engines.grpc.frames import one_line
from federated.engines.grpc.route import Route
from federated.errors import InputError

LOOK_SECONDS = 5.0

_RENEW = "Check this machine's clock; if it is right, the coordinator runs `federated consortium renew`"
_PROXY = "`proxy` in the site file, or --proxy when you join"
_BEHIND_PROXY = f"If this network reaches the internet only through a web proxy, set {_PROXY}."
_EXPLANATIONS = {
    "name": "The host in {address} is not known to DNS. Check its spelling. " + _BEHIND_PROXY,
    "port": "No coordinator answers at {route}. Most likely none is running, which is normal between "
    "studies. If one is, check the port, and that no firewall rejects it.",
    "blocked": "Nothing came back from {address}. A firewall blocks the port, or the machine is off. Allow "
    f"outgoing TCP to that address here, and incoming at the coordinator. {_BEHIND_PROXY}",
    "silent": "{route} took the connection and then said nothing. Check the port, and any firewall.",
    "proxy name": f"The proxy in {{proxy}} is not known to DNS. Check {_PROXY}.",
    "proxy port": f"No web proxy answers at {{proxy}}. Check that it is running, and check {_PROXY}.",
    "proxy login": "The proxy {proxy} wants a user name and password, or refused these (HTTP {detail}). Put "
    "user:password in a file, and name it with --proxy-login when you join, or as `proxy_login` in the site "
    "file. The proxy must accept Basic authentication, or let this machine through without any.",
    "proxy rule": "The proxy {proxy} forbids a connection to {address} (HTTP {detail}). Ask its owner "
    "to allow CONNECT to that host and port. Many proxies allow only port 443, on which the coordinator can "
    "listen.",
    "beyond proxy": "The proxy {proxy} could not reach {address} (HTTP {detail}). Most likely no coordinator "
    "is running, which is normal between studies. If one is, check the address, and that its firewall lets "
    "the proxy in.",
    "host": "The certificate at {route} is not for that name. Dial a name that `federated consortium show` "
    "lists, or have this one added with `federated consortium renew --host`.",
    "authority": "The certificate at {route} is not from this consortium's authority. Check the address. If "
    "it is right, a firewall or proxy inspects TLS, and must be told to leave this address alone.",
    "expired": f"The certificate at {{route}} has expired. {_RENEW}.",
    "early": f"The certificate at {{route}} is not valid yet. {_RENEW}.",
    "role": "The certificate at {route} is a site's, not the coordinator's. Check the address.",
    "own dates": f"This site's certificate {{detail}}, and is refused. {_RENEW} for this site.",
    "own authority": "The coordinator at {route} refused this site's certificate, which is from another "
    "authority. Check `folder` in the site file.",
    "own certificate": "The coordinator at {route} refused this site's certificate, which by this machine's "
    "clock is valid. Check the clocks of both machines.",
    "tls": "TLS with {route} failed. Check the address, and that no firewall inspects TLS on this port.",
    "roster": "The coordinator at {route} refused this site's certificate, which is not in its roster. "
    "The certificate was revoked or replaced. Ask the coordinator why.",
    "taken": "The coordinator at {route} already has a connection from this site. Unless that one has just "
    "been cut, another agent is running with the same certificate.",
    "protocol": "What answers at {route} does not speak this release's protocol. Check the address, and "
    "install the same release of federated everywhere.",
}
_ABSENT = ("port", "blocked", "silent", "beyond proxy")
_VARIABLE_IGNORED = (
    f" The variable https_proxy is set here, but federated uses a proxy only if you name it, as {_PROXY}."
)

_BY_CODE = {
    grpc.StatusCode.PERMISSION_DENIED: "roster",
    grpc.StatusCode.ALREADY_EXISTS: "taken",
    grpc.StatusCode.INVALID_ARGUMENT: "protocol",
    grpc.StatusCode.UNIMPLEMENTED: "protocol",
    grpc.StatusCode.DEADLINE_EXCEEDED: "silent",
}
_PROXY_ANSWER = r"HTTP proxy returned response code (\d+)"
# gRPC gives one code to every failure to connect, so only its words tell them apart. The first match counts.
_BY_WORDS = {
    "errors resolving|lookup failed": "name",
    _PROXY_ANSWER: "beyond proxy",
    "larger than max": "protocol",
    "to remote host.*[Rr]efused": "port",
    r"to remote host|tcp handshaker shutdown|connect\(\) timed out|[Uu]nreachable": "blocked",
    "Endpoint closing|[Tt]imed out": "silent",
    "failed to connect": "tls",
}
_AT_PROXY = {"name": "proxy name", "port": "proxy port", "blocked": "proxy port"}
_BY_OPENSSL_ERROR = {
    9: "early",
    10: "expired",
    26: "role",
    **dict.fromkeys((2, 7, 18, 19, 20, 21), "authority"),
    **dict.fromkeys((62, 64), "host"),
}


class Unreachable(InputError):
    def __init__(self, route: Route, reason: str, detail: str = "") -> None:
        self.reason = reason
        self.detail = one_line(detail)  # in gRPC's or the coordinator's words
        self.is_absence = reason in _ABSENT  # nothing refused the site, so waiting may be all that it takes
        text = _EXPLANATIONS[reason].format(
            route=route, address=route.address, proxy=route.proxy, detail=self.detail
        )
        is_set = os.environ.get("https_proxy") or os.environ.get("HTTPS_PROXY")
        if is_set and not route.proxy and (self.is_absence or reason == "name"):
            text += _VARIABLE_IGNORED
        super().__init__(text)


def diagnose(error: grpc.RpcError, route: Route, authority: bytes, certificate: bytes | None) -> Unreachable:
    detail = error.details() or ""
    if reason := _BY_CODE.get(error.code()):
        return Unreachable(route, reason, detail)
    if answer := re.search(_PROXY_ANSWER, detail):
        refusal = "proxy login" if answer[1] in ("401", "407") else "proxy rule"
        return Unreachable(route, "beyond proxy" if answer[1][0] == "5" else refusal, answer[1])
    if is_failed_handshake(error):
        if fault := _coordinators_fault(route, authority):
            return Unreachable(route, fault, detail)
        return Unreachable(route, *_own_fault(certificate, authority))
    reason = _by_words(detail)
    if reason and route.proxy:
        reason = _AT_PROXY.get(reason, reason)
    return Unreachable(route, reason or "port", detail)


def is_failed_handshake(error: grpc.RpcError) -> bool:
    return _by_words(error.details() or "") == "tls"


def _by_words(detail: str) -> str | None:
    return next((reason for words, reason in _BY_WORDS.items() if re.search(words, detail)), None)


def _coordinators_fault(route: Route, authority: bytes) -> str | None:
    """One plain TLS handshake, since gRPC does not pass on what was wrong with a certificate."""
    context = ssl.create_default_context(cadata=authority.decode())
    context.set_alpn_protocols(["h2"])
    try:
        connection = route.connect(LOOK_SECONDS)
    except (ConnectionResetError, http.client.HTTPException):
        return "proxy port" if route.proxy else "port"
    except OSError:
        return "port"
    try:
        with connection, context.wrap_socket(connection, server_hostname=route.host):
            return None
    except ssl.SSLCertVerificationError as error:
        return _BY_OPENSSL_ERROR.get(error.verify_code, "tls")
    except (ssl.SSLEOFError, ConnectionError):  # as a router does that forwards to a closed port
        return "port"
    except ssl.SSLError:
        return "tls"
    except OSError:
        return "silent"


def _own_fault(certificate: bytes | None, authority: bytes) -> tuple[str, str]:
    """Under TLS 1.3, a coordinator that rejects a certificate just hangs up after the handshake."""
    if not certificate:
        return "tls", ""
    if dates := out_of_date(certificate):
        return "own dates", dates
    return "own certificate" if is_issued_by(certificate, authority) else "own authority", ""

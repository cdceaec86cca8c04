"""Try what the agent will do, and explain what would stop it. Nothing about the data is sent."""

import socket
import ssl
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from federated.consortium.agent import admit, credentials
from federated.consortium.certificates import out_of_date, validity
from federated.consortium.digests import spoken
from federated.consortium.member import Member
from federated.engines.grpc import Credentials, Unreachable, probe
from federated.errors import InputError

_NOTICE = timedelta(days=30)
_SECONDS = 5
_RENEW = "Check this machine's clock; if it is right, the coordinator runs `federated consortium renew`"
_OTHER_AUTHORITY = (
    "is not from this consortium's authority. Check the address, and that no firewall inspects TLS on "
    "this port."
)
_WRONG_NAME = (
    "is not for that name. Dial a name that `federated consortium show` lists, or have this one added with "
    "`federated consortium renew --host`."
)
# By OpenSSL's X509_V_ERR number. gRPC does not pass these on.
_CERTIFICATE_FAULTS = {
    9: f"is not valid yet. {_RENEW}.",
    10: f"has expired. {_RENEW}.",
    **dict.fromkeys((7, 18, 19, 20, 21), _OTHER_AUTHORITY),
    26: "is a site's, not the coordinator's. Check the address.",
    **dict.fromkeys((62, 64), _WRONG_NAME),
}


def preflight(member: Member) -> Iterator[tuple[str, str]]:
    """Each step that passes, with what it found. It needs those before it, so a failure raises InputError."""
    own, roster = credentials(member), member.roster()
    yield "Roster", f"version {roster.version}, {spoken(roster.digest())}"
    if problem := out_of_date(own.certificate):
        raise InputError(
            f"This site's certificate {problem}. {_RENEW} for {member.name}, and sends the roster."
        )
    until = validity(own.certificate)[1]
    soon = "; ask the coordinator to renew it now" * (until - datetime.now(UTC) < _NOTICE)
    yield "Certificate", f"{member.name}, until {until:%Y-%m-%d}{soon}"
    try:
        hello = probe(member.coordinator, own)
    except Unreachable as error:
        causes = ("port", "host", "tls")
        raise InputError(
            (error.reason in causes and _closer_look(member.coordinator, own)) or str(error)
        ) from None
    yield "Connection", f"{member.coordinator} is the coordinator, and accepts this site"
    policy = admit(member.path, hello).policy
    yield "Study", f"{spoken(hello.study)} is approved; the release and the atlas are the same"
    policy.check_cohort()
    yield "Data", "as they were when the study was approved"


def _closer_look(address: str, own: Credentials) -> str:
    """One plain TLS handshake with the same address. Empty if it shows nothing more."""
    host, _, port = address.rpartition(":")
    host = host.strip("[]")
    context = ssl.create_default_context(cadata=own.authority.decode())
    context.set_alpn_protocols(["h2"])
    try:
        connection = socket.create_connection((host, int(port)), _SECONDS)
    except ConnectionRefusedError:
        return (
            f"{host} refused the connection to port {port}. Most likely no coordinator is running, which is "
            "normal between studies: ask for `federated consortium listen`, and try again. If one is "
            "running, check the port, and that no firewall rejects it."
        )
    except OSError as error:
        return (
            f"Nothing came back from {address} ({error.strerror or error}). A firewall blocks the port, or "
            "the machine is off. Allow outgoing TCP to that address here, and incoming at the coordinator."
        )
    try:
        with connection, context.wrap_socket(connection, server_hostname=host):
            return ""
    except ssl.SSLCertVerificationError as error:
        fault = _CERTIFICATE_FAULTS.get(error.verify_code)
        return f"The certificate at {address} {fault}" if fault else ""
    except TimeoutError:
        return (
            f"{address} took the connection and then said nothing. Check the port, and any proxy on the way."
        )
    except OSError:
        return ""

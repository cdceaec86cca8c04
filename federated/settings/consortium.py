"""The [consortium] tables of a study file and of a site file."""

import codecs
import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from federated.errors import InputError
from federated.settings.section import Number, OneOrMore, Section, SettingsPath, host_and_port
from federated.storage.kept import read_small

PORT = 7443


def checked_name(name: str) -> str:
    """Plain ASCII, so that no name on a roster can be made to look like another."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}", name):
        raise InputError(
            f"{name[:70]!r} cannot be a name. Use up to 63 English letters, digits, dots, hyphens and "
            "underscores, as in st-marys."
        )
    return name


def dialled(address: str, lowest_port: int = 1) -> tuple[str, int]:
    """The host, without brackets, and the port. gRPC would take anything else for a resolver's name."""
    found = host_and_port(address, lowest_port)
    if not found or found[0] in ("unix", "unix-abstract", "external"):
        raise InputError(
            f"{address[:70]!r} is not a host and a port. Write it as in example.org:{PORT} or [::1]:{PORT}."
        )
    return found[0].strip("[]"), found[1]


def checked_address(address: str, *, lowest_port: int = 1) -> str:
    dialled(address, lowest_port)
    return address.strip()


def _proxy_address(url: str) -> str:
    """The value is never repeated in an error, since it may hold a password."""
    if "@" in url:
        raise InputError(
            "leave the user name and password out. Put user:password in a file of its own, and name that "
            "file in `proxy_login`."
        )
    address = re.sub(r"(?i)^http://", "", url.strip()).removesuffix("/")
    if not host_and_port(address):
        raise InputError(
            "write it with its port, as in http://proxy.example.org:3128. An https:// or SOCKS proxy and a "
            ".pac file cannot be used."
        )
    return address


Name = Annotated[
    str, BeforeValidator(lambda name: str(name) if type(name) is int else name), AfterValidator(checked_name)
]
Address = Annotated[str, AfterValidator(checked_address)]


class ConsortiumSettings(Section):
    """In a study file. Sites ignore all of it but `sites`."""

    folder: SettingsPath
    sites: OneOrMore[Name] | None = None
    covariates: OneOrMore[Annotated[str, Field(min_length=1, max_length=200)]] | None = None  # at every site
    listen: Address = f"[::]:{PORT}"
    wait: Annotated[Number, Field(gt=0, le=30 * 86400)] = 12 * 3600  # seconds, for any one answer


class MembershipSettings(Section):
    """In a site file."""

    coordinator: Address
    proxy: Annotated[str, AfterValidator(_proxy_address)] | None = None  # host:port
    proxy_login: SettingsPath | None = None
    engine: Literal["local", "ray"] = "local"

    def login(self) -> bytes | None:
        """For the proxy, as user:password."""
        if not (self.proxy and self.proxy_login):
            return None
        content = read_small(
            self.proxy_login, remedy="Check --proxy-login, or `proxy_login` in the site file."
        )
        login = content.removeprefix(codecs.BOM_UTF8).strip()
        if not re.fullmatch(rb"[^:\x00-\x1f]+:[^\x00-\x1f]*", login):
            raise InputError(f"{self.proxy_login} must hold one line, user:password, as UTF-8 text.")
        return login

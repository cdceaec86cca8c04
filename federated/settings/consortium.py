"""The [consortium] tables of a study file and of a site file."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from federated.errors import InputError
from federated.settings.section import Number, Section, SettingsPath, host_and_port

PORT = 7443


def checked_name(name: str) -> str:
    """Plain ASCII, so that no name on a roster can be made to look like another."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}", name):
        raise InputError(
            f"{name[:70]!r} cannot be a name. Use up to 63 English letters, digits, dots, hyphens and "
            "underscores, as in st-marys."
        )
    return name


def checked_address(address: str) -> str:
    if not host_and_port(address):
        raise InputError(
            f"{address[:70]!r} is not a host and a port. Write it as in example.org:{PORT} or [::1]:{PORT}."
        )
    return address.strip()


Name = Annotated[
    str, BeforeValidator(lambda name: str(name) if type(name) is int else name), AfterValidator(checked_name)
]
Address = Annotated[str, AfterValidator(checked_address)]


class ConsortiumSettings(Section):
    """In a study file. Sites ignore it."""

    folder: SettingsPath
    listen: Address = f"[::]:{PORT}"
    wait: Annotated[Number, Field(gt=0, le=30 * 86400)] = 12 * 3600  # seconds, for any one answer


class MembershipSettings(Section):
    """In a site file."""

    coordinator: Address
    engine: Literal["local", "ray"] = "local"

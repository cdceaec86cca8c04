"""Invitations: the file that a site is sent, and the coordinator's record of each.

An invitation holds a short-lived certificate with its key. That gets its holder through TLS, and lets it do
one thing: have one key of its own put on the roster, under the invitation's name.
"""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Self

from pydantic import model_validator

from federated.consortium import certificates
from federated.consortium.certificates import name_of, public_key, validity
from federated.consortium.digests import digest
from federated.consortium.roster import JsonFile
from federated.errors import InputError
from federated.settings.consortium import Address, Name
from federated.storage.kept import Versions, read_small, write_new

log = logging.getLogger("federated")

SUFFIX = ".invitation"
MAX_DAYS = 90
_ANOTHER = "Ask the coordinator for a new one, from `federated consortium invite`."


class Invitation(JsonFile):
    what = "an invitation"
    remedy = f"Use the file just as the coordinator sent it. {_ANOTHER}"

    site: Name
    coordinator: Address
    authority: bytes
    certificate: bytes
    key: bytes  # the invitation's own, which is not the site's
    signature: str  # the authority's, of all the above

    @classmethod
    def issue(cls, site: str, address: str, life: timedelta, authority: bytes, signer: bytes) -> Self:
        key = certificates.new_key()
        certificate = certificates.invitation_certificate(site, key, authority, signer, life)
        signature = certificates.sign(_statement(site, address, authority, certificate, key), signer)
        return cls(
            site=site,
            coordinator=address,
            authority=authority,
            certificate=certificate,
            key=key,
            signature=signature,
        )

    @model_validator(mode="after")
    def _unaltered(self) -> Self:
        statement = _statement(self.site, self.coordinator, self.authority, self.certificate, self.key)
        if not certificates.is_signed(statement, self.signature, self.authority):
            raise ValueError("It has been altered since the coordinator signed it.")
        return self

    def check_dates(self) -> None:
        if problem := certificates.out_of_date(self.certificate):
            raise InputError(f"The invitation {problem}, by this machine's clock. {_ANOTHER}")


def _statement(site: str, address: str, *pems: bytes) -> bytes:
    return digest("invitation", [site, address, *(pem.hex() for pem in pems)])


class InvitationRecord(JsonFile):
    """It holds no secret."""

    what = "the record of an invitation"
    remedy = "Move it away, and invite that site again."

    certificate: bytes | None  # None cancels the one before
    replaces: bytes | None = None  # the public key that the site had on the roster


@dataclass(frozen=True)
class Issued:
    """The newest invitation of one site, which is the only one that works."""

    certificate: bytes
    replaces: bytes | None
    request_file: Path  # which exists once it has been used

    @property
    def site(self) -> str:
        return name_of(self.certificate)

    @property
    def expires(self) -> datetime:
        return validity(self.certificate)[1]

    @property
    def reuse_file(self) -> Path:
        """It exists once a second key has been tried."""
        return self.request_file.with_suffix(".reused")

    def use(self, request: bytes) -> None:
        """Repeating it with the same key is no second use."""
        with suppress(FileExistsError):
            write_new(self.request_file, request)
        if public_key(read_small(self.request_file)) != public_key(request):
            log.warning(
                "The invitation of site %r was tried with a second key. Telephone that site.", self.site
            )
            with suppress(OSError):
                self.reuse_file.touch(0o600)
            raise InputError(
                "This invitation has been used already, with another key. If that was not this site, in "
                "another folder, then someone else has joined under its name. Telephone the coordinator, who "
                "revokes that key and sends a new invitation."
            )

    def describe(self) -> str:
        if self.request_file.exists():
            return f"it has asked to join; sign {self.request_file} with `federated consortium add`"
        if problem := certificates.out_of_date(self.certificate):
            return f"its invitation {problem}; invite it again, or revoke it"
        return f"it is invited, until {self.expires:%Y-%m-%d %H:%M} UTC"


class Invitations:
    """In the coordinator's folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder / "invitations"

    def __iter__(self) -> Iterator[Issued]:
        return filter(None, map(self.of, self._sites()))

    def names(self) -> set[str]:
        """Of all who were ever invited."""
        records = (
            InvitationRecord.read(path) for site in self._sites() for path in self._records(site).paths()
        )
        return {name_of(record.certificate) for record in records if record.certificate}

    def of(self, site: str) -> Issued | None:
        """Whatever the capitals of its name."""
        if (path := self._records(site).latest()) is None:
            return None
        record = InvitationRecord.read(path)
        return (
            Issued(record.certificate, record.replaces, path.with_suffix(".csr"))
            if record.certificate
            else None
        )

    def add(self, invitation: Invitation, replaces: bytes | None) -> None:
        self._records(invitation.site).add(
            InvitationRecord(certificate=invitation.certificate, replaces=replaces).content()
        )

    def cancel(self, site: str) -> None:
        if self.of(site):
            self._records(site).add(InvitationRecord(certificate=None).content())

    def _sites(self) -> list[str]:
        return sorted(folder.name for folder in self._folder.iterdir()) if self._folder.is_dir() else []

    def _records(self, site: str) -> Versions:
        return Versions(self._folder / site.lower(), "invitation", ".json")

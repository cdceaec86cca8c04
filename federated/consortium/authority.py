"""The coordinator's folder: the authority that signs certificates, and every version of the roster."""

import secrets
from collections.abc import Sequence
from pathlib import Path

from federated.consortium import certificates
from federated.consortium.certificates import name_of, public_key
from federated.consortium.roster import Roster
from federated.errors import InputError
from federated.protocol.limits import MAX_SITES
from federated.storage.files import private_folder
from federated.storage.kept import Versions, read_small, write_new
from federated.text import did_you_mean


class Authority:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._rosters = Versions(folder, "roster", ".json")
        self._certificates = Versions(folder, "coordinator", ".pem")

    def create(self, hosts: Sequence[str]) -> None:
        if self.folder.exists() and (not self.folder.is_dir() or any(self.folder.iterdir())):
            raise InputError(f"{self.folder} is not an empty folder. Give a new one, so that no key is lost.")
        signer, key = certificates.new_key(), certificates.new_key()
        authority = certificates.authority_certificate(f"consortium-{secrets.token_hex(4)}", signer)
        certificate = certificates.coordinator_certificate(hosts, key, authority, signer)
        private_folder(self.folder)
        write_new(self.folder / "authority.key", signer, private=True)
        write_new(self.folder / "coordinator.key", key, private=True)
        self._certificates.add(certificate)
        self._rosters.add(Roster(version=1, authority=authority, sites={}).content())

    def roster_file(self) -> Path:
        return self._latest(self._rosters)

    def roster(self) -> Roster:
        return Roster.read(self.roster_file())

    def has_roster(self, version: int) -> bool:
        return self._rosters.path(version).exists()

    def certificate(self) -> bytes:
        return read_small(self._latest(self._certificates))

    def key(self) -> bytes:
        return read_small(self.folder / "coordinator.key")

    def add(self, requests: Sequence[Path], *, replace: bool) -> None:
        roster = self.roster()
        sites, added = dict(roster.sites), set()
        used = {key for path in self._rosters.paths() for key in Roster.read(path).keys().values()}
        for path in requests:
            request, name, key = _read_request(path)
            if key in used:
                raise InputError(
                    f"{path} is for a key that is on the roster, or was revoked. To extend a certificate, "
                    "use `federated consortium renew`. A revoked site makes a request with --new-key."
                )
            taken = next((other for other in sites if other.lower() == name.lower()), None)
            if taken and (taken != name or name in added or not replace):
                raise InputError(
                    f"{path} is for {name!r}, and there is a site {taken!r} already. If that site has made a "
                    "new key, add --replace. If this is another site, it needs another name."
                )
            sites[name] = certificates.site_certificate(request, roster.authority, self._signer(roster))
            used.add(key)
            added.add(name)
        if len(sites) > MAX_SITES:
            raise InputError(f"That would make {len(sites)} sites, and the limit is {MAX_SITES}.")
        self._publish(roster, sites)

    def renew(self, names: Sequence[str]) -> None:
        roster = self._roster_with(names)
        renewed = {
            name: certificates.site_certificate(roster.sites[name], roster.authority, self._signer(roster))
            for name in names
        }
        self._publish(roster, roster.sites | renewed)

    def renew_coordinator(self, hosts: Sequence[str], *, replace: bool = False) -> None:
        """Unless told to `replace` them, it keeps the names that sites may be dialling."""
        kept = () if replace and hosts else certificates.hosts_of(self.certificate())
        roster, hosts = self.roster(), list(dict.fromkeys([*kept, *hosts]))
        self._certificates.add(
            certificates.coordinator_certificate(hosts, self.key(), roster.authority, self._signer(roster))
        )

    def revoke(self, name: str) -> None:
        roster = self._roster_with([name])
        self._publish(roster, {other: pem for other, pem in roster.sites.items() if other != name})

    def _roster_with(self, names: Sequence[str]) -> Roster:
        roster = self.roster()
        for name in names:
            if name not in roster.sites:
                hint = did_you_mean(name, roster.sites) or " `federated consortium show` lists the sites."
                raise InputError(f"There is no site {name!r} on roster {roster.version}.{hint}")
        return roster

    def _publish(self, before: Roster, sites: dict[str, bytes]) -> None:
        roster = Roster(version=before.version + 1, authority=before.authority, sites=sites)
        write_new(self._rosters.path(roster.version), roster.content())

    def _signer(self, roster: Roster) -> bytes:
        key = read_small(path := self.folder / "authority.key")
        if public_key(key) != public_key(roster.authority):
            raise InputError(f"{path} is not this consortium's key. Restore the right one from a backup.")
        return key

    def _latest(self, versions: Versions) -> Path:
        if (path := versions.latest()) is None:
            raise InputError(
                f"{self.folder} is not a consortium's folder. Check the path, or make one with "
                "`federated consortium init`."
            )
        return path


def _read_request(path: Path) -> tuple[bytes, str, bytes]:
    request = read_small(path)
    try:
        if b"PRIVATE KEY" in request:
            raise InputError(
                "It is a private key, which must never leave its site: that site needs a new one."
            )
        if b"CERTIFICATE REQUEST-----" not in request:
            raise InputError("It is not a signing request.")
        return request, name_of(request), public_key(request)
    except InputError as error:
        raise InputError(f"{path}: {error} Give the file that `federated site request` wrote.") from None

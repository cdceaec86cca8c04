"""The coordinator's folder: the authority that signs certificates, and every version of the roster."""

import logging
import secrets
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from federated.consortium import certificates
from federated.consortium.certificates import name_of, public_key
from federated.consortium.invitations import MAX_DAYS, Invitation, Invitations, Issued
from federated.consortium.roster import Roster
from federated.errors import InputError
from federated.protocol.limits import MAX_SITES
from federated.settings.consortium import checked_address, checked_name, dialled
from federated.storage.files import make_folder, private_folder
from federated.storage.kept import Versions, read_small, write_new
from federated.storage.locks import exclusive
from federated.text import did_you_mean

log = logging.getLogger("federated")

_LOCK_SECONDS = 300.0


class Authority:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._rosters = Versions(folder, "roster", ".json")
        self._certificates = Versions(folder, "coordinator", ".pem")
        self._invitations = Invitations(folder)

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

    def earlier_roster_files(self) -> list[Path]:
        """Newest first."""
        return list(self._rosters.paths())[-2::-1]

    def has_roster(self, version: int) -> bool:
        return self._rosters.path(version).exists()

    def certificate(self) -> bytes:
        return read_small(self._latest(self._certificates))

    def key(self) -> bytes:
        return read_small(self.folder / "coordinator.key")

    def awaited(self) -> list[Issued]:
        """The invitations whose sites have yet to join."""
        keys = self.roster().keys()
        return [each for each in self._invitations if keys.get(each.site) == each.replaces]

    def reused(self) -> list[str]:
        """The sites whose invitation was tried with a second key."""
        return [each.site for each in self._invitations if each.reuse_file.exists()]

    def expected(self) -> set[str]:
        """The sites that have joined, or are invited."""
        return {each.site for each in self.awaited()}.union(self.roster().sites)

    def known(self) -> set[str]:
        """Also those that have been revoked."""
        return self._invitations.names().union(*(each.sites for each in self._all_rosters()))

    def invite(self, names: Sequence[str], address: str, days: float, *, replace: bool) -> list[Invitation]:
        """Each takes the place of its site's earlier one."""
        host, _ = dialled(address := checked_address(address))
        if not certificates.is_for_host(self.certificate(), host):
            raise InputError(
                f"The coordinator's certificate is not for {host}, so no site could join there. Give another "
                "--address, or add that name with `federated consortium renew --host`."
            )
        if not 0 < days <= MAX_DAYS:
            raise InputError(f"An invitation can last up to {MAX_DAYS} days, not {days:g}.")
        with self._changing() as roster:
            taken = {name.lower(): name for name in self.expected()}
            for name in map(checked_name, names):
                if (other := taken.setdefault(name.lower(), name)) != name:
                    raise InputError(f"There is a site {other!r} already, so {name!r} needs another name.")
                if name in roster.sites and not replace:
                    raise InputError(
                        f"Site {name!r} has joined already. If it needs a new key, add --replace."
                    )
            _check_count(len(taken))
            signer, life = self._signer(roster), timedelta(days=days)
            issued = [
                Invitation.issue(name, address, life, roster.authority, signer)
                for name in dict.fromkeys(names)
            ]
            for invitation in issued:
                self._invitations.add(invitation, roster.keys().get(invitation.site))
            return issued

    def join(self, name: str, invitation_key: bytes, request: bytes) -> Roster:
        """For the holder of an invitation. Returns the new site's own entry."""
        if _checked_request(request, "The request")[0] != name:
            raise InputError(f"This invitation is for a site named {name!r}, and for no other.")
        with self._changing() as roster:
            issued = self._invitations.of(name)
            if issued is None or public_key(issued.certificate) != invitation_key:
                raise InputError("This invitation was cancelled, or a newer one was sent. Use the newest.")
            if problem := certificates.out_of_date(issued.certificate):
                raise InputError(f"This invitation {problem}. Ask for a new one.")
            issued.use(request)
            if (listed := roster.keys().get(name)) != public_key(request):
                if listed != issued.replaces:
                    raise InputError(f"Site {name!r} has got another key since it was invited. Ask why.")
                if not (self.folder / "authority.key").exists():
                    log.warning("Site %r: %s.", name, issued.describe())
                    raise InputError(
                        "It has this site's request, but keeps its signing key offline. Once it has run "
                        "`federated consortium add`, run this same command again."
                    )
                self._add(roster, [("The request", request)], replace=True)
                log.info("Site %r is now on the roster.", name)
            return self.roster().only([name])

    def add(self, requests: Sequence[Path], *, replace: bool) -> None:
        with self._changing() as roster:
            self._add(roster, [(path, read_small(path)) for path in requests], replace=replace)

    def _add(self, roster: Roster, requests: Sequence[tuple[object, bytes]], *, replace: bool) -> None:
        sites, added = dict(roster.sites), set()
        used = {key for each in self._all_rosters() for key in each.keys().values()}
        for source, request in requests:
            name, key = _checked_request(request, source)
            if key in used:
                raise InputError(
                    f"{source} is for a key that is on the roster, or was revoked. To extend a certificate, "
                    "use `federated consortium renew`. A revoked site makes a request with --new-key."
                )
            taken = next((other for other in sites if other.lower() == name.lower()), None)
            if taken and (taken != name or name in added or not replace):
                raise InputError(
                    f"{source} is for {name!r}, and there is a site {taken!r} already. If that site has made "
                    "a new key, add --replace. If this is another site, it needs another name."
                )
            sites[name] = certificates.site_certificate(request, roster.authority, self._signer(roster))
            used.add(key)
            added.add(name)
        _check_count(len(sites))
        self._publish(roster, sites)

    def renew(self, names: Sequence[str]) -> None:
        with self._changing() as roster:
            _check_among(names, roster.sites, roster)
            signer = self._signer(roster)
            renewed = {
                name: certificates.site_certificate(roster.sites[name], roster.authority, signer)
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

    def revoke(self, names: Sequence[str]) -> None:
        """And cancel their invitations."""
        with self._changing() as roster:
            _check_among(names, self.expected(), roster)
            for name in names:
                self._invitations.cancel(name)
            if roster.sites.keys() & set(names):
                self._publish(roster, roster.only(roster.sites.keys() - set(names)).sites)

    @contextmanager
    def _changing(self) -> Iterator[Roster]:
        """The desk and a command may change the roster at the same moment."""
        self.roster_file()  # which refuses any other folder, before a lock is put there
        make_folder(lock := self.folder / "locks" / "roster")
        with exclusive(lock, _LOCK_SECONDS):
            yield self.roster()

    def _all_rosters(self) -> Iterator[Roster]:
        return map(Roster.read, self._rosters.paths())

    def _publish(self, before: Roster, sites: dict[str, bytes]) -> None:
        roster = Roster(version=before.version + 1, authority=before.authority, sites=sites)
        write_new(self._rosters.path(roster.version), roster.content())

    def _signer(self, roster: Roster) -> bytes:
        path = self.folder / "authority.key"
        key = read_small(path, remedy="If it is kept offline, put it back for this command.")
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


def _check_among(names: Sequence[str], known: Collection[str], roster: Roster) -> None:
    for name in names:
        if name not in known:
            hint = did_you_mean(name, known) or " `federated consortium show` lists the sites."
            raise InputError(f"There is no site {name!r} on roster {roster.version}.{hint}")


def _check_count(sites: int) -> None:
    if sites > MAX_SITES:
        raise InputError(f"That would make {sites} sites, and the limit is {MAX_SITES}.")


def _checked_request(request: bytes, source: object) -> tuple[str, bytes]:
    """Its site's name and public key."""
    try:
        if b"PRIVATE KEY" in request:
            raise InputError(
                "It is a private key, which must never leave its site: that site needs a new one."
            )
        if b"CERTIFICATE REQUEST-----" not in request:
            raise InputError("It is not a signing request.")
        return name_of(request), public_key(request)
    except InputError as error:
        raise InputError(f"{source}: {error} Give the file that `federated site request` wrote.") from None

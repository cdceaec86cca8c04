"""A site's place in a consortium: its keys, and the rosters that it has accepted."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from federated.consortium import certificates
from federated.consortium.approvals import Approvals, Snapshot
from federated.consortium.certificates import public_key
from federated.consortium.roster import Roster
from federated.engines.grpc import Credentials, Route
from federated.errors import InputError
from federated.settings.consortium import MembershipSettings
from federated.settings.files import read_settings
from federated.settings.site import SiteSettings
from federated.site.from_file import close_folder, site_atlas
from federated.site.setup import Files
from federated.storage.kept import Versions, read_small, write_new


class Membership:
    """All that needs only the site's folder, since a site may join before it has a file."""

    def __init__(self, name: str, folder: Path) -> None:
        self.name, self.folder = name, folder
        self._keys = Versions(folder, "private", ".key")
        self._rosters = Versions(folder, "roster", ".json")
        self._certificates = Versions(folder, "certificate", ".json")  # each a roster of this site alone

    def request(self, *, new_key: bool) -> Path:
        """Return the file to send to the coordinator. Only the first request makes a key unasked."""
        if new_key or not self._keys.numbers():
            self._keys.add(certificates.new_key(), private=True)
        number = self._keys.numbers()[-1]
        path = self.folder / f"{self.name}-{number}.csr"
        if not path.exists():
            write_new(path, certificates.signing_request(self.name, read_small(self._keys.path(number))))
        return path

    def accepted(self) -> Roster | None:
        path = self._rosters.latest()
        return None if path is None else Roster.read(path)

    def rosters(self) -> Iterator[Roster]:
        """All that it has accepted."""
        return map(Roster.read, self._rosters.paths())

    def roster(self) -> Roster:
        if (roster := self.accepted()) is None:
            raise InputError(
                "This site has accepted no roster yet. Its administrator runs `federated site approve`."
            )
        return roster

    def key(self, roster: Roster) -> bytes:
        """The private key that the roster knows this site by."""
        if self.name not in roster.sites:
            raise InputError(
                f"Roster {roster.version} has no site {self.name!r}, only {', '.join(sorted(roster.sites))}. "
                "Check `name` in the site file, or ask the coordinator to add this site's request."
            )
        listed = public_key(roster.sites[self.name])
        for key in map(read_small, self._keys.paths()):
            if public_key(key) == listed:
                return key
        raise InputError(
            f"Roster {roster.version} gives {self.name!r} a key that is not in this site's folder. Check "
            "`folder` in the site file. If that is right, someone else holds the key: tell the coordinator "
            "and the other sites."
        )

    def has_joined(self) -> bool:
        return self._newest() is not None

    def credentials(self) -> Credentials:
        if (roster := self._newest()) is None:
            raise InputError(
                "This site has not joined a consortium, and has accepted no roster. Its administrator runs "
                "`federated site join`."
            )
        key = self.key(roster)
        return Credentials(roster.authority, roster.sites[self.name], key)

    def keep_certificate(self, roster: Roster) -> None:
        """The site's own, from a roster that it need not have accepted."""
        self.check_authority(roster.authority)
        self.key(roster)
        before = self._newest()
        if before is None or (
            roster.version > before.version and roster.sites[self.name] != before.sites.get(self.name)
        ):
            self._certificates.add(roster.only([self.name]).content())

    def check_authority(self, authority: bytes) -> None:
        if (before := self._newest()) and public_key(before.authority) != public_key(authority):
            raise InputError(
                f"That is from another authority than the consortium in {self.folder}. For another "
                "consortium, use a second site file with its own `folder`."
            )

    def check_acceptable(self, roster: Roster) -> None:
        roster.check_size()
        self.key(roster)
        self.check_authority(roster.authority)
        if (before := self.accepted()) is None:
            return
        # After a drop, the site holds only the part of a version that it had accepted before.
        is_whole = roster.version == before.version and before.keys().items() <= roster.keys().items()
        if roster.version <= before.version and not is_whole:
            raise InputError(
                f"This is a roster {roster.version}, and the site has accepted roster {before.version}. "
                "Ask the coordinator for the newest."
            )

    def accept(self, roster: Roster) -> None:
        self.check_acceptable(roster)
        if roster != self.accepted():
            number = max(roster.version, *(taken + 1 for taken in self._rosters.numbers()), 1)
            write_new(self._rosters.path(number), roster.content())
        Approvals(self.folder).tidy(roster.keys())

    def _newest(self) -> Roster | None:
        """What has the site's latest certificate."""
        paths = filter(None, (self._rosters.latest(), self._certificates.latest()))
        return max(map(Roster.read, paths), key=lambda roster: roster.version, default=None)


class Member(Membership):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.settings = site = read_settings(path, SiteSettings)
        if site.consortium is None:
            raise InputError(f'{path} needs a [consortium] table, with coordinator = "host:port".')
        close_folder(site)
        super().__init__(site.name, site.state)
        self._membership, self.engine = site.consortium, site.consortium.engine

    @property
    def coordinator(self) -> Route:
        return route_of(self._membership)

    @cached_property
    def cohort(self) -> Snapshot:
        """As the data were when this was first asked for."""
        files = Files(self.settings.data, site_atlas(self.settings))
        return Snapshot.take(files, self.name, self.settings.privacy.min_count)

    def usable_cohort(self) -> Snapshot:
        """Refuses one that is smaller than the site's own file allows."""
        privacy = self.settings.privacy
        if self.cohort.training < (least := max(privacy.min_cohort, privacy.min_count)):
            raise InputError(
                f"The site has {self.cohort.training} training subjects, and [privacy] in {self.path} "
                f"asks for {least}. `federated check` on that file shows who is out and why."
            )
        return self.cohort


def route_of(settings: MembershipSettings) -> Route:
    return Route(settings.coordinator, settings.proxy, settings.login())

"""A site's place in a consortium: its keys, and the rosters that it has accepted."""

from pathlib import Path

from federated.consortium import certificates
from federated.consortium.approvals import Approvals
from federated.consortium.certificates import public_key
from federated.consortium.roster import Roster
from federated.engines.grpc import Route
from federated.errors import InputError
from federated.settings.files import read_settings
from federated.settings.site import SiteSettings
from federated.site.from_file import close_folder
from federated.storage.kept import Versions, read_small, write_new


class Member:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.settings = site = read_settings(path, SiteSettings)
        if site.consortium is None:
            raise InputError(f'{path} needs a [consortium] table, with coordinator = "host:port".')
        close_folder(site)
        self.name, self.folder = site.name, site.state
        self._membership, self.engine = site.consortium, site.consortium.engine
        self._keys = Versions(self.folder, "private", ".key")
        self._rosters = Versions(self.folder, "roster", ".json")

    @property
    def coordinator(self) -> Route:
        return Route(self._membership.coordinator, self._membership.proxy, self._membership.login())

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

    def roster(self) -> Roster:
        if (roster := self.accepted()) is None:
            raise InputError(
                "This site has accepted no roster yet. Its administrator runs `federated site accept`."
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

    def check_acceptable(self, roster: Roster) -> None:
        roster.check_size()
        self.key(roster)
        if (before := self.accepted()) is None or before == roster:
            return
        if public_key(before.authority) != public_key(roster.authority):
            raise InputError(
                "This roster is from another authority than the one that this site accepted. For another "
                "consortium, use a second site file with its own `folder`."
            )
        if roster.version <= before.version:
            raise InputError(
                f"This is a roster {roster.version}, and the site has accepted roster {before.version}. "
                "Ask the coordinator for the newest."
            )

    def accept(self, roster: Roster) -> None:
        self.check_acceptable(roster)
        if roster != self.accepted():
            write_new(self._rosters.path(roster.version), roster.content())
        Approvals(self.folder).tidy(roster.keys())

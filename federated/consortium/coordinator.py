"""The coordinator of a consortium, from its study file."""

from collections.abc import Iterator
from contextlib import contextmanager

from federated import __version__
from federated.atlas import Atlas
from federated.consortium.authority import Authority
from federated.consortium.digests import atlas_digest
from federated.consortium.listening import engine_at, port_for_study
from federated.consortium.proposal import Proposal
from federated.consortium.roster import Roster
from federated.coordinator.federation import Federation
from federated.engines.grpc import GrpcEngine, Hello
from federated.errors import InputError, SiteError
from federated.settings.consortium import ConsortiumSettings
from federated.settings.study import StudySettings


@contextmanager
def consortium_federation(study: StudySettings, atlas: Atlas | None) -> Iterator[Federation]:
    settings, engine = _settings(study), listener(propose(study, atlas))
    with port_for_study(Authority(settings.folder), settings.listen), engine:
        yield Federation(engine, masked=True)


def propose(study: StudySettings, atlas: Atlas | None) -> Proposal:
    roster = Authority(_settings(study).folder).roster()
    roster.check_size()
    return Proposal(study, atlas, roster)


def listener(proposal: Proposal) -> GrpcEngine:
    settings, roster = _settings(proposal.study), proposal.roster
    authority = Authority(settings.folder)
    hello = Hello(proposal.hash(), atlas_digest(proposal.atlas), __version__)
    revocations = _Revocations(authority, roster)
    return engine_at(authority, settings.listen, roster.sites, hello, settings.wait, revocations.check)


class _Revocations:
    """A key is revoked because its holder must hear no more, so that cannot wait for the study's end."""

    def __init__(self, authority: Authority, roster: Roster) -> None:
        self._authority, self._keys, self._version = authority, roster.keys(), roster.version

    def check(self) -> None:
        if not self._authority.has_roster(self._version + 1):
            return
        latest = self._authority.roster()
        if gone := sorted(name for name, _ in self._keys.items() - latest.keys().items()):
            cause = (
                f"Its key is not on roster {latest.version}, so the study has stopped. Send that roster "
                "to the sites, and propose the study again."
            )
            raise SiteError(dict.fromkeys(gone, cause))
        self._version = latest.version


def _settings(study: StudySettings) -> ConsortiumSettings:
    if study.consortium is None:
        raise InputError('The study file needs a [consortium] table, with folder = "…", in place of [data].')
    return study.consortium

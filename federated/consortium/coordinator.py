"""The coordinator of a consortium, from its study file."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from federated import __version__
from federated.atlas import Atlas
from federated.consortium.authority import Authority
from federated.consortium.digests import atlas_digest
from federated.consortium.listening import POLL_SECONDS, engine_at, port_for_study
from federated.consortium.offers import Offer, Offers
from federated.consortium.proposal import Proposal
from federated.consortium.results import Outbox
from federated.consortium.roster import Roster
from federated.consortium.status import Course, heard_from, showing_port
from federated.coordinator.federation import Federation
from federated.engines.grpc import GrpcEngine, Hello
from federated.errors import InputError, SiteError, SitesLeft
from federated.protocol.fixed_point import FEWEST_SITES
from federated.results.fields import Stored
from federated.results.folder import as_json
from federated.results.sharing import shareable
from federated.settings.consortium import ConsortiumSettings
from federated.settings.study import StudySettings
from federated.text import did_you_mean

log = logging.getLogger("federated")

# The longest that a finished study waits for a site to come back for the results, and to fetch them.
REDIAL_SECONDS, FETCH_SECONDS = 10.0, 60.0


@contextmanager
def consortium_run(study: StudySettings, atlas: Atlas | None) -> Iterator["ConsortiumRun"]:
    settings, proposal = _settings(study), propose(study, atlas)
    authority, engine = Authority(settings.folder), listener(proposal)
    roster = authority.roster()
    if not any(offer.hash(roster) == proposal.hash() for offer in Offers(authority)):
        log.warning(
            "Sites cannot fetch this study as it now is, until you run `federated consortium propose`."
        )
    elif not settings.sites and (later := sorted(roster.sites.keys() - proposal.roster.sites.keys())):
        log.warning(
            "This study was proposed without %s. To include them, propose it again.", ", ".join(later)
        )
    run = ConsortiumRun(authority, engine, proposal.hash())
    with port_for_study(authority, settings.listen):
        with engine, showing_port(authority, engine), run.course.shown(authority, proposal.hash()):
            yield run
        run.hand_over(settings.listen)


class ConsortiumRun:
    """A study that is running, and the return of its results. No fault in that is the study's."""

    def __init__(self, authority: Authority, engine: GrpcEngine, study_hash: bytes) -> None:
        self.federation, self.course, self.study_hash = (
            Federation(engine, masked=True),
            Course(engine),
            study_hash,
        )
        self._authority, self._digest = authority, ""

    def send_back(self, results: Stored) -> None:
        """`results` are the restricted ones, of which the sites get only what anybody may."""
        try:
            content, outbox = as_json(shareable(results)), Outbox(self._authority.folder)
            self._digest = outbox.add(
                self.study_hash, self.federation.names, content, is_comparison="models" in results
            ).digest
        except (InputError, OSError) as error:
            log.warning("The results are saved, but cannot go back to the sites. %s", error)

    def hand_over(self, address: str) -> None:
        """Agents dial again when a study ends, and then fetch. So the desk stays open a little longer."""
        if not self._digest:
            return
        start = time.monotonic()
        with (
            suppress(InputError),
            engine_at(self._authority, address) as engine,
            showing_port(self._authority, engine),
        ):
            while away := self._lacking():
                is_fetching = away.intersection(engine.connected())
                if time.monotonic() - start > (FETCH_SECONDS if is_fetching else REDIAL_SECONDS):
                    break
                time.sleep(POLL_SECONDS)
        if away := self._lacking():
            log.warning(
                "The results have not reached %s. They will, while `federated consortium listen` runs.",
                ", ".join(sorted(away)),
            )
        else:
            log.info("Every site has the results.")

    def _lacking(self) -> set[str]:
        heard = {name: heard_from(self._authority, name) for name in self.federation.names}
        return {name for name, last in heard.items() if not (last and self._digest in last.held)}


def offer(study: StudySettings, atlas: Atlas | None, name: str, text: bytes) -> tuple[Offer, Proposal]:
    """Let the sites fetch a study. The proposal lacks those that have yet to join."""
    authority = Authority(_settings(study).folder)
    sites = _named_sites(study, authority)
    if len(names := authority.expected() if sites is None else sites) < FEWEST_SITES:
        authority.roster().only(names).check_size()
    proposal = Proposal(study, atlas, authority.roster().only(names))
    proposal.work()
    return Offers(authority).add(name, text, study.terms(), atlas, sites), proposal


def propose(study: StudySettings, atlas: Atlas | None) -> Proposal:
    """For the sites that the study names; or else, for those to which it was offered; or else, for all."""
    authority = Authority(_settings(study).folder)
    roster, sites = authority.roster(), _named_sites(study, authority)
    if sites is None:
        offers = Offers(authority).matching(study.terms(), atlas)
        offered = [each.sites for each in offers if each.is_for_all and len(each.sites) >= FEWEST_SITES]
        sites = set(offered[-1] if offered else roster.sites)
    if awaited := sorted(sites - roster.sites.keys()):
        raise InputError(
            f"The study is also for {', '.join(awaited)}, who must join first. Keep `federated consortium "
            "listen` running for them. To go on without a site, use `federated consortium revoke`."
        )
    roster.only(sites).check_size()
    return Proposal(study, atlas, roster.only(sites))


def _named_sites(study: StudySettings, authority: Authority) -> set[str] | None:
    """Less any that have been revoked."""
    if (named := _settings(study).sites) is None:
        return None
    if unknown := sorted(set(named) - (known := authority.known())):
        hint = did_you_mean(unknown[0], known) or " `federated consortium show` lists the sites."
        raise InputError(f"Under [consortium], sites has {unknown[0]!r}, which was never invited.{hint}")
    return authority.expected().intersection(named)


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
            if len(self._keys) - len(gone) >= FEWEST_SITES and not latest.sites.keys() & set(gone):
                raise SitesLeft(gone)
            cause = (
                f"Its key is not on roster {latest.version}, so the study has stopped. The sites must "
                f"approve it again, and at least {FEWEST_SITES} must take part."
            )
            raise SiteError(dict.fromkeys(gone, cause))
        self._version = latest.version


def _settings(study: StudySettings) -> ConsortiumSettings:
    if study.consortium is None:
        raise InputError('The study file needs a [consortium] table, with folder = "…", in place of [data].')
    return study.consortium

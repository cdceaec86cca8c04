"""The studies that the coordinator has proposed, as its folder keeps them for the desk."""

import json
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

from federated.atlas import Atlas
from federated.atlas.archive import SUFFIX, archived
from federated.consortium.authority import Authority
from federated.consortium.digests import atlas_digest, atlases_by_block, study_hash
from federated.consortium.roster import JsonFile, Roster
from federated.engines.grpc.desk import MAX_ANSWER
from federated.errors import InputError
from federated.protocol import desk_pb2
from federated.protocol.fixed_point import FEWEST_SITES
from federated.settings.consortium import Name
from federated.storage.files import make_folder, write_file
from federated.storage.kept import read_small
from federated.text import did_you_mean

MAX_OFFERS = 30
_MAX_ATLAS = MAX_ANSWER - 100  # leaves room for the answer's own few bytes


class Offer(JsonFile):
    what = "a proposed study"
    remedy = "Move it away, and run `federated consortium propose` again."
    max_bytes = 1 << 23

    name: Name
    time: datetime
    sites: tuple[Name, ...]  # fixed when it is proposed, so that a site that joins later voids no approval
    is_for_all: bool  # its file names no sites
    text: bytes
    terms: str  # as JSON
    atlas: str  # the digest of the whole
    atlases: dict[str, str]  # and of each block's

    def hash(self, roster: Roster) -> bytes:
        """Empty unless enough sites are named, and all are on the roster."""
        if len(self.sites) < FEWEST_SITES or not set(self.sites) <= roster.sites.keys():
            return b""
        return study_hash(json.loads(self.terms), bytes.fromhex(self.atlas), roster.only(self.sites))


class Offers:
    def __init__(self, authority: Authority) -> None:
        self._authority = authority
        self._folder = authority.folder / "studies"
        self._read_roster = cache(Roster.read)

    def __iter__(self) -> Iterator[Offer]:
        """Oldest first, and each without the sites that have been revoked."""
        present = self._authority.expected()
        offers = sorted(map(Offer.read, self._folder.glob("[!.]*.json")), key=lambda offer: offer.time)
        for offer in offers:
            yield offer.model_copy(update={"sites": tuple(sorted(present.intersection(offer.sites)))})

    def formerly(self, offer: Offer) -> Iterator[tuple[str, tuple[str, ...]]]:
        """Its hash and its sites under each earlier roster that had all its present sites, newest first."""
        proposed = Offer.read(self._file(offer.name)).sites
        for roster in map(self._read_roster, self._authority.earlier_roster_files()):
            if not set(offer.sites) <= roster.sites.keys():
                return
            sites = tuple(name for name in proposed if name in roster.sites)
            yield offer.model_copy(update={"sites": sites}).hash(roster).hex(), sites

    def add(
        self,
        name: str,
        text: bytes,
        terms: Mapping[str, Any],
        atlas: Atlas | None,
        sites: Iterable[str] | None,
    ) -> Offer:
        """Takes the place of an earlier study of that name. Without `sites`, it is for all."""
        if len({offer.name.lower() for offer in self} | {name.lower()}) > MAX_OFFERS:
            raise InputError(
                f"At most {MAX_OFFERS} studies can be proposed at once. End one with `federated consortium "
                "retract`."
            )
        make_folder(self._folder)
        digests = {}
        for block, own in atlases_by_block(atlas).items():
            if len(content := archived(own)) > _MAX_ATLAS:
                raise InputError(
                    f"The atlas packs to over {MAX_ANSWER >> 20} MB. Use one with larger voxels."
                )
            digests[block] = atlas_digest(own).hex()
            write_file(self._atlas_file(digests[block]), content)
        offer = Offer(
            name=name,
            time=datetime.now(UTC),
            sites=tuple(sorted(self._authority.expected() if sites is None else sites)),
            is_for_all=sites is None,
            text=text,
            terms=json.dumps(terms, sort_keys=True),
            atlas=atlas_digest(atlas).hex(),
            atlases=digests,
        )
        write_file(self._file(name), offer.content())
        return offer

    def retract(self, name: str) -> None:
        if name not in (names := [offer.name for offer in self]):
            hint = did_you_mean(name, names) or " `federated consortium show` lists them."
            raise InputError(f"No study {name!r} is proposed.{hint}")
        self._file(name).unlink()

    def matching(self, terms: Mapping[str, Any], atlas: Atlas | None) -> list[Offer]:
        wanted = json.dumps(terms, sort_keys=True), atlas_digest(atlas).hex()
        return [offer for offer in self if (offer.terms, offer.atlas) == wanted]

    def for_site(self, site: str) -> desk_pb2.Offers:
        """A site hears of a study that leaves it out, since that study's sums can reveal its own."""
        roster = self._authority.roster()
        answer = desk_pb2.Offers(roster=roster.content())
        for offer in self:
            study = answer.studies.add(name=offer.name, sites=offer.sites, hash=offer.hash(roster))
            if site in offer.sites:
                study.text = offer.text
                study.atlases.update({block: bytes.fromhex(each) for block, each in offer.atlases.items()})
        return answer

    def atlas_for_site(self, site: str, wanted: bytes) -> bytes:
        if not any(site in offer.sites and wanted.hex() in offer.atlases.values() for offer in self):
            raise InputError("No study of this site has that atlas any longer. Run the command again.")
        return read_small(self._atlas_file(wanted.hex()), _MAX_ATLAS, "Propose the study again.")

    def _file(self, name: str) -> Path:
        return self._folder / f"{name.lower()}.json"

    def _atlas_file(self, digest: str) -> Path:
        return self._folder / f"{digest}{SUFFIX}"

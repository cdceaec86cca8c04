"""The roster, studies and atlases that a site fetches from the desk. It trusts none of them yet."""

import os
from pathlib import Path
from typing import NamedTuple

from federated.atlas import load_atlas
from federated.atlas.archive import SUFFIX, read_archive
from federated.consortium.approvals import Approvals
from federated.consortium.desk import ask
from federated.consortium.digests import atlas_digest, atlases_by_block, fingerprint
from federated.consortium.member import Member, Membership
from federated.consortium.offers import MAX_OFFERS
from federated.consortium.review import Review, StudyText
from federated.consortium.roster import Roster
from federated.consortium.schemas import disagreements
from federated.engines.grpc import Route
from federated.errors import InputError
from federated.protocol.desk_pb2 import Offer, OffersQuestion, SchemasQuestion
from federated.protocol.limits import MAX_SITES
from federated.settings.blocks import check_names
from federated.settings.consortium import checked_name
from federated.site.from_file import site_atlas
from federated.storage.files import atomic_write


class SchemaComparison(NamedTuple):
    sites: list[str]
    disagreements: list[str]


class Received:
    """Making one asks the coordinator, and keeps the site's own certificate if that has been renewed."""

    def __init__(self, site: Membership, route: Route) -> None:
        self._site, self._route = site, route
        answer = ask(route, site.credentials(), offers=OffersQuestion())
        self.roster = Roster.parse(answer.roster, "What the coordinator sent")
        self.offers: list[Offer] = list(answer.studies)
        if len(self.offers) > MAX_OFFERS or any(len(offer.sites) > MAX_SITES for offer in self.offers):
            raise InputError(f"The coordinator sent over {MAX_OFFERS} studies, or over {MAX_SITES} sites.")
        for offer in self.offers:
            for name in (offer.name, *offer.sites):
                checked_name(name)
            check_names(set(offer.atlases) - {""})
        site.keep_certificate(self.roster)

    def own_offers(self) -> list[Offer]:
        return [offer for offer in self.offers if self._site.name in offer.sites]

    def after_leaving(self, offer: Offer) -> tuple[bool, str] | None:
        """If the site approved the study before others left it: whether it has finished, and what to do."""
        approval = Approvals(self._site.folder).before_leaving(offer.text, offer.sites)
        left = sorted(approval.record().roster.keys() - set(offer.sites)) if approval else []
        if not approval or self.roster.sites.keys() & set(left):
            return None
        if approval.is_finished():
            return True, f"It finished before {', '.join(left)} left, and needs no new approval."
        return False, f"It was approved before {', '.join(left)} left. `federated site drop` lets it go on."

    def fingerprint(self, offer: Offer) -> str:
        return fingerprint(self.roster.digest(), offer.hash)

    def atlas_files(self, offer: Offer) -> dict[str, Path]:
        """By the name of each block that has an atlas; or under "", for a study without blocks."""
        return {block: self._atlas_file(digest) for block, digest in offer.atlases.items()}

    def study(self, member: Member, offer: Offer) -> StudyText:
        """Refuses a study whose atlas is not the site's own, and says where the study's is."""
        own = atlases_by_block(site_atlas(member.settings))
        for block, digest in sorted(offer.atlases.items()):
            if block in own and atlas_digest(own[block]) == digest:
                continue
            path = Path(os.path.relpath(self._atlas_file(digest), member.settings.folder)).as_posix()
            where = f"under [blocks.{block}]" if block else "at the top"
            raise InputError(
                f"{member.path} {'has another atlas than the study' if block in own else 'has no atlas'}. If "
                f"this site's data have the study's regions, in the study's order, put atlas = \"{path}\" "
                f"{where} of that file."
            )
        return StudyText.parse(offer.text, f"Study {offer.name}")

    def review(self, member: Member, offer: Offer) -> Review:
        review = Review(member, self.study(member, offer), self.roster.only(offer.sites), offer.name)
        if review.proposal.hash() != offer.hash or not set(offer.sites) <= self.roster.sites.keys():
            raise InputError(
                "The study that the coordinator sent does not have the hash that came with it. Both sides "
                "need the same package for an outside analysis. Ask the coordinator to propose it again."
            )
        return review

    def compare(self, review: Review) -> SchemaComparison:
        """With the sites that have approved the study. The site's own schema is sent only if it has too."""
        if (own := review.schema()) is None:
            return SchemaComparison([], [])
        question = SchemasQuestion(study=review.proposal.hash(), own=own if review.existing() else None)
        sent = ask(self._route, self._site.credentials(), schemas=question).sites
        names = sorted(review.proposal.roster.sites.keys() - {self._site.name})
        others = {name: sent[name] for name in names if name in sent}
        return SchemaComparison(list(others), disagreements(others | {self._site.name: own}))

    def _atlas_file(self, digest: bytes) -> Path:
        """A file that is there is never replaced, since the site's own file may name it."""

        def place(draft: Path, path: Path) -> None:
            try:
                is_sound = atlas_digest(load_atlas(read_archive(draft))) == digest
            except InputError:
                is_sound = False
            if not is_sound:
                raise InputError("The atlas that the coordinator sent is damaged, or is not its study's.")
            draft.replace(path)

        if not (path := self._site.folder / f"{digest[:8].hex()}{SUFFIX}").exists():
            with atomic_write(path, place=place) as file:
                file.write(ask(self._route, self._site.credentials(), atlas=digest))
        return path

"""Digests of a site's subjects, by which any later change shows. They never leave the site."""

import hashlib
from typing import NamedTuple, Self

from pydantic import BaseModel

from federated.consortium.fingerprints import digest
from federated.data.faults import combine
from federated.data.review import review_site
from federated.data.subjects.roster import Roster, draw_up
from federated.data.subjects.screening import is_held_out
from federated.site.setup import Files


class Difference(NamedTuple):
    added: int
    removed: int
    changed: int


class Snapshot(BaseModel):
    """Taken before `within_sd` is applied, since that needs the other sites."""

    table: str  # of the rules under [data], and of every row, in order
    subjects: dict[str, str]  # for each usable subject's id, of its diagnosis and its features
    training: int
    held_out: int

    @classmethod
    def take(cls, files: Files, site: str) -> Self:
        roster = draw_up(files.data, labelled=True)
        table = _table_digest(roster, site)
        review = review_site(roster, files.atlas, site)
        if roster.faults or review.faults:
            raise combine(roster.faults + review.faults)
        subjects = {}
        for subject in review.included:
            features = hashlib.sha256(review.features[subject].tobytes()).hexdigest()
            content = [subject.label, features]
            subjects[digest("id", subject.key).hex()[:32]] = digest("subject", content).hex()[:32]
        held_out = sum(is_held_out(subject, files.data) for subject in review.included)
        return cls(table=table, subjects=subjects, training=len(subjects) - held_out, held_out=held_out)

    def has_table_of(self, files: Files, site: str) -> bool:
        """Reads no scan."""
        return self.table == _table_digest(draw_up(files.data, labelled=True), site)

    def since(self, earlier: "Snapshot") -> Difference:
        now, then = self.subjects, earlier.subjects
        changed = sum(now[key] != then[key] for key in now.keys() & then.keys())
        return Difference(len(now.keys() - then.keys()), len(then.keys() - now.keys()), changed)


def _table_digest(roster: Roster, site: str) -> str:
    """Without paths, so that the data may move to another disk."""
    rules = roster.data.model_dump(mode="json", exclude={"subjects", "files", "cache"}, exclude_defaults=True)
    return digest("table", [rules, [[subject.cells, subject.reason] for subject in roster.at(site)]]).hex()

"""Which visit a row of the table is of, and which a file is of."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from federated.data.files import bids, runs
from federated.data.subjects.table import VISIT, Subject, bids_label
from federated.data.tables.cells import code

_PREFIX = re.compile(r"^(?:session|ses|visit|wave)[-_ ]?(?=.)", re.IGNORECASE)
_MOST_WORDS = 6


def visit_key(text: str) -> str:
    """`ses-01`, `Visit 1` and `1` are one visit, and so are `year_2` and `ses-year2`."""
    return bids_label(code(_PREFIX.sub("", text)))


def scan_id(subject: Subject) -> str:
    """For one of several visits that all take part."""
    return f"{subject.id}_ses-{_PREFIX.sub('', subject.visit)}"


@dataclass(frozen=True)
class Visits:
    of_file: Mapping[Path, set[str]]  # empty for a file whose name tells nothing
    unmatched: bool = False  # people have rows for several visits, and no file is named after any

    def fits(self, path: Path, subject: Subject) -> bool:
        named = self.of_file.get(path)
        return not (named and subject.visit) or visit_key(subject.visit) in named


def match_visits(subjects: Sequence[Subject], names: Mapping[Path, str], chosen_by: Iterable[str]) -> Visits:
    """Fill in `Subject.visit` from the column whose values most files are named after, if there is one.

    `names` are the files' paths from where the pattern starts, and `chosen_by` the columns of `keep`.
    """
    told = sorted({name for subject in subjects for name in subject.told if VISIT.fullmatch(name)})
    columns = [([subject.told.get(name, "") for subject in subjects], True) for name in told]
    columns += [([subject.cells[name] for subject in subjects], False) for name in chosen_by]
    most, best, unmatched = 0, Visits({}), False
    for values, called_visit in columns:
        pairs = {(s.key, visit_key(value)) for s, value in zip(subjects, values, strict=True) if value}
        varies = len(pairs) > len({key for key, _ in pairs})
        # A bare number in a column of another name may count anything.
        known = {visit for _, visit in pairs if called_visit or (varies and not visit.isdecimal())}
        of_file = {
            path: _named(path, name, known if varies else set()) for path, name in names.items() if known
        }
        unmatched |= varies and called_visit
        # A column of BIDS sessions is one even if no file is of any of them.
        is_bids = any(value.startswith("ses-") for value in values) and any(of_file.values())
        if (count := is_bids + sum(bool(named & known) for named in of_file.values())) > most:
            most, best = count, Visits(of_file)
            for subject, value in zip(subjects, values, strict=True):
                subject.visit = value
    return best if most else Visits({}, unmatched)


def _named(path: Path, name: str, known: set[str]) -> set[str]:
    """A file's BIDS session, or else those of the `known` visits that its name spells out."""
    if session := bids.entities(path).get("ses"):
        return {visit_key(session)}
    words = runs.WORD.findall(name) if known else []
    texts = {"".join(words[i : i + 1 + more]) for i in range(len(words)) for more in range(_MOST_WORDS)}
    return {visit_key(text) for text in texts if len(text) > 1 and not text.isdecimal()} & known

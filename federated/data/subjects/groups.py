"""Who must stay in one fold: relatives, and the scans of one person."""

import re
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from federated.data.subjects.table import PERSON, Subject, bids_label, id_key
from federated.data.tables.cells import code
from federated.settings.data import DataSettings

_SCAN_OF = re.compile(r"(.+?)_(?:ses|run)-")
_IN_BIDS_NAME = re.compile(r"sub-([A-Za-z0-9]+)_")
_FEWEST_PEOPLE = 4  # with fewer values, a column called `subject` says what kind of subject
_GROUP, _ID, _IN_NAME = "`group`", "the id", "the name"  # the other ties are named after their column

Tie = tuple[str, str]  # what subjects have in common, such as ("participantid", "12")


def names_people(column: str, values: set[str]) -> bool:
    """`column` is named like one of people."""
    return len(values) >= (2 if column.endswith("id") else _FEWEST_PEOPLE)


def _ties(data: DataSettings, subjects: list[Subject]) -> dict[Subject, list[Tie]]:
    """`group`, and all that the table and the files' names tell of who a scan is of."""
    names = {name for subject in subjects for name in subject.told if PERSON.fullmatch(name)}
    people = sorted(
        name for name in names if names_people(name, {s.told.get(name, "") for s in subjects} - {""})
    )

    def of(subject: Subject) -> Iterator[Tie]:
        if data.group and subject.cells[data.group]:
            yield _GROUP, code(subject.cells[data.group])
        yield from ((name, bids_label(id_key(value))) for name in people if (value := subject.told.get(name)))
        yield _ID, id_key(scan[1]) if (scan := _SCAN_OF.match(subject.id)) else subject.key
        if subject.files and (named := _IN_BIDS_NAME.match(subject.files[0].name)):
            yield _IN_NAME, code(named[1])

    return {subject: list(of(subject)) for subject in subjects}


def assign(data: DataSettings, subjects: list[Subject]) -> None:
    """Fill in `Subject.group`, unless no `group` is set and nobody is tied to another at their site."""
    first: dict[tuple[str, Tie], int] = {}
    pairs = [
        (i, first.setdefault((subject.site, tie), i))
        for i, (subject, own) in enumerate(_ties(data, subjects).items())
        for tie in own
    ]
    if pairs and (data.group or any(i != j for i, j in pairs)):
        from scipy.sparse import coo_array, csgraph

        graph = coo_array((np.ones(len(pairs)), np.transpose(pairs)), shape=(len(subjects),) * 2)
        for subject, group in zip(subjects, csgraph.connected_components(graph)[1].tolist(), strict=True):
            subject.group = group


def across_sites(data: DataSettings, subjects: list[Subject]) -> list[tuple[str, str]]:
    """Each tie, in words, with its site. Not ids, nor people if `files` says that sites reuse their ids."""
    reused = any("{site}" in str(path) for path in data.files)
    return [
        (f"{tie[1]!r} in {tie[0]}", subject.site)
        for subject, own in _ties(data, subjects).items()
        for tie in own
        if tie[0] == _GROUP or not (reused or tie[0] in (_ID, _IN_NAME))
    ]


def codes(subjects: list[Subject]) -> NDArray[np.intp] | None:
    """The groups, numbered in order of appearance."""
    if all(subject.group is None for subject in subjects):
        return None
    seen: dict[int | None, int] = {}
    return np.array([seen.setdefault(subject.group, len(seen)) for subject in subjects], dtype=np.intp)

"""Which of a file's regions is which of the atlas's."""

import hashlib
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from federated.atlas import Atlas
from federated.errors import SubjectError
from federated.protocol.limits import MAX_REGIONS
from federated.site.data.arrays import Names
from federated.site.data.faults import fault
from federated.tables.cells import code, number

_NUMBERED = re.compile(r"#?\s*(?:(?:nz)?mean|roi|region|node|parcel|label|x)?[ _.-]?(\d{1,9})")
_COUNTER = re.compile(r"\D*(\d{1,9})\D*")
_WORD = re.compile(r"[^\W_]+")
_SIDES = {"l": -1, "lh": -1, "left": -1, "r": 1, "rh": 1, "right": 1}
_RIGHT_ATLAS = "Give the atlas that the files were made with."
_MIDLINE = 5  # mm, within which a centre shows no side

Places = NDArray[np.intp]


class _Misfit(Exception):
    """A cause and its facts, as `fault` takes them."""


def digest(names: Sequence[str]) -> str:
    return hashlib.sha256("\0".join(map(code, names)).encode()).hexdigest()[:16] if names else ""


@lru_cache(maxsize=16)
def are_words(names: Names) -> bool:
    """Names that differ in more than their numbers."""
    return len({re.sub(r"[\d\W]", "", name) for name in names}) > 1


@lru_cache(maxsize=16)
def label_numbers(names: Names) -> tuple[int, ...] | None:
    found = [_NUMBERED.fullmatch(code(name)) for name in names]
    return tuple(int(match[1]) for match in found if match) if names and all(found) else None


def _counts_up(names: Names) -> bool:
    """Names like 0, 1, 2 or V1, V2, V3 give a position and nothing more."""
    found = [_COUNTER.fullmatch(name) for name in names]
    counts = [int(match[1]) for match in found if match]
    alike = len({re.sub(r"\d", "", name) for name in names}) == 1
    return alike and any(counts == list(range(start, start + len(names))) for start in (0, 1))


def arrange(namings: tuple[Names, ...], count: int, atlas: Atlas | None, path: Path) -> tuple[Places, str]:
    """Where each of a file's `count` regions belongs, and a digest of any names that the atlas lacks.

    `namings` are the file's lists of names for them, if it has any.
    """
    if not 2 <= count <= MAX_REGIONS:
        cause = f"A file has fewer than 2 or more than {MAX_REGIONS} regions. Check `files` and `kind`."
        raise fault(path, cause, f"It has {count}.")
    try:
        return _arranged(namings, count, atlas)
    except _Misfit as misfit:
        raise fault(path, *misfit.args) from None


def agreement(namings: tuple[Names, ...], count: int, atlas: Atlas) -> int:
    """2 if the atlas has the file's own names or labels, 1 if nothing contradicts it, and otherwise 0."""
    try:
        arrange(namings, count, atlas, Path())
    except SubjectError:
        return 0
    known = any(_in_atlas(names, atlas) is not None for names in namings if not _counts_up(names))
    return 1 + known


@lru_cache(maxsize=16)  # a site's files mostly have one header
def _arranged(namings: tuple[Names, ...], count: int, atlas: Atlas | None) -> tuple[Places, str]:
    telling = [names for names in namings if not _counts_up(names)]
    telling.sort(key=lambda names: (not are_words(names), -len(set(names))))
    if atlas is not None:
        complete = count == atlas.n_regions
        # A header that only counts the columns cannot tell which region is absent.
        for names in telling + [names for names in namings if complete and names not in telling]:
            if (places := _in_atlas(names, atlas)) is not None:
                if names in telling or not telling:
                    return places, ""
                return places, digest(telling[0])
            if complete and names in telling:
                _check_no_contradiction(names, atlas)
            elif are_words(names) and are_words(atlas.names or ()):
                break
        if not complete:
            raise _Misfit(
                f"A file's number of regions is not the atlas's. {_RIGHT_ATLAS}",
                f"It has {count} and the atlas has {atlas.n_regions}.",
            )
    if not telling:
        return np.arange(count), ""
    labels = label_numbers(telling[0])
    if labels and _is_count(labels):
        return np.array(labels) - min(labels), ""
    return np.arange(count), digest([str(label) for label in labels] if labels else telling[0])


def _is_count(labels: Sequence[int]) -> bool:
    return sorted(labels) in (list(range(len(labels))), list(range(1, len(labels) + 1)))


def _in_atlas(names: Names, atlas: Atlas) -> Places | None:
    known = atlas.names or ()
    spellings = [
        (list(map(code, names)), list(map(code, known))),
        (_letters(names), _letters(known)),
        # Never from both at once, or 7Networks_LH_Vis_1 would be 17Networks_LH_Vis_1.
        *((short, _letters(known)) for short in _shortened(names)),
        *((_letters(names), short) for short in _shortened(known)),
    ]
    for own, theirs in [*spellings, (label_numbers(names) or (), atlas.labels or ())]:
        place = {name: i for i, name in enumerate(theirs)}
        if own and list(own) == list(theirs):
            return np.arange(len(own))
        if own and len(place) == len(theirs) and len(set(own)) == len(own) and place.keys() >= set(own):
            return np.array([place[name] for name in own])
    return None


def _words(name: str) -> list[str]:
    """R puts an X before a name that begins with a digit."""
    return _WORD.findall(re.sub(r"^x(?=\d)", "", code(name)))


def _letters(names: Names) -> list[str]:
    return ["".join(_words(name)) for name in names]


def _shortened(names: Names) -> list[list[str]]:
    """Without some or all of the words that every name begins or ends with, such as the atlas's own."""
    if not are_words(names):
        return []
    words = [_words(name) for name in names]
    first, last = (
        sum(len({tuple(each[::way][:count]) for each in words}) == 1 for count in (1, 2, 3))
        for way in (1, -1)
    )
    cuts = [(start, end) for start in range(first + 1) for end in range(last + 1) if start or end]
    return [["".join(each[start : len(each) - end]) for each in words] for start, end in cuts]


def _check_no_contradiction(names: Names, atlas: Atlas) -> None:
    """For names that could not be found in the atlas, though they are as many."""
    known, labels = atlas.names or (), label_numbers(names)
    if labels and atlas.labels and not _is_count(labels):
        # A table's own labels may be no more than its row numbers.
        is_row_numbers = atlas.volume is None and _counts_up(tuple(map(str, atlas.labels)))
        if not is_row_numbers or list(labels) != sorted(set(labels)):
            i = next(i for i, label in enumerate(labels) if label != atlas.labels[i])
            raise _Misfit(
                f"A file's label numbers are not the atlas's. {_RIGHT_ATLAS}",
                f"Region {i + 1} is {labels[i]} here and {atlas.labels[i]} in the atlas.",
            )
    if are_words(names) and are_words(known) and any(number(name) is None for name in names):
        i = next(i for i, name in enumerate(names) if code(name) != code(known[i]))
        raise _Misfit(
            "A file names other regions than the atlas, or the same in another order that cannot be sorted. "
            "Give the atlas that the files were made with, and each region the same name in both.",
            f"Region {i + 1} is '{names[i]}' here and '{code(known[i])}' in the atlas.",
        )
    if atlas.centres is not None:
        sides = np.array([sum({_SIDES.get(word, 0) for word in _words(name)}) for name in names])
        agree = sides * np.sign(atlas.centres[:, 0]) * (np.abs(atlas.centres[:, 0]) > _MIDLINE)
        if np.count_nonzero(agree < 0) > max(1.0, float(np.count_nonzero(agree)) / 4):
            i = int(agree.argmin())
            raise _Misfit(
                "A file's names put regions in the other hemisphere than the atlas does. Give the atlas that "
                "the files were made with, in MNI space.",
                f"Region {i + 1} is '{names[i]}', and the atlas has it at x = {atlas.centres[i, 0]:.0f}.",
            )

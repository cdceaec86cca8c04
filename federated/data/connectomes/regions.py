"""Which of a file's regions is which of the atlas's."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import permutations
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from federated.atlas import Atlas
from federated.data.readers.arrays import Array, Names
from federated.data.tables.cells import code, number
from federated.errors import SubjectError, fault
from federated.protocol.limits import MAX_REGIONS

_NUMBERED = re.compile(r"#?\s*(?:(?:nz)?mean|roi|region|node|parcel|label|x)?[ _.-]?(\d{1,9})")
_COUNTER = re.compile(r"\D*(\d{1,9})\D*")
_WORD = re.compile(r"[^\W_]+")
_SIDES = {"l": -1, "lh": -1, "left": -1, "r": 1, "rh": 1, "right": 1}
_RIGHT_ATLAS = "Give the atlas that the files were made with."
_MIDLINE = 5  # mm, within which a centre shows no side
_NUISANCE = re.compile(  # without case or punctuation
    r"(mean|avg|std)?"
    r"(fd(power|jenkinson)?|framewisedisplacement|dvars|rmsd|gs|global(signal)?|csf|wm|csfwm|whitematter"
    r"|(trans|rot)(lation|ation)?[xyz]|roll|pitch|yaw|[atcw]?compcor\d*|cosine\d+|(aroma)?motion(outlier)?\d*"
    r"|nonsteadystateoutlier\d*|outliers?|scrub(bing)?|censor(ed)?|constant|intercept|(linear)?trend"
    r"|time(point|stamp)?s?(ms|sec|seconds)?|seconds|tr|volume|frame|onset)"
    r"(mean|signal|mm)?(derivative1)?(power2)?"
)
# FreeSurfer's segmentation and von Economo's atlas have such a region, and are known by another.
_REGION_BESIDE = {"csf": "ventricle", "fd": "^f[ce]$"}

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


@lru_cache(maxsize=16)
def together(namings: tuple[Names, ...]) -> tuple[Names, ...]:
    """Several header rows, or index columns, name a region jointly. All of them joined come first.

    An atlas may have the parts in another order, or only some, so those follow.
    """
    parts = [names for names in dict.fromkeys(namings) if not _counts_up(names)]
    if len(parts) < 2:
        return namings
    choices = [parts, *permutations(parts, 3), *permutations(parts, 2)]
    joined = (tuple("_".join(filter(None, cells)) for cells in zip(*rows, strict=True)) for rows in choices)
    return (*dict.fromkeys(joined), *namings)


def without_labels(array: Array, atlas: Atlas | None) -> Array:
    """Among whole numbers, only the atlas shows that a first row or column is labels and not data."""
    values, labels = array.without_margin().values, set((atlas and atlas.labels) or ())
    if len(labels) < 3 or min(values.shape) < 2 or values.shape == (len(labels),) * 2:
        return array

    def are_labels(cells: NDArray[np.floating]) -> bool:  # a few regions may be absent
        is_enough = len(cells) == len(labels) or len(cells) > max(len(labels) / 2, 7)
        return is_enough and cells[-1] in labels and len(labels.intersection(cells.tolist())) == len(cells)

    both = are_labels(values[0, 1:]) and are_labels(values[1:, 0])
    top, left = int(both or are_labels(values[0])), int(both or are_labels(values[:, 0]))
    if not top and not left:
        return array
    header, index = (tuple(f"{cell:.0f}" for cell in line) for line in (values[0, left:], values[top:, 0]))
    return replace(
        array.without_margin(),
        values=values[top:, left:],
        headers=(*(names[left:] for names in array.headers), *[header] * top),
        indexes=(*(names[top:] for names in array.indexes), *[index] * left),
        blank_rows=tuple(row - top for row in array.blank_rows if row >= top),
        empty_lines=tuple(row - top for row in array.empty_lines if row >= top),
    )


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
    for names in filter(are_words, telling):
        if atlas is not None and (places := _in_atlas(names, atlas)) is not None:
            if names != telling[0]:
                _check_sides(telling[0], atlas, places)
            # An atlas that repeats a name does not show which of the two a region is.
            return places, "" if len(set(names)) == len(set(telling[0])) else digest(telling[0])
    for names in telling:
        _check_no_nuisance(names)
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


def _check_no_nuisance(names: Names) -> None:
    letters = _letters(names)
    real = {name for name, other in _REGION_BESIDE.items() if any(re.search(other, each) for each in letters)}
    pairs = zip(names, letters, strict=True)
    if found := [name for name, plain in pairs if _NUISANCE.fullmatch(plain) and plain not in real]:
        raise _Misfit(
            "A file has confounds or times among its regions. Save the files without them or, if they are "
            "regions, give an atlas that names them.",
            f"It has {', '.join(map(repr, found[:6]))}{' and more' * (len(found) > 6)}.",
        )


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
    _check_sides(names, atlas, np.arange(len(names)))


def _check_sides(names: Names, atlas: Atlas, places: Places) -> None:
    if atlas.centres is not None:
        x = atlas.centres[places, 0]
        sides = np.array([sum({_SIDES.get(word, 0) for word in _words(name)}) for name in names])
        agree = sides * np.sign(x) * (np.abs(x) > _MIDLINE)
        if np.count_nonzero(agree < 0) > max(1.0, float(np.count_nonzero(agree)) / 4):
            i = int(agree.argmin())
            raise _Misfit(
                "A file's names put regions in the other hemisphere than the atlas does. Give the atlas that "
                "the files were made with, in MNI space.",
                f"Region {i + 1} is '{names[i]}', and the atlas has it at x = {x[i]:.0f}.",
            )

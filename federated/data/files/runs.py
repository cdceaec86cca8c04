"""Which of a subject's files are runs of one scan, and whether all subjects' scans are alike."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, pairwise, zip_longest
from os.path import commonpath
from pathlib import Path

from federated.data.files import bids
from federated.data.subjects.table import Ids, Subject, spans
from federated.data.tables.cells import code
from federated.errors import SubjectError, fault
from federated.mappings import collect

Entities = Mapping[str, Sequence[str]]

_RUN = re.compile(
    r"(?<![a-z])run[-_ ]?(?P<run>\d+)"
    r"|(?<![a-z0-9])(?:dir-(?P<dir>[a-z0-9]+)|(?P<bare>ap|pa|lr|rl)(?![a-z0-9]))"
    r"|(?<=rfmri_rest)(?P<hcp>\d)|(?<=session_\d_rest_)(?P<athena>\d+)",
    re.IGNORECASE,
)
WORD = re.compile(r"[^\W_]+")
LETTERS = re.compile(r"[^\W\d_]+")
_FORMAT = re.compile(r"(\.\w+)?(\.gz)?$")
_DATE = re.compile(r"(?<!\d)(\d{4}|\d\d?)([-_.])\d\d?\2(\d{4}|\d\d?)(?!\d)([-_.:t ]\d\d(?!\d))*")
_GROUPS = {"patient", "case", "control"}
_WORD_AND_PART = re.compile(r"([^\W\d_]+)(?:(?: ?\d| [a-z])\b)?")  # a site may have parts, as Peking_1 is


def without_runs(text: str) -> str:
    return _RUN.sub("", text)


def _marks(text: str) -> frozenset[tuple[str | None, str]]:
    return frozenset((found.lastgroup, code(found[found.lastgroup or 0])) for found in _RUN.finditer(text))


def number(path: Path) -> str:
    """Of the run, if the name has one."""
    return next((value for kind, value in _marks(path.name) if kind == "run"), "")


def from_shared_folder(files: Sequence[Path]) -> dict[Path, str]:
    top = commonpath([path.parent for path in files]) if files else ""
    return {path: path.relative_to(top).as_posix() for path in files}


def scan_words(name: str, listed: Iterable[str]) -> tuple[str, ...]:
    """What is left of a name without its run, its direction and the entities that are to be combined."""
    for key in bids.spellings(listed) - {"run", "dir"}:
        name = re.sub(rf"(?<![A-Za-z0-9]){re.escape(key)}-[A-Za-z0-9+]+", "", name)
    return tuple(WORD.findall(without_runs(name)))


def without_joined(files: Sequence[Path]) -> list[Path]:
    """XCP-D and HCP write the runs once more, joined, under the same name less the run or the direction."""
    if len(files) < 2:
        return list(files)
    scans: dict[tuple[str, ...], dict[Path, frozenset[tuple[str | None, str]]]] = {}
    for path, name in from_shared_folder(files).items():
        scans.setdefault(scan_words(name, {}), {})[path] = _marks(name)
    joined = set()
    for marks in scans.values():
        for path, own in marks.items():
            parts = [other for other in marks.values() if own < other]
            # Beside run 2 alone, a file with no number may as well be run 1.
            if len(parts) == 1 and ("run", "1") not in parts[0] - own:
                cause = (
                    "It is not clear whether a file is a run of its own or holds the other run too. Give "
                    "every run its number, or make `files` match only one of the two."
                )
                raise fault(path, cause)
            if parts:
                joined.add(path)
    return [path for path in files if path not in joined]


def check_are_runs(files: Sequence[Path], listed: Entities) -> None:
    """`files` are what one pattern finds for one subject. Another denoising, visit or task is not a run."""
    names = from_shared_folder(files)
    first = files[0]
    for path in files[1:]:
        if scan_words(names[path], listed) == scan_words(names[first], listed):
            continue
        facts = f"They include {names[first]} and {names[path]}."
        for name, values in differing([first, path], set(listed)).items():
            facts += f" Write entities = {{ {name} = {values[-1]!r} }}, or list several to combine them."
        cause = (
            "A subject's files differ in more than run or direction, such as in session, task or denoising. "
            "Choose with `files` or `entities`; if they are runs, list a pattern for each under `files`."
        )
        raise fault(commonpath(files), cause, facts)


def differing(files: Sequence[Path], free: set[str]) -> dict[str, list[str]]:
    """The entities that have several values, but for those that are `free` to."""
    found = [bids.entities(path) for path in files]
    names = {name for each in found for name in each} - bids.spellings(free) - {"sub", "run", "dir"}
    values = {name: {code(value := each.get(name, "")): value for each in found} for name in sorted(names)}
    return {name: sorted(each.values()) for name, each in values.items() if len(each) > 1}


def unlike_entities(subjects: Sequence[Subject], free: set[str]) -> Iterator[SubjectError]:
    """A model would learn a difference of task or space as if it were one between people."""
    files = [path for subject in subjects for path in subject.files]
    cause = (
        "Subjects' files differ in session, task, space or another BIDS entity. Choose one value with "
        "`entities`, or list there the values that may be mixed."
    )
    for name, values in differing(files, free).items():
        value_of = {path: code(bids.entities(path).get(name, "")) for path in files}
        counts = Counter(value_of.values())
        rarest = min(zip(map(counts.__getitem__, value_of.values()), value_of, strict=True))[1]
        tally = " and ".join(f"{value!r} in {counts[code(value)]:,}" for value in values[:6])
        yield fault(rarest, cause, f"Their {name} is {tally}.")


def kinds_of_scan(owners: Mapping[Path, Subject]) -> list[list[Path]]:
    """One list if the paths differ only in what the table accounts for, or else one for each kind."""
    outlines = _outlines(owners)
    return _grouped(owners, outlines.get) if any(_unlike(outlines, owners)) else [list(owners)]


def unlike_names(owners: Mapping[Path, Subject]) -> Iterator[SubjectError]:
    """A model would learn a difference of denoising as if it were one between people.

    `owners` are of what one pattern finds. Those who are left out only show which words name a site.
    """
    cause = (
        "Subjects' files or folders are named differently, and so may hold different things. Make `files` "
        "match one kind of name. If they do hold the same, list a pattern for each, or set `site` if the "
        "names are the sites'."
    )
    used = {path: subject for path, subject in owners.items() if not subject.reason}
    for path, other in chain(_unlike(_outlines(owners), used), _unlike_endings(used)):
        yield fault(path, cause, f"Another is {other}.")
        return


def _unlike(
    outlines: Mapping[Path, tuple[str, ...]], owners: Mapping[Path, Subject]
) -> Iterator[tuple[Path, Path]]:
    for first, *others in _by_site_and_visit(owners):
        yield from ((path, first) for path in others if outlines[path] != outlines[first])


def _unlike_endings(owners: Mapping[Path, Subject]) -> Iterator[tuple[Path, Path]]:
    """What comes before the id may name a site. What follows it in all of a site's files names the scan."""

    def ending(path: Path) -> set[str]:
        subject, name = owners[path], _FORMAT.sub("", path.name.casefold())
        at, own = min(_ids_in(name, subject), default=(0, ""))
        after = " ".join(scan_words(name[at + len(own) :], {"ses", *bids.entities(path)}))
        return _stems(after) - _stems(" ".join([subject.site, *subject.cells.values()])) - _GROUPS

    sites = [paths for paths in _grouped(owners, lambda path: owners[path].site) if len(paths) > 2]
    endings = {paths[0]: set.intersection(*map(ending, paths)) for paths in sites if len(sites) > 1}
    yield from (pair for pair in pairwise(endings) if endings[pair[0]] != endings[pair[1]])


def _by_site_and_visit(owners: Mapping[Path, Subject]) -> list[list[Path]]:
    return _grouped(owners, lambda path: (owners[path].site, owners[path].visit))


def _grouped(paths: Iterable[Path], key: Callable[[Path], object]) -> list[list[Path]]:
    return list(collect((key(path), path) for path in paths).values())


def _outlines(owners: Mapping[Path, Subject]) -> dict[Path, tuple[str, ...]]:
    """The words of each path, less those of the subject's site or row, and less dates and the like."""
    names = from_shared_folder(list(owners))
    texts = {path: _text(path, names[path], owners[path], 10**6 + i) for i, path in enumerate(owners)}
    at_site = collect((owners[path].site, _stems(text)) for path, text in texts.items())
    sites_with = Counter(word for words in at_site.values() for word in set.union(*words))
    everywhere = {word for word in sites_with if all(word in w for words in at_site.values() for w in words)}
    of_site = {
        site: {word for word in set.intersection(*words) if sites_with[word] == 1} - everywhere
        for site, words in at_site.items()
    }

    def words(path: Path) -> list[str]:
        subject = owners[path]
        site = of_site[subject.site] | _stems(subject.site)
        row = (_stems(" ".join(subject.cells.values())) | _GROUPS) - everywhere
        text = _WORD_AND_PART.sub(lambda found: "" if _stems(found[1]) <= site else found[0], texts[path])
        return LETTERS.sub(lambda found: "" if _stems(found[0]) <= row else found[0], text).split()

    outlines: dict[Path, tuple[str, ...]] = dict.fromkeys(owners, ())
    groups = _by_site_and_visit(owners)
    for place in zip_longest(*map(words, owners), fillvalue=""):
        word = dict(zip(owners, place, strict=True))
        for paths in groups:
            shared = _shared([word[path] for path in paths], [owners[path].key for path in paths])
            outlines |= {
                path: (*outlines[path], text) for path, text in zip(paths, shared, strict=True) if text
            }
        # Once paths have parted, their later words no longer stand at the same places.
        groups = [part for paths in groups for part in _grouped(paths, outlines.get)]
    return outlines


def _text(path: Path, name: str, subject: Subject, serial: int) -> str:
    """Without format, runs and BIDS entities, and with one number for the id and one for a date."""
    name = _FORMAT.sub("", name.casefold())
    found = _ids_in(name, subject)
    own = max((text for _, text in found), key=len, default="")
    if len(own) > 3 or not own.isdecimal():  # a short number may also stand for something else
        for at in reversed([at for at, text in found if text == own]):
            name = f"{name[:at]}{serial}{name[at + len(own) :]}"
    name = _DATE.sub(lambda date: re.sub(r"\D", "", date[0]), name)
    return " ".join(scan_words(name, {"ses", *bids.entities(path)} - {"sub"}))


def _ids_in(name: str, subject: Subject) -> list[tuple[int, str]]:
    ids = Ids([subject.key])
    return [(at, text) for at, text in spans(name, ids.longest) if ids.find(text)]


def _stems(text: str) -> set[str]:
    return {word.removesuffix("s") for word in LETTERS.findall(text.casefold())}


def _shared(words: Sequence[str], people: Sequence[str]) -> Sequence[str]:
    """The words at one place of the paths, less what differs for most people, such as a date or initials."""
    for texts in (words, ["".join(LETTERS.findall(word)) for word in words]):
        counts = Counter(text for text, _ in set(zip(texts, people, strict=True)))
        if len(counts) <= counts.total() // 3 or 1 < max(counts.values()) >= counts.total() / 2:
            return texts
    return [""] * len(words)

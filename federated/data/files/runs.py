"""Which of a subject's files are runs of one scan, and whether all subjects' scans are alike."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from os.path import commonpath
from pathlib import Path

from federated.data.faults import fault
from federated.data.files import bids
from federated.data.subjects.table import Subject
from federated.data.tables.cells import code
from federated.errors import SubjectError

Entities = Mapping[str, Sequence[str]]

_RUN = re.compile(
    r"(?<![a-z])run[-_ ]?(?P<run>\d+)"
    r"|(?<![a-z0-9])(?:dir-(?P<dir>[a-z0-9]+)|(?P<bare>ap|pa|lr|rl)(?![a-z0-9]))"
    r"|(?<=rfmri_rest)(?P<hcp>\d)|(?<=session_\d_rest_)(?P<athena>\d+)",
    re.IGNORECASE,
)
WORD = re.compile(r"[^\W_]+")
LETTERS = re.compile(r"[^\W\d_]+")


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

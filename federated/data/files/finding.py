"""Which file belongs to which subject."""

import glob
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from federated.data.files import bids, runs
from federated.data.subjects.table import Ids, Subject, id_key, spans
from federated.data.subjects.visits import Visits, match_visits
from federated.data.tables.cells import code
from federated.errors import SubjectError, fault
from federated.settings.data import DataSettings

MAX_WILDCARDS = 12
_SPECIAL = re.compile(r"(\*\*/|\*+|\?|\{id\}|\{site\})")
_WILD = {"**/": "(?:[^/]+/)*", "?": "[^/]"}
_ID_IS_FIXED = re.compile(r"[^*?{]*\{id\}[^*?{/]*(/|$)")  # only one text can stand for it
_NOT_INSIDE_A_TOKEN = r"(?!(?<=\d)\d)(?!(?<=[^\W\d_])[^\W\d_])"


@dataclass(frozen=True)
class Pattern:
    """A path with `{id}`, and perhaps `{site}`, `*`, `?` and `**/`."""

    root: Path  # the folders before the first of these
    text: str

    @classmethod
    def parse(cls, path: Path) -> "Pattern":
        fixed = next(i for i, part in enumerate(path.parts) if _SPECIAL.search(part))
        text = "/".join(path.parts[fixed:])
        if len(_SPECIAL.findall(text)) > MAX_WILDCARDS:
            raise fault(path, f"`files` has more than {MAX_WILDCARDS} wildcards. Simplify it.")
        return cls(Path(*path.parts[:fixed]), text)

    def at_site(self, site: str) -> "Pattern":
        return Pattern(self.root, self.text.replace("{site}", site))

    def files(self) -> list[Path]:
        parts = _SPECIAL.split(self.text)
        parts[::2] = map(glob.escape, parts[::2])
        wild = re.sub(r"(?:\*(?!\*/)|\{id\}|\{site\})+", "*", "".join(parts))
        names = glob.glob(wild, root_dir=self.root, recursive=True)  # noqa: PTH207  (follows links, skips dot files)
        return [self.root / name for name in sorted(set(names)) if not (self.root / name).is_dir()]

    def scans(self, entities: runs.Entities) -> list[Path]:
        """Its files that have these entities, less those that only describe a scan."""
        return [p for p in self.files() if not bids.is_beside_a_scan(p) and bids.has_entities(p, entities)]

    def owners(self, path: Path, ids: Ids) -> set[str]:
        """The ids that can stand for `{id}`, if one is among `ids`."""
        name = path.relative_to(self.root).as_posix()
        candidates = set(self._candidates(name, ids.longest))

        def fits(text: str) -> bool:
            return bool(self._given_id.fullmatch(f"{text}\0{name}"))

        known = {text for text in candidates if ids.find(text) and fits(text)}
        # With the ids A-1 and 1, the file A-1.csv is A-1's.
        owners = {text for text in known if not any(_is_part(text, other, name) for other in known)}
        if any(text.isdecimal() and len(text) < 3 for text in owners):
            # It may number a session or run of somebody who has no row, so any other number is a rival.
            owners |= {text for text in candidates if text.isdecimal() and fits(text)}
        return {ids.find(text) or id_key(text) for text in owners}

    def _candidates(self, name: str, longest: int) -> Iterator[str]:
        if plain := self._any_id.fullmatch(name):
            yield plain[1]
        if not _ID_IS_FIXED.match(self.text):
            yield from (text for _, text in spans(name, longest))

    @cached_property
    def _any_id(self) -> re.Pattern[str]:
        return re.compile(self._regex("([^/]+?)"))

    @cached_property
    def _given_id(self) -> re.Pattern[str]:
        """Matches an id, a NUL and a name that has this id in the place of `{id}`."""
        return re.compile("(?P<id>[^\0]+)\0" + self._regex("(?P=id)"))

    def _regex(self, for_id: str) -> str:
        parts = _SPECIAL.split(self.text)
        pieces = []
        for i, part in enumerate(parts):
            if i % 2 == 0:
                pieces.append(re.escape(part))
            elif part == "{id}":  # next to a wildcard, 1 must not match the start or end of 10
                before, after = ("" if parts[j] else _NOT_INSIDE_A_TOKEN for j in (i - 1, i + 1))
                pieces.append(before + for_id + after)
            else:
                pieces.append(_WILD.get(part, "[^/]*"))
        return "".join(pieces)


def _is_part(text: str, other: str, name: str) -> bool:
    """Whether `text` stands in `name` only inside the longer `other`."""
    alone = _NOT_INSIDE_A_TOKEN + re.escape(text) + _NOT_INSIDE_A_TOKEN
    return text != other and bool(re.search(alone, other)) and not re.search(alone, name.replace(other, "/"))


def one_file_each(data: DataSettings) -> bool:
    """Otherwise the features are tables with a row for each subject."""
    return data.kind != "features" or any("{id}" in str(path) for path in data.files)


@dataclass
class Found:
    """The files of each id, before any is known to be a row's."""

    # By id and site ("" for any), and then by the entry of `files` that found them.
    by_owner: dict[tuple[str, str], dict[Path, list[Path]]] = field(default_factory=dict)
    strays: list[Path] = field(default_factory=list)  # which have no row
    faults: list[SubjectError] = field(default_factory=list)
    visits: Visits = field(default_factory=lambda: Visits({}))

    def of(self, subject: Subject) -> dict[Path, list[Path]]:
        """The files of the row's visit, by the entry of `files` that found them."""
        return {
            entry: own
            for site in ("", code(subject.site))
            for entry, paths in self.by_owner.get((subject.key, site), {}).items()
            if (own := [path for path in paths if self.visits.fits(path, subject)])
        }

    def runs(self, subject: Subject, data: DataSettings) -> list[Path]:
        """To list several patterns, or several values of an entity, is to ask that they be combined."""
        lists = self.of(subject).values()
        for paths in lists:
            runs.check_are_runs(paths, data.entities)
        return runs.without_joined(list(dict.fromkeys(path for paths in lists for path in paths)))


def find_files(data: DataSettings, subjects: list[Subject]) -> Found:
    """Also fills in `Subject.visit`."""
    found, names = Found(), {}
    for entry in data.files:
        for site, candidates in _sites(entry, data, subjects):
            ids = Ids(subject.key for subject in candidates)
            for pattern, path in _search(entry, site, data):
                names[path] = path.relative_to(pattern.root).as_posix()
                owners = sorted(pattern.owners(path, ids))
                if not owners:
                    found.strays.append(path)
                elif len(owners) > 1:
                    cause = "A file's name fits several subjects. In `files`, spell out the text around {id}."
                    found.faults.append(fault(path, cause, f"It could be {' or '.join(owners)}."))
                else:
                    found.by_owner.setdefault((owners[0], code(site)), {}).setdefault(entry, []).append(path)
    where = ", ".join(map(str, data.files))
    if not names:
        also = " and `entities`" if data.entities else ""
        raise fault(where, f"No file matches `files`{also}. Paths start at the folder of the settings file.")
    if not found.by_owner and not found.faults:
        first_ids = ", ".join(subject.id for subject in subjects[:3])
        cause = (
            "No file's name holds an id from the subject table. Check `id`, and the place of {id} in `files`."
        )
        raise fault(
            where, cause, f"The first file is {found.strays[0].name} and the first ids are {first_ids}."
        )
    chosen_by = [column for column in data.keep if column not in (data.site, data.label, data.id)]
    found.visits = match_visits(subjects, names, chosen_by)
    return found


def _sites(entry: Path, data: DataSettings, subjects: list[Subject]) -> Iterator[tuple[str, list[Subject]]]:
    named = [subject for subject in subjects if subject.id]
    if "{site}" not in str(entry):
        yield "", named
    elif data.site is None:
        raise fault(entry, "`files` has {site}, but no `site` column is set. Write the folder's name.")
    else:
        for site in sorted({subject.site for subject in named} - {""}):
            yield site, [subject for subject in named if subject.site == site]


def _search(entry: Path, site: str, data: DataSettings) -> list[tuple[Pattern, Path]]:
    for patterns in patterns_for(entry, data.kind):
        own = [pattern.at_site(site) for pattern in patterns]
        if found := [(pattern, path) for pattern in own for path in pattern.scans(data.entities)]:
            return found
    return []


def patterns_for(entry: Path, kind: str) -> list[list[Pattern]]:
    """What an entry of `files` stands for. The first list that finds anything is used."""
    if "{id}" in str(entry):
        return [[Pattern.parse(entry)]]
    if kind in bids.FOLDER_ENDINGS and (any(entry.glob("sub-*/")) or entry.name == "{site}"):
        return [
            [Pattern.parse(entry / f"{bids.IN_FOLDER}{ending}") for ending in endings]
            for endings in bids.FOLDER_ENDINGS[kind]
        ]
    raise fault(
        entry,
        "`files` is neither a BIDS folder nor a pattern. Put {id} where the subject's id stands in the "
        'name, as in "scans/{id}_*.txt".',
    )

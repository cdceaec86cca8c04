"""The sets of files in a folder that could each be a study's `files`, told from their names alone."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from federated.data.files import bids, runs
from federated.data.files.finding import Pattern
from federated.data.subjects.table import TOKEN, Ids, Subject, spans
from federated.mappings import collect

_ID = "\0"  # stands for {id}, as one token
_LAST_WORD = re.compile(r"[^\W\d_]*[\W\d_]*$")
_MOST_ID_TOKENS = 13

RowOf = Callable[[Path, str], Subject]  # given a path and the key of its id


@dataclass
class FileSet:
    patterns: list[Path]
    files: list[Path]
    people: set[str]  # whose files they are
    entities: dict[str, list[str]] = field(default_factory=dict)  # that set them apart in their folder
    roots: tuple[Path, ...] = ()  # if they are in BIDS folders

    @property
    def session(self) -> str | None:
        """Of the first file."""
        return bids.entities(self.files[0]).get("ses")


class Located(NamedTuple):
    key: str  # of the id
    text: str  # the id as the name spells it
    before: str  # these two have a mark wherever the id stands again
    after: str


def locate(ids: Ids, names: Mapping[Path, str]) -> dict[Path, Located]:
    """The files whose names hold an id."""
    longest = min(_MOST_ID_TOKENS, ids.longest)
    keys: dict[str, str | None] = {}
    hits: dict[Path, list[tuple[int, str, str]]] = {}  # where it starts, its text, and what it follows
    for path, name in names.items():
        found = list(spans(name, longest))
        keys |= {text: ids.find(text) for _, text in found if text not in keys}
        hits[path] = [(at, text, _context(name[:at])) for at, text in found if keys[text]]
    # What follows "run-" is much the same in all names, and an id is not.
    texts = collect((context, text) for own in hits.values() for _, text, context in own)
    variety = {context: len(set(own)) / len(own) for context, own in texts.items()}
    spread = Counter(text for own in hits.values() for text in {text for _, text, _ in own})
    located = {}
    for path, own in hits.items():
        if own:
            most = max(variety[context] for _, _, context in own)
            likely = [(at, text) for at, text, context in own if 2 * variety[context] > most]
            text = min(likely, key=lambda hit: (spread[hit[1]], -len(hit[1])))[1]
            name, is_short = names[path], text.isdecimal() and len(text) < 4
            places = [at for at, same, *_ in (likely if is_short else own) if same == text]
            for at in reversed(places):
                name = f"{name[:at]}{_ID}{name[at + len(text) :]}"
            before, _, after = name.partition(_ID)
            located[path] = Located(keys[text] or "", text, before, after)
    return located


def _context(before: str) -> str:
    """The last word, and what follows it, without its numbers."""
    return "".join(_LAST_WORD.findall(re.sub(r"\d+", "0", before[-40:]))[:1])


def with_site_folders(located: Mapping[Path, Located], sites: set[str]) -> dict[Path, Located]:
    """With {site} for each folder that is named after one."""
    return {
        path: name._replace(
            before="/".join("{site}" if part in sites else part for part in name.before.split("/"))
        )
        for path, name in located.items()
    }


def subject_folder(path: Path) -> Path | None:
    """The folder sub-LABEL of a file whose name starts the same."""
    label = path.name.partition("_")[0]
    return next((up for up in path.parents if up.name == label), None) if label.startswith("sub-") else None


def in_bids_folders(
    files: Iterable[Path],
    wanted: set[Path],
    ids: Ids,
    listed: runs.Entities,
    row_of: RowOf,
    stated: set[Path],
    *,
    by_visit: bool,
) -> Iterator[FileSet]:
    """One for each kind of file and choice of entities. With `by_visit`, the table tells sessions apart.

    `stated` are the folders that the user listed.
    """
    owners = {
        path: (up.parent, key)
        for path in files
        if (up := subject_folder(path)) and (key := ids.find(up.name))
    }
    for kind in ("timeseries", "correlation", "nifti"):
        preferred: set[Path] = set()  # the folders in which `files = folder` would find something else
        for endings in bids.FOLDER_ENDINGS[kind]:
            own = {path: owner for path, owner in owners.items() if _ends_in(path, endings)}
            for roots in _one_study_each({p: own[p] for p in own if p in wanted}, row_of, stated):
                keys = {path: key for path, (root, key) in own.items() if root in roots}
                inner = [f"{bids.IN_FOLDER}{end}" for end in endings] if preferred & {*roots} else [""]
                patterns = [root / text for root in roots for text in inner]
                for entities, paths in _by_entities(keys, listed, by_visit):
                    if paths := [path for path in paths if path in wanted]:
                        yield FileSet(patterns, paths, {keys[path] for path in paths}, entities, roots)
            preferred |= {root for root, _ in own.values()}


def _ends_in(path: Path, endings: Sequence[str]) -> bool:
    return any(fnmatchcase(path.name, f"*{end}") for end in endings) and not bids.is_beside_a_scan(path)


def _one_study_each(
    owners: Mapping[Path, tuple[Path, str]], row_of: RowOf, stated: set[Path]
) -> list[tuple[Path, ...]]:
    """Folders of different people are parts of one study, if the table or the user accounts for them."""
    pairs = {owner: subject_folder(path) or path for path, owner in owners.items()}
    roots = sorted({root for root, _ in pairs})
    if len(roots) > 1 and len(pairs) == len({key for _, key in pairs}):
        rows = {path: row_of(path, key) for (_, key), path in pairs.items()}
        if stated >= {*roots} or len(runs.kinds_of_scan(rows)) == 1:
            return [tuple(roots)]
    return [(root,) for root in roots]


def _by_entities(
    keys: Mapping[Path, str], listed: runs.Entities, by_visit: bool
) -> Iterator[tuple[dict[str, list[str]], list[Path]]]:
    found = {path: bids.entities(path) for path in keys if bids.has_entities(path, listed)}
    sessions = {(keys[path], each.get("ses")) for path, each in found.items()}
    one_each = len(sessions) == len({key for key, _ in sessions})
    names = runs.differing(list(found), {*listed, *["ses"] * (by_visit or one_each)})
    chosen = collect((tuple(each.get(name, "") for name in names), path) for path, each in found.items())
    for values, paths in sorted(chosen.items()):
        yield {name: [value] for name, value in zip(names, values, strict=True)}, paths


def by_pattern(
    located: Mapping[Path, Located], folder: Path, visits: Mapping[Path, set[str]], row_of: RowOf
) -> Iterator[FileSet]:
    """A `*` stands only for runs, for `visits`, and for differences between people that `alike` allows."""
    families: dict[object, list[Path]] = {}
    rows = {path: row_of(path, name.key) for path, name in located.items()}
    free = {
        word for row in rows.values() for word in runs.LETTERS.findall(f"{row.site} {row.visit}".casefold())
    }
    for path, (_, _, before, after) in located.items():
        ending = bids.SESSION.sub("", runs.without_runs(after)).removesuffix(".gz").casefold()
        words = [word for word in runs.LETTERS.findall(ending) if word not in free]
        families.setdefault((before.count("/"), after.count("/"), *words), []).append(path)
    for family in families.values():
        places = {path: _places(located[path]) for path in family}
        of_one = collect(((located[path].key, *visits.get(path, ())), places[path]) for path in family)
        apart = set().union(*(set.union(*own) - set.intersection(*own) for own in of_one.values()))
        for part in collect((frozenset(places[path] & apart), path) for path in family).values():
            kinds: dict[Path, list[Path]] = {}
            for paths in runs.kinds_of_scan({path: rows[path] for path in part}):
                pattern = _pattern(paths, located, folder, exact=len(paths) < len(located))
                kinds.setdefault(pattern, []).extend(paths)
            for pattern, paths in kinds.items():
                yield FileSet([pattern], paths, {located[path].key for path in paths})


def _places(name: Located) -> set[object]:
    """Each word of a name with where it stands, but for runs."""
    return {
        (side, depth, place, word)
        for side, text in enumerate((name.before, name.after))
        for depth, part in enumerate(runs.without_runs(text).split("/"))
        for place, word in enumerate(runs.WORD.findall(part))
    }


def _pattern(paths: list[Path], located: Mapping[Path, Located], folder: Path, *, exact: bool) -> Path:
    """With `exact`, `?` takes the place of a `*` that would match other files too."""

    def written(*, fixed_length: bool) -> Path:
        before, after = (
            "/".join(_cover(texts, fixed_length) for texts in zip(*(s.split("/") for s in side), strict=True))
            for side in zip(*(located[path][2:] for path in paths), strict=True)
        )
        return folder / f"{before}{_ID}{after}".replace(_ID, "{id}")

    pattern = written(fixed_length=False)
    if exact and "*" in str(pattern):
        parsed, ids = Pattern.parse(pattern), Ids(located[path].key for path in paths)
        if any(parsed.owners(path, ids) for path in {*parsed.files()} - {*paths}):
            return written(fixed_length=True)
    return pattern


def _cover(texts: Sequence[str], fixed_length: bool) -> str:
    """What the texts share, with wildcards for the rest."""
    tokens = [TOKEN.findall(text) for text in dict.fromkeys(texts)]
    if len(tokens) == 1:
        return texts[0]
    start = _shared_start(tokens)
    end = _shared_start([each[len(start) :][::-1] for each in tokens])[::-1]
    middles = ["".join(each[len(start) : len(each) - len(end)]) for each in tokens]
    if fixed_length and len(set(map(len, middles))) == 1 and len(middles[0]) <= 4:
        wild = "".join(chars[0] if len(set(chars)) == 1 else "?" for chars in zip(*middles, strict=True))
        return "".join([*start, wild, *end])
    return "".join([*start, "*", *end])


def _shared_start(lists: list[list[str]]) -> list[str]:
    return [same[0] for same in takewhile(lambda items: len(set(items)) == 1, zip(*lists, strict=False))]

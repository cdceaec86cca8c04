"""First guesses at the [data] section, from a look at a subject table and a folder."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice, takewhile
from pathlib import Path

from federated.atlas import load_atlas
from federated.atlas.images import is_image
from federated.errors import InputError, SubjectError
from federated.site.data import bids, matrices, regions
from federated.site.data.arrays import Array, read_array
from federated.site.data.patterns import Pattern, spans
from federated.site.data.subjects import TOKEN, id_key
from federated.tables.cells import is_missing
from federated.tables.table import open_table

MAX_FILES = 200_000
_TABLES = (".csv", ".tsv", ".xlsx")
_DATA = (".csv", ".tsv", ".txt", ".1d", ".dat", ".npy", ".mat", ".nii")
_FILES_TO_READ = 12
_TABLES_TO_OPEN = 50
_IMAGES_TO_OPEN = 10
_ID_TOKENS = 9


@dataclass
class Files:
    """Where the subjects' data seem to be."""

    id: str
    kind: str
    patterns: list[Path]
    matched: list[Path] = field(default_factory=list)
    entities: dict[str, list[str]] = field(default_factory=dict)  # the choices, with the chosen one first
    sides: set[int] = field(default_factory=set)  # what the number of regions may be
    regions_in: str | None = None  # the side whose length is the same in all, if only one is


def read_columns(table: Path) -> dict[str, list[str]]:
    """The values that are not missing."""
    opened = open_table(table)
    rows = [row.cells for row in opened.rows]
    columns = {name: [row[i].strip() for row in rows] for i, name in enumerate(opened.columns) if name}
    return {name: [cell for cell in cells if not is_missing(cell)] for name, cells in columns.items()}


def list_files(folder: Path) -> list[Path]:
    found: list[Path] = []
    seen = set()
    for root, folders, names in os.walk(folder, followlinks=True):
        seen.add(Path(root).resolve())
        folders[:] = sorted(f for f in folders if f[0] != "." and Path(root, f).resolve() not in seen)
        found += (Path(root, name) for name in sorted(names) if name[0] != ".")
        if len(found) + len(seen) > MAX_FILES:
            raise InputError(f"{folder} holds over {MAX_FILES:,} files. Give the folder with the scans.")
    return found


def _format(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def guess_files(table: Path, ids: dict[str, list[str]], folder: Path, files: Sequence[Path]) -> Files:
    """`ids` holds the columns that may be the id, the likeliest first."""
    usable = [path for path in files if _format(path) in _DATA and not bids.is_confounds(path)]
    found = {column: _locate(values, folder, usable) for column, values in ids.items()}

    def fit(column: str) -> tuple[int, int]:
        named = {text for _, text, _ in found[column].values()}
        return len(named), sum(map(len, named))

    column = max(found, key=fit)
    if fit(column)[0] < min(3, len(ids[column])):
        return _feature_tables(table, ids, files)
    guess = _in_bids_folder(column, found[column], folder) or _by_pattern(column, found[column], folder)
    if not is_image(guess.matched[0]):
        _look_inside(guess)
    return guess


Located = dict[Path, tuple[str, str, str]]  # a file's name as the text before an id, the id, and the rest


def _locate(ids: list[str], folder: Path, files: Sequence[Path]) -> Located:
    keys = {id_key(value) for value in ids}
    longest = min(_ID_TOKENS, max((len(TOKEN.findall(key)) for key in keys), default=0))
    names = {path: path.relative_to(folder).as_posix() for path in files}
    hits = {
        path: [(start, text) for start, text in spans(name, longest) if id_key(text) in keys]
        for path, name in names.items()
    }
    # The 1 of run-1 is in many names, and a real id in few.
    spread = Counter(text for found in hits.values() for text in {text for _, text in found})
    located = {}
    for path, found in hits.items():
        if found:
            start, text = min(found, key=lambda hit: (spread[hit[1]], -len(hit[1]), hit[0]))
            located[path] = (names[path][:start], text, names[path][start + len(text) :])
    return located


def _in_bids_folder(column: str, located: Located, folder: Path) -> Files | None:
    roots = Counter(
        parent.parent
        for path in located
        for parent in path.parents
        if parent.name.startswith("sub-") and parent.parent.is_relative_to(folder)
    )
    for kind in ("timeseries", "correlation", "nifti"):  # the least work that still allows every measure
        for root, _ in roots.most_common():
            matched = [
                path
                for end in bids.FOLDER_ENDINGS[kind][0]
                for path in Pattern(root, bids.IN_FOLDER + end).files()
            ]
            if matched := [path for path in matched if not bids.is_confounds(path)]:
                return _choose_entities(Files(column, kind, [root], matched))
    return None


def _choose_entities(guess: Files) -> Files:
    """Rest if there is any, otherwise what most files have."""
    while choices := bids.choices(guess.matched):
        name, values = next(iter(choices.items()))
        counts = Counter(bids.entities(path).get(name, "") for path in guess.matched)
        guess.entities[name] = sorted(values, key=lambda value: (value != "rest", -counts[value]))
        chosen = {name: guess.entities[name][:1]}
        guess.matched = [path for path in guess.matched if bids.has_entities(path, chosen)]
    return guess


def _by_pattern(column: str, located: Located, folder: Path) -> Files:
    families: dict[object, list[Path]] = {}
    for path, (before, _, after) in located.items():
        # Names that differ after the id in more than numbers are different kinds of file.
        ending = tuple(token for token in TOKEN.findall(after) if not token.isdecimal())
        families.setdefault((before.count("/"), after.count("/"), ending), []).append(path)
    matched = max(families.values(), key=lambda paths: len({located[path][1] for path in paths}))
    sides = [[located[path][side].replace(located[path][1], "\0") for path in matched] for side in (0, 2)]
    before, after = ("/".join(map(_cover, zip(*(s.split("/") for s in side), strict=True))) for side in sides)
    pattern = f"{before}\0{after}".replace("\0", "{id}")
    return Files(column, "nifti", [folder / pattern], matched)


def _cover(texts: Sequence[str]) -> str:
    """What the texts share at each end, with * between."""
    tokens = [TOKEN.findall(text) for text in dict.fromkeys(texts)]
    if len(tokens) == 1:
        return texts[0]
    start = _shared_start(tokens)
    end = _shared_start([each[len(start) :][::-1] for each in tokens])
    return "".join([*start, "*", *end[::-1]])


def _shared_start(lists: list[list[str]]) -> list[str]:
    return [same[0] for same in takewhile(lambda items: len(set(items)) == 1, zip(*lists, strict=False))]


def _look_inside(guess: Files) -> None:
    arrays: dict[Path, Array] = {}
    for path in guess.matched[:: len(guess.matched) // _FILES_TO_READ + 1]:
        with suppress(SubjectError):  # `check` will say why
            arrays[path] = read_array(path)
    if not arrays:
        read_array(guess.matched[0])
    shapes = [array.values.shape for array in arrays.values()]
    guess.sides = set.intersection(*map(set, shapes))
    if all(min(shape) == 1 for shape in shapes):
        guess.kind, guess.sides = "features", set()
    elif all(_reads_as(array, path, fisher_z=True) for path, array in arrays.items()):
        pearson = all(_reads_as(array, path, fisher_z=False) for path, array in arrays.items())
        guess.kind = "correlation" if pearson else "fisher_z"
    else:
        guess.kind = "timeseries"
        rows, columns = (len(set(side)) > 1 for side in zip(*shapes, strict=True))
        if rows != columns and not all(regions.region_axis(array, None) for array in arrays.values()):
            guess.regions_in = "columns" if rows else "rows"


def _reads_as(array: Array, path: Path, *, fisher_z: bool) -> bool:
    try:
        matrices.correlations(matrices.square(array, path)[0], path, fisher_z=fisher_z)
    except SubjectError:
        return False
    return True


def _feature_tables(table: Path, ids: dict[str, list[str]], files: Sequence[Path]) -> Files:
    """The other tables that have the id column; if there are none, the subject table is all there is."""
    tables = [path for path in files if _format(path) in _TABLES and path.resolve() != table.resolve()]
    for column, values in ids.items():
        keys = {id_key(value) for value in values}
        if joined := [path for path in tables[:_TABLES_TO_OPEN] if _has_ids(path, column, keys)]:
            return Files(column, "features", joined)
    return Files(next(iter(ids)), "features", [])


def _has_ids(path: Path, column: str, keys: set[str]) -> bool:
    try:
        table = open_table(path, column)
        place = table.find(column) or 0
        return any(id_key(row.cells[place]) in keys for row in islice(table.rows, 50))
    except InputError:
        return False


def guess_atlas(guess: Files, files: Sequence[Path]) -> Path | None:
    """A table of centres, or else a label image, with as many regions as the files."""
    if not guess.sides:
        return None
    own = set(guess.matched)
    others = [path for path in files if path not in own and not path.name.startswith("sub-")]
    tables = [path for path in others if _format(path) in (*_TABLES, ".node")]
    images = [path for path in others if is_image(path)]
    for path in tables[:_TABLES_TO_OPEN] + images[:_IMAGES_TO_OPEN]:
        with suppress(InputError):
            if load_atlas(path).n_regions in guess.sides:
                return path
    return None

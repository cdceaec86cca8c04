"""Where a study's data are, from a look at a subject table and a folder. What they do not prove is asked."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np

from federated.atlas import Atlas, load_atlas
from federated.atlas.images import is_dense, is_image
from federated.data.files import bids, runs
from federated.data.files.finding import Pattern
from federated.data.readers import ending, known_reader
from federated.data.readers.features import open_freesurfer
from federated.data.subjects.table import Ids, Subject, id_key, read_subjects
from federated.data.subjects.visits import match_visits
from federated.data.tables.cells import code
from federated.data.tables.table import open_table
from federated.errors import InputError
from federated.mappings import collect
from federated.settings.data import DataSettings
from federated.study.drafting import file_sets
from federated.study.drafting.choice import (
    NEARLY_ALL,
    Choice,
    Contents,
    Wanted,
    ask,
    choose,
    is_named,
    look_inside,
    shown,
)
from federated.study.drafting.file_sets import FileSet
from federated.study.drafting.roles import SubjectTable

MAX_FILES = 200_000
_TABLES = (".csv", ".tsv", ".xlsx")
_TABLES_TO_OPEN = 50
_IMAGES_TO_OPEN = 10
# The names, less numbers and endings, of what pipelines write beside a scan in the shape of a time series.
_BESIDE_A_SCAN = re.compile(
    r"^(rp|dfile|art regression)\b|\b(movement|motion|confounds?|nuisance) regressors\b"
    r"|\b(motion|movement|realignment|mcf|moco|mot|confounds?|regressors|nuisance|censor|outliers|events|physio|design"
    r"|mixing|qc|coverage|xfm|affine|bvecs?|bvals?|assignments|centerofmass|orderkey|coords|coordinates)"
    r"( (par|params|parameters|timeseries))?$"
)
_MOTION = re.compile(r"(?i)(trans|rot)_?[xyz]|framewise_?displacement|roll|pitch|yaw|onset")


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


def guess_files(
    columns: SubjectTable,
    ids: list[str],
    site: str | None,
    label: str | None,
    folder: Path,
    files: list[Path],
    wanted: Wanted,
) -> Choice:
    """`ids` are the columns that may be the id, and `files` all that `folder` holds."""
    known = {column: Ids(map(id_key, columns.values[column])) for column in ids}
    chosen = [path for text in wanted.files for path in _matching(text, folder, files)] or files
    chosen = [path for path in chosen if path.name != columns.table.name or not path.samefile(columns.table)]
    if wanted.files and all("{id}" in text for text in wanted.files):
        return _as_stated(columns, known, [_resolved(text, folder) for text in wanted.files], wanted.entities)
    folder = Path(os.path.commonpath([folder, *(path.parent for path in chosen)]))
    usable = [path for path in chosen if known_reader(path) and not bids.is_beside_a_scan(path)]
    names = {path: path.relative_to(folder).as_posix() for path in usable}
    located = {column: file_sets.locate(each, names) for column, each in known.items()}
    fits = {column: _fit({name.text for name in each.values()}) for column, each in located.items()}
    choices: list[Choice] = []
    others: list[FileSet] = []
    if max(fits.values())[0] >= min(3, len(set(columns.values[ids[0]]))):
        column = columns.best_id(fits)
        data = DataSettings(subjects=(columns.table,), id=column, site=site, kind="features")
        subjects = [row for row in read_subjects(data, [*filter(None, (site, label))], []) if row.id]
        found = _file_sets(subjects, site, folder, [*files, *chosen], located[column], wanted)
        if wanted.entities and not found:
            raise InputError("No subject's file has all of --entities. Leave it out to see the choices.")
        choices, others = _scans(column, found)
    tables = [path for path in chosen if not any(path in each for each in located.values()) or not choices]
    tables.sort(key=lambda path: len(path.parts))
    if freesurfer := _freesurfer_tables(columns, known, tables):
        if wanted.files and all(_resolved(text, folder).is_file() for text in wanted.files):
            freesurfer.file_set.patterns = tables  # others may have been named with them
        choices = [*(each for each in choices if each.contents.kind != "features"), freesurfer]
    if not choices and others and not any(ending(path) in _TABLES for path in {*tables} - {*located[column]}):
        look_inside(others[0].files)  # to say why they cannot be read
    best = choose(choices, wanted) if choices else _feature_tables(columns, known, tables, bool(wanted.files))
    best.passed_over = [*(each.file_set for each in choices if each is not best), *others]
    return best


def _fit(named: set[str]) -> tuple[int, int]:
    return len(named), sum(map(len, named))


def _resolved(text: str, folder: Path) -> Path:
    """From the working folder, as a shell would, or else from the folder of the files."""
    path = Path(os.path.expanduser(text))  # noqa: PTH111  (which never raises)
    for whole in (Path(os.path.normpath(start / path)) for start in (Path.cwd(), folder)):
        if whole.exists() or ("{id}" in text and Pattern.parse(whole).files()):
            return whole
    return Path(os.path.normpath(Path.cwd() / path))


def _matching(text: str, folder: Path, files: list[Path]) -> list[Path]:
    """`text` is a folder, a file, a pattern, or a part of a path with wildcards."""
    path = _resolved(text, folder)
    if path.exists():
        found = list_files(path) if path.is_dir() else [path]
    else:
        found = Pattern.parse(path).files() if re.search(r"[*?]|\{(id|site)\}", text) else []
        anywhere = re.compile(f"(^|/){'.*'.join(map(re.escape, re.split(r'[*]+', text)))}(/|$)")
        found = found or [each for each in files if anywhere.search(each.relative_to(folder).as_posix())]
    if not found:
        raise InputError(
            f"No file matches --files {text}. Give a folder, or a pattern such as 'scans/{{id}}_*.txt'."
        )
    return found


def _as_stated(
    columns: SubjectTable, known: dict[str, Ids], patterns: list[Path], entities: runs.Entities
) -> Choice:
    found = [(pattern, path) for pattern in map(Pattern.parse, patterns) for path in pattern.scans(entities)]
    owners = {
        name: {path: pattern.owners(path, ids) for pattern, path in found} for name, ids in known.items()
    }
    column = columns.best_id({name: _fit(set().union(*each.values())) for name, each in owners.items()})
    if not (files := [path for path, people in owners[column].items() if people]):
        raise InputError(
            f"No file of --files has an id of {columns.table} in the place of {{id}}. Correct the pattern, "
            "or name the column with --id."
        )
    return Choice(column, FileSet(patterns, files, set().union(*owners[column].values())), look_inside(files))


def _file_sets(
    subjects: list[Subject],
    site: str | None,
    folder: Path,
    files: list[Path],
    located: dict[Path, file_sets.Located],
    wanted: Wanted,
) -> list[FileSet]:
    visits = match_visits(subjects, {path: path.relative_to(folder).as_posix() for path in located}, ())
    rows = collect((subject.key, subject) for subject in subjects)
    for subject in subjects:
        subject.site = code(subject.cells[site]) if site else ""

    def row_of(path: Path, key: str) -> Subject:
        return max(rows[key], key=lambda row: (visits.fits(path, row), row.site in map(code, path.parts)))

    stated, entities = {_resolved(text, folder) for text in wanted.files}, wanted.entities
    found = list(
        file_sets.in_bids_folders(
            files, set(located), Ids(rows), entities, row_of, stated, by_visit=bool(visits.of_file)
        )
    )
    roots = {root for file_set in found for root in file_set.roots}
    rest = {
        path: name
        for path, name in located.items()
        if bids.has_entities(path, entities)
        and not ((up := file_sets.subject_folder(path)) and up.parent in roots)
    }
    sites = {(subject.key, subject.cells[site]) for subject in subjects if site and subject.cells[site]}
    if len(sites) > len({key for key, _ in sites}):  # the sites reuse ids
        rest = file_sets.with_site_folders(rest, {name for _, name in sites})
    return [*found, *file_sets.by_pattern(rest, folder, visits.of_file, row_of)]


def _scans(column: str, found: list[FileSet]) -> tuple[list[Choice], list[FileSet]]:
    """Those that hold scans or features, and the others."""
    found.sort(key=lambda file_set: -len(file_set.people))
    likely = [file_set for file_set in found if not _is_beside_a_scan(file_set)] or found
    everybody = set().union(*(file_set.people for file_set in likely))
    choices: list[Choice] = []
    few = 0
    for file_set in likely:
        with suppress(InputError):
            is_stray = len(file_set.people) <= few and file_set.session in {
                c.file_set.session for c in choices
            }
            if not is_stray and not _names_motion(contents := look_inside(file_set.files)):
                choices.append(Choice(column, file_set, contents))
                # Beside scans of nearly everybody, a few stray files, such as a backup, are no choice.
                # Another session is one, however few have it.
                if contents.kind != "features" and 4 <= len(file_set.people) >= NEARLY_ALL * len(everybody):
                    few = max(few, len(file_set.people) // 10, 1)
    taken = {id(each.file_set) for each in choices}
    return choices, [file_set for file_set in found if id(file_set) not in taken]


def _names_motion(contents: Contents) -> bool:
    headers = (header for array in contents.arrays.values() for header in array.headers)
    return any(_MOTION.fullmatch(name) for header in headers for name in header)


def _is_beside_a_scan(file_set: FileSet) -> bool:
    """Motion, masks, structural images and the like."""
    path = file_set.files[0]
    if is_image(path):
        return not is_dense(path) and (bids.in_native_space(path) or not _has_volumes(path))
    name = re.sub(r"\{id\}|(\.\w+)?(\.gz)?$", " ", file_set.patterns[0].name) if not file_set.roots else ""
    return bool(_BESIDE_A_SCAN.search(" ".join(runs.LETTERS.findall(runs.without_runs(name).casefold()))))


def _has_volumes(path: Path) -> bool:
    import nibabel
    from nibabel.filebasedimages import ImageFileError

    try:
        shape = nibabel.load(path).shape  # type: ignore[attr-defined]
    except (ImageFileError, OSError, EOFError, ValueError):
        return True  # `check` says what is wrong with it
    return len(shape) == 4 and shape[3] > 1 and not re.search(r"(^|[_.])dwi[_.]", path.name)


def _freesurfer_tables(columns: SubjectTable, known: dict[str, Ids], files: list[Path]) -> Choice | None:
    """Its tables are parts of one set of measures, so all are used."""
    cells: dict[Path, list[str]] = {}
    texts = [path for path in files if ending(path) in (*_TABLES, ".txt", ".dat", ".table", ".stats")]
    for path in texts[:_TABLES_TO_OPEN]:
        with suppress(InputError):
            if table := open_freesurfer(path):
                cells[path] = [row.cells[0] for row in table.rows]
    written = {cell for own in cells.values() for cell in own}
    people = {column: set(filter(None, map(ids.find, written))) for column, ids in known.items()}
    if not any(people.values()):
        return None
    column = columns.best_id({column: _fit(keys) for column, keys in people.items()})
    return Choice(column, FileSet(sorted(cells), [], people[column]), Contents("features"))


def _feature_tables(columns: SubjectTable, known: dict[str, Ids], files: list[Path], stated: bool) -> Choice:
    """The other tables that have the id column; if there are none, the subject table is all there is."""
    tables = [path for path in files if stated or ending(path) in _TABLES][:_TABLES_TO_OPEN]
    for column, ids in known.items():
        found = []
        for path in tables:
            with suppress(InputError):
                table = open_table(path, column)
                place = table.find(column) or 0
                if people := {key for row in table.rows if (key := ids.find(row.cells[place]))}:
                    found.append(Choice(column, FileSet([path], [], people), Contents("features")))
        if len(found) > 1 and not stated:
            raise ask(found)
        if found:
            found[0].file_set.patterns = [each.file_set.patterns[0] for each in found]
            return found[0]
    if stated:
        raise InputError(
            f"Nothing under --files has an id of {columns.table} in its name or in a column. Give other "
            "files, or name the column with --id."
        )
    return Choice(next(iter(known)), FileSet([], [], set()), Contents("features"))


def guess_atlas(found: Choice, files: Sequence[Path], word: str | None) -> Path | None:
    """The table of centres or label image that fits the files best. `word` is its name, if that is known."""
    own = {
        path
        for file_set in (found.file_set, *found.passed_over)
        if len(file_set.people) > 1
        for path in file_set.files
    }
    others = [path for path in files if path not in own and not path.name.startswith("sub-")]
    others.sort(key=lambda path: len(path.parts))
    # Those first that are named as the files are, since a pipeline may bring dozens.
    others.sort(
        key=lambda path: (
            not (is_named(found, path.name) or (word and word.casefold() in path.name.casefold()))
        )
    )
    tables = [path for path in others if ending(path) in (*_TABLES, ".node")]
    images = [path for path in others if is_image(path) and not is_dense(path)]
    fitting: dict[int, dict[Path, Atlas]] = {}
    for path in tables[:_TABLES_TO_OPEN] + images[:_IMAGES_TO_OPEN]:
        with suppress(InputError):
            atlas = load_atlas(path)
            fitting.setdefault(found.contents.fit(atlas), {})[path] = atlas
    best = fitting[max(fitting)] if any(fitting) else {}
    if not are_one(list(best.values())):
        best = {path: atlas for path, atlas in best.items() if is_named(found, path.name)} or best
    if not are_one(list(best.values())):
        listing = "".join(f"\n  --atlas {shown(path)}" for path in best)
        raise InputError(f"Several atlases fit the files. Run the command again with the right one:{listing}")
    return next(iter(best), None)


def are_one(atlases: list[Atlas]) -> bool:
    """As a label image and the table of its centres are."""
    return all(
        a.centres is not None
        and b.centres is not None
        and a.n_regions == b.n_regions
        and np.allclose(a.centres, b.centres, atol=1)
        for a, b in pairwise(atlases)
    )

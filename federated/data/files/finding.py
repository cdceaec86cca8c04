"""Find each subject's files."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from federated.data.faults import fault
from federated.data.files import bids, runs
from federated.data.files.patterns import Pattern
from federated.data.subjects.table import Ids, Subject
from federated.data.subjects.visits import Visits, match_visits
from federated.data.tables.cells import code
from federated.errors import SubjectError
from federated.settings.data import DataSettings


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
        found = [
            (pattern, path)
            for pattern in (each.at_site(site) for each in patterns)
            for path in pattern.files()
            if not bids.is_beside_a_scan(path) and bids.has_entities(path, data.entities)
        ]
        if found:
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

"""Find each subject's files."""

from collections.abc import Iterator
from pathlib import Path

from federated.errors import SubjectError
from federated.settings.data import DataSettings
from federated.site.data import bids
from federated.site.data.faults import fault
from federated.site.data.patterns import TOKEN, Pattern
from federated.site.data.subjects import Subject


def one_file_each(data: DataSettings) -> bool:
    """Otherwise the features are tables with a row for each subject."""
    return data.kind != "features" or any("{id}" in str(path) for path in data.files)


def attach_files(data: DataSettings, subjects: list[Subject]) -> tuple[list[Path], list[SubjectError]]:
    """Fill in `Subject.files`. Returns the files that have no row, and the faults."""
    strays: list[Path] = []
    faults: list[SubjectError] = []
    found = 0
    for pattern, candidates in _searches(data, subjects):
        by_key: dict[str, list[Subject]] = {}
        for subject in candidates:
            by_key.setdefault(subject.key, []).append(subject)
        longest = 2 + max((len(TOKEN.findall(key)) for key in by_key), default=0)  # 2 for "sub-"
        for path in pattern.files():
            if (
                path.suffix == ".json"
                or bids.is_confounds(path)
                or not bids.has_entities(path, data.entities)
            ):
                continue
            found += 1
            owners = sorted(pattern.owners(path, by_key, longest))
            if not owners:
                strays.append(path)
            elif len(owners) > 1:
                cause = "A file's name fits several subjects. In `files`, spell out the text around {id}."
                faults.append(fault(path, cause, f"It could be {' or '.join(owners)}."))
            else:
                for subject in by_key[owners[0]]:
                    subject.files = list(dict.fromkeys([*subject.files, path]))
    for subject in subjects:
        subject.files = bids.without_joined_runs(subject.files)
    where = ", ".join(map(str, data.files))
    if not found:
        also = " and `entities`" if data.entities else ""
        raise fault(where, f"No file matches `files`{also}. Paths start at the folder of the settings file.")
    if len(strays) == found:
        ids = ", ".join(subject.id for subject in subjects[:3])
        cause = (
            "No file's name holds an id from the subject table. Check `id`, and the place of {id} in `files`."
        )
        raise fault(where, cause, f"The first file is {strays[0].name} and the first ids are {ids}.")
    return strays, faults


def _searches(data: DataSettings, subjects: list[Subject]) -> Iterator[tuple[Pattern, list[Subject]]]:
    named = [subject for subject in subjects if subject.id]
    for pattern in (pattern for path in data.files for pattern in _patterns(path, data.kind)):
        if "{site}" not in pattern.text:
            yield pattern, named
        elif data.site is None:
            raise fault(
                pattern.text, "`files` has {site}, but no `site` column is set. Write the folder's name."
            )
        else:
            for site in sorted({subject.site for subject in named} - {""}):
                yield pattern.at_site(site), [subject for subject in named if subject.site == site]


def _patterns(path: Path, kind: str) -> list[Pattern]:
    if "{id}" in str(path):
        return [Pattern.parse(path)]
    if kind in bids.FOLDER_PATTERNS and (any(path.glob("sub-*/")) or path.name == "{site}"):
        return [Pattern.parse(path / inner) for inner in bids.FOLDER_PATTERNS[kind]]
    raise fault(
        path,
        "`files` is neither a BIDS folder nor a pattern. Put {id} where the subject's id stands in the "
        'name, as in "scans/{id}_*.txt".',
    )

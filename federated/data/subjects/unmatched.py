"""Values under `keep` and `drop` that no row has. A rule such as QC = "fail" may rightly match nobody."""

import re
from collections.abc import Iterator
from difflib import get_close_matches

from federated.data.faults import fault
from federated.data.subjects.table import Subject
from federated.data.tables.cells import code
from federated.errors import SubjectError
from federated.mappings import collect
from federated.settings.data import DataSettings, Range


def misspellings(data: DataSettings, subjects: list[Subject]) -> Iterator[SubjectError]:
    for setting, column, value, close in _unmatched(data, subjects):
        if close:
            cause = (
                f"A value under `{setting}` is in no row, but one much like it is. Correct it, or remove it."
            )
            yield fault(data.subjects[0], cause, f"It is {value!r}, and '{column}' has {close!r}.")


def notes(data: DataSettings, subjects: list[Subject]) -> Iterator[str]:
    for setting, column, value, close in _unmatched(data, subjects):
        if not close:
            yield f"`{setting}` lists {value!r}, which no row has in {column!r}. Check its spelling."


def _unmatched(data: DataSettings, subjects: list[Subject]) -> Iterator[tuple[str, str, str, str]]:
    """The setting, the column, the value, and a value of that column that was probably meant, if any."""
    for setting, conditions in (("keep", data.keep), ("drop", data.drop)):
        for column, condition in conditions.items():
            if isinstance(condition, Range):
                continue
            found = {code(subject.cells[column]) for subject in subjects}
            unlisted = collect((_outline(text), text) for text in sorted(found - set(map(code, condition))))
            for value in condition:
                if (key := code(value)) not in found:
                    close = get_close_matches(key, unlisted.get(_outline(key), []), n=1, cutoff=0.75)
                    yield setting, column, value, "".join(close)


def _outline(text: str) -> tuple[str, ...]:
    """What a slip leaves alone. Male and female, usable and unusable, or site1 and site2 differ in it."""
    return (text[:1], *re.findall(r"\d+", text))

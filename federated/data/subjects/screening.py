"""Rules that leave subjects out because of what the table says."""

import math
import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches

import numpy as np
from numpy.typing import NDArray

from federated.data.subjects.table import Subject
from federated.data.tables.cells import PLAIN_NUMBERS, ambiguous, code, number
from federated.errors import InputError, SubjectError, fault
from federated.mappings import collect
from federated.settings.data import Condition, DataSettings, Range


def failed(subject: Subject, conditions: Mapping[str, Condition]) -> list[str]:
    """The columns whose condition the subject does not meet."""
    return [column for column, condition in conditions.items() if not _meets(subject, column, condition)]


def is_held_out(subject: Subject, data: DataSettings) -> bool:
    return bool(data.held_out) and not failed(subject, data.held_out)


def _meets(subject: Subject, column: str, condition: Condition) -> bool:
    if not isinstance(condition, Range):
        return code(subject.cells[column]) in map(code, condition)
    low = -math.inf if condition.min is None else condition.min
    high = math.inf if condition.max is None else condition.max
    return low <= measurement(subject, column) <= high


def measurement(subject: Subject, column: str) -> float:
    """NaN if it is missing."""
    value = number(subject.cells[column])
    if value is None or math.isinf(value):
        cause = f"'{column}' holds text where a number is needed. Correct it, or list it under `missing`."
        raise fault(f"Line {subject.line} of the subject table", cause, f"It is '{subject.cells[column]}'.")
    return value


def check_numbers_are_clear(data: DataSettings, subjects: list[Subject]) -> None:
    """1,350 is 1.35 only if the table's other numbers have decimal commas."""
    conditions = [*data.keep.items(), *data.drop.items(), *data.held_out.items()]
    ranged = [column for column, rule in conditions if isinstance(rule, Range)]
    columns = [*data.within_sd, *data.covariates, *ranged, *[data.label or ""] * data.outcome.reads_numbers]
    cells = [(s, column, s.cells[column]) for s in subjects for column in columns if column in s.cells]
    if (i := ambiguous([cell for _, _, cell in cells])) is not None:
        subject, column, cell = cells[i]
        cause = f"'{column}' has a number that can be read in two ways. {PLAIN_NUMBERS}"
        raise fault(f"Line {subject.line} of the subject table", cause, f"It is '{cell}'.")


def sums(data: DataSettings, subjects: list[Subject]) -> NDArray[np.float64]:
    """Count, sum and sum of squares for each column of `within_sd`, in alphabetical order."""
    values = _measurements(data, subjects)
    return np.stack([(values**power).sum(axis=0) for power in range(3)], axis=1)


def leave_out_outliers(data: DataSettings, subjects: list[Subject], totals: NDArray[np.float64]) -> None:
    """`totals` is `sums` added over the whole study."""
    if np.size(totals) != 3 * len(data.within_sd):
        raise InputError("The sites screen on different numbers of columns. Give them the same `within_sd`.")
    count, total, squares = np.reshape(totals, (-1, 3)).T
    mean = total / np.maximum(count, 1)
    deviation = np.sqrt(np.maximum(squares - total * mean, 0) / np.maximum(count - 1, 1))
    rounding = 1e-7 * np.abs(mean)  # so that a constant column leaves nobody out
    for subject, values in zip(subjects, _measurements(data, subjects), strict=True):
        for i, (column, width) in enumerate(sorted(data.within_sd.items())):
            if abs(values[i] - mean[i]) > width * deviation[i] + rounding[i]:
                note = f"{values[i]:g}; the mean is {mean[i]:.4g} and the SD {deviation[i]:.4g}"
                subject.leave_out(f"{column} beyond {width:g} SD", note)


def _measurements(data: DataSettings, subjects: list[Subject]) -> NDArray[np.float64]:
    values = [[measurement(subject, column) for column in sorted(data.within_sd)] for subject in subjects]
    return np.array(values, dtype=np.float64).reshape(len(subjects), len(data.within_sd))


def misspellings(data: DataSettings, subjects: list[Subject]) -> Iterator[SubjectError]:
    for setting, column, value, close in _unmatched(data, subjects):
        if close:
            cause = (
                f"A value under `{setting}` is in no row, but one much like it is. Correct it, or remove it."
            )
            yield fault(data.subjects[0], cause, f"It is {value!r}, and '{column}' has {close!r}.")


def unmatched_values(data: DataSettings, subjects: list[Subject]) -> Iterator[str]:
    """Under `keep` and `drop`. A rule such as QC = "fail" may rightly match nobody."""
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

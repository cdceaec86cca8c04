"""Age, sex, motion, scanner and the like, from the subject table."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from federated.data.subjects.table import Subject
from federated.data.tables.cells import category, number
from federated.errors import SubjectError, fault
from federated.features.covariates import WORD_CODES, digest
from federated.settings.data import DataSettings
from federated.text import column_key, first_few


def cohort_fields(data: DataSettings, subjects: list[Subject]) -> dict[str, Any]:
    """All that a `Cohort` holds of covariates."""
    if not data.covariates:
        return {}
    worded, digests = in_words(data, subjects), np.zeros((len(subjects), len(data.covariates)), np.int64)
    for place in worded:
        cells = [subject.cells[data.covariates[place]] for subject in subjects]
        digests[:, place] = [digest(category(cell)) if cell else 0 for cell in cells]
    return {
        "covariates": values(data, subjects),
        "covariates_in_words": worded,
        "covariate_names": data.covariates_known_as,
        "categories": digests if worded else None,
    }


def values(data: DataSettings, subjects: list[Subject]) -> NDArray[np.float64]:
    """Subjects × covariates, with NaN for a missing value, and for a word that has no fixed code."""
    table = [[_value(subject.cells[column]) for column in data.covariates] for subject in subjects]
    return np.array(table, np.float64).reshape(len(subjects), len(data.covariates))


def in_words(data: DataSettings, subjects: list[Subject]) -> tuple[int, ...]:
    return tuple(
        place
        for place, column in enumerate(data.covariates)
        if _is_categorical(data, column) or any(number(s.cells[column]) is None for s in subjects)
    )


def faults(data: DataSettings, subjects: list[Subject]) -> Iterator[SubjectError]:
    for column in data.covariates:
        if _is_categorical(data, column):
            continue
        examples: dict[bool, Subject] = {}  # of a word, and of a number
        for subject in subjects:
            if cell := subject.cells[column]:
                examples.setdefault((value := number(cell)) is None, subject)
                if value is not None and math.isinf(value):
                    cause = f"The covariate '{column}' is infinite. Correct it, or list it under `missing`."
                    yield fault(f"Line {subject.line} of the subject table", cause, f"It is '{cell[:40]}'.")
        if len(examples) > 1:
            lines = " and ".join(str(subject.line) for subject in examples.values())
            cause = (
                f"The covariate '{column}' mixes words and numbers. Write all its values in one way, list "
                "the text under `missing`, or, if they are all categories, list it under `categorical`."
            )
            facts = f"One is '{examples[True].cells[column][:40]}'."
            yield fault(f"Lines {lines} of the subject table", cause, facts)


def notes(data: DataSettings, sites: list[list[Subject]], min_count: int) -> Iterator[str]:
    """Of the categories that no site has enough of."""
    for place in in_words(data, [subject for own in sites for subject in own]):
        column = data.covariates[place]
        counts = [Counter(category(s.cells[column]) for s in own if s.cells[column]) for own in sites]
        rare = {name for own in counts for name in own if name not in WORD_CODES}
        rare -= {name for own in counts for name, count in own.items() if count >= min_count}
        if rare:
            listing = first_few(sorted(f"'{name!s:.40}'" for name in rare), 5)
            yield (
                f"Values of '{column}' that fewer than {min_count} subjects have at any site, and that count "
                f"as missing: {listing}."
            )


def _is_categorical(data: DataSettings, column: str) -> bool:
    return column_key(column) in map(column_key, data.categorical)


def _value(cell: str) -> float:
    return value if isinstance(value := category(cell), float) else WORD_CODES.get(value, math.nan)

"""Age, sex, motion and the like, from the subject table."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from federated.errors import SubjectError
from federated.settings.data import DataSettings
from federated.site.data.faults import fault
from federated.site.data.subjects import Subject
from federated.tables.cells import code, number

# Fixed, so that sites agree on the codes without conferring.
_WORDS = {
    **dict.fromkeys(("m", "male", "man", "n", "no", "false"), 0.0),
    **dict.fromkeys(("f", "female", "woman", "y", "yes", "true"), 1.0),
}


def values(data: DataSettings, subjects: list[Subject]) -> NDArray[np.float64]:
    """Subjects × covariates, with NaN for a missing value."""
    return np.array([[_value(s.cells[column]) for column in data.covariates] for s in subjects], np.float64)


def in_words(data: DataSettings, subjects: list[Subject]) -> tuple[int, ...]:
    columns = enumerate(data.covariates)
    return tuple(i for i, column in columns if any(code(s.cells[column]) in _WORDS for s in subjects))


def faults(data: DataSettings, subjects: list[Subject]) -> Iterator[SubjectError]:
    for column in data.covariates:
        examples: dict[bool, Subject] = {}  # of a word, and of a number
        for subject in subjects:
            if (cell := subject.cells[column]) and _value(cell) is None:
                cause = (
                    f"The covariate '{column}' holds text that has no agreed code. Write numbers, M and F, "
                    "or yes and no; give each further category a column of its own; or list the text under "
                    "`missing`."
                )
                yield fault(f"Line {subject.line} of the subject table", cause, f"It is '{cell[:40]}'.")
            elif cell:
                examples.setdefault(code(cell) in _WORDS, subject)
        if len(examples) > 1:
            lines = " and ".join(str(subject.line) for subject in examples.values())
            cause = f"The covariate '{column}' mixes words and numbers. Write all its values in one way."
            yield fault(f"Lines {lines} of the subject table", cause)


def _value(cell: str) -> float | None:
    value = _WORDS.get(code(cell), number(cell))
    return None if value is None or math.isinf(value) else value

"""What callers hand to an estimator, checked."""

from collections.abc import Sequence
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.multiclass import check_classification_targets

from federated.analyses.linear.objective.losses import ClassWeight
from federated.errors import InputError

_UNKNOWN = ("None", "nan", "<NA>")  # as text, since pandas' NA can be neither true nor false


def strengths(values: float | Sequence[float], name: str) -> tuple[float, ...]:
    try:
        return tuple(dict.fromkeys(np.asarray(values, dtype=np.float64).ravel().tolist()))
    except (TypeError, ValueError):
        raise InputError(f"{name} must be made of numbers; got {values!r}.") from None


def two_classes(labels: np.ndarray) -> np.ndarray:
    check_classification_targets(labels)
    classes = np.unique(labels)
    if len(classes) == 1:
        raise InputError("y has only one class, and a classifier needs both cases and controls.")
    if len(classes) > 2:
        raise InputError(
            f"Only binary classification is supported. y has {len(classes)} classes; "
            "recode it as case or control."
        )
    return classes


def weight_of_classes(given: object, classes: np.ndarray) -> ClassWeight:
    if given is None or isinstance(given, str):
        return given
    known = classes.tolist()
    if isinstance(given, dict) and all(
        label in known and isinstance(weight, Real) and 1e-6 <= float(weight) <= 1e6
        for label, weight in given.items()
    ):
        return tuple(float(given.get(label, 1)) for label in known)
    raise InputError(
        f'class_weight is "balanced", or gives weights from 1e-6 to 1e6 for the classes {known}; '
        f"got {given!r}."
    )


def codes(values: ArrayLike, name: str, subjects: int) -> tuple[np.ndarray, NDArray[np.intp]]:
    """The distinct values, sorted, and which of them each subject has."""
    array = np.asarray(values)
    if array.shape != (subjects,):
        raise InputError(
            f"{name} needs one entry for each of the {subjects} rows of X; got shape {array.shape}."
        )
    remedy = f"{name} has a missing value, or mixes text and numbers. Give every row a value of one kind."
    # NumPy turns a list of text and NaN into text alone.
    if isinstance(values, list | tuple) and len({isinstance(value, str) for value in values}) > 1:
        raise InputError(remedy)
    try:
        distinct, codes = np.unique(array, return_inverse=True)
        if any(value is None or value != value for value in distinct.tolist()):
            raise InputError(remedy)
    except TypeError:
        raise InputError(remedy) from None
    return distinct, codes


def signs_or_unknown(y: ArrayLike, classes: np.ndarray, subjects: int) -> NDArray[np.int8]:
    """+1 for `classes[1]`, -1 for `classes[0]`, and 0 for a missing value."""
    labels, signs = np.asarray(y, dtype=object), dict(zip(classes.tolist(), (-1, 1), strict=True))
    if labels.shape != (subjects,) or any(v not in signs and str(v) not in _UNKNOWN for v in labels):
        raise InputError(f"y needs one of {classes.tolist()}, or None, for each of the {subjects} rows of X.")
    return np.array([signs.get(label, 0) for label in labels], dtype=np.int8)

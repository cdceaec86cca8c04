"""What callers hand to an estimator, checked: labels, sites, covariates and settings."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets

from federated.analyses.linear.objective.couplings import WITH_A_MEAN
from federated.analyses.linear.objective.losses import ClassWeight
from federated.data.tables.cells import category, code, is_missing
from federated.errors import InputError
from federated.estimators.columns import column_names, naming_text
from federated.features.covariates import WORD_CODES, digest
from federated.features.transform import Rows
from federated.outcomes.several_classes import MAX_CLASSES
from federated.site.setup import ONLY_SITE
from federated.text import column_key

FLOATS = [np.float64, np.float32]
_UNKNOWN = ("None", "nan", "<NA>", "NaT")  # as text, since pandas' NA can be neither true nor false


def grid_values(values: float | Sequence[float], name: str) -> tuple[float, ...]:
    try:
        return tuple(dict.fromkeys(np.asarray(values, dtype=np.float64).ravel().tolist()))
    except (TypeError, ValueError):
        raise InputError(f"{name} must be made of numbers; got {values!r}.") from None


def classes_of(labels: np.ndarray) -> np.ndarray:
    check_classification_targets(labels)
    classes = np.unique(labels)
    if len(classes) == 1:
        raise InputError("y has only one class, and a classifier needs both cases and controls.")
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"y has {len(classes):,} classes, over {MAX_CLASSES}. For a number, use MultisiteRegressor."
        )
    return classes


def class_targets(classes: np.ndarray) -> NDArray[np.int8]:
    return np.array((-1, 1) if len(classes) == 2 else range(1, len(classes) + 1), dtype=np.int8)


def two_classes(labels: np.ndarray) -> np.ndarray:
    if len(classes := classes_of(labels)) > 2:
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


def sites_and_groups(
    sites: ArrayLike | None, groups: ArrayLike | None, subjects: int, check: Callable[[Any], None]
) -> tuple[np.ndarray, NDArray[np.intp], NDArray[np.intp] | None]:
    """The sites' names, each row's site, and its group. `check` may refuse a group at several sites."""
    names, site_of = codes([ONLY_SITE] * subjects if sites is None else sites, "sites", subjects)
    if groups is None:
        return names, site_of, None
    group_of = codes(groups, "groups", subjects)[1]
    check(zip(group_of.tolist(), site_of.tolist(), strict=True))
    return names, site_of, group_of


def checked_features(estimator: Any, table: Any, width: int, *, finite: bool) -> np.ndarray:
    """To predict from. `width` is the number that it was trained on."""
    with naming_text(table):
        features = check_array(table, dtype=FLOATS, ensure_all_finite=finite, estimator=estimator)
    if features.shape[1] != width:
        raise InputError(
            f"X has {features.shape[1]} features, but {type(estimator).__name__} is expecting {width} "
            "features as input."
        )
    return features


def targets_or_unknown(y: ArrayLike, classes: np.ndarray, subjects: int) -> NDArray[np.float64]:
    """The `class_targets`, and NaN for a missing value."""
    labels = np.asarray(y, dtype=object)
    signs = dict(zip(classes.tolist(), class_targets(classes), strict=True))
    if labels.shape != (subjects,) or any(v not in signs and str(v) not in _UNKNOWN for v in labels):
        raise InputError(f"y needs one of {classes.tolist()}, or None, for each of the {subjects} rows of X.")
    return np.array([signs.get(label, np.nan) for label in labels], dtype=np.float64)


def numbers_or_unknown(y: ArrayLike, subjects: int) -> NDArray[np.float64]:
    """NaN for a missing value."""
    values = np.asarray(y, dtype=object)
    with suppress(TypeError, ValueError):
        numbers = np.array(
            [np.nan if str(value) in _UNKNOWN else value for value in values], dtype=np.float64
        )
        if numbers.shape == (subjects,) and not np.isinf(numbers).any():
            return numbers
    raise InputError(f"y needs a finite number for each of the {subjects} rows of X.")


NEW_SITE = -1


def no_sites(trained: np.ndarray, *, has_mean: bool) -> InputError:
    mean = ' For the mean model, name a site that did not train, as in sites=["new"] * len(X).'
    return InputError(
        f"The model was trained at {len(trained)} sites, and its prediction depends on the site. Pass "
        "sites=, with the site of every row. scikit-learn's tools, such as cross_val_predict and its "
        'scorers, drop that argument: for them, put the site in X, in a column called "site" or the one '
        f"that site_column names.{mean * has_mean}"
    )


def locate(
    sites: ArrayLike | None, subjects: int, trained: np.ndarray, *, has_mean: bool
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Each subject's site, and each such site's place among those `trained`, or NEW_SITE."""
    if sites is None:  # and they make no difference
        return np.zeros(subjects, dtype=np.intp), np.zeros(1, dtype=np.intp)
    names, site_of = codes(sites, "sites", subjects)
    known = {name: row for row, name in enumerate(trained.tolist())}
    if not has_mean and (unknown := [name for name in names.tolist() if name not in known]):
        raise InputError(
            f"The model has no weights for site {unknown[0]!r}; it was trained at "
            f"{', '.join(map(repr, known))}. To predict at a new site, use coupling={WITH_A_MEAN}."
        )
    spellings = {code(str(name)): name for name in known}
    for name in names.tolist():
        if name not in known and (meant := spellings.get(code(str(name)))) is not None:
            raise InputError(f"Site {name!r} did not train, but {meant!r} did. Write it in the same way.")
    return site_of, np.array([known.get(name, NEW_SITE) for name in names.tolist()], dtype=np.intp)


def rows_of(features: np.ndarray, covariates: Any) -> Rows:
    """`covariates` is a DataFrame, a Series, a dict of columns, an array or None."""
    if covariates is None:
        return Rows(features)
    names, columns = _columns(covariates)
    if not columns or any(np.shape(column) != (len(features),) for column in columns):
        raise InputError(f"covariates needs one row for each of the {len(features)} rows of X.")
    if len(set(map(column_key, names))) < len(names):
        raise InputError(f"Two of the covariates {list(names)} have the same name. Rename or drop one.")
    read = [_read(column, names[i] if names else i) for i, column in enumerate(columns)]
    in_words = tuple(i for i, (_, digests) in enumerate(read) if digests is not None)
    values = np.stack([own for own, _ in read], axis=1)
    blank = np.zeros(len(features), dtype=np.int64)
    digests = np.stack([blank if own is None else own for _, own in read], axis=1) if in_words else None
    return Rows(features, values, None, in_words, names, digests)


def _columns(given: Any) -> tuple[tuple[str, ...], list[Any]]:
    if isinstance(given, Mapping):
        return tuple(map(str, given)), list(given.values())
    if hasattr(given, "columns"):
        return column_names(given, "covariates"), [given[label] for label in given.columns]
    if hasattr(given, "name"):
        return (given.name,) if isinstance(given.name, str) and given.name else (), [given]
    cells = np.asarray(given, dtype=object)
    return (), list(cells.T) if cells.ndim == 2 else [cells]


def _read(column: Any, name: str | int) -> tuple[np.ndarray, np.ndarray | None]:
    """Its numbers and, if it holds text or has a categorical type, its categories' digests."""
    cells = [_cell(cell, name) for cell in np.asarray(column, dtype=object)]
    words, numbers = ([cell for cell in cells if isinstance(cell, kind)] for kind in (str, float))
    is_categorical = str(getattr(column, "dtype", "")).lower().startswith(("categor", "enum"))
    if words and numbers and not is_categorical:
        raise InputError(
            f"Covariate {name!r} mixes words and numbers, such as {words[0]!r} and {numbers[0]:g}. Write a "
            'missing value as NaN or, if they are all categories, convert it with astype("category").'
        )
    values = np.array([WORD_CODES.get(cell) if isinstance(cell, str) else cell for cell in cells], np.float64)
    if not (words or is_categorical):
        return values, None
    return values, np.array([0 if cell is None else digest(cell) for cell in cells], dtype=np.int64)


def _cell(cell: Any, name: str | int) -> str | float | None:
    if isinstance(cell, str):
        value = None if is_missing(cell) else category(cell)
    elif str(cell) in _UNKNOWN:
        value = None
    else:
        try:
            value = float(cell)
        except (TypeError, ValueError):  # such as the intervals of pandas.cut
            value = category(str(cell))
    if isinstance(value, float) and not np.isfinite(value):
        raise InputError(f"Covariate {name!r} has a value that is not finite. Write a missing value as NaN.")
    return value

"""Which columns of X are features, and which hold the site, the covariates or the group.

scikit-learn's tools hand on nothing but X when they predict, so whatever prediction needs can travel in it.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import _safe_indexing

from federated.data.tables.cells import number
from federated.errors import InputError
from federated.text import column_key, did_you_mean

Column = str | int


class Parts(NamedTuple):
    """Of X. A part that it lacks is None."""

    features: Any
    sites: Any
    covariates: Any
    groups: Any


@dataclass(frozen=True)
class NamedColumns:
    """Positions in X."""

    names: tuple[str, ...]  # of all columns; empty if X has none
    features: Sequence[int] | None = None  # None is every column
    width: int = 0  # known if some columns are not features
    site: int | None = None
    covariates: tuple[int, ...] = ()
    group: int | None = None

    @classmethod
    def of(
        cls,
        X: Any,
        site: Column | None = None,
        covariates: Column | Sequence[Column] | None = None,
        group: Column | None = None,
    ) -> Self:
        names = column_names(X, "X")
        listed = [] if covariates is None else np.ravel(np.asarray(covariates, dtype=object)).tolist()
        if site is None and group is None and not listed and not site_columns(names):
            return cls(names)
        width = _table(X).shape[1]
        at_site = None if site is None else position(site, "site_column", names, width)
        at_group = None if group is None else position(group, "group_column", names, width)
        at_covariates = tuple(position(column, "covariate_columns", names, width) for column in listed)
        for i in site_columns(names):
            if i not in (at_site, at_group, *at_covariates):
                if at_site is not None:
                    raise InputError(
                        f"The site is in column {names[at_site]!r} of X, so {names[i]!r} would be taken for "
                        "a feature. Drop one of the two."
                    )
                at_site = i
        taken = {at_site, at_group, *at_covariates}
        features = [i for i in range(width) if i not in taken]
        return cls(names, features, width, at_site, at_covariates, at_group)

    @property
    def feature_names(self) -> tuple[str, ...]:
        if self.features is None or not self.names:
            return self.names
        return tuple(self.names[i] for i in self.features)

    def matched(self, X: Any) -> Self:
        """The same columns in another table: by name if both have names, and then it may have others too."""
        if not (self.names and (names := column_names(X, "X"))):
            if self.features is None:
                return self.of(X)
            if (width := _table(X).shape[1]) != self.width:
                raise InputError(
                    f"X has {width:,} columns, and had {self.width:,} in training, counting those that are "
                    "not features. Give the same columns."
                )
            return self
        place = {name: i for i, name in enumerate(names)}
        if missing := [name for name in self.feature_names if name not in place]:
            raise InputError(
                f"X lacks {len(missing):,} of the features that the model was trained on, such as "
                f"{missing[0]!r}.{did_you_mean(missing[0], place.keys() - self.names)}"
            )
        features = [place[name] for name in self.feature_names]
        site = None if self.site is None else place.get(self.names[self.site])
        return replace(
            self,
            names=names,
            width=len(names),
            features=None if features == list(range(len(names))) else features,
            site=next(iter(site_columns(names)), None) if site is None else site,
            covariates=tuple(place[self.names[i]] for i in self.covariates if self.names[i] in place),
            group=None,
        )

    def split(self, X: Any, sites: Any = None, covariates: Any = None, groups: Any = None) -> Parts:
        """What is given beside X takes the place of its column."""
        if self.features is None:
            return Parts(X, sites, covariates, groups)
        table = _table(X)

        def part(given: Any, positions: int | list[int] | None) -> Any:
            return (
                _safe_indexing(table, positions, axis=1) if given is None and positions is not None else given
            )

        return Parts(
            part(None, list(self.features)),
            part(sites, self.site),
            part(covariates, list(self.covariates) or None),
            part(groups, self.group),
        )


def column_names(table: Any, what: str) -> tuple[str, ...]:
    """Empty unless it is a DataFrame with some text among its columns' labels."""
    labels = list(getattr(table, "columns", ()))
    names = tuple(map(str, labels)) if any(isinstance(label, str) for label in labels) else ()
    if len(set(names)) < len(names):
        raise InputError(
            f"{what} has several columns called {Counter(names).most_common(1)[0][0]!r}. Keep one."
        )
    return names


def site_columns(names: Sequence[str]) -> list[int]:
    """A ColumnTransformer puts its own name and two underscores before a column's."""
    return [i for i, name in enumerate(names) if column_key(name.rpartition("__")[2]) in ("site", "siteid")]


@contextmanager
def naming_text(features: Any) -> Iterator[None]:
    """A failed conversion to numbers does not say which column is at fault."""
    try:
        yield
    except (TypeError, ValueError):
        for label in getattr(features, "columns", ()):
            if any(isinstance(cell, str) and number(cell) is None for cell in features[label]):
                raise InputError(
                    f"Column {label!r} of X holds text, so it cannot be a feature. Drop it, or name it in "
                    "site_column, covariate_columns or group_column."
                ) from None
        raise


def _table(X: Any) -> Any:
    if not (hasattr(X, "columns") or isinstance(X, np.ndarray) or issparse(X)):
        X = np.asarray(X, dtype=object)
    if len(X.shape) != 2:
        raise InputError(
            f"X needs a row for each subject and a column for each feature; got shape {X.shape}."
        )
    return X


def position(column: object, parameter: str, names: tuple[str, ...], width: int) -> int:
    if isinstance(column, str):
        if column in names:
            return names.index(column)
        remedy = (
            did_you_mean(column, names)
            if names
            else " X has no names: give a DataFrame, or the column's position. In a pipeline, call "
            'set_output(transform="pandas").'
        )
        raise InputError(f"{parameter} names {column!r}, which is not a column of X.{remedy}")
    if not isinstance(column, Integral) or isinstance(column, bool) or not -width <= int(column) < width:
        raise InputError(
            f"{parameter} needs a name, or a position among X's {width} columns; got {column!r}."
        )
    return int(column) % width

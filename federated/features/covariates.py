"""Covariates as columns of numbers, and their linear effects within sites. NaN is missing."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from federated.text import column_key

CODINGS = ("words", "0 and 1", "1 and 2", "only 1", "other numbers")
DIGEST_BYTES = 4
MOST_CATEGORIES = 100
MATCHED_BY_NAME = (
    "They are matched by name. Where a column is only named otherwise, say so under [data], as in "
    'covariate_names = { AGE_AT_SCAN = "age" }.'
)


def covariate_listing(names: Iterable[str]) -> str:
    """The same for any two sites whose covariates match."""
    return ", ".join(sorted(map(column_key, names))) or "none"


def digest(category: str | float) -> int:
    """What stands for a category in messages and saved models. It is never 0, which is a missing value."""
    text = category if isinstance(category, str) else f"{category + 0.0:.12g}"
    return int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest()[:DIGEST_BYTES]) or 1


# Fixed, so that a column of these alone is one column of 0 and 1 at any site.
WORD_CODES = {"m": 0.0, "f": 1.0, "n": 0.0, "y": 1.0}
TWO_WORDS = tuple(map(digest, WORD_CODES))


@dataclass(frozen=True)
class Coding:
    """A study's covariates in order. One with categories becomes a column of 0 and 1 for each."""

    names: tuple[str, ...]
    categories: tuple[tuple[int, ...], ...]  # the digests of each one's

    @classmethod
    def plain(cls, names: Sequence[str]) -> Self:
        return cls(tuple(names), ((),) * len(names))

    @property
    def columns(self) -> tuple[str, ...]:
        """The covariate that each column is of."""
        pairs = zip(self.names, self.categories, strict=True)
        return tuple(name for name, categories in pairs for _ in categories or [0])

    def to_json(self) -> dict[str, list[int]]:
        return dict(zip(self.names, map(list, self.categories), strict=True))

    @classmethod
    def from_json(cls, stored: dict[str, list[int]]) -> Self:
        if any(len(categories) > MOST_CATEGORIES for categories in stored.values()):
            raise ValueError("a covariate has too many categories")
        return cls(tuple(stored), tuple(tuple(map(int, categories)) for categories in stored.values()))


def common(digests: NDArray[np.int64], least: int) -> NDArray[np.int64]:
    """The categories that at least so many have."""
    found, counts = np.unique(digests[digests != 0], return_counts=True)
    return found[counts >= least]


def exposed(
    digests: NDArray[np.int64], trains: NDArray[np.bool_], tested: NDArray[np.bool_], least: int
) -> NDArray[np.bool_]:
    """The subjects whose category must stay out of a split's sums.

    A category may be at one site only. So if the split leaves out only one or two who have it, a few more
    stay out, or the difference from the sums over everybody would be close to one subject's features.
    """
    hidden = np.zeros(len(digests), dtype=bool)
    for category in common(digests[tested], 1):
        members = digests == category
        short = (least + 1) // 2 - np.count_nonzero(members & tested)
        hidden[np.flatnonzero(members & trains)[: max(short, 0)]] = True
    return hidden | ~np.isin(digests, [0, *common(digests[trains & ~hidden], least)])


def label(names: Sequence[str], place: int) -> str:
    """How a message calls a covariate."""
    return f"Covariate '{names[place]}'" if names else f"Covariate {place + 1}"


def codings(covariates: np.ndarray, in_words: Sequence[int]) -> NDArray[np.int64]:
    """Covariates × CODINGS, with a 1 for the way in which each is written, if it has a value."""
    found = np.zeros((covariates.shape[1], len(CODINGS)), dtype=np.int64)
    for i, column in enumerate(covariates.T):
        if values := set(column[~np.isnan(column)].tolist()):
            fits = (i in in_words, values - {1} == {0}, values - {1} == {2}, values == {1}, True)
            found[i, fits.index(True)] = 1
    return found


def clashes(summed_codings: np.ndarray) -> dict[int, str]:
    """Sex as M and F, as 0 and 1 and as 1 and 2 cannot be matched up: no table says which is which."""
    found = {}
    for place, counts in enumerate(summed_codings):
        words, from_zero, from_one, only_one, others = counts > 0
        if words and (from_zero or from_one or only_one or others):
            found[place] = "is written in words at one site and in numbers at another"
        elif from_zero and from_one and not others:
            found[place] = "is written as 0 and 1 at one site and as 1 and 2 at another"
    return found


def clash(summed_codings: np.ndarray, names: Sequence[str] = ()) -> str | None:
    return next((f"{label(names, place)} {how}." for place, how in clashes(summed_codings).items()), None)


def centred(covariates: np.ndarray, least: int) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """A missing value becomes 0. So does a column that sets apart under `least` subjects; it is marked."""
    design, withheld = np.zeros(covariates.shape), np.zeros(covariates.shape[1], dtype=np.int64)
    for i, column in enumerate(covariates.T):
        known = ~np.isnan(column)
        unusual = known.sum() - np.unique(column[known], return_counts=True)[1].max(initial=0)
        withheld[i] = 0 < unusual < least
        if unusual and not withheld[i]:
            design[known, i] = column[known] - column[known].mean()
    return design, withheld


def slopes(gram: np.ndarray, products: np.ndarray) -> NDArray[np.float64]:
    """Least squares. A covariate that varies within no site has no slope; copies of one share theirs."""
    unit = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))[:, None]
    return np.linalg.pinv(gram / unit / unit.T, 1e-10, hermitian=True) @ (products / unit) / unit


def standardised(covariates: np.ndarray, trains: NDArray[np.bool_]) -> NDArray[np.float32]:
    """By the rows that train. A missing value is 0, and so is a column that does not vary among them."""
    scores = np.zeros(covariates.shape, dtype=np.float32)
    for i, column in enumerate(covariates.T):
        known = column[trains & ~np.isnan(column)]
        if known.size and np.ptp(known):
            scores[:, i] = np.nan_to_num((column - known.mean()) / known.std())
    return scores

"""One linear model for each column, with an offset for each site, fitted from sums.

Centring within a site removes its offset, so the fit to pooled rows needs only the sums over sites of centred
squares and products. A column leaves out the subjects who lack it. Columns that lack the same subjects have
one *pattern*, and share the design's Gram matrix. The design's first column is the outcome that is tested.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

Floats = NDArray[np.float64]

LEVEL = 0.05  # of tests; intervals cover the rest
_NIL = 1e-10  # the share of a sum of squares that is taken for rounding
_FEW_PAIRS = 0.02  # per subject; even exact copies then add only about that share to a variance


def are_dependent(subjects: int, pairs: int) -> bool:
    """Whether there are enough ordered pairs of subjects within groups to matter to a standard error."""
    return pairs > _FEW_PAIRS * subjects


class Counts(NamedTuple):
    """One site's, or their totals."""

    subjects: int  # who are analysed
    cases: int  # none, if the outcome is a number
    sites: int
    groups: int  # of relatives or of one person's scans, counting each other subject as one
    pairs: int  # ordered, within groups
    incomplete: int  # left out for a missing covariate
    repeated: int  # left out as someone whom another simulated site has too
    with_gaps: int  # analysed, but missing from some columns
    min_count: int


class Patterns(NamedTuple):
    """Sums for each pattern of missing values."""

    subjects: np.ndarray
    sites: np.ndarray
    groups: np.ndarray
    gram: Floats  # patterns × terms × terms


class Sample:
    """One site's rows. `values` is subjects × columns, with NaN where one is missing."""

    def __init__(self, values: np.ndarray, design: np.ndarray, groups: NDArray[np.intp]) -> None:
        order = np.argsort(groups, kind="stable")
        self.sizes = np.unique(groups, return_counts=True)[1]  # of the groups, whose rows lie together
        self.values = values[order].astype(np.float64, copy=False)
        self.gaps = np.isnan(self.values)
        _centre(self.values, self.gaps)
        self.design = design[order].astype(np.float64, copy=False)
        _centre(self.design, np.isnan(self.design))
        self._seen, self.pattern_of = _patterns(self.gaps)
        self._means = self._seen @ self.design / np.maximum(self._seen.sum(axis=1, keepdims=True), 1)

    @property
    def pairs(self) -> int:
        return int(self.sizes @ (self.sizes - 1))

    def rescale(self, terms: np.ndarray | float = 1.0, columns: np.ndarray | float = 1.0) -> None:
        self.design /= terms
        self._means /= terms
        self.values /= columns

    def patterns(self) -> Patterns:
        subjects = self._seen.sum(axis=1)
        gram = np.stack([self._seen @ (self.design * term[:, None]) for term in self.design.T], axis=1)
        gram -= subjects[:, None, None] * self._means[:, :, None] * self._means[:, None, :]
        groups = np.count_nonzero(self.by_group(self._seen.T), axis=0)
        return Patterns(subjects, np.minimum(subjects, 1), groups, gram)

    def squares(self) -> Floats:
        return np.einsum("ij,ij->j", self.values, self.values)

    def products(self) -> Floats:
        """Columns × terms."""
        return self.values.T @ self.design

    def combined(self, coefficients: Floats) -> Floats:
        """The design times each column's coefficients, centred among the subjects who have that column."""
        fitted = self.design @ coefficients.T
        fitted -= np.einsum("jt,jt->j", self._means[self.pattern_of], coefficients)
        fitted[self.gaps] = 0
        return fitted

    def by_group(self, rows: np.ndarray) -> np.ndarray:
        return np.add.reduceat(rows, np.cumsum(self.sizes) - self.sizes) if self.pairs else rows

    def group_scores(self, coefficients: Floats, contrast: Floats) -> Floats:
        """The three sums for each column that `EdgewiseFit.clustered` needs."""
        tested = self.combined(contrast)
        scores = self.by_group(tested * (self.values - self.combined(coefficients)))
        # A group's weight in the estimate, whether its members are independent or copies of each other.
        weights = np.maximum(self.by_group(tested**2), self.by_group(tested) ** 2)
        return np.stack([(scores**2).sum(axis=0), weights.sum(axis=0), (weights**2).sum(axis=0)])

    def own_fit(self, dependent: bool) -> "EdgewiseFit":
        """From this site's rows alone."""
        fit = EdgewiseFit.of(self.patterns(), self.pattern_of, self.products(), self.squares())
        if dependent and self.pairs:
            return fit.clustered(self.group_scores(fit.coefficients, fit.contrast))
        return fit


def _centre(values: Floats, gaps: NDArray[np.bool_]) -> None:
    """In place, with 0 in the gaps. Taking a value off first makes a constant column exactly 0."""
    if len(values):
        values -= np.fmax.reduce(values, axis=0)
        values[gaps] = 0
        values -= values.sum(axis=0) / np.maximum(len(values) - gaps.sum(axis=0), 1)
        values[gaps] = 0


def _patterns(gaps: NDArray[np.bool_]) -> tuple[Floats, NDArray[np.intp]]:
    """Patterns × subjects, with 1 for those who are present; and each column's pattern. The first is all."""
    pattern_of, (partial,) = np.zeros(gaps.shape[1], dtype=np.intp), np.nonzero(gaps.any(axis=0))
    seen = np.ones((1, len(gaps)))
    if len(partial):
        bits = np.ascontiguousarray(np.packbits(gaps[:, partial], axis=0).T)
        _, first, places = np.unique(bits.view(f"V{bits.shape[1]}"), return_index=True, return_inverse=True)
        pattern_of[partial] = 1 + places.ravel()
        seen = np.vstack([seen, ~gaps[:, partial[first]].T])
    return seen, pattern_of


def inverse_of_covariates(gram: Floats, whole: Floats) -> tuple[Floats, NDArray[np.intp]]:
    """Pseudo-inverses, with zeros for the outcome, and ranks. `whole` is each term's sum of squares."""
    unit = np.sqrt(np.where(whole > 0, whole, 1))[1:]
    spectrum, vectors = np.linalg.eigh(gram[..., 1:, 1:] / unit / unit[:, None])
    vectors /= unit[:, None]
    kept, inverse = spectrum > _NIL, np.zeros_like(gram)
    inverse[..., 1:, 1:] = (vectors / np.where(kept, spectrum, np.inf)[..., None, :]) @ vectors.mT
    return inverse, kept.sum(axis=-1)


def contrast_of(gram: Floats, inverse: Floats) -> Floats:
    """The combination of terms that is the outcome less what the covariates explain of it."""
    contrast = -np.einsum("...st,...t->...s", inverse, gram[..., 0])
    contrast[..., 0] = 1
    return contrast


@dataclass(frozen=True)
class EdgewiseFit:
    """Every field has a row for each column. A column that cannot be tested has a NaN variance."""

    subjects: np.ndarray
    groups: np.ndarray
    parameters: np.ndarray  # offsets, covariates and the outcome
    contrast: Floats
    information: Floats  # the contrast's sum of squares
    null_coefficients: Floats  # of the model without the outcome
    null_squares: Floats  # of its residuals
    estimate: Floats
    residual_variance: Floats
    variance: Floats  # of the estimate
    df: Floats

    @classmethod
    def of(cls, patterns: Patterns, pattern_of: np.ndarray, products: Floats, squares: Floats) -> Self:
        whole = patterns.gram.diagonal(axis1=1, axis2=2).max(axis=0)
        inverse, rank = inverse_of_covariates(patterns.gram, whole)
        contrast = contrast_of(patterns.gram, inverse)
        information = np.einsum("pt,pt->p", contrast, patterns.gram[:, 0])[pattern_of]
        contrast, subjects = contrast[pattern_of], patterns.subjects[pattern_of]
        parameters = (patterns.sites + rank + 1)[pattern_of]
        rows = (np.einsum("jt,jt->j", row[pattern_of], products) for row in inverse.swapaxes(0, 1))
        null_coefficients = np.stack(list(rows), axis=1)
        null_squares = squares - np.einsum("jt,jt->j", null_coefficients, products)
        usable = (information > _NIL * whole[0]) & (null_squares > _NIL * squares) & (subjects > parameters)
        information = np.where(usable, information, np.nan)
        df = np.where(usable, subjects - parameters, np.nan)
        estimate = np.einsum("jt,jt->j", contrast, products) / information
        residual = np.maximum(null_squares - estimate**2 * information, 1e-15 * null_squares) / df
        return cls(
            subjects,
            patterns.groups[pattern_of],
            parameters,
            contrast,
            information,
            null_coefficients,
            null_squares,
            estimate,
            residual,
            residual / information,
            df,
        )

    @property
    def coefficients(self) -> Floats:
        return self.null_coefficients + np.nan_to_num(self.estimate)[:, None] * self.contrast

    def clustered(self, group_scores: Floats) -> Self:
        """With the sandwich variance, in which groups and not subjects are independent.

        Every parameter is charged to the groups, and the degrees of freedom are Satterthwaite's, since
        the usual ones give p-values that are too small when a few groups carry the estimate.
        """
        scores, weights, squared_weights = group_scores
        usable = (self.groups > self.parameters) & (scores > 0) & (squared_weights > 0) & (self.df > 0)
        free = np.where(usable, 1 - self.parameters / np.maximum(self.groups, 1), np.nan)
        df = np.maximum(free * weights**2 / np.where(usable, squared_weights, 1), 1)
        return replace(self, variance=scores / free / self.information**2, df=df)

    @property
    def t(self) -> Floats:
        return self.estimate / np.sqrt(self.variance)

    def cohens_d(self, apart: float) -> tuple[Floats, Floats, Floats]:
        """Between two values of the outcome that are so far `apart`; and the ends of its interval."""
        per_unit = apart / np.sqrt(self.residual_variance)
        d = self.estimate * per_unit
        reach = critical_t(self.df) * np.sqrt(self.variance * per_unit**2 + d**2 / (2 * self.df))
        return d, d - reach, d + reach

    def partial_r(self) -> tuple[Floats, Floats, Floats]:
        """With the ends of Fisher's interval, widened by as much as groups widen the estimate's."""
        free = self.subjects - self.parameters
        z = np.arcsinh(self.estimate * np.sqrt(self.information / (self.residual_variance * free)))
        inflation = self.variance * self.information / self.residual_variance
        reach = special.ndtri(1 - LEVEL / 2) * np.sqrt(inflation / np.maximum(free - 1, 1e-9))
        return np.tanh(z), np.tanh(z - reach), np.tanh(z + reach)


def critical_t(df: Floats) -> Floats:
    distinct, places = np.unique(df, return_inverse=True)
    return special.stdtrit(distinct, 1 - LEVEL / 2)[places]


def two_sided_p(t: Floats, df: Floats) -> Floats:
    return 2 * special.stdtr(df, -np.abs(t))


def false_discovery_rate(p: Floats) -> Floats:
    """Benjamini and Hochberg's adjusted p-values, among those that are not NaN."""
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    q = np.full(len(p), np.nan)
    q[order] = np.minimum.accumulate((p[order] * len(order) / np.arange(1, len(order) + 1))[::-1])[::-1]
    return q

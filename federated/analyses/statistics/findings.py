"""What the statistics find. docs/reference/results.md describes every field."""

import base64
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import PlainSerializer, PlainValidator
from scipy import special

from federated.analyses.statistics.regression import LEVEL, Counts, Floats, false_discovery_rate, two_sided_p


def _array(dtype: str) -> tuple[PlainValidator, PlainSerializer]:
    """In JSON an array is its bytes in base64, since digits would take twice the room, and have no NaN."""
    return (
        PlainValidator(lambda text: np.frombuffer(base64.b64decode(text), dtype)),
        PlainSerializer(lambda values: base64.b64encode(values.astype(dtype).tobytes()).decode()),
    )


Numbers = Annotated[np.ndarray, *_array("<f8")]
Wholes = Annotated[np.ndarray, *_array("<i4")]


@dataclass(frozen=True, eq=False)
class Heterogeneity:
    """Of the sites' own estimates. All but `sites` are NaN where fewer than two sites have one."""

    sites: Wholes
    Q: Numbers
    tau2: Numbers
    estimate: Numbers  # under random effects
    standard_error: Numbers

    @property
    def I2(self) -> Floats:
        return np.maximum(self.Q - (self.sites - 1), 0) / np.maximum(self.Q, 1e-300)

    @property
    def p(self) -> Floats:
        """Of Q."""
        return special.chdtrc(self.sites - 1.0, self.Q)


@dataclass(frozen=True, eq=False)
class Tests:
    """One family of tests, with an entry for each column. It is NaN where a column cannot be tested."""

    subjects: Wholes
    estimate: Numbers  # cases less controls, or the change for one unit of the outcome
    standard_error: Numbers
    df: Numbers
    effect: Numbers  # Cohen's d, or the partial correlation
    effect_low: Numbers
    effect_high: Numbers
    heterogeneity: Heterogeneity
    p_fwe: Numbers | None  # by the largest statistic, if there were permutations
    q_permuted: Numbers  # like `q`, but from the permutations, or else from their variance and skewness

    @property
    def t(self) -> Floats:
        return self.estimate / self.standard_error

    @cached_property
    def p(self) -> Floats:
        return two_sided_p(self.t, self.df)

    @cached_property
    def q(self) -> Floats:
        return false_discovery_rate(self.p)

    @property
    def passes(self) -> np.ndarray:
        """The discoveries. `q` alone finds too many if features are skewed, or sites differ in variance."""
        return np.maximum(self.q, self.q_permuted) <= LEVEL

    def ranking(self) -> np.ndarray:
        """The columns that were tested, with the smallest p first."""
        return np.lexsort((-np.abs(self.t), self.p))[: np.count_nonzero(~np.isnan(self.p))]


@dataclass(frozen=True, eq=False)
class Component:
    """Connected edges, all beyond the threshold of the network-based statistic."""

    edges: Wholes
    p: float


@dataclass(frozen=True, eq=False)
class Forest:
    """One site's own results, for each of `Findings.plotted`."""

    estimate: Numbers
    standard_error: Numbers


@dataclass(frozen=True, eq=False)
class Findings(Tests):
    """The tests of the features, and all else that was found."""

    counts: Counts
    dependent: bool  # whether standard errors allow for groups
    permutations: int
    threshold: float
    components: list[Component] | None  # the largest first, if there were permutations of edges
    networks: Tests | None
    network_pairs: list[tuple[str, str]]
    plotted: Wholes  # the strongest features
    site_estimates: dict[str, Forest]
    withheld: dict[str, str]  # why each other site gave none

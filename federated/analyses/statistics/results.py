"""A study's result as it is stored: the summary that may be shared, and the findings that may not."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from federated.analyses.statistics.findings import Findings, Tests
from federated.analyses.statistics.regression import LEVEL, false_discovery_rate
from federated.features.edges import edge_ends
from federated.results.support import Regions, regions_for
from federated.storage.formats import check_format

FORMAT = 1


@dataclass(frozen=True)
class Discoveries:
    """How many of a family's tests are significant."""

    tested: int
    by_fdr: int
    by_both_fdrs: int
    by_fwe: int | None
    heterogeneous: int  # by the false discovery rate of Q
    median_i2: float | None

    @classmethod
    def of(cls, tests: Tests) -> "Discoveries":
        i2 = tests.heterogeneity.I2
        return cls(
            int(np.sum(tests.p >= 0)),
            int(np.sum(tests.q <= LEVEL)),
            int(tests.passes.sum()),
            None if tests.p_fwe is None else int(np.sum(tests.p_fwe <= LEVEL)),
            int(np.sum(false_discovery_rate(tests.heterogeneity.p) <= LEVEL)),
            None if np.isnan(i2).all() else round(float(np.nanmedian(i2)), 2),
        )


@dataclass(frozen=True)
class SharedSummary:
    """What may be shared: nothing about one feature or one site, and no sign or size of an effect."""

    outcome: str  # in a sentence
    measure: str
    covariates: list[str]
    noun: str  # "edge" or "feature"
    group_noun: str  # "network", or "area" if regions are grouped by where they lie
    sites: int
    subjects: int
    cases: int | None
    is_rounded: bool  # those two, to the nearest 10
    left_out: int | None  # of the cohort, if any were; always rounded
    dependent: bool
    has_wider_gaps: bool  # as real sites make them
    permutations: int
    permutations_asked: int
    threshold: float
    features: Discoveries
    networks: Discoveries | None
    components: list[tuple[int, float]] | None  # the edges and p of the largest few


@dataclass(frozen=True, eq=False)
class StudyResult:
    summary: SharedSummary
    findings: Findings | None = None
    feature_names: list[str] = field(default_factory=list)
    atlas: dict[str, Any] | None = None
    format: int = FORMAT

    def __post_init__(self) -> None:
        check_format("These statistics", self.format, FORMAT)

    @cached_property
    def regions(self) -> Regions | None:
        assert self.findings
        return regions_for(len(self.findings.estimate), self.summary.measure, self.atlas)

    def names(self, column: int) -> list[tuple[str, str]]:
        """An edge's two regions, or a feature. Each is a name, and a centre if it has one."""
        if regions := self.regions:
            return [(regions.names[end], regions.centre(end)) for end in edge_ends(np.array(column))]
        return [(self.feature_names[column] if self.feature_names else f"Feature {column}", "")]

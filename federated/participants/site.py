"""A site's answers to the requests in participants.proto."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from federated.features.covariates import WORD_CODES, codings, digest
from federated.participants.table import EXTRA_COLUMNS, NAME_BYTES, are_enough, cell_of, safe_rows, table_sums
from federated.protocol import participants_pb2 as messages
from federated.protocol.arrays import pack
from federated.protocol.envelope_pb2 import Release
from federated.protocol.participants_pb2 import SmallCountsRequest as Counts
from federated.protocol.scoring_pb2 import Predictions
from federated.protocol.thresholds import MAX_THRESHOLD, Threshold
from federated.site.privacy.operation import Operation, Output, Ranges, no_choices
from federated.site.privacy.small_counts import require_classes
from federated.site.site import Site

_MOST_REASONS, _MOST_TESTED = 10_000, 1_000_000
_EXTREME = 1e30  # beyond which a square cannot be masked

RULES = Output(
    title="The site's rules",
    holds="The site describes how it chose and prepared its subjects, for the methods section of the report. "
    "It gives the names of the columns by which it includes or excludes subjects, its thresholds, and how "
    "it cleans scans. If a rule lists values of a column, they are named only if that column has few "
    "different values and is not an id.",
    consent="always",
    is_release=True,
    since=2,
)
PARTICIPANTS = Output(
    title="Sums for Table 1 and the flow of participants",
    holds="For each diagnosis, the site counts the rows that it excluded for each reason. It also gives the "
    "count, the sum and the sum of squares of each covariate, of the lengths of the scans, and of the "
    "outcome if that is a number. A category of a covariate is named only if at least min_count subjects are "
    "in it. If a total is below min_count, the coordinator learns only that it is small.",
    consent="always",
    since=2,
)
SITE_TABLE = Output(
    title="The site's own Table 1",
    holds="The site gives the count, the mean and the standard deviation of each covariate, of the lengths "
    "of the scans, and of the outcome if that is a number. It gives them for each diagnosis, provided that "
    "at least min_count subjects are behind every figure.",
    consent="site_figures",
    is_release=True,
    since=2,
)


class _Table:
    def __init__(self, site: Site) -> None:
        cohort, coded = site.cohort, site.preparer.columns.rows
        self._cohort, self._least = cohort, site.policy.min_count
        self.n_classes = len(cohort.outcome.class_sizes(cohort.outcome.figures_of(cohort.labels)))
        trains = site.evaluation.trains
        strata = np.where(trains, 0, -self.n_classes)  # too few to be scored are too few to be described
        if not trains.all():
            strata[site.evaluation.scored_rows(Predictions())] = self.n_classes
        strata += cohort.outcome.class_of(cohort.labels)
        self.sizes = np.bincount(strata[strata >= 0], minlength=2 * self.n_classes)
        blank = np.full(len(cohort.labels), np.nan)
        volumes = np.array(cohort.provenance.volumes or blank, dtype=np.float64)
        columns = [*(() if coded.covariates is None else coded.covariates.T)]
        columns += [blank if self.n_classes > 1 else cohort.labels, np.where(volumes > 0, volumes, np.nan)]
        self.values = np.where(np.abs(columns) < _EXTREME, columns, np.nan).T
        self.names = [*coded.covariate_names, *map(str, range(len(columns) - len(coded.covariate_names)))]
        self._strata, self.codings = strata, codings(self.values, coded.covariates_in_words)
        self.sums = table_sums(self.values, strata, 2 * self.n_classes)

    def count(self, marks: NDArray[np.bool_]) -> NDArray[np.int64]:
        """Columns × strata, from subjects × columns."""
        return marks.T.astype(np.int64) @ (self._strata[:, None] == np.arange(len(self.sizes)))

    def marked(self, cells: Sequence[bool]) -> NDArray[np.bool_]:
        """Subjects × columns, from columns × strata."""
        return np.reshape(cells, (-1, len(self.sizes))).T[self._strata]

    def filled(self, request: messages.BreakdownRequest) -> np.ndarray:
        """The values. The median is one of them, since a fraction would show that somebody was filled in."""
        values = self.values.copy()
        for row, column in np.argwhere(np.isnan(values) & self.marked(request.filled)):
            own, low = self.values[:, column], request.low[column]
            alike = own[(self._strata == self._strata[row]) & ~np.isnan(own)]
            known = np.sort(alike if alike.size else own[~np.isnan(own)])
            if low >= 0 or known.size:
                values[row, column] = low if low >= 0 else known[known.size // 2]
        return values

    def breakdown(self, request: messages.BreakdownRequest) -> NDArray[np.float64]:
        sums = table_sums(self.filled(request), self._strata, len(self.sizes))
        sums[..., 0] = np.where(np.reshape(request.filled, sums.shape[:2]), self.sizes, sums[..., 0])
        sums[..., 0] *= np.reshape(request.counted, sums.shape[:2])
        sums[..., 1:] *= np.reshape(request.summed, (-1, 2, 1)).repeat(self.n_classes, axis=1)
        sums[np.array(request.low) >= 0, :, 1] = 0  # of two values, each site's rarer one is a small count
        return sums

    def small_counts(self, counts: Counts.Counts, request: messages.BreakdownRequest) -> np.ndarray:
        values, low = self.filled(request), np.where(np.array(request.low) < 0, np.nan, request.low)
        is_missing, is_high, is_low = np.isnan(values), values == low + 1, values == low
        if counts == Counts.VALUES:
            known, missing, high, lower = map(self.count, (~is_missing, is_missing, is_high, is_low))
            return np.dstack([known, missing, self.sums[..., 1].astype(np.int64), high, lower])
        if counts == Counts.ABSENT:
            found = np.dstack([*map(self.count, (is_high, is_low, is_missing & self.marked(request.filled)))])
        else:
            is_summed = is_high & self.marked(np.repeat(request.summed, self.n_classes).tolist())
            found = self.count(~is_missing & ~(is_summed @ np.equal.outer(self.names, self.names)))
        by_class = found.reshape(len(found), 2, self.n_classes, -1)
        return by_class if counts == Counts.OTHERS_BY_CLASS else by_class.sum(axis=2)

    def category_names(self) -> NDArray[np.int32]:
        """Sites that have a category send the same bytes, so their mean is its name and points to no site."""
        cohort, found = self._cohort, np.zeros((len(self.names), 1 + NAME_BYTES), dtype=np.int32)
        known = {digest(word): word for word in WORD_CODES} | dict(cohort.provenance.categories)
        for row, name, values in zip(found[:-2], self.names, self.values.T, strict=False):
            if cohort.categories is not None and (values == 1).sum() >= self._least:
                digests = cohort.categories[values == 1, cohort.rows.places([name])[0]]
                if text := known.get(int(digests[0]), "").encode(errors="replace")[:NAME_BYTES]:
                    row[: 1 + len(text)] = 1, *text
        return found


def _exclusions(site: Site, request: messages.BreakdownRequest) -> NDArray[np.int64]:
    """The lines of the flow × (classes, and none)."""
    *lines, other = request.line_of_reason
    line_of, outcome = dict(zip(request.reasons, lines, strict=True)), site.cohort.outcome
    targets: list[list[float | None]] = [[] for _ in request.line_of_reason]
    for reason, target in site.cohort.provenance.excluded:
        if (line := line_of.get(reason, other)) >= 0:
            targets[line].append(target)
    return np.array([outcome.count_classes(each, site.part(_Table).n_classes) for each in targets])


def _rules(site: Site, _: messages.RulesRequest) -> Release:
    provenance, policy = site.cohort.provenance, site.policy
    exclusions = [rule._asdict() for rule in provenance.rules]
    return Release(
        rules=messages.Rules(
            exclusions=exclusions,
            methods=provenance.methods,
            min_count=policy.min_count,
            is_simulated=policy.simulated,
        )
    )


def _headcount(site: Site, _: messages.HeadcountRequest) -> list[np.ndarray]:
    table = site.part(_Table)
    return [table.sizes, table.codings[: -len(EXTRA_COLUMNS)], table.category_names()]


def _small_counts(site: Site, request: Counts) -> Threshold:
    rows = _exclusions(site, request.of)
    match request.counts:
        case Counts.ROWS:
            counts = rows.sum(axis=1)
        case Counts.ROWS_BY_CLASS:
            counts = rows
        case Counts.ROWS_WITH_A_CLASS:
            counts = np.column_stack([rows[:, :-1].sum(axis=1), rows[:, -1]])
        case _:
            counts = site.part(_Table).small_counts(request.counts, request.of)
    return Threshold(counts, request.least)


def _breakdown(site: Site, request: messages.BreakdownRequest) -> list[np.ndarray]:
    rows = _exclusions(site, request)
    by_class = rows * np.reshape(request.by_class, (-1, 1))
    return [rows.sum(axis=1), by_class, site.part(_Table).breakdown(request)]


def _site_table(site: Site, _: messages.SiteTableRequest) -> Release:
    table, least = site.part(_Table), max(site.policy.min_count, 1)
    sums, sizes = table.sums[:, : table.n_classes], table.sizes[: table.n_classes].tolist()
    if site.policy.simulated:
        return Release(site_table=pack(sums))
    require_classes(site.cohort.outcome.sizes_of(site.cohort.labels[site.evaluation.trains]), least)
    levels = [1 if table.names.count(name) > 1 else None for name in table.names]
    rows = [
        [cell_of(each, level) if each[0] else {"n": 0} for each in row]
        for row, level in zip(sums, levels, strict=True)
    ]
    is_whole = [are_enough(np.subtract(sizes, row[:, 0]).tolist(), least) for row in sums]
    shown = np.logical_and(safe_rows(rows, table.names, sizes, least), is_whole)  # type: ignore[arg-type]
    return Release(site_table=pack(sums * shown[:, None, None]))


def _limits(request: messages.BreakdownRequest) -> Ranges:
    yield "reasons", len(request.reasons), 0, _MOST_REASONS
    yield "lines", len(request.line_of_reason), 0, _MOST_REASONS + 1


def _test_limits(request: Counts) -> Ranges:
    yield "a threshold", request.least, 1, MAX_THRESHOLD
    yield "counts to test", request.least * len(request.of.line_of_reason), 0, _MOST_TESTED
    yield from _limits(request.of)


_of_participants = partial(Operation, sends=PARTICIPANTS, as_approved=no_choices)
OPERATIONS = (
    Operation(name="rules", sends=RULES, limits=no_choices, as_approved=no_choices, answer=_rules),
    _of_participants(name="headcount", limits=no_choices, answer=_headcount),
    _of_participants(name="small_counts", limits=_test_limits, answer=_small_counts),
    _of_participants(name="breakdown", limits=_limits, answer=_breakdown),
    Operation(
        name="site_table", sends=SITE_TABLE, limits=no_choices, as_approved=no_choices, answer=_site_table
    ),
)

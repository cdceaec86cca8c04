"""The coordinator's half. It asks for the sites' rules, the flow of participants and Table 1."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from federated.coordinator.cohorts import Cohorts
from federated.coordinator.federation import Federation
from federated.coordinator.sums import MALFORMED
from federated.errors import SiteError
from federated.features.covariates import CODINGS, clashes
from federated.mappings import collect
from federated.outcomes import Outcome
from federated.participants.small_counts import SafeBreakdown
from federated.participants.table import EXTRA_COLUMNS, cell_of
from federated.protocol.arrays import unpack
from federated.protocol.envelope_pb2 import Release, Request
from federated.protocol.participants_pb2 import (
    BreakdownRequest,
    HeadcountRequest,
    Rules,
    RulesRequest,
    SiteTableRequest,
)
from federated.protocol.thresholds import MAX_THRESHOLD
from federated.results.fields import Cell, Exclusion, Participants, Statement, TableRow

OTHER_RULES = "another rule, which not all sites have"
UNUSED_SITE = "the whole site is out of the study, or is not known"
_WORDS = {"f": "female", "m": "male", "y": "yes", "n": "no"}
_LONGEST_TEXT, _MOST_STATEMENTS = 1_000, 500


def describe(federation: Federation, cohorts: Cohorts, outcome: Outcome) -> Participants:
    """Nothing is summed unless every site has agreed, or the sum would be over a few."""
    releases = federation.releases(Request(rules=RulesRequest()))
    if refusing := [name for name, release in releases.items() if release.HasField("withheld")]:
        return {"not_approved_at": refusing}
    rules = {name: release.rules for name, release in releases.items()}
    min_count = max(each.min_count for each in rules.values())
    wording, names = _common_rules(rules.values()), _column_names(cohorts)
    sizes, codings, spellings = federation.total(Request(headcount=HeadcountRequest()))
    unmatched = {names[column]: how for column, how in clashes(codings).items()}
    for name, how in unmatched.items():
        logging.getLogger("federated").warning(
            "The covariate '%s' %s, so Table 1 and the subgroups leave it out. Write it alike.", name, how
        )
    written = dict(zip(CODINGS, codings.T > 0, strict=True))
    low = np.where(written["other numbers"], -1, written["1 and 2"])
    request = BreakdownRequest(
        reasons=wording,
        line_of_reason=range(len(wording) + 1),
        by_class=[True] * (len(wording) + 1),
        low=low.tolist() + [-1] * len(EXTRA_COLUMNS),
        filled=[False] * len(names) * len(sizes),
        counted=[True] * len(names) * len(sizes),
        summed=[True] * len(names) * 2,
    )
    has_rows = np.ones(len(wording) + 1, dtype=bool)
    if not all(each.is_simulated for each in rules.values()):
        selection = SafeBreakdown(federation, request, min(max(min_count, 1), MAX_THRESHOLD))
        has_rows = selection.of_flow()
        selection.of_table(names, preference=spellings[:, 0])
    request.summed[:] = (np.repeat([name not in unmatched for name in names], 2) & request.summed).tolist()
    excluded, split, sums = federation.total(Request(breakdown=request))
    texts, lines = np.array([*wording.values(), OTHER_RULES]), np.array(request.line_of_reason)
    exclusions = [
        Exclusion(
            rule="; or ".join(texts[has_rows & (lines == line)]),
            rows=total,
            by_class=split[line].tolist() if request.by_class[line] else None,
        )
        for line, total in enumerate(excluded.tolist())
        if total
    ]
    rows = _table(federation, request, names, sums.reshape(len(names), 2, -1, 4), sizes, spellings)
    return {
        "min_count": min_count,
        "methods": _statements({name: each.methods for name, each in rules.items()}),
        "criteria": _statements({name: _criteria(each) for name, each in rules.items()}),
        "exclusions": _at_unused_sites(cohorts.unused, outcome, len(sizes) // 2) + exclusions,
        "held_out": sizes[len(sizes) // 2 :].tolist(),
        "table": [row for row in rows if row["name"] not in unmatched],
        "unmatched": unmatched,
    }


def _table(
    federation: Federation,
    asked: BreakdownRequest,
    names: list[str],
    sums: np.ndarray,
    sizes: np.ndarray,
    spellings: np.ndarray,
) -> Iterator[TableRow]:
    """`sums` are columns × (training, held out) × classes × those of `table_sums`."""
    own = federation.releases(Request(site_table=SiteTableRequest()))
    tables = {name: _checked(name, release, sums[:, 0].shape) for name, release in own.items()}
    for column, (name, summed) in enumerate(zip(names, np.reshape(asked.summed, (-1, 2)), strict=True)):
        if column >= len(names) - len(EXTRA_COLUMNS) and not sums[column].any():
            continue
        level = asked.low[column] + 1 or None
        training, held_out = (
            _cells(part, level) if ok else None for part, ok in zip(sums[column], summed, strict=True)
        )
        fallback = f"category {names[: column + 1].count(name)}" if names.count(name) > 1 else str(level)
        at_sites = {site: _cells(table[column], level) for site, table in tables.items() if table is not None}
        missing = sizes.reshape(2, -1).sum(axis=1) - sums[column, ..., 0].sum(axis=1)
        yield TableRow(
            name=name,
            level=None if level is None else _spelt(spellings[column]) or fallback,
            missing=missing.astype(int).tolist(),
            training=training,
            held_out=held_out,
            sites={site: cells for site, cells in at_sites.items() if cells},
        )


def _common_rules(rules: Iterable[Rules]) -> dict[str, str]:
    """A sum for a rule that only one site has would be that site's own count."""
    texts = [{each.reason: each.rule[:_LONGEST_TEXT] for each in site.exclusions} for site in rules]
    common = [reason for reason in texts[0] if all(reason in site for site in texts)][:_MOST_STATEMENTS]
    is_alike = {reason: len({site[reason] for site in texts}) == 1 for reason in common}
    return {why: texts[0][why] if is_alike[why] else f"{why}, by each site's own rule" for why in common}


def _criteria(rules: Rules) -> list[str]:
    """The rules that the site has chosen, as against those that every study has."""
    return [each.rule for each in rules.exclusions if each.is_chosen]


def _statements(by_site: Mapping[str, Sequence[str]]) -> list[Statement]:
    pairs = (
        (text[:_LONGEST_TEXT], site) for site, texts in by_site.items() for text in texts[:_MOST_STATEMENTS]
    )
    return [
        {"text": text, "sites": None if len(set(sites)) == len(by_site) else sites}
        for text, sites in collect(pairs).items()
    ]


def _column_names(cohorts: Cohorts) -> list[str]:
    numbered = [f"Covariate {place + 1}" for place in range(cohorts.n_covariates)]
    return [*(cohorts.covariate_columns or numbered), *EXTRA_COLUMNS]


def _cells(sums: np.ndarray, level: int | None) -> list[Cell] | None:
    return [cell_of(each, level) for each in sums] if (sums[:, 0] > 0).all() else None


def _checked(site: str, release: Release, shape: tuple[int, ...]) -> np.ndarray | None:
    if release.HasField("withheld"):
        return None
    if tuple(release.site_table.shape) != shape:
        raise SiteError({site: MALFORMED})
    return unpack(release.site_table)


def _spelt(sums: np.ndarray) -> str:
    text = (sums[1:] // max(sums[0], 1)).astype(np.uint8).tobytes().rstrip(b"\0").decode(errors="ignore")
    return _WORDS.get(text, text)


def _at_unused_sites(targets: Sequence[float | None], outcome: Outcome, n_classes: int) -> list[Exclusion]:
    counts = outcome.count_classes(targets, n_classes).tolist()
    return [Exclusion(rule=UNUSED_SITE, rows=len(targets), by_class=counts)] if targets else []

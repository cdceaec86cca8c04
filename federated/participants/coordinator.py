"""The coordinator's half. It counts first, and asks for sums only where enough subjects are behind them."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from federated.coordinator.cohorts import Cohorts
from federated.coordinator.federation import Federation
from federated.coordinator.sums import MALFORMED
from federated.errors import SiteError
from federated.mappings import collect
from federated.outcomes import Outcome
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
from federated.results.fields import Cell, Exclusion, Participants, Statement, TableRow

OTHER_RULES = "another rule, which not all sites have"
UNUSED_SITE = "the site has no usable subject, or is not known"
_WORDS = {"f": "female", "m": "male", "y": "yes", "n": "no"}
_LONGEST_TEXT, _MOST_STATEMENTS = 1_000, 500


def describe(federation: Federation, cohorts: Cohorts, outcome: Outcome) -> Participants:
    """Nothing is summed unless every site has agreed, or the sum would be over a few."""
    releases = federation.releases(Request(rules=RulesRequest()))
    if refusing := [name for name, release in releases.items() if release.HasField("withheld")]:
        return {"not_approved_at": refusing}
    rules = {name: release.rules for name, release in releases.items()}
    min_count = max(each.min_count for each in rules.values())
    least = 1 if all(each.is_simulated for each in rules.values()) else max(min_count, 1)
    wording = _common_rules(rules.values())
    asked = HeadcountRequest(reasons=wording)
    excluded, counts, sizes, beyond, spellings = federation.total(Request(headcount=asked))
    by_class = excluded >= least
    by_class[-1] &= least == 1  # another rule may be a single site's
    summed = counts[..., 0].reshape(len(counts), 2, -1).min(axis=2) >= least
    request = BreakdownRequest(reasons=wording, by_class=by_class.tolist(), summed=summed.ravel().tolist())
    split, moments = federation.total(Request(breakdown=request))
    sums = np.concatenate([counts, moments], axis=2).reshape(len(counts), 2, -1, 4)
    own = federation.releases(Request(site_table=SiteTableRequest()))
    tables = {name: _checked(name, release, sums[:, 0].shape) for name, release in own.items()}
    names, rows = _column_names(cohorts), []
    for column, name in enumerate(names):
        is_extra = column >= cohorts.n_covariates
        if is_extra and not counts[column].any():
            continue
        level = None if is_extra or beyond[column].all() else 1 + int(beyond[column, 0] > 0)
        training, held_out = (
            _cells(part, level) if ok else None for part, ok in zip(sums[column], summed[column], strict=True)
        )
        fallback = f"category {names[: column + 1].count(name)}" if names.count(name) > 1 else str(level)
        at_sites = {site: _cells(table[column], level) for site, table in tables.items() if table is not None}
        missing = sizes.reshape(2, -1).sum(axis=1) - sums[column, ..., 0].sum(axis=1)
        rows.append(
            TableRow(
                name=name,
                level=None if level is None else _spelt(spellings[column]) or fallback,
                missing=missing.astype(int).tolist(),
                training=training,
                held_out=held_out,
                sites={site: cells for site, cells in at_sites.items() if cells},
            )
        )
    exclusions = [
        Exclusion(rule=rule, rows=total, by_class=parts if is_split else None)
        for rule, total, parts, is_split in zip(
            [*wording.values(), OTHER_RULES], excluded.tolist(), split.tolist(), by_class, strict=True
        )
        if total
    ]
    return {
        "min_count": min_count,
        "methods": _statements({name: each.methods for name, each in rules.items()}),
        "criteria": _statements({name: _criteria(each) for name, each in rules.items()}),
        "exclusions": _at_unused_sites(cohorts.unused, outcome, len(sizes) // 2) + exclusions,
        "held_out": sizes[len(sizes) // 2 :].tolist(),
        "table": rows,
    }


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

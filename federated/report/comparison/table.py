"""A comparison as the rows of the paper's Table 1, and what a reader must know of them."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from types import MappingProxyType
from typing import NamedTuple

from federated.errors import by_reason
from federated.outcomes import Outcome, outcome_of
from federated.outcomes.outcome import Figures
from federated.report.model import model_report
from federated.report.notes import rounding_note
from federated.report.tables import is_corrected
from federated.report.verdict import against_chance, assessments
from federated.report.wording import amount, class_line, listed, total
from federated.results.comparison import finished
from federated.results.fields import Comparison, Entry, Estimate, Intervals, Results, Scores, scored_parts
from federated.settings.compare import LABELS
from federated.validation.scores import binomial_p

COVARIATES = "covariates-only"
KEY = (
    "EN is the elastic net, GN GraphNet, FL the fused lasso and TV total variation. ℓ1 is one model for all "
    "sites, ℓ1/ℓ1 a separate one for each, and ℓ1/ℓ2 the multitask model."
)


def _alone(value: float | None) -> Estimate:
    return {"value": value, "low": None, "high": None}


class ScoreColumns(NamedTuple):
    """Of one way of scoring."""

    second: Estimate = _alone(None)
    headline: Estimate = _alone(None)
    others: Figures = MappingProxyType({})  # has the outcome's `columns`
    binomial_p: float | None = None  # of held-out subjects only


@dataclass(frozen=True)
class ModelRow:
    name: str
    label: str  # as in the paper
    is_baseline: bool = False
    reason: str | None = None  # why it did not run
    cross_validation: ScoreColumns | None = None
    held_out: ScoreColumns | None = None
    stability: float | None = None
    sparsity: float | None = None
    permutation_p: float | None = None

    @property
    def headline(self) -> Estimate:
        """In cross-validation, since the held-out set chooses nothing."""
        return (self.cross_validation or ScoreColumns()).headline


class Panel(NamedTuple):
    title: str
    headings: list[str]  # of the cells, which follow a row's name or label
    lines: list[tuple[ModelRow, list[str]]]  # a model that did not run has no cells


def rows(comparison: Comparison) -> list[ModelRow]:
    table = [*map(_model, comparison["models"]), _majority(next(iter(finished(comparison).values())))]
    if (hardest := hardest_baseline(comparison)) and (confounds := hardest["confounds"]):
        label = f"Covariates only ({model_report(hardest).kind})"
        held_out = _columns(hardest, confounds["held_out"]) if "held_out" in scored_parts(hardest) else None
        table.append(
            ModelRow(COVARIATES, label, True, None, _columns(hardest, confounds["estimate"]), held_out)
        )
    return table


def labelled(comparison: Comparison) -> dict[str, Results]:
    return {LABELS[name]: results for name, results in finished(comparison).items()}


def hardest_baseline(comparison: Comparison) -> Results | None:
    """Each model fits the covariates under its own coupling. This is the one whose fit is hardest to beat."""

    with_covariates = [(found, own) for found in finished(comparison).values() if (own := found["confounds"])]
    return max(with_covariates, key=lambda pair: headline_of(pair[0], pair[1]["estimate"]), default=[None])[0]


def headline_of(results: Results, estimate: Intervals | None) -> float:
    value = estimate[outcome_of(results).scores[0].key]["value"] if estimate else None
    return -math.inf if value is None else value


def outcome_compared(comparison: Comparison) -> Outcome:
    return outcome_of(next(iter(finished(comparison).values())))


def _model(entry: Entry) -> ModelRow:
    name, found = entry["name"], entry["results"]
    if not found:
        return ModelRow(name, LABELS[name], reason=entry["reason"])
    validated, held_out = found["cross_validation"], scored_parts(found).get("held_out")
    return ModelRow(
        name,
        LABELS[name],
        cross_validation=_columns(found, found["estimate"], validated),
        held_out=_columns(found, held_out["intervals"], held_out) if held_out else None,
        stability=validated["stability"] if validated else None,
        sparsity=found["model"].get("sparsity"),
        permutation_p=found["permutation_test"]["p"] if found["permutation_test"] else None,
    )


def _columns(
    found: Results, intervals: Intervals | None, scores: Scores | None = None
) -> ScoreColumns | None:
    (headline, second, *_), scores = outcome_of(found).scores, scores or {}
    return (
        ScoreColumns(intervals[second.key], intervals[headline.key], scores, scores.get("binomial_p"))
        if intervals
        else None
    )


def _majority(found: Results) -> ModelRow:
    """It says the same of everybody at a site, so within sites it is at chance exactly."""
    outcome = outcome_of(found)
    headline, second = outcome.scores[:2]

    def columns(scores: Figures) -> ScoreColumns:
        guessed, subjects = scores["baseline"][second.key], scores["subjects"]
        at_chance = {key: None if value is None else outcome.chance for key, value in scores.items()}
        is_tested = scores.get("binomial_p") is not None
        return ScoreColumns(
            _alone(guessed),
            _alone(at_chance[headline.key]),
            at_chance | scores["baseline"],
            binomial_p(round((guessed or 0) * subjects), subjects) if is_tested else None,
        )

    parts = {part: columns(scores) for part, scores in scored_parts(found).items()}
    label = f"Site {outcome.words.guess}"
    return ModelRow(
        label.lower().replace(" ", "-"),
        label,
        True,
        None,
        parts.get("cross_validation"),
        parts.get("held_out"),
    )


def sections(comparison: Comparison) -> list[Panel]:
    """The table's cells as text: cross-validation, the held-out set if there is one, and sparsity last."""
    table, first = rows(comparison), next(iter(finished(comparison).values()))
    outcome, found = outcome_of(first), []
    shared = [
        outcome.scores[1].short,
        outcome.scores[0].short,
        *(column.of_models for column in outcome.columns),
    ]
    if first["cross_validation"]:
        lines = [(row, [*_cells(outcome, row.cross_validation), abridged(row.stability)]) for row in table]
        subjects = total(first, first["cross_validation"]["subjects"], "cross_validation")
        title = f"Cross-validation ({subjects} subjects)"
        found.append(Panel(title, [*shared, "Stab."], lines))
    if held_out := scored_parts(first).get("held_out"):
        has_p = _has_p(table)
        lines = [
            (row, _cells(outcome, row.held_out) + [_p((row.held_out or ScoreColumns()).binomial_p)] * has_p)
            for row in table
        ]
        title = f"Held-out set ({total(first, held_out['subjects'], 'held_out')} subjects)"
        found.append(Panel(title, shared + ["PVAL"] * has_p, lines))
    last = found[-1] if found else Panel("Not scored", [], [(row, []) for row in table])
    last.headings.append("SP%")
    for row, cells in last.lines:
        cells.append(
            "-" if row.sparsity is None else f"{100 * row.sparsity:.{1 if row.sparsity > 0.999 else 2}f}"
        )
    return [
        each._replace(lines=[(row, [] if row.reason else cells) for row, cells in each.lines])
        for each in found or [last]
    ]


def _cells(outcome: Outcome, scores: ScoreColumns | None) -> list[str]:
    scores = scores or ScoreColumns()
    second = _with_interval(scores.second, is_error=outcome.scores[1].is_error)
    others = (abridged(scores.others.get(column.key), column.digits) for column in outcome.columns)
    return [second, _with_interval(scores.headline), *others]


def abridged(value: float | None, digits: int = 3) -> str:
    """As the paper writes it, with no zero before the point."""
    return "-" if value is None else re.sub(r"\b0\.", ".", f"{value:z.{digits}f}")


def _with_interval(estimate: Estimate, *, is_error: bool = False) -> str:
    value, low, high = estimate["value"], estimate["low"], estimate["high"]
    if low is None or low == high:  # resamples that all agree give no interval
        return amount(value) if is_error else abridged(value)
    if is_error:
        return f"{amount(value)} ({amount(low)}-{amount(high)})"
    ends = (abridged(end, 2).replace("1.00", "1") for end in (low, high))
    return f"{abridged(value)} ({(' to ' if low < 0 else '-').join(ends)})"


def _has_p(table: list[ModelRow]) -> bool:
    return any(row.held_out and row.held_out.binomial_p is not None for row in table)


def _p(value: float | None) -> str:
    return "<.001" if value is not None and value < 0.001 else abridged(value)


def notes(comparison: Comparison, call: Callable[[ModelRow], str] = attrgetter("name")) -> list[str]:
    """`call` gives what the table beside them calls a row."""
    table, ran = rows(comparison), finished(comparison)
    not_run = by_reason({call(row): row.reason for row in table if row.reason})
    return [
        *_verdict(comparison, table, call),
        *_legend(table, ran, call),
        *(f"Not run: {line}" for line in not_run),
    ]


def _verdict(comparison: Comparison, table: list[ModelRow], call: Callable[[ModelRow], str]) -> Iterator[str]:
    models = [row for row in table if not row.is_baseline and row.headline["value"] is not None]
    top = max(models, key=lambda row: row.headline["value"] or 0, default=None)
    if top is None or (low := top.headline["low"]) is None:
        return
    others = [row for row in models if row != top]
    scored, clause = assessments(finished(comparison)[top.name])[0], ""
    if table[-1].name == COVARIATES and (alone := table[-1].headline["value"]) is not None:
        how = "better" if scored.beats_covariates else "not clearly better"
        clause = f", and {how} than the {alone:.3f} of the covariates alone"
    score = scored.outcome.scores[0]
    has = f"the highest {score.title}," if others else f"a {score.title} of"
    yield f"{call(top)} has {has} {top.headline['value']:.3f}: {against_chance(scored)}{clause}."
    if others:
        close = sum((row.headline["value"] or 0) >= low for row in others)
        yield (
            f"Picking the best of {len(others) + 1} models is itself a choice, for which no figure here is "
            f"corrected, so expect the winner to do worse on new subjects. Its interval holds the "
            f"{score.short} of {close} of the other {len(others)}."
            + " The held-out set tests the winner fairly only if it plays no part in the choice."
            * bool(top.held_out)
        )


def _legend(table: list[ModelRow], ran: dict[str, Results], call: Callable[[ModelRow], str]) -> Iterator[str]:
    first = next(iter(ran.values()))
    outcome = outcome_of(first)
    yield class_line(first)
    yield (
        f"{outcome.words.models_key} Stab. the stability of the selected features, unless nearly all are "
        "selected, and SP% the share of weights that are not zero."
    )
    if any(map(is_corrected, ran.values())):
        others = [column.of_models for column in outcome.columns]
        yield (
            f"In cross-validation, {outcome.scores[1].short} and {outcome.scores[0].short} are corrected for "
            f"each model's choice of hyperparameters. {listed(others)} "
            f"{'are not, and so are' if others[1:] else 'is not, and so is'} optimistic."
        )
    reports = {call(row): model_report(ran[row.name]) for row in table if row.name in ran}
    for label, report in reports.items():
        yield from report.legend(label)
    if on_edge := [label for label, report in reports.items() if report.search.get("on_edge")]:
        yield f"The winner is on its grid's edge, so a wider grid may do better: {', '.join(on_edge)}."
    if _has_p(table):
        yield "PVAL is the chance that a coin is as accurate."
    if rounded := [found for found in ran.values() if found.get("rounded")]:
        yield rounding_note(rounded[0])
    if tested := [f"{call(row)} {row.permutation_p:.3g}" for row in table if row.permutation_p is not None]:
        yield f"Permutation p-values, each for its model alone: {', '.join(tested)}."

"""A comparison as the rows of the paper's Table 1, and what a reader must know of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, NamedTuple

from federated.errors import by_reason
from federated.report.notes import rounding_note
from federated.report.verdict import against_chance, assessments
from federated.report.wording import Results, class_line, scored_parts, total
from federated.results.comparison import Comparison, finished
from federated.settings.compare import LINEAR
from federated.validation.scores import binomial_p

MAJORITY, COVARIATES = "site-majority", "covariates-only"
_PENALTIES = {"elastic_net": "EN", "graphnet": "GN", "fused_lasso": "FL", "total_variation": "TV"}
_COUPLINGS = {"pooled": "ℓ1", "separate": "ℓ1/ℓ1", "multitask": "ℓ1/ℓ2", "shared": "shared"}
KEY = (
    "EN is the elastic net, GN GraphNet, FL the fused lasso and TV total variation. ℓ1 is one model for all "
    "sites, ℓ1/ℓ1 a separate one for each, and ℓ1/ℓ2 the multitask model."
)


class Estimate(NamedTuple):
    """With its 95% interval."""

    value: float | None
    low: float | None = None
    high: float | None = None


class Scores(NamedTuple):
    accuracy: Estimate
    auc: Estimate  # within sites
    mixed_auc: float | None = None
    balanced_score: float | None = None
    binomial_p: float | None = None  # of held-out subjects only


@dataclass(frozen=True)
class Row:
    name: str
    label: str  # as in the paper
    is_baseline: bool = False
    reason: str | None = None  # why it did not run
    cross_validation: Scores | None = None
    held_out: Scores | None = None
    stability: float | None = None
    sparsity: float | None = None
    permutation_p: float | None = None


class Section(NamedTuple):
    title: str
    headings: list[str]  # of the cells, which follow a row's name or label
    lines: list[tuple[Row, list[str]]]  # a model that did not run has no cells


def rows(comparison: Comparison) -> list[Row]:
    ran = finished(comparison)
    return [*map(_model, comparison["models"]), _majority(next(iter(ran.values()))), *_covariates(ran)]


def best(comparison: Comparison) -> Row | None:
    """By cross-validated within-site AUC. The held-out set chooses nothing."""
    scored = [row for row in rows(comparison) if not row.is_baseline and _auc(row).value is not None]
    return max(scored, key=lambda row: _auc(row).value or 0, default=None)


def _auc(row: Row) -> Estimate:
    return row.cross_validation.auc if row.cross_validation else Estimate(None)


def _model(entry: dict[str, Any]) -> Row:
    name, found, label = entry["name"], entry["results"], "Gaussian process"
    if name in LINEAR:
        coupling, penalty = LINEAR[name]
        label = f"{_PENALTIES[penalty]} ({_COUPLINGS[coupling]})"
    if not found:
        return Row(name, label, reason=entry["reason"])
    validated, held_out = found["cross_validation"], _held_out(found)
    return Row(
        name,
        label,
        cross_validation=validated and _scores(found["estimate"], validated),
        held_out=_scores(held_out["intervals"], held_out) if held_out else None,
        stability=validated and validated["stability"],
        sparsity=found["model"].get("sparsity"),
        permutation_p=(found["permutation_test"] or {}).get("p"),
    )


def _held_out(found: Results) -> Results | None:
    return found["held_out"] if "held_out" in scored_parts(found) else None


def _scores(estimate: Results, figures: Results) -> Scores:
    accuracy, auc = (Estimate(**estimate[name]) for name in ("accuracy", "within_site_auc"))
    return Scores(accuracy, auc, *map(figures.get, ("auc", "balanced_score", "binomial_p")))


def _majority(found: Results) -> Row:
    """It calls everybody at a site the same, so within sites it is at chance exactly."""

    def scores(figures: Results | None) -> Scores | None:
        if figures is None:
            return None
        accuracy, subjects = figures["baseline"]["accuracy"], figures["subjects"]
        return Scores(
            Estimate(accuracy),
            Estimate(None if figures["within_site_auc"] is None else 0.5),
            figures["baseline"]["auc"],
            None if figures["balanced_score"] is None else 0.5,
            binomial_p(round(accuracy * subjects), subjects)
            if figures.get("binomial_p") is not None
            else None,
        )

    validated, held_out = scores(found["cross_validation"]), scores(_held_out(found))
    return Row(MAJORITY, "Site majority", True, cross_validation=validated, held_out=held_out)


def _covariates(ran: dict[str, Results]) -> list[Row]:
    """Each model has this baseline under its own coupling. The row is the one that is hardest to beat."""

    def row(found: Results) -> Row:
        validated, held_out = (
            found["confounds"]["estimate"],
            _held_out(found) and found["confounds"]["held_out"],
        )
        return Row(
            COVARIATES,
            f"Covariates only ({found['model'].get('coupling', 'gp')})",
            is_baseline=True,
            cross_validation=validated and _scores(validated, {}),
            held_out=_scores(held_out, {}) if held_out else None,
        )

    candidates = [row(found) for found in ran.values() if found["confounds"]]
    return [max(candidates, key=lambda each: _auc(each).value or 0)] if candidates else []


def sections(comparison: Comparison) -> list[Section]:
    """The table's cells as text: cross-validation, the held-out set if there is one, and sparsity last."""
    table, first = rows(comparison), next(iter(finished(comparison).values()))
    shared, found = ["ACC", "AUC", "Mixed", "BSR"], []
    if first["cross_validation"]:
        lines = [(row, [*_cells(row.cross_validation), number(row.stability)]) for row in table]
        subjects = total(first, first["cross_validation"]["subjects"], "cross_validation")
        title = f"Cross-validation ({subjects} subjects)"
        found.append(Section(title, [*shared, "Stab."], lines))
    if held_out := _held_out(first):
        has_p = _has_p(table)
        lines = [
            (row, _cells(row.held_out) + [_p(row.held_out and row.held_out.binomial_p)] * has_p)
            for row in table
        ]
        title = f"Held-out set ({total(first, held_out['subjects'], 'held_out')} subjects)"
        found.append(Section(title, shared + ["PVAL"] * has_p, lines))
    last = found[-1] if found else Section("Not scored", [], [(row, []) for row in table])
    last.headings.append("SP%")
    for row, cells in last.lines:
        cells.append(
            "-" if row.sparsity is None else f"{100 * row.sparsity:.{1 if row.sparsity > 0.999 else 2}f}"
        )
    return [
        each._replace(lines=[(row, [] if row.reason else cells) for row, cells in each.lines])
        for each in found or [last]
    ]


def _cells(scores: Scores | None) -> list[str]:
    if scores is None:
        return ["-"] * 4
    estimates = map(_with_interval, (scores.accuracy, scores.auc))
    return [*estimates, number(scores.mixed_auc, 2), number(scores.balanced_score)]


def number(value: float | None, digits: int = 3) -> str:
    """As the paper writes it, with no zero before the point."""
    return "-" if value is None else f"{value:z.{digits}f}".replace("0.", ".")


def _with_interval(estimate: Estimate) -> str:
    if estimate.low is None or estimate.low == estimate.high:  # resamples that all agree give no interval
        return number(estimate.value)
    low, high = (number(end, 2).replace("1.00", "1") for end in (estimate.low, estimate.high))
    return f"{number(estimate.value)} ({low}-{high})"


def _has_p(table: list[Row]) -> bool:
    return any(row.held_out and row.held_out.binomial_p is not None for row in table)


def _p(value: float | None) -> str:
    return "<.001" if value is not None and value < 0.001 else number(value)


def notes(comparison: Comparison, call: Callable[[Row], str] = attrgetter("name")) -> list[str]:
    """`call` gives what the table beside them calls a row."""
    table, ran = rows(comparison), finished(comparison)
    not_run = by_reason({call(row): row.reason for row in table if row.reason})
    return [
        *_verdict(comparison, table, call),
        *_legend(table, ran, call),
        *(f"Not run: {line}" for line in not_run),
    ]


def _verdict(comparison: Comparison, table: list[Row], call: Callable[[Row], str]) -> Iterator[str]:
    top = best(comparison)
    if top is None or (low := _auc(top).low) is None:
        return
    others = [row for row in table if not row.is_baseline and row != top and _auc(row).value is not None]
    scored, clauses = assessments(finished(comparison)[top.name])[0], []
    for row in table:
        if row.name == COVARIATES and (alone := _auc(row)).value is not None:
            is_better = replace(scored, covariates=alone._asdict()).beats_covariates
            how = "better" if is_better else "not clearly better"
            clauses.append(f", and {how} than the {alone.value:.3f} of the covariates alone")
    has = "the highest within-site AUC," if others else "a within-site AUC of"
    yield f"{call(top)} has {has} {_auc(top).value:.3f}: {against_chance(scored)}{''.join(clauses)}."
    if others:
        close = sum((_auc(row).value or 0) >= low for row in others)
        yield (
            f"Picking the best of {len(others) + 1} models is itself a choice, for which no figure here is "
            f"corrected, so expect the winner to do worse on new subjects. Its interval holds the AUC of "
            f"{close} of the other {len(others)}."
            + " The held-out set tests the winner fairly only if it plays no part in the choice."
            * bool(top.held_out)
        )


def _legend(table: list[Row], ran: dict[str, Results], call: Callable[[Row], str]) -> Iterator[str]:
    yield class_line(next(iter(ran.values()))["cohort"].get("classes"))
    yield (
        "ACC is accuracy and AUC is within-site, each with its 95% interval. Mixed is the approximate AUC "
        "with sites mixed, which knowing the site inflates. BSR is the mean of sensitivity and specificity, "
        "Stab. the stability of the selected features, unless nearly all are selected, and SP% the share of "
        "weights that are not zero."
    )
    if any(found["estimate"] and found["estimate"]["method"] == "bias_corrected" for found in ran.values()):
        yield (
            "In cross-validation, ACC and AUC are corrected for each model's choice of strengths. Mixed and "
            "BSR are not, and so are optimistic."
        )
    for row, model in ((row, ran[row.name]["model"]) for row in table if row.name in ran):
        loss, is_balanced = model.get("loss", "hinge"), bool(model.get("class_weight"))
        if loss != "hinge" or is_balanced:
            classes = ", and weights a site's two classes equally, which favours BSR over ACC" * is_balanced
            yield f"{call(row)} has the {loss.replace('_', ' ')} loss{classes}."
    if on_edge := [
        call(row) for row in table if row.name in ran and (ran[row.name]["search"] or {}).get("on_edge")
    ]:
        yield f"The winner is on its grid's edge, so a wider grid may do better: {', '.join(on_edge)}."
    if _has_p(table):
        yield "PVAL is the chance that a coin is as accurate."
    if rounded := [found for found in ran.values() if found.get("rounded")]:
        yield rounding_note(rounded[0])
    if tested := [f"{call(row)} {row.permutation_p:.3g}" for row in table if row.permutation_p is not None]:
        yield f"Permutation p-values, each for its model alone: {', '.join(tested)}."

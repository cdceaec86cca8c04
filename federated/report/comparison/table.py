"""A comparison as the rows of the paper's Table 1, and what a reader must know of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from federated.errors import by_reason
from federated.report.model import model_report
from federated.report.notes import rounding_note
from federated.report.tables import is_corrected
from federated.report.verdict import against_chance, assessments
from federated.report.wording import class_line, total
from federated.results.comparison import finished
from federated.results.fields import Comparison, Entry, Estimate, Intervals, Results, Scores, scored_parts
from federated.settings.compare import LABELS
from federated.validation.scores import binomial_p

MAJORITY, COVARIATES = "site-majority", "covariates-only"
KEY = (
    "EN is the elastic net, GN GraphNet, FL the fused lasso and TV total variation. ℓ1 is one model for all "
    "sites, ℓ1/ℓ1 a separate one for each, and ℓ1/ℓ2 the multitask model."
)


def _alone(value: float | None) -> Estimate:
    return {"value": value, "low": None, "high": None}


class Columns(NamedTuple):
    """Of one way of scoring."""

    accuracy: Estimate = _alone(None)
    auc: Estimate = _alone(None)  # within sites
    mixed_auc: float | None = None
    balanced_score: float | None = None
    binomial_p: float | None = None  # of held-out subjects only


@dataclass(frozen=True)
class Row:
    name: str
    label: str  # as in the paper
    is_baseline: bool = False
    reason: str | None = None  # why it did not run
    cross_validation: Columns | None = None
    held_out: Columns | None = None
    stability: float | None = None
    sparsity: float | None = None
    permutation_p: float | None = None

    @property
    def auc(self) -> Estimate:
        """In cross-validation, since the held-out set chooses nothing."""
        return (self.cross_validation or Columns()).auc


class Section(NamedTuple):
    title: str
    headings: list[str]  # of the cells, which follow a row's name or label
    lines: list[tuple[Row, list[str]]]  # a model that did not run has no cells


def rows(comparison: Comparison) -> list[Row]:
    table = [*map(_model, comparison["models"]), _majority(next(iter(finished(comparison).values())))]
    if (hardest := hardest_baseline(comparison)) and (confounds := hardest["confounds"]):
        label = f"Covariates only ({model_report(hardest).kind})"
        held_out = _columns(confounds["held_out"]) if "held_out" in scored_parts(hardest) else None
        table.append(Row(COVARIATES, label, True, None, _columns(confounds["estimate"]), held_out))
    return table


def labelled(comparison: Comparison) -> dict[str, Results]:
    return {LABELS[name]: results for name, results in finished(comparison).items()}


def hardest_baseline(comparison: Comparison) -> Results | None:
    """Each model fits the covariates under its own coupling. This is the one whose fit is hardest to beat."""

    def auc(found: Results) -> float:
        estimate = found["confounds"]["estimate"] if found["confounds"] else None
        return (estimate["within_site_auc"]["value"] or 0) if estimate else 0

    return max(
        (found for found in finished(comparison).values() if found["confounds"]), key=auc, default=None
    )


def _model(entry: Entry) -> Row:
    name, found = entry["name"], entry["results"]
    if not found:
        return Row(name, LABELS[name], reason=entry["reason"])
    validated, held_out = found["cross_validation"], scored_parts(found).get("held_out")
    return Row(
        name,
        LABELS[name],
        cross_validation=_columns(found["estimate"], validated),
        held_out=_columns(held_out["intervals"], held_out) if held_out else None,
        stability=validated["stability"] if validated else None,
        sparsity=found["model"].get("sparsity"),
        permutation_p=found["permutation_test"]["p"] if found["permutation_test"] else None,
    )


def _columns(intervals: Intervals | None, scores: Scores | None = None) -> Columns | None:
    others = (scores["auc"], scores["balanced_score"], scores.get("binomial_p")) if scores else (None,) * 3
    return Columns(intervals["accuracy"], intervals["within_site_auc"], *others) if intervals else None


def _majority(found: Results) -> Row:
    """It calls everybody at a site the same, so within sites it is at chance exactly."""

    def columns(scores: Scores) -> Columns:
        accuracy, subjects = scores["baseline"]["accuracy"], scores["subjects"]
        is_tested = scores.get("binomial_p") is not None
        return Columns(
            _alone(accuracy),
            _alone(None if scores["within_site_auc"] is None else 0.5),
            scores["baseline"]["auc"],
            None if scores["balanced_score"] is None else 0.5,
            binomial_p(round((accuracy or 0) * subjects), subjects) if is_tested else None,
        )

    parts = {part: columns(scores) for part, scores in scored_parts(found).items()}
    return Row(MAJORITY, "Site majority", True, None, parts.get("cross_validation"), parts.get("held_out"))


def sections(comparison: Comparison) -> list[Section]:
    """The table's cells as text: cross-validation, the held-out set if there is one, and sparsity last."""
    table, first = rows(comparison), next(iter(finished(comparison).values()))
    shared, found = ["ACC", "AUC", "Mixed", "BSR"], []
    if first["cross_validation"]:
        lines = [(row, [*_cells(row.cross_validation), number(row.stability)]) for row in table]
        subjects = total(first, first["cross_validation"]["subjects"], "cross_validation")
        title = f"Cross-validation ({subjects} subjects)"
        found.append(Section(title, [*shared, "Stab."], lines))
    if held_out := scored_parts(first).get("held_out"):
        has_p = _has_p(table)
        lines = [
            (row, _cells(row.held_out) + [_p((row.held_out or Columns()).binomial_p)] * has_p)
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


def _cells(scores: Columns | None) -> list[str]:
    if scores is None:
        return ["-"] * 4
    estimates = map(_with_interval, (scores.accuracy, scores.auc))
    return [*estimates, number(scores.mixed_auc, 2), number(scores.balanced_score)]


def number(value: float | None, digits: int = 3) -> str:
    """As the paper writes it, with no zero before the point."""
    return "-" if value is None else f"{value:z.{digits}f}".replace("0.", ".")


def _with_interval(estimate: Estimate) -> str:
    value, low, high = estimate["value"], estimate["low"], estimate["high"]
    if low is None or low == high:  # resamples that all agree give no interval
        return number(value)
    return f"{number(value)} ({'-'.join(number(end, 2).replace('1.00', '1') for end in (low, high))})"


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
    models = [row for row in table if not row.is_baseline and row.auc["value"] is not None]
    top = max(models, key=lambda row: row.auc["value"] or 0, default=None)
    if top is None or (low := top.auc["low"]) is None:
        return
    others = [row for row in models if row != top]
    scored, clause = assessments(finished(comparison)[top.name])[0], ""
    if table[-1].name == COVARIATES and (alone := table[-1].auc["value"]) is not None:
        how = "better" if scored.beats_covariates else "not clearly better"
        clause = f", and {how} than the {alone:.3f} of the covariates alone"
    has = "the highest within-site AUC," if others else "a within-site AUC of"
    yield f"{call(top)} has {has} {top.auc['value']:.3f}: {against_chance(scored)}{clause}."
    if others:
        close = sum((row.auc["value"] or 0) >= low for row in others)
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
    if any(map(is_corrected, ran.values())):
        yield (
            "In cross-validation, ACC and AUC are corrected for each model's choice of hyperparameters. "
            "Mixed and BSR are not, and so are optimistic."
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

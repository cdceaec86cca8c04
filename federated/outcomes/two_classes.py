"""Cases and controls, whose targets are +1 and −1. docs/explanation/scores.md defines the scores."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from federated.data.tables.cells import code, number
from federated.errors import InputError
from federated.outcomes import auc
from federated.outcomes.outcome import (
    Figures,
    Floats,
    Outcome,
    Predictions,
    Score,
    Sums,
    TableColumn,
    Wording,
    ratio,
)
from federated.protocol.arrays import unpack
from federated.protocol.scoring_pb2 import SiteScores
from federated.results.fields import CohortSummary, Estimate, ScoreKey, Scores
from federated.validation import calibration
from federated.validation.intervals import ScoreTerms, Spread, accuracy_terms, auc_terms, sums, twice_below
from federated.validation.scores import binomial_p

BINS_PER_SITE = 4  # with fewer, ties within bins pull the mixed AUC far towards 0.5


class Between(NamedTuple):
    """Both ends are included."""

    low: float = -math.inf
    high: float = math.inf

    def holds(self, cell: str) -> bool:
        return (value := number(cell)) is not None and math.isfinite(value) and self.low <= value <= self.high

    def __str__(self) -> str:
        if math.isinf(self.low) or math.isinf(self.high):
            return f"{self.high:.10g} or less" if math.isinf(self.low) else f"{self.low:.10g} or more"
        return f"{self.low:.10g} to {self.high:.10g}"


Members = tuple[str, ...] | Between  # of a class: values as the subject table writes them, or a range


def holds(members: Members, cell: str) -> bool:
    return members.holds(cell) if isinstance(members, Between) else code(cell) in map(code, members)


def written(members: Members) -> list[str]:
    return [str(members)] if isinstance(members, Between) else list(members)


class TallyCounts(NamedTuple):
    subjects: float = 0
    cases: float = 0
    true_cases: float = 0
    true_controls: float = 0
    in_majority: float = 0
    sites: float = 0
    balanced_weight: float = 0
    balanced_sum: float = 0
    auc_weight: float = 0
    auc_sum: float = 0


@dataclass(frozen=True)
class TwoClasses(Outcome):
    case: Members = ()
    control: Members = ()  # beside a range of cases, none stands for every other number

    name, noun, baseline_loss = "two_classes", "cases and controls", "logistic"
    losses = ("hinge", "squared_hinge", "huberized_hinge", "logistic")
    scores = (
        Score("within_site_auc", "auc", "within-site AUC", "AUC"),
        Score("accuracy", "accuracy", "accuracy", "ACC"),
    )
    columns = (
        TableColumn("auc", "", "Mixed", "mixed_auc", 2),
        TableColumn("balanced_score", "Balanced", "BSR", "balanced_score"),
    )
    words = Wording(
        model="classifier",
        baseline="A logistic regression",
        guess="majority",
        guess_heading="Majority",
        guessing="calling everybody their site's larger class",
        undefined="no site had cases and controls to compare",
        headline="The within-site AUC is the chance that a case scores above a control of the same site.",
        sites_key="AUC is within sites. Majority is the accuracy of calling everybody the larger class of "
        "their site. Balanced is the mean of sensitivity and specificity.",
        models_key="ACC is accuracy and AUC is within-site, each with its 95% interval. Mixed is the "
        "approximate AUC with sites mixed, which knowing the site inflates. BSR is the mean of sensitivity "
        "and specificity,",
        averaging="averaged the sites' AUCs by their sizes",
        intervals="Intervals are 95% score intervals, Newcombe's for an AUC{} and Wilson's for accuracy, "
        "with the variance adjusted to the subjects' residuals and to any groups.",
        source="Newcombe RG. Confidence intervals for an effect size measure based on the Mann–Whitney "
        "statistic. Part 2: asymptotic methods and evaluation. Statistics in Medicine 25, 559–573, 2006.",
    )
    chance = 0.5
    unscorable = (
        "No fold at any site holds both a case and a control, so there is no within-site AUC to choose "
        "by. Use fewer folds. If every site has only one class, diagnosis cannot be told from site."
    )
    unparsed = "is neither case nor control. Add it to one of them, or leave those subjects out with `drop`"
    dtype, n_moments = np.int8, calibration.N_MOMENTS

    @property
    def reads_numbers(self) -> bool:
        return isinstance(self.case, Between) or isinstance(self.control, Between)

    @property
    def stated(self) -> tuple[str, ...]:
        return tuple(value for value in (*self.case, *self.control) if isinstance(value, str))

    def definition(self, column: str | None) -> dict[str, Any]:
        case, control = written(self.case), written(self.control)
        return {"label": column, "case": case, "control": control or ["any other number"] * bool(case)}

    def explain(self, definition: Figures | None) -> str:
        if not definition:
            return "Cases are those whom each training site's settings list under case."
        case, control = (" or ".join(map(str, definition[key])) for key in ("case", "control"))
        return f"Cases have {definition['label'] or 'y'} = {case}, and controls have {control}."

    def parse(self, cell: str) -> float | None:
        target = holds(self.case, cell) - holds(self.control, cell)
        if target or not (self.reads_numbers and Between().holds(cell)):
            return target or None
        return math.nan if self.control else -1

    def call(self, decision: float) -> str:
        return "case" if decision > 0 else "control"

    def strata(self, targets: np.ndarray) -> NDArray[np.intp]:
        return (targets > 0).astype(np.intp)

    def cohort_sums(self, targets: np.ndarray) -> np.ndarray:
        cases = np.count_nonzero(targets > 0)
        return np.array([cases, cases in (0, len(targets))], dtype=np.int64)

    def cohort_figures(self, sums: np.ndarray) -> CohortSummary:
        return {"cases": sums[0].item(), "one_class_sites": sums[1].item()}

    def settled(self, cohort: Figures, scale_sums: Floats) -> Self:
        if not all(self.class_sizes(cohort)):
            raise InputError(
                f"All {cohort['subjects']} training subjects are {'cases' if cohort['cases'] else 'controls'}"
                ", and a classifier needs both. Check label, case and control under [data]."
            )
        return self

    def classes(self, figures: Figures) -> dict[str, int]:
        return {"cases": figures["cases"], "controls": figures["subjects"] - figures["cases"]}

    def can_score(self, predictions: Predictions) -> bool:
        folds, is_case = predictions.folds, predictions.targets > 0
        return bool(np.intersect1d(folds[is_case], folds[~is_case]).size)

    def score_sums(self, predictions: Predictions, draws: NDArray[np.uint8] | None = None) -> list[Floats]:
        """The site's part in size-weighted means of AUC and accuracy: weighted scores, and weights."""
        subjects = len(predictions.folds)
        draws = np.ones((subjects, 1), dtype=np.uint8) if draws is None else draws
        values = auc.resampled_scores(
            predictions.decisions, predictions.targets > 0, predictions.folds, draws
        )
        return [subjects * np.nan_to_num(values), float(subjects) * ~np.isnan(values[..., :1])]

    def score_values(self, sums: Sums) -> Floats:
        return sums[0] / np.where(sums[1] > 0, sums[1], np.nan)

    def moments(self, decisions: Floats, trains: NDArray[np.bool_], targets: np.ndarray) -> Floats:
        return calibration.moments(decisions, trains, targets > 0)

    def separations(self, moments: Floats) -> Floats:
        return calibration.separations(moments)

    def interval_sums(self, own: Predictions, baseline: Predictions) -> Floats:
        terms = _terms(own)
        pairs = zip(terms, terms if baseline is own else _terms(baseline), strict=True)
        return np.array([sums(*pair, own.groups) for pair in pairs])

    def intervals(
        self, sums: Floats, values: Scores, uncorrected: Scores, noise: float, folds: int
    ) -> tuple[dict[ScoreKey, Estimate], float]:
        found, correlations = {}, {}
        for key, classes, totals in zip([score.key for score in self.scores], (2, 1), sums, strict=True):
            if (value := values[key]) is not None:
                spread = Spread.of(totals, classes)
                found[key] = spread.estimate(value, noise, folds, (uncorrected[key] or 0) - value)
                correlations[key] = spread.correlation
        return found, correlations.get(self.scores[0].key, 0.0)

    def tally(self, predictions: Predictions, training: np.ndarray, least: int) -> list[np.ndarray]:
        (decisions,), is_case = predictions.decisions, predictions.targets > 0
        curve = auc.roc_from_counts(auc.merged_bins(_ranks(decisions, predictions.folds), is_case, least)[1])
        return [
            np.array(self._counts(predictions, mostly_cases=training.sum() > 0), dtype=np.float64),
            auc.common_histogram(*auc.merged_bins(decisions, is_case, least)),
            np.zeros_like(auc.ROC_RATES) if curve is None else len(is_case) * curve,
        ]

    def _counts(self, predictions: Predictions, *, mostly_cases: bool) -> TallyCounts:
        called, is_case = predictions.decisions[0] > 0, predictions.targets > 0
        subjects, cases = len(called), int(is_case.sum())
        if not subjects:
            return TallyCounts()
        controls = subjects - cases
        true_cases, true_controls = int((called & is_case).sum()), int((~called & ~is_case).sum())
        weight = subjects if cases and controls else 0
        auc_sum, auc_weight = (part[0, 0, 0] for part in self.score_sums(predictions))
        return TallyCounts(
            subjects=subjects,
            cases=cases,
            true_cases=true_cases,
            true_controls=true_controls,
            in_majority=cases if mostly_cases else controls,
            sites=1,
            balanced_weight=weight,
            balanced_sum=weight and weight * (true_cases / cases + true_controls / controls) / 2,
            auc_weight=auc_weight,
            auc_sum=auc_sum,
        )

    def figures(self, tally: Sums, is_held_out: bool) -> Scores:
        totals, histogram, curve = tally
        counts = TallyCounts(*totals.tolist())
        subjects, correct = round(counts.subjects), round(counts.true_cases + counts.true_controls)
        fine_enough = np.count_nonzero(histogram.any(axis=0)) >= BINS_PER_SITE * round(counts.sites)
        fine_enough &= histogram.sum() == subjects  # a site may keep its part back
        mixed_curve = auc.roc_from_counts(histogram) if fine_enough else None
        figures: Scores = {
            "sites_scored": round(counts.sites),
            "subjects": subjects,
            "cases": round(counts.cases),
            "subjects_in_auc": round(counts.auc_weight),
            "correct": correct,
            "accuracy": ratio(correct, subjects),
            "sensitivity": ratio(counts.true_cases, counts.cases),
            "specificity": ratio(counts.true_controls, subjects - counts.cases),
            "balanced_score": ratio(counts.balanced_sum, counts.balanced_weight),
            "within_site_auc": ratio(counts.auc_sum, counts.auc_weight),
            "auc": auc.auc_from_counts(histogram) if fine_enough else None,
            "baseline": {"accuracy": ratio(counts.in_majority, subjects)},
            "roc": None if mixed_curve is None else mixed_curve.round(4).tolist(),
            "within_site_roc": (curve / counts.balanced_weight).round(4).tolist()
            if counts.balanced_weight
            else None,
        }
        if is_held_out:  # cross-validated predictions are not independent trials
            figures["binomial_p"] = binomial_p(correct, subjects) if subjects else None
        return figures

    def tally_fault(self, totals: Floats, least: int) -> str | None:
        counts = TallyCounts(*totals.tolist())
        right = (counts.true_cases, counts.true_controls)
        wrong = (counts.cases - counts.true_cases, counts.subjects - counts.cases - counts.true_controls)
        is_few = any(0 < count < least for count in (*right, *wrong))
        return f"fewer than {least} right or wrong answers in a class" if is_few else None

    def baseline_of_sites(self, released: Iterable[SiteScores], subjects: int) -> Figures:
        """The AUC, sites mixed, of scoring everybody by their site's share of cases. Needs all sites."""
        by_share: dict[float, np.ndarray] = defaultdict(lambda: np.zeros(2, dtype=np.int64))
        for scores in sorted(released, key=lambda scores: scores.training_share):
            by_share[scores.training_share] += unpack(scores.tally.histogram).sum(axis=1)
        counts = np.reshape(list(by_share.values()), (-1, 2)).T
        return {"auc": auc.auc_from_counts(counts) if counts.sum() == subjects else None}


def _terms(predictions: Predictions) -> list[ScoreTerms]:
    """Each subject's part in the AUC and in accuracy, averaged over the models."""
    decisions, shares, is_case = predictions.decisions, predictions.shares, predictions.targets > 0
    correct = shares @ ((decisions > 0) == is_case)
    return [auc_terms(decisions, shares, is_case, predictions.folds), accuracy_terms(correct)]


def _ranks(decisions: Floats, folds: NDArray[np.intp]) -> Floats:
    """Each decision's place in its own fold, from 0 to 1, which puts the folds on one scale."""
    ranks = np.empty(len(decisions))
    for fold in np.unique(folds):
        scores = decisions[folds == fold]
        ranks[folds == fold] = twice_below(scores, scores) / (2 * len(scores))
    return ranks

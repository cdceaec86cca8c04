"""A number, such as age or a score. docs/explanation/scores.md defines the scores.

Sites fit and score it in standard deviations within sites, so that nothing else depends on its unit.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from federated.data.tables.cells import number
from federated.errors import InputError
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
from federated.results.fields import CohortSummary, Estimate, ScoreKey, Scores
from federated.validation.intervals import Z, allowances, by_group

_STRATA = 5
_NOTHING = 1e-12  # of a variance, for each subject: what rounding leaves of a constant
_EXTREME = 1e30  # beyond which squares cannot be masked
_TAILS = 10  # squares have long tails, which the variance of a few subjects does not show
# For each score: onto a scale that has no ends and on which more is better, and back.
_SCALES: tuple[tuple[Callable[[float], float], Callable[[float], float]], ...] = (
    (lambda r2: -math.log(max(1 - r2, 1e-300)), lambda z: -math.expm1(min(-z, 700))),
    (lambda error: -math.log(max(error, 1e-300)), lambda z: math.exp(min(-z, 700))),
    (lambda r: math.atanh(r * (1 - 1e-12)), math.tanh),
)


class Errors(NamedTuple):
    """Each subject's terms, or their sums. A target's spread is about its site's mean."""

    squared: np.ndarray
    absolute: np.ndarray
    # These three are about the means of the site's fold, since each fold's fit has its own intercept.
    products: np.ndarray
    decision_squares: np.ndarray
    target_squares: np.ndarray
    spread: np.ndarray
    subjects: np.ndarray

    @classmethod
    def of(cls, predictions: Predictions) -> Self:
        """Each is models × subjects, or 1 × subjects if all models have the same."""
        decisions, targets = predictions.decisions, predictions.targets[None]
        members = np.unique(predictions.folds)[:, None] == predictions.folds
        own, true = (rows - rows @ members.T / members.sum(axis=1) @ members for rows in (decisions, targets))
        errors, spread = decisions - targets, targets - targets.sum() / max(targets.size, 1)
        return cls(errors**2, np.abs(errors), own * true, own**2, true**2, spread**2, np.ones_like(targets))


@dataclass(frozen=True)
class Continuous(Outcome):
    centre: float = 0.0
    deviation: float = 1.0

    name, noun = "number", "a number"
    losses, baseline_loss = ("squared", "huber"), "squared"
    scores = (
        Score("within_site_r2", "r2", "within-site R²", "R²"),
        Score("mean_error", "mean_error", "mean error", "Error", is_error=True),
        Score("within_site_r", "r", "within-site r", "r"),
    )
    columns = (TableColumn("within_site_r", "r", "r", "within_site_r"),)
    words = Wording(
        model="regression",
        baseline="A linear regression",
        guess="mean",
        guess_heading="Site mean's",
        guessing="predicting each site's mean",
        undefined="the target does not vary within any site",
        headline="The within-site R² is the share of the target's variance around each site's own mean that "
        "the model explains.",
        sites_key="R² and the correlation r are within sites. The mean error is absolute and in the target's "
        "unit, and beside it is that of predicting the site's mean.",
        models_key="Error is the mean absolute error and R² is over each site's own mean, each with its 95% "
        "interval. r is the within-site correlation,",
        averaging="took R² over each site's own mean",
        intervals="The 95% intervals are by the delta method, with any groups as the independent units.",
        at_new_site="The mean model does not know a new site's mean, which counts against it in R² and the "
        "error, but not in r. `federated adapt` learns it.",
    )
    chance = 0.0
    unscorable = "The target does not vary within any site, so it cannot be told from the site."
    unparsed = "is not a number. Correct it, or list that text under `missing`"
    dtype, n_moments, reads_numbers = np.float64, 2, True

    def explain(self, definition: Figures | None) -> str:
        if not definition:
            return "The target is the number that each training site's settings name."
        return f"The target is {definition['label'] or 'y'}."

    def parse(self, cell: str) -> float | None:
        value = number(cell)
        return value if value is not None and math.isfinite(value) else None

    def call(self, decision: float) -> float:
        return decision

    def strata(self, targets: np.ndarray) -> NDArray[np.intp]:
        return np.searchsorted(np.sort(targets), targets) * _STRATA // max(len(targets), 1)

    def cohort_sums(self, targets: np.ndarray) -> np.ndarray:
        return np.array([len(np.unique(targets)) < 2], dtype=np.int64)

    def cohort_figures(self, sums: np.ndarray) -> CohortSummary:
        return {"constant_sites": sums.item()}

    def scale_sums(self, targets: np.ndarray) -> Floats:
        if np.abs(targets).max() > _EXTREME:
            raise InputError(f"A target is above {_EXTREME:.0e}. Look for a missing-value code.")
        return np.array([targets.sum(), np.square(targets - targets.mean()).sum()])

    def settled(self, cohort: Figures, scale_sums: Floats) -> Self:
        if cohort["constant_sites"] == cohort["sites"]:
            raise InputError(f"{self.unscorable} Check that it is the right column.")
        deviation = math.sqrt(scale_sums[1] / (cohort["subjects"] - cohort["sites"]))
        if deviation < 1 / _EXTREME:
            raise InputError(f"The target varies by less than {1 / _EXTREME:.0e}. Give it in a smaller unit.")
        return replace(self, centre=float(scale_sums[0]) / cohort["subjects"], deviation=deviation)

    def describe(self) -> CohortSummary:
        return {"outcome": self.name, "target_mean": self.centre, "target_scale": self.deviation}

    def publishable(self, cohort: CohortSummary, *, is_rounded: bool) -> CohortSummary:
        """An exact mean would give away whoever joins a later study."""
        digits = 1 - math.floor(math.log10(cohort["target_scale"]))
        return cohort | {
            "target_mean": round(cohort["target_mean"], digits),
            "target_scale": round(cohort["target_scale"], digits),
            "constant_sites": None if is_rounded else cohort["constant_sites"],
        }

    def classes(self, figures: Figures) -> dict[str, int]:
        return {}

    def sizes_of(self, targets: np.ndarray) -> list[int]:
        """A number that is the same for nearly everybody is a class, whose size its spread would tell."""
        return [len(targets) - np.unique(targets, return_counts=True)[1].max(initial=0)]

    def can_score(self, predictions: Predictions) -> bool:
        return len(np.unique(predictions.targets)) > 1

    def score_sums(self, predictions: Predictions, draws: NDArray[np.uint8] | None = None) -> list[Floats]:
        counts = np.ones((len(predictions.folds), 1)) if draws is None else draws.astype(np.float64)
        terms = Errors.of(predictions)
        return [counts.T @ np.transpose(part, (0, 2, 1)) for part in (terms[:4], terms[4:])]

    def score_values(self, sums: Sums) -> Floats:
        return self._values(Errors(*sums[0], *sums[1]))

    def _values(self, sums: Errors) -> Floats:
        """Decisions that are all the same have an r of 0."""
        least = _NOTHING * sums.subjects
        spread, true = (np.where(each > least, each, np.nan) for each in (sums.spread, sums.target_squares))
        own = np.where(sums.decision_squares > least, sums.decision_squares, np.inf)
        mean_error = self.deviation * sums.absolute / np.where(sums.subjects > 0, sums.subjects, np.nan)
        r = (sums.products / np.sqrt(own * true)).clip(-1, 1) + 0.0
        return np.array([1 - sums.squared / spread, mean_error, r])

    def moments(self, decisions: Floats, trains: NDArray[np.bool_], targets: np.ndarray) -> Floats:
        if (variance := decisions[trains].var()) < _NOTHING:
            return np.zeros(2)
        products = (decisions - decisions[trains].mean()) * (targets - targets[trains].mean())
        return np.array([products @ ~trains, products @ trains]) / math.sqrt(variance)

    def separations(self, moments: Floats) -> Floats:
        return moments.sum(axis=1) / [1, moments.shape[1] - 1]

    def interval_sums(self, own: Predictions, baseline: Predictions) -> Floats:
        """The sums of `Errors`, of the baseline's squares and of the site; then their groups' products."""
        terms = [own.shares @ term if len(term) > 1 else term[0] for term in Errors.of(own)]
        terms += [baseline.shares @ Errors.of(baseline).squared, terms[-1] / max(len(own.folds), 1)]
        grouped = by_group(terms, own.groups)
        return np.vstack([grouped.sum(axis=1), grouped @ grouped.T])

    def intervals(
        self, sums: Floats, values: Figures, uncorrected: Figures, noise: float, folds: int
    ) -> tuple[dict[ScoreKey, Estimate], float]:
        """By the delta method, on scales where errors are nearer to normal: logarithms, and Fisher's z."""
        (*totals, baseline, sites), products = sums[0], sums[1:]
        total, units = Errors(*totals), np.eye(len(products))
        # How each sum moves the logarithm of its total.
        logs = Errors(*(unit / (whole or np.inf) for unit, whole in zip(units, total, strict=False)))
        freedom, r = max(total.subjects - sites, 1), values["within_site_r"] or 0.0
        norm = math.sqrt(total.decision_squares * total.target_squares) or np.inf
        of_r = (units[2] / norm - r * (logs.decision_squares + logs.target_squares) / 2) / max(1 - r**2, 1e-9)
        of_r2, of_baseline = logs.spread - logs.squared, logs.spread - units[-2] / (baseline or np.inf)
        found: dict[ScoreKey, Estimate] = {}
        for score, slopes, (onto, back) in zip(
            self.scores, (of_r2, logs.subjects - logs.absolute, of_r), _SCALES, strict=True
        ):
            if (value := values[score.key]) is None:
                continue
            correction = onto(uncorrected[score.key]) - onto(value)
            inflation, optimism, gain = allowances(noise, float(total.subjects), folds, correction)
            error = math.sqrt(inflation * max(slopes @ products @ slopes, 0) * total.subjects / freedom)
            reach = Z * error * (1 + _TAILS / freedom)
            # The final model learns from more subjects; and a site's mean fits its own subjects too well.
            better = min((gain - 1) * max(onto(value), 0) * (not score.is_error), 0.4 * reach)
            better += math.log(total.subjects / freedom) * (score is self.scores[0])
            # Stratified folds have nearly their site's own mean, and so hide the error of its intercept.
            hidden = (score is self.scores[0]) * bool(folds) * sites / total.subjects
            worse = min(optimism, error) + hidden + math.hypot(reach, Z * hidden * math.sqrt(2 / sites))
            ends = back(onto(value) - worse), back(onto(value) + reach + better)
            low, high = (float(f"{end:.6g}") for end in sorted(ends))  # which no order of adding changes
            found[score.key] = {"value": value, "low": min(low, value), "high": max(high, value)}
        variances = np.array([of_r2, of_baseline]) @ products @ np.array([of_r2, of_baseline]).T
        return found, float(variances[0, 1] / (math.sqrt(abs(variances.diagonal().prod())) or np.inf))

    def tally(self, predictions: Predictions, training: np.ndarray, least: int) -> list[np.ndarray]:
        guessed = np.abs(predictions.targets - training.mean()).sum()
        sums = [*(term.sum() for term in Errors.of(predictions)), guessed, predictions.targets.size > 0]
        return [np.array(sums, dtype=np.float64), np.zeros((1, 0), dtype=np.int64), np.zeros(0)]

    def figures(self, tally: Sums, is_held_out: bool) -> Scores:
        *sums, guessed, sites = tally[0]
        subjects = round(float(Errors(*sums).subjects))
        scores: Scores = self.named(self._values(Errors(*sums)))
        baseline = {"mean_error": ratio(self.deviation * float(guessed), subjects)}
        return {"sites_scored": round(sites), "subjects": subjects, **scores, "baseline": baseline}

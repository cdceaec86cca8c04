"""Three or more classes, whose targets are 1, 2, 3 and so on. See docs/explanation/scores.md.

Each class has a model of its own against the rest, so a subject has a decision for each, on a last axis.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from federated.errors import InputError
from federated.outcomes.outcome import Figures, Floats, Outcome, Predictions, Score, Sums, TableColumn, ratio
from federated.outcomes.two_classes import Between, Members, TwoClasses, holds, written
from federated.results.fields import CohortSummary, Estimate, ScoreKey, Scores
from federated.validation.intervals import (
    N_SUMS,
    ScoreTerms,
    Spread,
    accuracy_terms,
    auc_terms,
    by_group,
    sums,
)

MAX_CLASSES = 20
_TWO = TwoClasses()


class OneAgainstRest(TwoClasses):
    """Targets keep their size, and all but the one class's are negative. So all have the same folds."""

    def strata(self, targets: np.ndarray) -> NDArray[np.intp]:
        return np.abs(targets).astype(np.intp) - 1


@dataclass(frozen=True)
class SeveralClasses(Outcome):
    names: tuple[str, ...] = ()
    members: tuple[Members, ...] = ()  # of each, where there is a subject table

    name, losses, baseline_loss, chance = "classes", _TWO.losses, _TWO.baseline_loss, _TWO.chance
    scores = (Score("within_site_auc", "auc", "mean within-site AUC", "AUC"), _TWO.scores[1])
    columns = (TableColumn("mean_sensitivity", "Sensitivity", "SENS", "mean_sensitivity"),)
    words = _TWO.words._replace(
        guessing="calling everybody their site's largest class",
        undefined="no site had two classes to compare",
        headline="A class's within-site AUC is the chance that one of its subjects gets a higher decision "
        "for it than another subject of the same site. The headline is the mean over the classes.",
        sites_key="AUC is the mean of the classes' within-site AUCs. Majority is the accuracy of calling "
        "everybody the largest class of their site. Sensitivity is the mean over the classes.",
        models_key="ACC is accuracy and AUC the mean of the classes' within-site AUCs, each with its 95% "
        "interval. SENS is the mean of the classes' sensitivities,",
        averaging="averaged each class's AUC against the rest over the sites, by their sizes, and then over "
        "the classes",
    )
    unscorable = (
        "No fold at any site holds two classes, so there is no within-site AUC to choose by. Use fewer "
        "folds. If every site has only one class, diagnosis cannot be told from site."
    )
    unparsed = "is in none of the classes. Add it to one of them, or leave those subjects out with `drop`"
    dtype, n_moments = _TWO.dtype, _TWO.n_moments
    moments, separations = _TWO.moments, _TWO.separations  # type: ignore[assignment]

    def __post_init__(self) -> None:
        if not 2 < len(set(self.names)) == len(self.names) <= MAX_CLASSES:
            raise InputError(
                f"There must be from 3 to {MAX_CLASSES} different classes; got {len(set(self.names))}. For "
                "two, give case and control; for a number, target."
            )

    @classmethod
    def described_by(cls, description: Figures) -> Self:
        return cls(tuple(map(str, description["class_names"])))

    def describe(self) -> CohortSummary:
        return {"outcome": self.name, "class_names": list(self.names)}

    @property
    def noun(self) -> str:  # type: ignore[override]
        return f"the classes {', '.join(map(repr, self.names))}"

    @property
    def setting(self) -> str:
        return f"classes = {list(self.names)}"

    @property
    def n_models(self) -> int:
        return len(self.names)

    @property
    def reads_numbers(self) -> bool:
        return any(isinstance(each, Between) for each in self.members)

    @property
    def stated(self) -> tuple[str, ...]:
        return tuple(value for each in self.members for value in each if isinstance(value, str))

    def definition(self, column: str | None) -> dict[str, Any]:
        return {"label": column, "members": [written(each) for each in self.members]}

    def explain(self, definition: Figures | None) -> str:
        members = definition["members"] if definition else []
        if members in ([], [[name] for name in self.names]):
            return f"The classes are {', '.join(self.names)}."
        each = (f"{name} ({' or '.join(values)})" for name, values in zip(self.names, members, strict=True))
        return f"By {definition and definition['label']}, the classes are {', '.join(each)}."

    def parse(self, cell: str) -> float | None:
        found = next((target for target, each in enumerate(self.members, 1) if holds(each, cell)), None)
        return math.nan if found is None and self.reads_numbers and Between().holds(cell) else found

    def call(self, decision: Any) -> str:
        return self.names[int(np.argmax(decision)) if np.ndim(decision) else int(decision) - 1]

    def strata(self, targets: np.ndarray) -> NDArray[np.intp]:
        return OneAgainstRest().strata(targets)

    def cohort_sums(self, targets: np.ndarray) -> np.ndarray:
        sizes = np.bincount(targets.astype(np.intp), minlength=self.n_models + 1)[1:].astype(np.int64)
        return np.append(sizes, np.count_nonzero((sizes == 0) | (sizes == len(targets))))

    def cohort_figures(self, sums: np.ndarray) -> CohortSummary:
        return {"class_sizes": sums[:-1].tolist(), "one_class_models": sums[-1].item()}

    def settled(self, cohort: Figures, scale_sums: Floats) -> Self:
        if not all(sizes := cohort["class_sizes"]):
            raise InputError(
                f"No training subject is of class {self.names[sizes.index(0)]!r}. Check its values under "
                "classes in [data], or remove it."
            )
        return self

    def publishable(self, cohort: CohortSummary, *, is_rounded: bool) -> CohortSummary:
        return cohort | {"one_class_models": None} if is_rounded else cohort

    def classes(self, figures: Figures) -> dict[str, int]:
        titles = (name if name[:1].isalpha() else f"class {name}" for name in self.names)
        return dict(zip(titles, figures["class_sizes"], strict=True))

    def class_sizes(self, figures: Figures) -> list[int]:
        return list(figures["class_sizes"])

    def can_score(self, predictions: Predictions) -> bool:
        return len(set(zip(predictions.folds, predictions.targets, strict=True))) > len(
            set(predictions.folds)
        )

    def _against_rest(self, predictions: Predictions) -> list[Predictions]:
        return [
            replace(
                predictions, decisions=predictions.decisions[..., c], targets=predictions.targets == c + 1
            )
            for c in range(self.n_models)
        ]

    def score_sums(self, predictions: Predictions, draws: NDArray[np.uint8] | None = None) -> list[Floats]:
        """As for two classes: each class's AUC, and then accuracy."""
        each = [_TWO.score_sums(own, draws) for own in self._against_rest(predictions)]
        subjects = len(predictions.folds)
        counts = np.ones((1, subjects)) if draws is None else draws.T.astype(np.float64)
        correct = counts @ _is_right(predictions).T * subjects / np.maximum(counts.sum(axis=1), 1)[:, None]
        return [
            np.array([*(totals[0] for totals, _ in each), correct]),
            np.array([*(weights[0] for _, weights in each), each[0][1][1]]),
        ]

    def score_values(self, sums: Sums) -> Floats:
        values = _TWO.score_values(sums)
        defined = np.count_nonzero(~np.isnan(values[:-1]), axis=0)
        return np.array([np.nansum(values[:-1], axis=0) / np.where(defined, defined, np.nan), values[-1]])

    def _terms(self, predictions: Predictions) -> list[ScoreTerms]:
        aucs = [auc_terms(p.decisions, p.shares, p.targets, p.folds) for p in self._against_rest(predictions)]
        return [*aucs, accuracy_terms(predictions.shares @ _is_right(predictions))]

    def interval_sums(self, own: Predictions, baseline: Predictions) -> Floats:
        """Those of each class's AUC and of accuracy; then the products of the AUCs' terms, by group."""
        terms = self._terms(own)
        pairs = list(zip(terms, terms if baseline is own else self._terms(baseline), strict=True))
        columns = (one.weights * row for one, other in pairs[:-1] for row in (one.values, other.values, 1))
        grouped = by_group(columns, own.groups)
        return np.concatenate([*(sums(*pair, own.groups) for pair in pairs), (grouped @ grouped.T).ravel()])

    def intervals(
        self, sums: Floats, values: Scores, uncorrected: Scores, noise: float, folds: int
    ) -> tuple[dict[ScoreKey, Estimate], float]:
        totals, products = np.split(sums, [N_SUMS * (self.n_models + 1)])
        totals, found, correlation = totals.reshape(-1, N_SUMS), {}, 0.0
        for key in (score.key for score in self.scores):
            if (value := values[key]) is not None:
                spread = (
                    Spread.of(totals[-1], 1)
                    if key == "accuracy"
                    else _mean_spread(totals[:-1], products, value)
                )
                found[key] = spread.estimate(value, noise, folds, (uncorrected[key] or 0) - value)
                correlation = correlation if key == "accuracy" else spread.correlation
        return found, correlation

    def tally(self, predictions: Predictions, training: np.ndarray, least: int) -> list[np.ndarray]:
        size, true = self.n_models, self.strata(predictions.targets)
        confusion = np.bincount(size * true + predictions.decisions[0].argmax(axis=-1), minlength=size**2)
        guessed = np.count_nonzero(true == self.cohort_sums(training)[:-1].argmax())
        aucs, weights = (part[:-1].ravel() for part in self.score_sums(predictions))
        counts = np.concatenate([confusion, aucs, weights, [guessed, true.size > 0]])
        return [counts, np.zeros((1, 0), dtype=np.int64), np.zeros(0)]

    def figures(self, tally: Sums, is_held_out: bool) -> Scores:
        size = self.n_models
        cells, totals, weights, (guessed, sites) = np.split(tally[0], size**2 + size * np.arange(3))
        confusion = cells.round().astype(int).reshape(size, size)
        sizes, right = confusion.sum(axis=1).tolist(), confusion.diagonal().tolist()
        aucs = list(map(ratio, totals.tolist(), weights.tolist()))
        return {
            "sites_scored": round(sites),
            "subjects": sum(sizes),
            "class_sizes": sizes,
            "accuracy": ratio(sum(right), sum(sizes)),
            "within_site_auc": _mean(aucs),
            "class_auc": aucs,
            "mean_sensitivity": _mean(list(map(ratio, right, sizes))),
            "confusion": confusion.tolist(),
            "baseline": {"accuracy": ratio(float(guessed), sum(sizes)), "mean_sensitivity": None},
        }

    def tally_fault(self, totals: Floats, least: int) -> str | None:
        is_few = any(0 < count < least for count in totals[: self.n_models**2])
        return f"fewer than {least} subjects in a cell of the confusion matrix" if is_few else None


def _is_right(predictions: Predictions) -> NDArray[np.bool_]:
    return predictions.decisions.argmax(axis=-1) + 1 == predictions.targets


def _mean(values: list[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return ratio(sum(defined), len(defined))


def _mean_spread(totals: Floats, products: Floats, value: float) -> Spread:
    """Of the mean of the classes' AUCs. Their errors are correlated, since the same subjects are in all."""
    scored = np.flatnonzero(totals[:, 5])
    spreads, parts = [Spread.of(totals[c], 2) for c in scored], np.zeros((2, len(scored), len(totals), 3))
    for place, c in enumerate(scored):
        own, other, weight = totals[c, 3:6]
        parts[:, place, c] = np.array([[1, 0, -own / weight], [0, 1, -other / weight]]) / weight
    residuals, products = parts.reshape(2, len(scored), -1), products.reshape(3 * len(totals), -1)
    at = min(max(value, 0.01), 0.99)
    errors = np.sqrt([spread.variance(at) for spread in spreads])
    variance = errors @ _correlations(residuals[0] @ products @ residuals[0].T) @ errors / len(scored) ** 2
    factor = max(float(variance), 0) / (errors @ errors or 1)
    binomial, ranked, *_ = factor * np.sum(spreads, axis=0)
    means = residuals.mean(axis=1)
    subjects = max(spread.subjects for spread in spreads)
    return Spread(binomial, ranked, subjects, float(_correlations(means @ products @ means.T, 0)[0, 1]))


def _correlations(covariances: Floats, unknown: float = 1) -> Floats:
    """A perfect score has no residuals to tell by."""
    errors = np.sqrt(covariances.diagonal().clip(0))
    is_known = np.outer(errors > 1e-7, errors > 1e-7)
    return np.where(is_known, covariances / np.where(is_known, np.outer(errors, errors), 1), unknown)

"""The private model's page. All of it may be shared, the signed weights too."""

import io
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import TypeAdapter

from federated.analyses.private import wording
from federated.analyses.private.accounting import Budget
from federated.analyses.private.coordinator import PrivateResult
from federated.analyses.private.scores import NoisyScores
from federated.analyses.private.site import saved_model
from federated.outcomes import outcome_of
from federated.protocol.cohort_pb2 import Schema
from federated.report import exports
from federated.report.model import Report
from federated.report.page.markup import Content, aside, table, tag
from federated.report.page.weights import weight_pictures
from federated.report.wording import counted
from federated.results.support import Support, study_regions

if TYPE_CHECKING:
    from federated.report.page.gallery import Gallery

_PICTURED, _MOST_PICTURED = 0.05, 1000
_SPENT_ON = {
    "counts": "The number of people, and their mean outcome",
    "lengths": "How far subjects lie from the centre",
    "rows": "The features' centre and scale",
    "gradient": "Training",
    "decisions": "Step sizes, and the slope for a number",
    "sides": "The intercept",
    "errors": "The target's spread, and the mean error",
    "ranks": "The within-site score",
    "calls": "Sensitivity and specificity",
}


class PrivateReport(Report):
    _result: PrivateResult
    has_restricted_page = False

    @property
    def subtitle(self) -> str:
        result, given = self._result, self._result.guarantee
        trained = f"About {result.people:,} people trained at {counted(given.sites, 'site')}"
        return f"{trained}. ε = {given.epsilon:g}, δ = {given.delta:g}."

    @cached_property
    def _support(self) -> Support:
        """Features in mixed units are compared by their weights for a usual deviation."""
        result, n_features = self._result, len(self._result.weights)
        cohort = {"features": n_features, "measure": result.measure}
        about: Any = {"cohort": cohort, "atlas": self.results["atlas"]}
        weights = np.array(result.weights) * (result.spreads or 1)
        names = list(result.feature_names) or None
        return Support(n_features, np.arange(n_features), study_regions(about), {}, weights, names=names)

    def sections(self, gallery: "Gallery") -> Mapping[str, Content]:
        return {
            "Scores": self._scores(),
            "Privacy": self._privacy(),
            "Weights": self._weights(gallery),
            "Methods": self._methods(),
        }

    def _scores(self) -> Content:
        result = self._result
        yield from (tag("p", line) for line in wording.scores(result))
        scored = {"Less their own part": result.scores, "Held out": result.held_out}
        yield from _score_table(scored, is_number=bool(result.target))
        headline = f"within-site {wording.headline(result)}"
        right = "two people of one site are put in the right order"
        right = right if result.target else "a case ranks above a control of the same site"
        yield aside(
            f"The {headline} is how often {right}. No site's own figures were sent, and the model has "
            "not been compared with age, sex or motion."
        )

    def _privacy(self) -> Content:
        result = self._result
        yield from (tag("p", line) for line in wording.guarantee(result.guarantee))
        rows = [
            [what, f"{result.shares[name]:.1%}"] for name, what in _SPENT_ON.items() if name in result.shares
        ]
        yield from table(["The budget was spent on", "Share"], rows)
        yield aside(
            f"Every count has noise: the {result.people:,} people who trained are known to within about "
            f"{math.ceil(2 * result.count_deviation):,}. Other studies of the same people tell more."
        )

    def _weights(self, gallery: "Gallery") -> Content:
        support = self._support
        assert support.weights is not None
        order = support.ranking()
        yield tag(
            "p",
            f"A positive weight speaks for {'a higher target' if self._result.target else 'a case'}. The "
            f"weights hold noise, so rely on broad patterns and not on single {support.noun}s."
            + " They apply to the matrix logarithm of the correlations."
            * (self._result.measure == "logarithm")
            + " Each is given for the feature's usual deviation." * bool(self._result.spreads),
        )
        count = min(math.ceil(_PICTURED * len(order)), _MOST_PICTURED) if support.regions else len(order)
        kept = order[:count]
        largest = replace(support, selected=kept, weights=support.weights[kept], part_of=len(order))
        yield from weight_pictures(largest, gallery)

    def _methods(self) -> Content:
        result = self._result
        smooth = (
            f"Each connectome was projected on {result.modes} spatially smooth modes of the atlas. "
            if result.modes
            else ""
        )
        yield tag(
            "p",
            f"{smooth}One linear model was trained for all sites by {counted(result.steps, 'step')} of "
            "gradient descent on a squared loss. Each person's part in every sum was bounded, and every "
            "site added discrete Gaussian noise. Privacy was accounted as Gaussian differential privacy, "
            "for adding or removing one person. The dimensions, steps and shares of the budget followed "
            "from ε, δ, the number of sites and the noisy number of people. Nothing was tuned on the data.",
        )

    def exports(self) -> Iterator[tuple[str, bytes]]:
        result, atlas, file = self._result, self.results["atlas"], io.BytesIO()
        yield (
            f"{self._support.noun}s.csv",
            exports.edge_table(replace(self._support, weights=np.array(result.weights))),
        )
        saved_model(
            self.results["model"]["id"],
            np.append(result.weights, result.intercept),
            Budget(result.guarantee.epsilon, result.guarantee.delta),
            Schema(
                measure=result.measure, names_digest=result.names_digest, feature_names=result.feature_names
            ),
            np.array(atlas["centres"]) if atlas and atlas["centres"] else None,
            (result.target.mean, result.target.deviation) if result.target else None,
            result.deviations,
        ).write_to(file)
        yield "model.npz", file.getvalue()


def own_scores(own: Any, result: PrivateResult | None) -> Content:
    """For a site's own page."""
    from federated.report.page.own import caution

    here = TypeAdapter(dict[str, NoisyScores]).validate_python(own["scores"])
    rows: dict[str, NoisyScores | None] = {}
    for name, who, everywhere in (
        ("trained", "Less their own part", result.scores if result else None),
        ("held_out", "Held out", result.held_out if result else None),
    ):
        if name in here:
            rows |= {
                f"{who}, here (n = {here[name].people:,})": here[name],
                f"{who}, at all sites": everywhere,
            }
    yield tag("p", caution(has_study=bool(result)))
    yield from _score_table(rows, is_number=not outcome_of(own).chance, unknown="-")
    yield aside(
        "Brackets hold 95% intervals. This site's figures have no noise, so the study's guarantee does not "
        "cover them. The model itself would score those who trained it too well, so each is scored by the "
        "model less what they added to it. That comes close to training again without them."
    )


def _score_table(
    scored: Mapping[str, NoisyScores | None], *, is_number: bool, unknown: str = wording.HIDDEN
) -> Content:
    def cells(scores: NoisyScores) -> Iterator[str]:
        others = [scores.mean_error] if is_number else [scores.sensitivity, scores.specificity]
        yield wording.interval(scores.within_site_auc, unknown=unknown)
        yield from (wording.interval(each, ".3g" if is_number else ".2f", unknown) for each in others)

    headings = ["The within-site concordance", "Mean error"]
    headings = headings if is_number else ["The within-site AUC", "Sensitivity", "Specificity"]
    rows = [[who, *cells(scores)] for who, scores in scored.items() if scores]
    yield from table(["Scored", *headings], rows, sorts=False)

"""The private model's page. All of it may be shared, the signed weights too."""

import io
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from federated.analyses.private import wording
from federated.analyses.private.accounting import Budget
from federated.analyses.private.coordinator import PrivateResult
from federated.analyses.private.site import saved_model
from federated.protocol.cohort_pb2 import Schema
from federated.report import exports
from federated.report.model import Report
from federated.report.page.markup import Content, aside, table, tag
from federated.report.wording import counted
from federated.results.support import Support, study_regions

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from federated.report.page.gallery import Gallery

_PICTURED, _MOST_PICTURED, _LISTED = 0.05, 1000, 30
_SPENT_ON = {
    "counts": "The number of people, and their mean outcome",
    "lengths": "How far subjects lie from the centre",
    "rows": "The features' centre and scale",
    "gradient": "Training",
    "decisions": "Step sizes and the threshold",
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
        rows = []
        for who, scores in (("Less their own part", result.scores), ("Held out", result.held_out)):
            if scores:
                others = [wording.interval(each) for each in (scores.sensitivity, scores.specificity)]
                others = [wording.interval(scores.mean_error, ".3g")] if result.target else others
                rows.append([who, wording.interval(scores.within_site_auc), *others])
        headline = f"within-site {wording.headline(result)}"
        headings = ["Mean error"] if result.target else ["Sensitivity", "Specificity"]
        yield from table(["Scored", f"The {headline}", *headings], rows)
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
        if support.regions is None:
            names = support.names or [f"Feature {index}" for index in support.selected]
            rows = [[names[index], f"{support.weights[index]:.3g}"] for index in order[:_LISTED]]
            yield from table(["Feature", "Weight"], rows)
            return
        from federated.report.figures.glass_brain import KEY

        kept = order[: min(math.ceil(_PICTURED * len(order)), _MOST_PICTURED)]
        largest = replace(support, selected=kept, weights=support.weights[kept], part_of=len(order))
        which = f"The {counted(len(kept), 'largest weight')}"
        yield from gallery.show(plot_brain, largest, f"{which} in a glass brain. {KEY}")
        yield from gallery.show(plot_support, largest, f"{which} as a matrix.")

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


def plot_brain(largest: Support) -> "Figure":
    from federated.report.figures.glass_brain import EdgeSet, glass_brain
    from federated.report.figures.style import BLUE, RED

    assert largest.regions and largest.weights is not None
    sets = [
        EdgeSet("Positive weights", RED, largest.ends[:, largest.weights > 0]),
        EdgeSet("Negative weights", BLUE, largest.ends[:, largest.weights < 0]),
    ]
    return glass_brain(largest.regions, sets)


def plot_support(largest: Support) -> "Figure":
    from federated.report.figures.matrix import support_figure

    assert largest.regions
    return support_figure(largest, largest.regions)
